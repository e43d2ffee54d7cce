"""With effective rates, Paddle's slowest-pair formulas give our all-reduce times."""

import json
import re

import paddle
import pytest
from paddle.distributed.auto_parallel.static.cluster import Cluster
from paddle.distributed.auto_parallel.static.cost import CommContext
from paddle.distributed.auto_parallel.static.cost.comm_op_cost import AllreduceSumOpCost

import topology
from tests.support.clusters import with_part
from tests.support.fakes import ROOT, gputopo
from tests.support.machines import H100, MIG
from tests.support.odd_clusters import odd_cluster
from topology import MissingFigureError, TopologyError, collective_time_us, export, synthesize
from topology.export.paddle import to_cluster, write

GIB = 1 << 30


def paddles_us(cluster, ranks, size_bytes=GIB):
    inputs = {"X": [(paddle.float32, [size_bytes // 4])]}
    operation = {"op": "c_allreduce_sum", "group_ranks": list(ranks), "inputs": inputs}
    return AllreduceSumOpCost(op_desc=operation, comm_context=CommContext(cluster)).time


def assert_agrees(t, *groups, size_bytes=GIB):
    cluster = to_cluster(t, effective=True)
    for ranks in groups:
        ours_us = collective_time_us(t, "all_reduce", size_bytes, ranks)
        assert paddles_us(cluster, ranks, size_bytes) == pytest.approx(ours_us, rel=0.03), ranks


def test_only_effective_rates_tell_one_nic_from_eight():
    one, eight = (synthesize("H100-SXM", hosts=2, nics_per_host=n) for n in (1, 8))
    assert paddles_us(to_cluster(one), range(16)) == paddles_us(to_cluster(eight), range(16))
    slow, fast = (paddles_us(to_cluster(t, effective=True), range(16)) for t in (one, eight))
    assert slow > 3 * fast


@pytest.mark.parametrize("size_bytes", [1 << 20, GIB])
@pytest.mark.parametrize("gpu", ["H100-SXM", "MI300X", "V100-SXM2-32GB"])
def test_a_host_and_the_whole_job_cost_what_we_say(gpu, size_bytes):
    assert_agrees(synthesize(gpu, hosts=3), range(8), range(24), size_bytes=size_bytes)


def test_a_bridged_pair_keeps_its_own_rate():
    assert_agrees(synthesize("H100-PCIe", wiring="pairs"), [0, 1], range(8))


def test_a_leaf_and_an_nvlink_domain_are_not_priced_by_the_links_beyond_them():
    assert_agrees(synthesize("H100-SXM", hosts=4, hosts_per_leaf=2, oversubscription=8), range(16), range(32))
    assert_agrees(synthesize("GB200", hosts=8, nvlink_domain_hosts=4, nics_per_host=1), range(4), range(32))


@pytest.mark.parametrize(("gpu", "per_host"), [("L40S", 8), ("GB200", 4)])
def test_hosts_that_their_own_links_bound_are_too_slow_by_no_more_than_the_rings_factor(gpu, per_host):
    t = synthesize(gpu, hosts=4, nvlink_domain_hosts=4 if gpu == "GB200" else 1)
    everyone = range(len(t.ranks))
    ratio = paddles_us(to_cluster(t, effective=True), everyone) / collective_time_us(t, "all_reduce", GIB, everyone)
    assert 1 < ratio < 1.01 * per_host / (per_host - 1)


def test_a_slow_host_slows_only_the_groups_that_have_it():
    t = synthesize("H100-SXM", hosts=3, nics_per_host=1)
    assert_agrees(with_part(t, 2, "nics", "nic0", rate_gbit_s=50), range(16), range(24))


def test_measurements_partitions_and_a_lone_gpu(read):
    assert_agrees(topology.load(ROOT / "examples/measured.json"), range(8))
    assert_agrees(read(*MIG.smi().values()), [0, 1])
    assert to_cluster(synthesize("L4", gpus_per_host=1), effective=True).get_num_devices_per_machine() == 1


@pytest.mark.parametrize("seed", range(12))
def test_an_odd_cluster_has_no_free_link_or_says_what_it_lacks(seed):
    try:
        machines = json.loads(export.dumps(odd_cluster(seed), "paddle", effective=True))["machines"]
    except MissingFigureError as error:
        assert re.search("unknown|no way|does not show where", str(error))
    else:
        assert all(0 < link["bandwidth"] < 4000 for machine in machines for link in machine["links"])


def test_an_unknown_network_stays_an_error(read):
    t = topology.merge(read(*H100.smi().values(), hostname=name) for name in "ab")
    with pytest.raises(MissingFigureError, match="--assume nic_gbit_s"):
        to_cluster(t, effective=True)


def test_the_flag_and_the_keyword_write_the_same_file(tmp_path):
    t = synthesize("H100-SXM", hosts=2)
    topology.save(t, tmp_path / "t.json")
    write(t, tmp_path / "p.json", effective=True)
    assert gputopo("export", tmp_path / "t.json", "--to", "paddle", "--effective").stdout == (
        (tmp_path / "p.json").read_text()
    )
    cluster = Cluster()
    cluster.build_from_file(tmp_path / "p.json")
    assert paddles_us(cluster, range(16)) < paddles_us(to_cluster(t), range(16)) / 4


def test_another_format_refuses_the_option():
    refused = gputopo("export", ROOT / "examples/measured.json", "--to", "dot", "--effective")
    assert (refused.returncode, "--effective goes with --to paddle" in refused.stderr) == (2, True)
    with pytest.raises(TopologyError, match="dot has no option 'effective'"):
        export.dumps(synthesize("L4"), "dot", effective=True)
