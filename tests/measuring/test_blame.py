"""Which device `check` names, from simulated readings with noise."""

import pytest

import topology
from tests.support.simulation import Simulation


def findings(hosts, slow, **options):
    t = topology.synthesize("H100-SXM", hosts=hosts)
    return topology.check(Simulation(t, slow=slow, **{"noise": 0.03, **options}).measure())


def blamed(hosts, slow, **options):
    return [(found.severity, found.rule, found.host, found.device) for found in findings(hosts, slow, **options)]


@pytest.mark.parametrize("hosts", [1, 2, 3, 5, 20])
@pytest.mark.parametrize("noise", [0, 0.03, 0.1])
def test_a_sound_cluster_has_no_error(hosts, noise):
    assert blamed(hosts, {}, noise=noise) == []


@pytest.mark.parametrize("hosts", [3, 4, 7, 40])
def test_slow_nics_are_named_and_not_their_partners(hosts):
    slow = {("node01" if hosts > 10 else "node1", "nic3"): 0.5, ("node02" if hosts > 10 else "node2", "nic6"): 0.7}
    assert blamed(hosts, slow) == [("error", "measured-nic", *nic) for nic in slow]


def test_a_host_between_two_slow_ones_is_cleared():
    slow = {("node1", "nic0"): 0.5, ("node3", "nic0"): 0.5}
    assert blamed(6, slow) == [("error", "measured-nic", *nic) for nic in slow]


def test_a_nic_that_is_slow_one_way_is_named_with_its_direction():
    t = topology.synthesize("L4", hosts=5, gpus_per_host=1, network="tcp", nic_gbit_s=400)
    simulation = Simulation(t, backend="gloo", nic_gbyte_s=20, slow={("node2", "", "receive"): 0.5})
    (found,) = topology.check(simulation.measure())
    assert found.host == "node2"
    assert found.evidence.startswith("measured 10 GB/s where its peers reach 20 when it receives")


def test_between_two_hosts_the_link_is_named():
    (found,) = findings(2, {("node1", "nic3"): 0.5})
    assert (found.severity, found.host, found.device) == ("error", "node0", "nic3")
    assert "with node1/nic3; either end" in found.evidence


def test_a_gpu_that_is_slow_with_all_partners_is_named_alone():
    assert blamed(3, {("node1", "gpu5"): 0.6}) == [("error", "measured-link", "node1", "gpu5")]


def test_one_slow_pair_is_named_as_a_link():
    (found,) = findings(1, {("node0", "gpu2", "gpu6"): 0.5})
    assert (found.severity, found.device, found.evidence.endswith("on its link to gpu6")) == ("error", "gpu2", True)


@pytest.mark.parametrize("what", ["matmul", "copies"])
def test_a_slow_gpu_is_named(what):
    assert set(blamed(2, {("node1", "gpu4", what): 0.7, ("node0", "gpu1", what): 0.93})) == {
        ("error", "measured-gpu", "node1", "gpu4")
    }


def test_a_cluster_that_is_slow_all_over_is_set_against_its_links():
    found = findings(4, {}, nic_gbyte_s=12, noise=0)
    assert {(one.severity, one.rule, one.host) for one in found} == {("warning", "measured-low", None)}
    assert found[0].evidence == "the usual NIC: measured 12 GB/s, predicted 50"
    assert any(one.evidence.startswith("all_reduce on job: measured 86.") for one in found)


def test_gpus_that_are_all_slow_are_set_against_the_prediction():
    (found,) = findings(1, {("node0", f"gpu{number}", "matmul"): 0.5 for number in range(8)})
    assert (found.rule, found.evidence.startswith("matmuls on the H100-SXM GPUs: measured 3")) == ("measured-low", True)


def test_one_slow_nic_does_not_excuse_collectives_that_are_far_slower():
    class SlowCollectives(Simulation):
        def collective_us(self, *arguments):
            return 10 * super().collective_us(*arguments)

    measured = SlowCollectives(topology.synthesize("H100-SXM", hosts=4), slow={("node1", "nic3"): 0.8}).measure()
    assert {found.rule for found in topology.check(measured)} == {"measured-nic", "measured-low"}


def test_pairs_that_only_share_the_link_between_sockets_are_cleared():
    class SharedSocketLink(Simulation):
        def rates(self, pairs):
            crossing = [a // 4 != b // 4 for a, b in pairs]
            return [min(22, 60 / sum(crossing)) if crosses else 22 for crosses in crossing]

    measured = SharedSocketLink(topology.synthesize("L40S", gpus_per_host=8)).measure(budget_s=120)
    assert [found for found in topology.check(measured) if found.rule == "measured-link"] == []
