"""Real torch schedules and shards by our costs, in a job whose other ranks are torch's fake ones."""

import copy
import pickle
import sys
import types

import pytest

import topology
from tests.support.machines import H100, LOST, MIG
from tests.support.simulation import Simulation
from topology import MissingFigureError, TopologyError, TopologyWarning, collective_time_us, matmul_time_us, synthesize
from topology.export.torch import install_mesh_costs, runtime_estimator
from topology.export.torch.inductor import _shifted_copies

MIB = 1 << 20
HOOKS = [runtime_estimator, install_mesh_costs]


def pretend_torch_is(monkeypatch, version):
    monkeypatch.setitem(sys.modules, "torch", version and types.SimpleNamespace(__version__=version))


@pytest.mark.parametrize("hook", HOOKS)
@pytest.mark.parametrize(
    ("version", "message"), [("2.1.3", "tested with 2.13.*torch 2.1.3 is"), ("2.130.0", "private"), (None, "extra")]
)
def test_an_untested_or_absent_torch_is_refused(monkeypatch, hook, version, message):
    pretend_torch_is(monkeypatch, version)
    with pytest.raises(TopologyError, match=message):
        hook(synthesize("L4"))


@pytest.mark.parametrize("hook", HOOKS)
def test_a_document_that_cannot_be_the_jobs_is_refused(monkeypatch, detect, hook):
    pretend_torch_is(monkeypatch, "2.13.0+cpu")
    with pytest.raises(topology.IncompleteError, match="gpu3"):
        hook(detect(LOST, status=3))
    with pytest.raises(TopologyError, match="one process for each GPU"):
        hook(detect(H100, RANK=0, WORLD_SIZE=1))


@pytest.mark.parametrize(
    ("group", "world", "copies"),
    [
        ((2, 3), 6, ((0, 1), (2, 3), (4, 5))),
        ((1, 3, 5), 6, ((0, 2, 4), (1, 3, 5))),
        ((2, 3, 6, 7), 8, ((0, 1, 4, 5), (2, 3, 6, 7))),
        ((1, 2), 4, None),
        ((0, 1, 2), 4, None),
    ],
)
def test_a_group_in_the_launchers_order_shows_its_axis(group, world, copies):
    assert _shifted_copies(group, world) == copies


@pytest.fixture
def join():
    """Makes this process a rank of a job, and gives torch."""
    import torch
    from torch.distributed.tensor._collective_utils import MeshTopoInfo
    from torch.testing._internal.distributed.fake_pg import FakeStore

    def leave():
        if torch.distributed.is_initialized():
            torch.distributed.destroy_process_group()

    def as_rank(rank, world_size):
        leave()
        torch.distributed.init_process_group("fake", store=FakeStore(), rank=rank, world_size=world_size)
        return torch

    torchs_own = vars(MeshTopoInfo)["build_from_mesh"]
    yield as_rank
    leave()
    MeshTopoInfo.build_from_mesh = torchs_own


@pytest.fixture
def no_gpu(monkeypatch):
    """The scheduler asks the GPU for figures that it then does not use."""
    monkeypatch.setattr("torch._inductor.utils.get_gpu_dram_gbps", lambda: 3000)
    monkeypatch.setattr("torch.utils._runtime_estimation.get_gpu_dram_gbps", lambda: 3000)


def traced(function, *shapes, dtype="bfloat16", mode="fake"):
    import torch
    from torch.fx.experimental.proxy_tensor import make_fx

    return make_fx(function, tracing_mode=mode)(*(torch.empty(shape, dtype=getattr(torch, dtype)) for shape in shapes))


def estimates_us(estimate, graph, *size):
    answers = [estimate(node, *size) for node in graph.graph.nodes]
    return [1000 * answer for answer in answers if answer is not None]


def all_reduce_graph(group):
    from torch.distributed import _functional_collectives as collectives

    return traced(lambda x: collectives.all_reduce(x, "sum", group), (32 * MIB,))


