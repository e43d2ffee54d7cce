"""Real Paddle loads the export, and its own cost model follows the links."""

import json
from itertools import permutations

import paddle
import pytest
from paddle.distributed.auto_parallel.static.cluster import Cluster
from paddle.distributed.auto_parallel.static.cost import CommContext
from paddle.distributed.auto_parallel.static.cost.comm_op_cost import AllreduceSumOpCost

from tests.support.fakes import gputopo
from tests.support.machines import BRIDGED, H100, MIG, matrix
from tests.support.odd_clusters import odd_cluster
from tests.support.sysfs import amd, hgx
from topology import IncompleteError, MissingFigureError, assume, export, merge, path
from topology.export.paddle import to_cluster
from topology.export.paddle.entries import Entries

BYTES = 256 << 20


def all_reduce_us(cluster, ranks):
    operation = {"op": "c_allreduce_sum", "group_ranks": list(ranks), "inputs": {"X": [(paddle.float32, [BYTES // 4])]}}
    return AllreduceSumOpCost(op_desc=operation, comm_context=CommContext(cluster)).time


def links_of(t):
    machines = json.loads(export.dumps(t, "paddle"))["machines"]
    return {(link["source_global_id"], link["target_global_id"]): link for m in machines for link in m["links"]}


@pytest.fixture
def hgx_cluster(read):
    def build(hosts=2, rate=400):
        host = read(hgx(H100, lambda gpu: {"rate": rate}), *H100.smi().values(), hostname="n")
        return merge(host.replace(hosts=(host.hosts[0].replace(name=f"n{n}"),)) for n in range(hosts))

    return build


def test_the_file_loads_with_every_pair_and_no_empty_figure(hgx_cluster, tmp_path):
    (tmp_path / "p.json").write_text(export.dumps(hgx_cluster(), "paddle"))
    cluster = Cluster()
    cluster.build_from_file(tmp_path / "p.json")
    device = cluster.get_device(9)
    assert (device.local_id, device.machine.hostname, device.hp_gflops, device.sp_gflops) == (1, "n1", 989500, 67000)
    assert (device.dp_gflops, round(device.memory)) == (33500, 80)
    rates = {(a // 8 == b // 8, round(1e-3 / cluster.get_beta(a, b))) for a in range(16) for b in range(16) if a != b}
    assert rates == {(True, 450), (False, 50)}
    assert all(link["latency"] > 0 for link in links_of(hgx_cluster()).values())


def test_all_reduce_follows_the_links(hgx_cluster):
    fast, slow = to_cluster(hgx_cluster()), to_cluster(hgx_cluster(rate=200))
    assert (
        all_reduce_us(fast, range(8)) == all_reduce_us(slow, range(8, 16)) == pytest.approx(56 + 1.75 * BYTES / 450e3)
    )
    assert all_reduce_us(slow, range(16)) - all_reduce_us(fast, range(16)) == pytest.approx(2 * BYTES / 50e3)


def test_latency_does_not_grow_with_the_square_of_the_group(hgx_cluster):
    cluster = to_cluster(hgx_cluster(hosts=8))
    assert all_reduce_us(cluster, range(64)) - all_reduce_us(cluster, range(16)) == pytest.approx(2 * 28)


def test_the_cluster_has_what_paddles_loader_forgets(hgx_cluster):
    cluster = to_cluster(hgx_cluster())
    assert (cluster.get_num_devices_per_machine(), cluster._gpu_model) == (8, "H100")


def test_a_bridge_makes_its_pair_cheaper(read):
    cluster = to_cluster(read(hgx(BRIDGED), *BRIDGED.smi().values()))
    assert all_reduce_us(cluster, [0, 2]) > 4 * all_reduce_us(cluster, [0, 1])


def test_a_pair_best_joined_through_a_third_gpu_gets_that_route(read):
    chain = matrix(["GPU0", "GPU1", "GPU2"], lambda a, b: "SYS" if a + b == 2 else "NV2")
    link = links_of(assume(read(chain), gpu="V100-SXM2-32GB"))[0, 2]
    assert (link["type"], link["bandwidth"]) == ("NVL", 50)


def test_amd_hosts_and_partitions_are_costed_too(read):
    t = assume(merge(read(amd(), hostname=name) for name in "ab"), nic_gbit_s=400)
    assert [links_of(t)[0, peer]["bandwidth"] for peer in (1, 4)] == [64, 50]
    assert all_reduce_us(to_cluster(t), range(4)) < all_reduce_us(to_cluster(t), range(8))
    sliced = to_cluster(read(*MIG.smi().values()))
    assert [sliced.get_device(n).hp_gflops for n in (0, 1)] == pytest.approx(
        [312e3 * 42 / 108, 312e3 * 14 / 108], abs=0.1
    )


def test_a_bare_matrix_exports_once_its_model_is_assumed(write):
    pasted = write(H100.smi()["topo -m"])
    refused = gputopo("export", pasted, "--to", "paddle")
    assert (refused.returncode, refused.stdout, "--assume gpu=MODEL" in refused.stderr) == (2, "", True)
    assert '"bandwidth":450' in gputopo("export", pasted, "--to", "paddle", "--assume", "gpu=H100-SXM").stdout


def test_an_unknown_network_is_not_left_to_paddles_default(read):
    with pytest.raises(MissingFigureError, match="--assume nic_gbit_s"):
        links_of(merge(read(*H100.smi().values(), hostname=name) for name in "ab"))


def test_an_incomplete_result_is_refused_unless_allowed(read):
    t = read(*H100.smi().values(), "Unable to determine the device handle for GPU8: 0000:F0:00.0: Unknown Error")
    with pytest.raises(IncompleteError, match="gpu8"):
        to_cluster(t)
    assert len(to_cluster(t, allow_incomplete=True).get_all_devices("GPU")) == 8


@pytest.mark.parametrize("seed", range(20))
def test_hosts_that_look_alike_to_the_export_do_so_to_the_router(seed):
    t = assume(odd_cluster(seed), nic_gbit_s=100, oversubscription=2)
    entries = Entries(t, effective=False)
    for source, target in permutations(range(len(t.ranks)), 2):
        found = path(t, source, target)
        if found.bandwidth_gbyte_s and t.ranks[source].host != t.ranks[target].host:
            link = entries.link(source, target)
            assert link[1:] == (found.kind, found.bandwidth_gbyte_s, found.latency_us / 1000)
