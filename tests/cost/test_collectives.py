import json
import random
import tracemalloc

import pytest

import topology
from tests.support.clusters import reordered, with_nic_rate, with_part
from tests.support.fakes import gputopo
from tests.support.machines import H100, MIG, PCIE
from tests.support.sysfs import amd, hgx
from topology import MissingFigureError, TopologyError, assume, collective_cost, collective_time_us, save, synthesize
from topology.cost.collectives import queries
from topology.cost.collectives.operations import OPERATIONS

LARGE = 1 << 33


def bus(t, ranks=None, op="all_gather", **options):
    return collective_cost(t, op, LARGE, ranks, **options).bus_gbyte_s


@pytest.mark.parametrize("op", OPERATIONS)
def test_every_operation_grows_with_size_and_stays_within_the_links(op):
    t = synthesize("A100-SXM-80GB", hosts=4)
    for ranks, limit in ((range(8), 300), (None, 200), ([0, 8, 16], 25)):
        times = [collective_time_us(t, op, 1 << power, ranks) for power in range(0, 34, 3)]
        assert sorted(set(times)) == times
        assert 0 < bus(t, ranks, op) < limit
    assert collective_time_us(t, op, LARGE, [3]) == 0


def test_which_algorithm_wins_and_which_link_binds():
    hopper, ampere = synthesize("H100-SXM", hosts=64), synthesize("A100-SXM-80GB", hosts=64, nics_per_host=1)
    assert collective_cost(hopper, "all_reduce", LARGE, range(8))[1:3] == ("nvls", "node00: nvlink gpu0 -> nvswitch0")
    assert collective_cost(ampere, "all_reduce", LARGE, range(8)).algorithm == "ring"
    assert collective_cost(ampere, "all_reduce", 1024)[1:3] == ("tree", "node00: the NIC nic0")


def test_a_subgroup_of_a_mesh_gets_only_its_own_links():
    mesh, switch = synthesize("MI300X"), synthesize("H100-SXM")
    assert bus(mesh) > 6 * bus(mesh, [0, 1])
    assert bus(mesh, range(4)) == pytest.approx(3 / 7 * bus(mesh), rel=0.1)
    assert bus(switch, [0, 1]) > 0.7 * bus(switch)


def test_a_bridge_helps_its_own_pair_only():
    t = synthesize("H100-NVL")
    assert bus(t, [0, 1]) > 4 * bus(t, range(4)) > 0
    assert bus(t, range(4)) == bus(t, [0, 2, 1, 3])


def test_groups_that_run_at_once_share_a_pcie_uplink(read):
    tree = hgx(PCIE.but(gpus=0))
    for n in range(4):
        root = f"{n // 2 + 1}0"
        tree.device(f"{root} {root}:01.0 {root[0]}1:00.0 {root[0]}2:0{n}.0 {root[0]}{3 + n}:00.0", "0302", "10de:26b9")
    t = read(tree)
    assert bus(t, groups=[[0, 1], [2, 3]]) == bus(t, [0, 1])
    assert bus(t, groups=[[0, 2], [1, 3]]) == pytest.approx(bus(t, [0, 2]) / 2, rel=0.01)


def test_missing_peer_access_is_slower(detect):
    with_access, without = (
        assume(detect(PCIE.but(peer_access=given)), pcie_gen=4, pcie_width=16) for given in (True, False)
    )
    assert bus(without, [0, 1]) == bus(with_access, [0, 1])
    assert bus(without, [0, 2]) < 0.7 * bus(with_access, [0, 2])


def test_a_group_uses_the_nics_of_its_own_gpus():
    t, few = (synthesize("A100-SXM-80GB", hosts=4, nics_per_host=nics, nic_gbit_s=100) for nics in (8, 2))
    columns = [range(gpu, 32, 8) for gpu in range(8)]
    assert bus(t) == pytest.approx(8 * bus(t, columns[0]), rel=0.05)
    assert bus(t, groups=columns) == bus(t, columns[0]) == bus(few, columns[0])
    assert bus(few, groups=columns) == pytest.approx(bus(few, columns[0]) / 4, rel=0.02)


def test_an_nvlink_domain_needs_no_network():
    t = synthesize("GB200", hosts=4, gpus_per_host=4, nvlink_domain_hosts=2)
    assert bus(t, [0, 4]) == bus(t, [0, 1]) > 8 * bus(t, [0, 8])