@pytest.mark.full
def test_the_scheduler_hides_a_slower_all_reduce_behind_more_matmuls(join, no_gpu):
    from torch._inductor.fx_passes.overlap_scheduling import schedule_overlap_bucketing

    torch = join(0, 64)
    name = torch.distributed.new_group(list(range(0, 64, 8))).group_name
    functional = torch.ops._c10d_functional

    def step(gradient, x):
        reduced = functional.wait_tensor(functional.all_reduce(gradient, "sum", name))
        return reduced + 1, [x @ x for _ in range(12)]

    def matmuls_before_the_wait(gbit_s):
        graph = traced(step, (2 * MIB,), (4096, 4096))
        estimate = runtime_estimator(synthesize("H100-SXM", hosts=8, nic_gbit_s=gbit_s))
        schedule_overlap_bucketing(graph, custom_runtime_estimation=estimate, compute_estimator="analytical")
        targets = [node.target for node in graph.graph.nodes]
        return targets[: targets.index(functional.wait_tensor.default)].count(torch.ops.aten.mm.default)

    fast, slower, slowest = map(matmuls_before_the_wait, (400, 100, 50))
    print(fast, slower, slowest)
    assert 0 < fast < slower < slowest


@pytest.mark.full
def test_torch_compile_takes_the_callback_as_a_setting(join, no_gpu, monkeypatch, tmp_path):
    torch = join(0, 16)
    from torch._dynamo.utils import counters
    from torch._inductor import config
    from torch.distributed import _functional_collectives as collectives

    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path))
    estimate = runtime_estimator(synthesize("H100-SXM", hosts=2))
    settings = {"enable_overlap_scheduling": True, "compute_estimator": "analytical"}
    settings |= {"custom_runtime_estimation": estimate}
    counters.clear()
    with config.patch({f"aten_distributed_optimizations.{name}": value for name, value in settings.items()}):
        step = torch.compile(lambda x: collectives.all_reduce(x @ x, "sum", torch.distributed.group.WORLD) @ x)
        assert step(torch.ones(64, 64)).shape == (64, 64)
    assert (len(estimate._groups_beside), len(estimate._matmul_us)) == (1, 1)
    assert (counters["inductor"]["fxgraph_cache_miss"], counters["inductor"]["fxgraph_cache_bypass"]) == (1, 0)


@pytest.mark.full
def test_each_collective_has_nccl_tests_size(join):
    torch = join(3, 8)
    functional, name = torch.ops._c10d_functional, torch.distributed.group.WORLD.group_name
    t = synthesize("MI300X")
    estimate = runtime_estimator(t)
    for op, mib, call in [
        ("all_reduce", 16, lambda x: functional.all_reduce_(x, "sum", name)),
        ("all_reduce", 32, lambda x: functional.all_reduce_coalesced([x, x], "sum", name)),
        ("all_gather", 128, lambda x: functional.all_gather_into_tensor(x, 8, name)),
        ("reduce_scatter", 16, lambda x: functional.reduce_scatter_tensor(x, "sum", 8, name)),
        ("all_to_all", 16, lambda x: functional.all_to_all_single(x, [MIB] * 8, [MIB] * 8, name)),
        ("broadcast", 16, lambda x: functional.broadcast(x, 0, name)),
    ]:
        graph = traced(call, (8 * MIB,))
        assert estimates_us(estimate, graph, None) == pytest.approx([collective_time_us(t, op, mib * MIB)]), op
        assert estimates_us(estimate, graph, 0) == pytest.approx([collective_time_us(t, op, 0)]), op


