import functools

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.machines import H100
from tests.support.sysfs import hgx
from topology import TopologyError, TopologyWarning, assume, merge, path
from topology.cluster.launchers import Launch, find_launch
from topology.cluster.launchers.owning import as_rank
from topology.host.build import build_view
from topology.model.storage import dumps, loads
from topology.sources.facts import Facts, GpuFacts, Pair
from topology.sources.linux.probe import probe_linux


@functools.cache
def view(name="a", sees=range(8), serial=None, boot=None, named=False, sysfs=False):
    """What NVML shows a process whose cgroup holds these GPUs."""
    machine = H100.but(serial=serial or name)
    gpus = {
        n: GpuFacts(
            index=index, vendor="nvidia", model=machine.name, pci=machine.pci(n), uuid=machine.uuid(n), switch_links=18
        )
        for index, n in enumerate(sees)
    }
    pairs = [Pair(gpus[a], gpus[b], machine.distance(a, b)) for a in gpus for b in gpus if a < b]
    facts = [Facts("nvml", "NVML", list(gpus.values()), pairs=pairs, host={"name": name, "boot_id": boot})]
    facts += [probe_linux(hgx(machine).system(), "sysfs", {})[0]] if sysfs else []
    return build_view(facts, {}, name if named else None)


def rank(number, world, seen=None, **launch):
    return as_rank(seen or view(), Launch("plain", number, world, **launch))


def alone(*arguments, **options):
    return as_rank(view(*arguments, **options), None)


def owners(t):
    return [(r.launcher_rank, f"{r.host}/{r.gpu}") for r in t.ranks]


def test_one_process_a_host_has_all_its_gpus():
    t = merge([rank(1, 2, view("a", (0, 1))), rank(0, 2, view("b", (0, 1)))])
    assert owners(t) == [(0, "b/gpu0"), (0, "b/gpu1"), (1, "a/gpu0"), (1, "a/gpu1")]
    assert [r.index for r in t.ranks] == [0, 1, 2, 3]


def test_otherwise_each_has_the_gpu_at_its_local_rank_even_when_placement_is_uneven():
    t = merge(rank(n, 3, view(name)) for n, name in enumerate("aba"))
    assert owners(t) == [(0, "a/gpu0"), (1, "b/gpu0"), (2, "a/gpu1")]


def test_the_launchers_selection_wins():
    assert owners(merge([rank(0, 1, selected=(5, 7))])) == [(0, "a/gpu5"), (0, "a/gpu7")]


def test_two_processes_on_one_gpu_is_a_warning():
    with pytest.warns(TopologyWarning, match="one GPU: a/gpu0"):
        assert len(merge(rank(n, 2, view(sees=(0,))) for n in range(2)).ranks) == 2


def test_a_process_without_a_gpu_has_no_entry():
    with pytest.warns(TopologyWarning, match="no GPU is left for ranks 2"):
        t = merge(rank(n, 3, view(sees=(0, 1))) for n in range(3))
    assert (len(t.ranks), t.problems) == (2, ())


@pytest.mark.parametrize("sysfs", [True, False])
def test_pods_that_each_see_one_gpu_are_one_host(sysfs):
    t = merge(rank(n, 3, view(f"pod{n}", (gpu,), "a", "boot", sysfs=sysfs)) for n, gpu in enumerate((6, 1, 4)))
    (host,) = t.hosts
    assert [host.layout.gpu_by_id[r.gpu].pci for r in t.ranks] == [H100.pci(n) for n in (6, 1, 4)]
    assert [r.gpu for r in t.ranks] == (["gpu6", "gpu1", "gpu4"] if sysfs else ["gpu2", "gpu0", "gpu1"])
    assert (path(t, 0, 1)[:2], sum(gpu.hidden for gpu in host.gpus)) == (("NV18", 450), 5 * sysfs)


def test_an_explicit_name_is_the_whole_identity():
    assert len(merge(alone(name, serial="a", boot="boot", named=True) for name in "ab").hosts) == 2
    assert len(merge(alone("a", boot=boot, named=True) for boot in "xy").hosts) == 1


def test_a_rebooted_host_is_known_by_its_name_and_a_gpu():
    assert len(merge(alone("a", boot=boot) for boot in "xy").hosts) == 1