def test_oversubscribed_uplinks_slow_the_groups_that_cross_them():
    t = synthesize("H100-SXM", hosts=8, hosts_per_leaf=4, oversubscription=4)
    plain = synthesize("H100-SXM", hosts=8)
    assert bus(t, range(32), "all_to_all") == bus(plain, range(32), "all_to_all")
    assert bus(t, op="all_to_all") < 0.5 * bus(plain, op="all_to_all")
    alternating = reordered(t, [0, 4, 1, 5, 2, 6, 3, 7])
    assert bus(alternating) < 0.3 * bus(t)
    assert "leaf" in collective_cost(alternating, "all_gather", LARGE).link


def test_a_fault_changes_the_groups_that_use_it_and_no_others():
    t = synthesize("H100-SXM", hosts=3, nics_per_host=8)
    dead = with_part(t, 1, "nics", "nic2", active=False)
    slow = with_part(t, 1, "links", ("gpu2", "nvlink"), count=6, bandwidth_gbyte_s=150)
    groups = {
        "all": None,
        "host": range(8, 16),
        "other host": range(8),
        "rail": [2, 10],
        "other rail": [5, 13],
        "pair": [8, 9],
    }
    assert [name for name, ranks in groups.items() if bus(dead, ranks) != bus(t, ranks)] == ["all", "rail"]
    assert [name for name, ranks in groups.items() if bus(slow, ranks) != bus(t, ranks)] == ["all", "host"]
    assert collective_cost(slow, "all_gather", LARGE).link == "node1: nvlink gpu2 -> nvswitch0"


def test_partitions(read):
    assert bus(read(amd(partitions=2)), [0, 1]) > 10 * bus(read(amd(partitions=2)), [0, 2])
    assert 0 < bus(read(hgx(MIG), *MIG.smi().values())) < 32


def test_an_unknown_rate_names_its_assumption(read):
    with pytest.raises(MissingFigureError, match="--assume gpu=MODEL"):
        bus(read(H100.smi()["topo -m"]))
    with pytest.raises(MissingFigureError, match="--assume nic_gbit_s"):
        bus(synthesize("H100-SXM", hosts=2, nics_per_host=0))


@pytest.mark.parametrize(
    "arguments",
    [
        ("shuffle", 1),
        ("broadcast", -1),
        ("broadcast", "1"),
        ("broadcast", 1, []),
        ("broadcast", 1, [0, 0]),
        ("broadcast", 1, [8]),
        ("broadcast", 1, 3),
    ],
)
def test_bad_input_is_refused(arguments):
    with pytest.raises(TopologyError):
        collective_time_us(synthesize("H100-SXM"), *arguments)


def test_the_command_prints_a_sweep(tmp_path):
    save(t := synthesize("H100-SXM", hosts=2), tmp_path / "c.json")
    assert len(gputopo("cost", tmp_path / "c.json").stdout.splitlines()) == 27
    (row,) = json.loads(gputopo("cost", tmp_path / "c.json", "--size=1M", "--ranks=0-15:8", "--json").stdout)
    assert row["time_us"] == collective_time_us(t, "all_reduce", 1 << 20, [0, 8])


def test_an_array_is_no_size():
    import numpy

    with pytest.raises(topology.TopologyError, match="a number of bytes"):
        topology.collective_time_us(topology.synthesize("H100-SXM"), "all_reduce", numpy.array([1.0, 2.0]))


def test_the_cache_stays_within_its_bound_in_bytes(monkeypatch):
    monkeypatch.setattr(queries, "_MOST_CACHED_BYTES", 1 << 20)
    t = topology.synthesize("H100-SXM", hosts=64, gpus_per_host=2, fabric="rail", hosts_per_leaf=4)
    chance = random.Random(0)

    def ask(times):
        for _ in range(times):
            topology.collective_time_us(t, "all_reduce", 1 << 20, ranks=chance.sample(range(128), 80))

    ask(5)
    tracemalloc.start()
    ask(150)
    held_bytes, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held_bytes < 3 << 19


def test_a_reduce_is_a_broadcast_backwards():
    t = synthesize("H100-SXM", hosts=2)
    assert collective_time_us(t, "reduce", LARGE) == collective_time_us(t, "broadcast", LARGE)