@pytest.mark.full
def test_matmuls_plain_batched_and_of_symbolic_size(join):
    torch = join(0, 8)
    estimate = runtime_estimator(synthesize("H100-SXM"))
    for call, shapes, batch in [
        (torch.mm, [(256, 1024), (1024, 512)], 1),
        (torch.addmm, [(512,), (256, 1024), (1024, 512)], 1),
        (torch.bmm, [(40, 256, 1024), (40, 1024, 512)], 40),
        (torch.baddbmm, [(512,), (40, 256, 1024), (40, 1024, 512)], 40),
    ]:
        ours_us = matmul_time_us("H100-SXM", 256, 512, 1024, batch=batch)
        for mode in ("fake", "symbolic"):
            assert estimates_us(estimate, traced(call, *shapes, mode=mode)) == pytest.approx([ours_us]), call


@pytest.mark.full
def test_fp32_uses_tensor_cores_only_where_torch_may(join):
    torch = join(0, 8)
    estimate = runtime_estimator(synthesize("H100-SXM"))
    graph = traced(torch.mm, (4096, 4096), (4096, 4096), dtype="float32")
    (exact_us,) = estimates_us(estimate, graph)
    settings = torch.backends.cuda.matmul
    before, settings.fp32_precision = settings.fp32_precision, "tf32"
    try:
        assert exact_us > 3 * estimates_us(estimate, graph)[0]
    finally:
        settings.fp32_precision = before


@pytest.mark.full
def test_what_we_cannot_price_is_left_to_torch_and_an_unknown_rate_is_an_error(join, read):
    torch = join(0, 16)
    estimate = runtime_estimator(topology.merge(read(*H100.smi().values(), hostname=name) for name in "ab"))
    of_data = traced(lambda x: x[x[:, 0] > 0] @ x, (64, 64), mode="symbolic")
    assert estimates_us(estimate, of_data) == []
    with pytest.warns(TopologyWarning, match="left to torch"):
        assert estimates_us(estimate, traced(torch.mm, (8, 8), (8, 8), dtype="int64")) == []
    with pytest.raises(MissingFigureError, match="--assume nic_gbit_s"):
        estimates_us(estimate, all_reduce_graph(torch.distributed.group.WORLD))


@pytest.mark.full
def test_every_rank_of_a_mixed_cluster_gets_the_same_answers(join):
    t = topology.merge([synthesize("H100-SXM"), synthesize("L40S", prefix="slow")])
    answers = []
    for rank in (0, 15):
        torch = join(rank, 16)
        mesh = torch.distributed.init_device_mesh("cpu", (2, 8), mesh_dim_names=("dp", "tp"))
        graphs = all_reduce_graph(mesh["tp"]), traced(torch.mm, (4096, 4096), (4096, 4096))
        answers.append([estimates_us(runtime_estimator(t), graph)[0] for graph in graphs])
    slowest = [collective_time_us(t, "all_reduce", 64 * MIB, range(8, 16)), matmul_time_us("L40S", 4096, 4096, 4096)]
    assert answers[0] == answers[1] == pytest.approx(slowest)


@pytest.mark.full
def test_a_slow_gpu_or_a_small_partition_sets_the_pace(join, read):
    torch = join(0, 2)
    graph = traced(torch.mm, (4096, 4096), (4096, 4096))
    labels = synthesize("A100-SXM-80GB", gpus_per_host=2)
    healthy, slow = Simulation(labels).measure(), Simulation(labels, slow={("node0", "gpu1", "matmul"): 0.5}).measure()
    (healthy_us,), (slow_us,), (sliced_us,) = (
        estimates_us(runtime_estimator(t), graph) for t in (healthy, slow, read(*MIG.smi().values()))
    )
    assert (slow_us > 1.7 * healthy_us, sliced_us > 4 * healthy_us) == (True, True)


@pytest.mark.full
def test_a_reordered_mesh_shows_which_groups_share_a_nic(join):
    torch = join(0, 8)
    t = synthesize("H100-SXM", hosts=2, gpus_per_host=4, nics_per_host=1)
    groups = [[0, 7], [1, 4], [2, 6], [3, 5]]
    mesh = torch.distributed.DeviceMesh("cpu", groups, mesh_dim_names=("tp", "dp"))
    graph = all_reduce_graph(mesh["dp"])
    shared_us = collective_time_us(t, "all_reduce", 64 * MIB, groups=groups)
    assert estimates_us(runtime_estimator(t, mesh), graph) == pytest.approx([shared_us])
    with pytest.warns(TopologyWarning, match="give `runtime_estimator` the mesh"):
        assert estimates_us(runtime_estimator(t), graph)[0] < shared_us / 3


