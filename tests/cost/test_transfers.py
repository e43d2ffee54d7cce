from itertools import permutations
from pathlib import Path

import numpy as np
import pytest

from tests.support.clusters import with_nic_rate
from tests.support.machines import MIG
from tests.support.simulation import Simulation
from tests.support.sysfs import hgx
from topology import MissingFigureError, TopologyError, collective_time_us, load, synthesize, transfer_time_us

GIB = 1 << 30
SLOW = synthesize("H100-SXM", hosts=4, nic_gbit_s=100)


def times_as_long(t, flows):
    """These flows of 1 GiB, over the first alone."""
    sized = [(a, b, GIB) for a, b in flows]
    return pytest.approx(transfer_time_us(t, sized) / transfer_time_us(t, sized[:1]), rel=0.05)


@pytest.mark.parametrize("size", [1, 1 << 20, GIB])
@pytest.mark.parametrize("pair", [(0, 1), (0, 8)])
def test_one_send_costs_what_an_exchange_does(pair, size):
    assert transfer_time_us(SLOW, [(*pair, size)]) == pytest.approx(collective_time_us(SLOW, "sendrecv", size, pair))


@pytest.mark.parametrize("size", [1 << 12, 1 << 24, GIB])
@pytest.mark.parametrize("ranks", [range(8), range(32), range(0, 32, 8)])
def test_an_even_matrix_costs_about_what_an_all_to_all_does(ranks, size):
    flows = [(a, b, size / len(ranks)) for a in ranks for b in ranks]
    assert transfer_time_us(SLOW, flows) == pytest.approx(collective_time_us(SLOW, "all_to_all", size, ranks), rel=0.15)


def test_flows_slow_each_other_only_where_they_share_a_direction_of_a_link():
    assert times_as_long(SLOW, [(0, 8), (8, 0), (1, 9), (2, 3)]) == 1
    assert times_as_long(SLOW, [(0, 8), (0, 16), (0, 24)]) == 3
    assert times_as_long(SLOW, [(8, 0), (16, 0), (24, 0)]) == 3
    assert times_as_long(SLOW, [(1, 0), (2, 0), (3, 0), (4, 0)]) == 4
    assert times_as_long(SLOW, [(0, 8), (0, 8)]) == 2


def test_two_capped_sends_fit_one_fast_nic():
    assert transfer_time_us(
        fast := synthesize("H100-SXM", hosts=3), [(0, 8, GIB), (0, 16, GIB)]
    ) < 1.2 * transfer_time_us(fast, [(0, 8, GIB)])


def test_they_share_a_leafs_uplinks():
    t = synthesize("H100-SXM", hosts=8, gpus_per_host=1, nic_gbit_s=100, hosts_per_leaf=4, oversubscription=4)
    assert times_as_long(t, [(0, 4), (1, 5), (2, 6), (3, 7)]) == 4
    assert times_as_long(t, [(0, 1), (2, 3), (4, 5), (6, 7)]) == 1


def test_a_hot_expert_sets_the_pace():
    even = [(a, b, 1 << 24) for a, b in permutations(range(0, 32, 8), 2)]
    skewed = [(a, b, 4 * size if b == 0 else size / 4) for a, b, size in even]
    assert transfer_time_us(SLOW, skewed) > 3 * transfer_time_us(SLOW, even)


def test_a_domain_needs_no_network_and_a_change_of_rail_finds_its_way():
    racks = synthesize("GB200", hosts=4, gpus_per_host=4, nvlink_domain_hosts=2)
    assert transfer_time_us(racks, [(0, 4, GIB)]) == transfer_time_us(racks, [(0, 1, GIB)])
    assert transfer_time_us(racks, [(0, 8, GIB)]) > 10 * transfer_time_us(racks, [(0, 4, GIB)])
    rails = synthesize("H100-SXM", hosts=2, nic_gbit_s=100, fabric="rail")
    rails = rails.replace(fabric=rails.fabric.replace(cables=()))
    assert times_as_long(rails, [(0, 8), (1, 8)]) == 2


def test_slow_nics_slow_their_own_flows_alone():
    t = with_nic_rate(SLOW, 1, 25)
    assert times_as_long(t, [(1, 17), (0, 8)]) == 4
    assert times_as_long(t, [(1, 17), (0, 24)]) == 1


def test_partitions_of_one_gpu_have_a_cost(read):
    assert transfer_time_us(read(hgx(MIG), *MIG.smi().values()), [(0, 1, GIB)]) > GIB / 64e3


def test_readings_take_the_place_of_labels():
    t = Simulation(SLOW, nic_gbyte_s=8, pair_gbyte_s=300, slow={("node2", "nic1"): 0.5}).measure()
    rates = [GIB / transfer_time_us(t, [(1, target, GIB)]) / 1000 for target in (0, 9, 17)]
    assert rates == pytest.approx([300, 8, 4], rel=0.06)
    assert times_as_long(t, [(0, 8), (0, 16)]) == 2


def test_nothing_to_send_takes_no_time():
    assert transfer_time_us(SLOW, []) == transfer_time_us(SLOW, [(0, 0, GIB), (0, 8, 0)]) == 0


def test_numpy_numbers_and_generators_will_do():
    assert transfer_time_us(SLOW, iter(np.array([[0, 8, GIB]]))) == transfer_time_us(SLOW, [(0, 8, GIB)])


@pytest.mark.parametrize(
    "flows", [3, [(0, 1)], [(0, 32, 1)], [(0, -1, 1)], [(0, 1, -1)], [(0, 1, "1")], [(0, 1, float("nan"))], (0, 1, 8)]
)
def test_bad_flows_are_refused(flows):
    with pytest.raises(TopologyError):
        transfer_time_us(SLOW, flows)


def test_an_unknown_rate_names_its_assumption():
    with pytest.raises(MissingFigureError, match="--assume nic_gbit_s"):
        transfer_time_us(synthesize("H100-SXM", hosts=2, nics_per_host=0), [(0, 8, 1)])


def test_flows_share_their_hosts_plain_tcp_whichever_nics_they_take():
    t = synthesize("H100-SXM", hosts=4, network="tcp", nic_gbit_s=100)
    assert times_as_long(t, [(0, 8), (1, 17), (2, 26)]) == 3
    assert times_as_long(t, [(0, 8), (9, 17), (1, 2)]) == 1
    even = [(a, b, GIB / 32) for a, b in permutations(range(32), 2)]
    assert transfer_time_us(t, even) == pytest.approx(collective_time_us(t, "all_to_all", GIB), rel=0.05)


def test_the_order_of_the_flows_does_not_matter():
    t = load(Path(__file__).parents[2] / "examples/measured.json")
    flows = [(a, b, (1 + a) << 20) for a, b in permutations(range(8), 2)]
    assert transfer_time_us(t, flows) == transfer_time_us(t, reversed(flows))