@pytest.mark.parametrize("op", ["gather", "scatter"])
def test_the_roots_own_links_bound_a_gather_and_a_scatter(op):
    t = synthesize("H100-SXM", hosts=4)
    assert 0.7 * 450 < bus(t, range(8), op) < 450
    assert 0.9 * 50 < collective_cost(t, op, LARGE).algorithm_gbyte_s * 24 / 32 < 50
    slow_root = with_nic_rate(t, 0, 100)
    assert bus(slow_root, op=op) == pytest.approx(bus(t, op=op) / 4, rel=0.05)
    assert bus(slow_root, [*range(8, 32), *range(8)], op) == bus(t, op=op)


def test_gathers_that_run_at_once_share_their_roots_nic():
    t = synthesize("H100-SXM", hosts=4, nics_per_host=1)
    rails = [range(gpu, 32, 8) for gpu in range(4)]
    assert bus(t, op="gather", groups=rails) == pytest.approx(bus(t, rails[0], "gather") / 4, rel=0.03)


def test_a_send_fills_a_slow_link_and_is_capped_on_a_fast_one():
    rates = {
        gbit_s: bus(synthesize("H100-SXM", hosts=2, nic_gbit_s=gbit_s), [0, 8], "sendrecv") for gbit_s in (25, 100, 400)
    }
    assert rates[25] > 0.9 * 25 / 8
    assert rates[100] > 0.9 * 100 / 8
    assert 20 < rates[400] < 35


def test_roce_is_about_as_fast_as_infiniband():
    roce, infiniband = (synthesize("B200", hosts=2, network=network) for network in ("roce", "infiniband"))
    assert bus(roce) == pytest.approx(bus(infiniband), rel=0.05)


def test_plain_tcp_is_bound_by_the_cpu_unless_its_link_is_slower():
    def cluster(network, nics=1, gbit_s=100):
        return synthesize("H100-SXM", hosts=4, network=network, nics_per_host=nics, nic_gbit_s=gbit_s)

    assert bus(cluster("tcp")) < 0.3 * bus(cluster("efa"))
    assert "plain TCP" in collective_cost(cluster("tcp"), "all_gather", LARGE).link
    assert bus(cluster("tcp", gbit_s=10)) > 0.9 * 10 / 8
    like_tcpx = collective_cost(cluster("tcp", nics=8, gbit_s=200), "all_gather", LARGE)
    assert like_tcpx.bus_gbyte_s > 150
    assert "GPUDirect-TCPX" in like_tcpx.borrowed[0]


def test_fast_tcp_nics_of_another_maker_are_plain_tcp():
    t = synthesize("H100-SXM", hosts=2, network="tcp", nics_per_host=4, nic_gbit_s=200)
    assert bus(with_part(t, 0, "nics", "nic0", pci_id="15b3:101d")) < 5 < 50 < bus(t)


@pytest.mark.parametrize("op", ["all_gather", "reduce_scatter"])
def test_with_one_gpu_a_host_latency_grows_with_the_logarithm_of_the_hosts(op):
    t = synthesize("H100-SXM", hosts=256, gpus_per_host=2)
    few, many = (collective_cost(t, op, 1024, range(0, 2 * hosts, 2)) for hosts in (16, 256))
    assert many.algorithm == "pat"
    assert many.time_us < 2.2 * few.time_us
    assert collective_cost(t, op, 1 << 36, range(0, 512, 2)).algorithm == "ring"
    assert collective_cost(t, op, 1024).algorithm == "ring"


def test_groups_and_senders_of_one_host_share_its_plain_tcp():
    t = synthesize("H100-SXM", hosts=2, network="tcp", nic_gbit_s=100)
    one_pair = bus(t, [0, 8])
    assert bus(t, groups=[(gpu, 8 + gpu) for gpu in range(8)]) == pytest.approx(one_pair / 8, rel=0.02)
    assert bus(t, groups=[(0, 8), (1, 2)]) == one_pair
    assert bus(t, [0, 8, 1, 9], "sendrecv") == pytest.approx(bus(t, [0, 1, 8, 9], "sendrecv") / 2, rel=0.02)


def test_each_host_of_a_domain_brings_its_own_plain_tcp():
    t = synthesize("GB200", hosts=8, nvlink_domain_hosts=4, network="tcp", nic_gbit_s=100)
    assert bus(t) == pytest.approx(4 * bus(t, [0, 16]), rel=0.02)


@pytest.mark.parametrize("op", ["gather", "scatter"])
def test_a_roots_near_and_far_pieces_share_its_pcie_slot(op):
    t = synthesize("L40S", hosts=2)
    assert bus(t, op=op) < t.hosts[0].layout.slot("gpu0").bandwidth_gbyte_s
