"""Rounds, sizes and the budget, on a simulated clock."""

from itertools import combinations

import pytest

import topology
from tests.support.simulation import Simulation
from topology.measuring.groups import given_groups, mesh_groups
from topology.measuring.pairing import around_a_ring, round_robin


def rounds_of(t, purpose):
    return [timed for timed in t.measurements[0].rounds if timed.purpose == purpose]


@pytest.mark.parametrize("count", range(2, 10))
def test_pairings_cover_all_and_use_nobody_twice_in_a_round(count):
    for rounds, wanted in [
        (round_robin(range(count)), combinations(range(count), 2)),
        (around_a_ring(range(count)), ((n, (n + 1) % count) for n in range(count))),
    ]:
        assert sorted(sorted(pair) for pairs in rounds for pair in pairs) == sorted(map(sorted, wanted))
        assert all(len({one for pair in pairs for one in pair}) == 2 * len(pairs) for pairs in rounds)


def test_the_rounds_do_not_grow_with_the_hosts():
    counts = []
    for hosts in (32, 256):
        measured = Simulation(topology.synthesize("H100-SXM", hosts=hosts, gpus_per_host=4)).measure()
        counts.append([len(rounds_of(measured, purpose)) for purpose in ("pairs", "nics", "search")])
    assert counts == [[3, 4, 2]] * 2


def test_every_operation_is_timed_at_eight_sizes_on_the_job_the_hosts_and_the_rails():
    (measurement,) = Simulation(topology.synthesize("H100-SXM", hosts=2)).measure(budget_s=120).measurements
    assert [(sweep.on, len(sweep.groups)) for sweep in measurement.sweeps[::4]] == [
        ("job", 1),
        ("host", 2),
        ("rail", 8),
    ]
    assert {sweep.op for sweep in measurement.sweeps} == {"all_reduce", "all_gather", "all_to_all", "sendrecv"}
    assert {tuple(size for size, _ in sweep.times) for sweep in measurement.sweeps} == {
        tuple(1 << power for power in range(10, 32, 3))
    }
    assert measurement.notes == ()


@pytest.mark.parametrize("nic_gbyte_s", [0.001, 0.1, 46])
@pytest.mark.parametrize("budget_s", [0.5, 3, 20, 120])
def test_the_budget_holds_on_links_of_any_speed(nic_gbyte_s, budget_s):
    t = topology.synthesize("L4", hosts=6, gpus_per_host=1, network="tcp")
    simulation = Simulation(t, backend="gloo", nic_gbyte_s=nic_gbyte_s, connect_s=0.01)
    (measurement,) = simulation.measure(budget_s).measurements
    assert simulation.clock_s <= budget_s
    assert budget_s < 20 or (len(measurement.sweeps), measurement.notes) == (4, ())


def test_what_does_not_fit_is_dropped_and_named():
    (measurement,) = Simulation(topology.synthesize("H100-SXM", hosts=8), connect_s=2).measure(budget_s=15).measurements
    assert "pairs inside hosts: cut short, since a budget of 15 s is too small" in measurement.notes
    assert any(note.startswith("shared uplinks: ") for note in measurement.notes)
    assert measurement.leaves is None


def test_gpus_that_share_a_nic_do_not_compete_for_it():
    measured = Simulation(topology.synthesize("H100-SXM", hosts=2, nics_per_host=4)).measure()
    assert {len(timed.flows) for timed in rounds_of(measured, "nics")} == {2 * 4}
    assert all(topology.path(measured, rank, 15 - rank).measured_gbyte_s == 46 for rank in range(8))


def test_groups_are_checked_against_the_document():
    t = topology.synthesize("H100-SXM", gpus_per_host=4)
    assert mesh_groups(t, {"dp": 2, "tp": 2}) == {"dp": [(0, 2), (1, 3)], "tp": [(0, 1), (2, 3)]}
    assert given_groups(t, [range(2), [2, 3]]) == {"groups": [(0, 1), (2, 3)]}
    for groups in ([0, 1], [[0, 1], [1, 2]], [[0, 4]], {"tp": [[-1, 0]]}, [["0"]]):
        with pytest.raises(topology.TopologyError, match="rank"):
            given_groups(t, groups)


@pytest.mark.parametrize("budget_s", [0, -1, float("nan"), "10"])
def test_a_budget_must_be_some_seconds(budget_s):
    with pytest.raises(topology.TopologyError, match="budget_s"):
        topology.measure(topology.synthesize("L4"), budget_s=budget_s)


@pytest.mark.parametrize(("hosts", "connect_s"), [(16, 2), (8, 3), (64, 2)])
def test_slow_connecting_does_not_cost_the_all_reduce(hosts, connect_s):
    simulation = Simulation(topology.synthesize("H100-SXM", hosts=hosts), connect_s=connect_s, unpinning_s=10)
    (measurement,) = simulation.measure(budget_s=120).measurements
    assert simulation.clock_s <= 120
    assert (measurement.sweeps[0].op, measurement.sweeps[0].on) == ("all_reduce", "job")
    assert measurement.sweeps[0].times[-1][0] >= 1 << 30


def test_a_pair_over_pcie_is_not_sized_for_its_neighbours_nvlink():
    t = topology.synthesize("A100-PCIe-80GB", wiring="pairs", gpus_per_host=4)
    unbridged = [("gpu0", "gpu2"), ("gpu0", "gpu3"), ("gpu1", "gpu2"), ("gpu1", "gpu3")]
    measured = Simulation(t, slow={("node0", *pair): 0.01 for pair in unbridged}).measure(budget_s=120)
    flows = [flow for timed in rounds_of(measured, "pairs") for flow in timed.flows]
    assert max(flow.size_bytes / flow.gbyte_s / 1e9 for flow in flows) < 0.3
    assert measured.measurements[0].notes == ()


def test_a_stall_in_the_first_flow_is_not_taken_for_the_rate():
    class Stalling(Simulation):
        def time_flows(self, transfers, reconnect, with_latency):
            flows = super().time_flows(transfers, reconnect, with_latency)
            return [
                flow._replace(gbyte_s=flow.size_bytes / 0.12e9) if reconnect and flow.size_bytes < 1e6 else flow
                for flow in flows
            ]

    assert topology.path(Stalling(topology.synthesize("H100-SXM", hosts=2)).measure(), 0, 8).measured_gbyte_s == 46