def test_two_hosts_of_one_name_get_a_suffix():
    with pytest.warns(TopologyWarning, match="2 different hosts are called a"):
        t = merge(alone("a", serial=serial) for serial in "xy")
    assert [host.name for host in t.hosts] == ["a", "a-2"]


def test_missing_ranks_are_named_as_ranges():
    t = merge(rank(n, 16) for n in (0, 1, 2, 4, 5, 6, 7))
    assert [str(problem) for problem in t.problems] == ["missing ranks 3, 8-15"]


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (rank(0, 2, view("b"), selected=(0,)), "rank 0: it is on both a and b"),
        (rank(0, 2, selected=(1,)), "rank 0: it has gpu0, or gpu1"),
        (rank(1, 4), "worlds of 2 and 4"),
    ],
)
def test_documents_that_disagree_are_refused(other, message):
    with pytest.raises(TopologyError, match=message):
        merge([rank(0, 2, selected=(0,)), other])


@st.composite
def jobs(draw):
    size, sysfs = draw(st.integers(1, 6)), draw(st.booleans())
    sights = st.sampled_from([range(8), (0,), (5,), (0, 1), (1, 2, 6)])
    hosts = [draw(st.sampled_from("xyz")) for _ in range(size)]
    return [
        rank(n, size, view("ab"[host == "z"], draw(sights), host, host, sysfs=sysfs)) for n, host in enumerate(hosts)
    ]


@settings(derandomize=True, max_examples=120, deadline=None, database=None)
@given(jobs(), st.data())
def test_merging_ignores_order_grouping_and_repeats(documents, data):
    expected = dumps(merge(documents))
    parts = data.draw(st.permutations(documents))
    while len(parts) > 1:
        cut = data.draw(st.integers(2, len(parts)))
        parts = [*parts[cut:], loads(dumps(merge(parts[:cut])).encode(), "part")]
    assert dumps(merge(parts)) == dumps(merge(parts * 2)) == dumps(merge([*parts, documents[0]])) == expected


SRUN = {"SLURM_PROCID": "3", "SLURM_STEP_ID": "0", "SLURM_STEP_NUM_TASKS": "4", "SLURM_LOCALID": "0"}


@pytest.mark.parametrize(
    ("environment", "expected"),
    [
        ({}, None),
        ({"SLURM_PROCID": "0", "SLURM_NTASKS": "4"}, None),
        (SRUN | {"SLURM_STEP_ID": "4294967290"}, None),
        (SRUN | {"SLURM_STEP_TASKS_PER_NODE": "1(x2),2", "SLURM_NODEID": "2", "PMI_RANK": "3"}, ("srun", 3, 4, 0, 2)),
        (SRUN | {"TORCHELASTIC_RUN_ID": "none", "RANK": "1", "WORLD_SIZE": "8"}, ("torchrun", 1, 8, None, None)),
        (SRUN | {"PMI_RANK": "1", "PMI_SIZE": "2", "MPI_LOCALRANKID": "0"}, ("hydra", 1, 2, 0, None)),
    ],
)
def test_the_innermost_launcher_is_found(environment, expected):
    found = find_launch(environment)
    assert (found and found[:5]) == expected


@pytest.mark.parametrize("number", ["x", "4", "-1"])
def test_a_bad_rank_is_refused(number):
    with pytest.raises(TopologyError, match="RANK is"):
        find_launch({"RANK": number, "WORLD_SIZE": "4"})


def test_a_bare_matrix_joins_a_full_view_and_its_assumption_yields(read):
    guessed = assume(read(H100.smi()["topo -m"], hostname="a"), gpu="A100-SXM-80GB")
    t = merge([guessed, alone("a", named=True)])
    assert [(gpu.product, gpu.arch, gpu.sm_count) for gpu in t.hosts[0].gpus] == [("H100-SXM", "sm_90", 132)] * 8
    assert path(t, 0, 1).bandwidth_gbyte_s == 450
    with pytest.raises(TopologyError, match="cannot be matched"):
        merge([guessed, alone("a", (0, 1), named=True)])


def test_views_that_assume_different_things_are_refused():
    with pytest.raises(TopologyError, match="nic_gbit_s=100 and nic_gbit_s=25"):
        merge(assume(alone(), nic_gbit_s=rate) for rate in (25, 100))
