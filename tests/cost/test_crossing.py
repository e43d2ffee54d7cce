"""Collectives over a fabric: rails, tiers, and hosts that are not alike."""

import pytest

import topology
from tests.support.clusters import with_host, with_part
from topology import Fabric, TopologyWarning, collective_cost, collective_time_us, synthesize
from topology.model.fabric import Cable, Port, Switch

SIZE = 1 << 30


def three_tiers(hosts=8, extra=()):
    """Two pods of two leaves of two hosts. Only the pods' uplinks are narrow."""
    cables = [Cable(a=f"leaf{n}", b=f"spine{n // 2}", rate_gbit_s=6400) for n in range(4)]
    cables += (Cable(a=f"spine{n}", b="core", rate_gbit_s=800) for n in range(2))
    ports = [Port(switch=f"leaf{n // 2}", host=f"node{n}") for n in range(8)]
    ports += (Port(switch=switch, host=f"manager-{switch}") for switch in extra)
    names = sorted({end for cable in cables for end in (cable.a, cable.b)})
    fabric = Fabric(switches=[Switch(id=name) for name in names], cables=cables, ports=ports)
    return topology.merge([synthesize("H100-SXM", hosts)], fabric)


@pytest.mark.parametrize("op", ["all_reduce", "all_to_all"])
@pytest.mark.parametrize("extra", [["core"], ["spine0", "spine1"]])
def test_a_managers_adapter_on_an_upper_switch_changes_nothing(op, extra):
    plain = collective_cost(three_tiers(), op, SIZE)
    assert ("tier-1 pod" in plain.link, collective_cost(three_tiers(extra=extra), op, SIZE)) == (True, plain)


def test_the_leaves_of_other_hosts_are_no_uplinks():
    assert collective_cost(three_tiers(6), "all_to_all", SIZE) == collective_cost(
        three_tiers(), "all_to_all", SIZE, range(48)
    )


@pytest.mark.parametrize("spines", [True, False])
@pytest.mark.parametrize("dead", ["nic0", "nic3", "nic7"])
def test_a_dead_nic_leaves_the_others_on_their_rails(dead, spines):
    t = synthesize("H100-SXM", 8, fabric="rail", oversubscription=8)
    t = t if spines else t.replace(fabric=t.fabric.replace(cables=()))
    cost = collective_cost(with_part(t, 1, "nics", dead, active=False), "all_gather", SIZE)
    without_a_fabric = with_part(synthesize("H100-SXM", 8), 1, "nics", dead, active=False)
    assert cost == collective_cost(without_a_fabric, "all_gather", SIZE)


@pytest.mark.parametrize("options", [{}, {"hosts_per_leaf": 3}])
def test_a_lone_gpu_sends_only_its_own_share_of_an_all_to_all(options):
    t = synthesize("H100-SXM", 9, **options)
    uneven, whole = (collective_time_us(t, "all_to_all", SIZE, range(count)) for count in (65, 72))
    assert uneven == pytest.approx(whole, rel=0.15)


def test_an_all_to_all_of_pcie_cards_stays_within_their_slots():
    t = synthesize("L40S", 4, nics_per_host=16)
    assert collective_cost(t, "all_to_all", SIZE).bus_gbyte_s < topology.path(t, 0, 1).bandwidth_gbyte_s


def test_a_faster_nic_never_makes_a_collective_slower():
    t, times = synthesize("A100-SXM-80GB", 4), []
    for n in range(8):
        t = with_part(t, 1, "nics", f"nic{n}", rate_gbit_s=100)
        times.append(collective_time_us(t, "all_reduce", SIZE))
    assert times == sorted(times)


def test_hosts_on_two_networks_are_costed_by_the_worse_wherever_it_is():
    tcp = synthesize("H100-SXM", network="tcp").hosts[0].layout
    for odd in range(3):
        t = with_host(synthesize("H100-SXM", 3), odd, lambda host: host.replace(layout=tcp))
        with pytest.warns(TopologyWarning, match="infiniband and tcp"):
            time_us = collective_time_us(t, "all_reduce", 1 << 20)
        assert time_us == collective_time_us(synthesize("H100-SXM", 3, network="tcp"), "all_reduce", 1 << 20)
