"""Paths, costs and bindings take the same NICs, and the same way to them."""

from itertools import pairwise, permutations

import pytest

from tests.support.clusters import with_part
from tests.support.odd_clusters import odd_cluster
from topology import MissingFigureError, binding, collective_cost, load, path, synthesize, to_networkx

SIZE = 1 << 30


def rails_without_spines(gpu="H100-SXM"):
    t = synthesize(gpu, 3, fabric="rail")
    return t.replace(fabric=t.fabric.replace(cables=()))


def test_a_sender_moves_to_the_receivers_rail_over_nvlink():
    found = path(rails_without_spines(), "node0/gpu0", "node1/gpu3")
    assert found.via[:4] == ("node0/nvswitch0", "node0/gpu3", "node0/switch3", "node0/nic3")
    assert (found.via[4:], found.bandwidth_gbyte_s) == (("fabric/leaf0-rail3", "node1/nic3", "node1/switch3"), 50)


def test_without_links_between_gpus_it_moves_over_pcie():
    t = rails_without_spines("L40S")
    via = path(t, "node0/gpu0", "node1/gpu7").via
    assert {"node0/cpu0", "node0/cpu1", "node0/nic7"} <= set(via)
    assert "node0/gpu7" not in via


def test_a_collective_across_rails_is_as_fast_as_along_one_but_starts_later():
    t = rails_without_spines()
    along, across = (collective_cost(t, "all_reduce", SIZE, ranks) for ranks in ([0, 8], [0, 11]))
    assert across.bus_gbyte_s == pytest.approx(along.bus_gbyte_s, rel=0.01)
    assert across.time_us > along.time_us


def test_a_collective_is_bound_by_the_nic_that_the_path_takes():
    t = with_part(rails_without_spines(), 0, "nics", "nic3", rate_gbit_s=380)
    assert "node0/nic3" in path(t, 0, 11).via
    assert collective_cost(t, "all_gather", SIZE, [0, 11]).link == "node0: the NIC nic3"


def test_groups_that_borrow_one_nic_share_it():
    t = rails_without_spines()
    to_gpu3_of_node1, to_gpu3_of_node2 = [0, 11], [1, 19]
    alone = collective_cost(t, "all_gather", SIZE, to_gpu3_of_node1)
    both = collective_cost(t, "all_gather", SIZE, groups=[to_gpu3_of_node1, to_gpu3_of_node2])
    assert (both.link, both.bus_gbyte_s) == ("node0: the NIC nic3", pytest.approx(alone.bus_gbyte_s / 2, rel=0.02))


def test_the_stored_rails_without_spines_are_routed_and_costed(shared):
    t = load(shared / "inputs/rails-without-spines.json")
    assert {"node0/gpu3", "node0/nic3", "node1/nic3"} <= set(path(t, 0, 11).via)
    assert 40 < collective_cost(t, "all_reduce", SIZE, [0, 11]).bus_gbyte_s <= 50


@pytest.mark.parametrize(("others_gbit_s", "nics_in_use"), [(200, 8), (25, 1)])
def test_one_fast_nic_is_shared_by_all_only_if_the_others_together_carry_less(others_gbit_s, nics_in_use):
    t = synthesize("H100-SXM", 2, nic_gbit_s=others_gbit_s)
    for host in range(2):
        t = with_part(t, host, "nics", "nic2", rate_gbit_s=400)
    bound = [binding(t, rank).nics[0] for rank in range(8)]
    assert len(set(bound)) == nics_in_use
    assert all(f"node0/{nic}" in path(t, rank, 8).via for rank, nic in enumerate(bound))
    stripe_gbyte_s = 50 if nics_in_use == 1 else 8 * others_gbit_s / 8
    assert 0.6 * stripe_gbyte_s < collective_cost(t, "all_gather", 8 * SIZE).bus_gbyte_s <= stripe_gbyte_s


@pytest.mark.parametrize("seed", range(40))
def test_on_odd_fabrics_every_hop_exists_and_a_pair_is_costed_if_it_has_paths(seed):
    t = odd_cluster(seed)
    graph = to_networkx(t)
    for a, b in permutations(t.ranks[:: len(t.ranks) // 7 + 1], 2):
        there, back = path(t, a.index, b.index), path(t, b.index, a.index)
        if there.latency_us is not None:
            nodes = [f"{a.host}/{a.gpu}", *there.via, f"{b.host}/{b.gpu}"]
            assert all(graph.has_edge(*hop) for hop in pairwise(nodes)), nodes
        if there.latency_us is None:
            with pytest.raises(MissingFigureError):
                collective_cost(t, "sendrecv", SIZE, [a.index, b.index])
        elif there.bandwidth_gbyte_s and back.bandwidth_gbyte_s:
            try:
                assert collective_cost(t, "sendrecv", SIZE, [a.index, b.index]).bus_gbyte_s > 0
            except MissingFigureError as error:
                assert "the rate of" in str(error)  # of a link beside the path, which the traffic spreads over