@pytest.mark.full
def test_the_callback_pickles_by_its_cluster_and_not_by_its_use(join):
    torch = join(0, 16)
    graph = all_reduce_graph(torch.distributed.group.WORLD)
    fast, slow = (runtime_estimator(synthesize("H100-SXM", hosts=2, nic_gbit_s=rate)) for rate in (400, 100))
    unused = pickle.dumps(fast)
    assert estimates_us(pickle.loads(unused), graph) == estimates_us(copy.deepcopy(fast), graph)
    assert unused == pickle.dumps(fast) != pickle.dumps(slow)


@pytest.mark.full
def test_a_job_of_another_size_is_refused(join):
    torch = join(0, 4)
    with pytest.raises(TopologyError, match="the job has 4 ranks, but the document has 8"):
        install_mesh_costs(synthesize("H100-SXM"))
    with pytest.raises(TopologyError, match="the job has 4 ranks, but the document has 8"):
        estimates_us(runtime_estimator(synthesize("H100-SXM")), all_reduce_graph(torch.distributed.group.WORLD))


def dtensors_all_reduce_us(mesh, dimension, size_bytes):
    import torch
    from torch.distributed.tensor import Partial, Replicate
    from torch.distributed.tensor._collective_utils import redistribute_cost
    from torch.distributed.tensor._dtensor_spec import DTensorSpec, TensorMeta

    meta = TensorMeta(torch.Size([size_bytes // 4]), (1,), torch.float32)
    whole = (Replicate(),) * mesh.ndim
    partial = (*whole[:dimension], Partial(), *whole[dimension + 1 :])
    return redistribute_cost(DTensorSpec(mesh, partial, meta), DTensorSpec(mesh, whole, meta))


@pytest.mark.full
@pytest.mark.parametrize("size_bytes", [MIB, 1024 * MIB])
def test_dtensor_has_our_times_on_a_mesh_and_on_its_slices_however_old(join, size_bytes):
    torch = join(9, 24)
    mesh = torch.distributed.init_device_mesh("cpu", (3, 1, 8), mesh_dim_names=("dp", "cp", "tp"))
    old_slice = mesh["dp"]
    dtensors_all_reduce_us(old_slice, 0, size_bytes)  # torch now caches its own figures
    dp_groups, tp_groups = [range(n, 24, 8) for n in range(8)], [range(n, n + 8) for n in (0, 8, 16)]
    for t in (synthesize("H100-SXM", 3), synthesize("H100-SXM", 3, nics_per_host=1), synthesize("MI300X", 3)):
        install_mesh_costs(t)
        for part, dimension, groups in [
            (mesh, 0, dp_groups),
            (old_slice, 0, dp_groups),
            (mesh, 2, tp_groups),
            (mesh["cp", "tp"], 1, tp_groups),
            (mesh._flatten(), 0, [range(24)]),
        ]:
            ours_us = collective_time_us(t, "all_reduce", size_bytes, groups=groups)
            assert dtensors_all_reduce_us(part, dimension, size_bytes) == pytest.approx(ours_us, rel=0.01)


@pytest.mark.full
def test_dtensor_prices_a_mesh_that_it_first_meets_while_tracing(join):
    torch = join(0, 16)
    from torch._subclasses.fake_tensor import FakeTensorMode

    mesh = torch.distributed.init_device_mesh("cpu", (2, 8))
    install_mesh_costs(synthesize("H100-SXM", hosts=2))
    with FakeTensorMode():
        assert dtensors_all_reduce_us(mesh, 0, 256 * MIB) > 3 * dtensors_all_reduce_us(mesh, 1, 256 * MIB)
