"""What paths, costs, exports and documents make of readings."""

import json
import pickle
from itertools import permutations

import pytest

import topology
from tests.support.fakes import ROOT, gputopo
from tests.support.simulation import Simulation, leaves_of
from topology import collective_cost, collective_time_us, path
from topology.export import dumps
from topology.export.cluster_info import cluster_info
from topology.model import storage
from topology.model.document import with_hosts

GIB = 1 << 30
LABELS = topology.synthesize("H100-SXM", hosts=4)
SIMULATION = Simulation(
    LABELS, nic_gbyte_s=30, pair_gbyte_s=300, slow={("node2", "nic1"): 0.5, ("node3", "gpu0", "matmul"): 0.5}
)
MEASURED = SIMULATION.measure()
WITHOUT_SWEEPS = MEASURED.replace(measurements=(MEASURED.measurements[0].replace(sweeps=()),))
RECORDED = ROOT / "examples/measured.json"


def test_every_pair_has_a_rate_beside_its_physical_one():
    for a, b in permutations(range(32), 2):
        found = path(MEASURED, a, b)
        expected = 300 if a // 8 == b // 8 else 15 if 17 in (a, b) else 30
        assert (found.measured_gbyte_s, found.measured_latency_us, found) == (expected, 10, path(LABELS, a, b))
    assert path(MEASURED, "node0/nic0", "node2/nic1").measured_gbyte_s == 15
    assert (path(LABELS, 0, 1).measured_gbyte_s, path(MEASURED, 0, 0).measured_gbyte_s) == (None, None)


def test_a_path_still_unpacks_into_five_and_pickles_whole():
    found = path(MEASURED, 0, 8)
    assert (len(found), pickle.loads(pickle.dumps(found)).measured_gbyte_s) == (5, 30)


def test_hosts_of_one_nvlink_domain_are_not_given_their_nics_rate():
    t = topology.synthesize("GB200", hosts=4, nvlink_domain_hosts=2)
    measured = Simulation(t, pair_gbyte_s=700).measure()
    assert [path(measured, 0, other).measured_gbyte_s for other in (4, 8)] == [700, 46]


def test_no_efficiency_is_put_on_top_of_a_measured_rate():
    for op, ranks, gbyte_s in [
        ("sendrecv", [0, 8], 30),
        ("sendrecv", [1, 17], 15),
        ("sendrecv", [0, 1], 300),
        ("all_gather", range(16), 8 * 30),
    ]:
        assert collective_cost(WITHOUT_SWEEPS, op, 1000 * GIB, ranks).bus_gbyte_s == pytest.approx(gbyte_s, 0.01)
    assert "node2: nic1, as measured" in collective_cost(WITHOUT_SWEEPS, "all_gather", GIB).link


def test_groups_that_were_timed_cost_what_they_took():
    for sweep in MEASURED.measurements[0].sweeps:
        for size, time_us in sweep.times:
            cost = collective_cost(MEASURED, sweep.op, size, groups=sweep.groups)
            assert (cost.time_us, cost.basis) == (pytest.approx(time_us), "measured")


def test_other_groups_take_the_nearest_correction_and_do_not_claim_to_be_measured():
    cost = collective_cost(MEASURED, "reduce_scatter", GIB, [0, 8, 24])
    assert (cost.time_us, cost.basis) == (
        pytest.approx(SIMULATION.collective_us("all_gather", [[0, 8, 24]], GIB), 0.1),
        "derived",
    )


def test_gloo_never_stands_for_rdma_or_nvlink():
    measured = Simulation(LABELS, backend="gloo", nic_gbyte_s=1, pair_gbyte_s=2).measure()
    assert {path(measured, 0, other).measured_gbyte_s for other in range(32)} == {None}
    for ranks in (range(8), range(32), [0, 8, 16, 24]):
        assert collective_cost(measured, "all_reduce", GIB, ranks) == collective_cost(LABELS, "all_reduce", GIB, ranks)
    assert (dumps(measured, "paddle"), topology.check(measured)) == (dumps(LABELS, "paddle"), [])


def test_gloo_has_only_a_ring():
    t = topology.synthesize("L4", hosts=16, gpus_per_host=1, network="tcp")
    measured = Simulation(t, backend="gloo", nic_gbyte_s=1).measure()
    assert [collective_cost(one, "all_reduce", 1024).algorithm for one in (t, measured)] == ["tree", "ring"]


def test_readings_supply_rates_that_no_label_gives(read):
    listing = "".join(f"GPU {n}: NVIDIA L4 (UUID: GPU-{{0}}000000{n}-0000-4000-8000-000000000001)\n" for n in range(2))
    t = topology.merge([read(listing.format(n), hostname=f"h{n}") for n in range(4)])
    with pytest.raises(topology.MissingFigureError):
        collective_time_us(t, "all_reduce", GIB)
    simulation = Simulation(t, [["h0", "h2"], ["h1", "h3"]], 1, nic_gbyte_s=3, pair_gbyte_s=20)
    measured = simulation.measure()
    assert collective_cost(measured, "broadcast", GIB, [0, 1]).bus_gbyte_s == pytest.approx(20, 0.1)
    assert collective_cost(measured, "broadcast", 100 * GIB).bus_gbyte_s == pytest.approx(3 / 2, 0.1)
    assert json.loads(dumps(measured, "paddle"))["machines"][0]["links"][1]["bandwidth"] == 3


def test_a_gpus_readings_correct_its_own_matmuls():
    slow, sound = MEASURED.host("node3").gpus[:2]
    for shape, slowdown in [((8192, 8192, 8192), 2), ((4096, 12288, 4096), 2), ((16, 8192, 8192), 2)]:
        times = [
            topology.matmul_time_us(gpu, *shape) / topology.matmul_time_us("H100-SXM", *shape) for gpu in (slow, sound)
        ]
        assert times == pytest.approx([slowdown, 1], 0.05)
    streaming = (1, 16384, 16384)
    slow_memory = sound.replace(readings=sound.readings.replace(memory_gbyte_s=1500))
    assert topology.matmul_time_us(slow_memory, *streaming) == pytest.approx(
        2 * topology.matmul_time_us(sound, *streaming)
    )


def test_exports_have_the_measured_rates():
    links = json.loads(dumps(MEASURED, "paddle"))["machines"][0]["links"]
    assert [(links[n]["bandwidth"], links[n]["latency"]) for n in (0, 7, 16)] == [(300, 0.01), (30, 0.01), (15, 0.01)]
    info = cluster_info(MEASURED)
    assert [
        info[key] for key in ("intra_node_bw_per_device", "inter_node_bw_per_device", "communication_efficiency")
    ] == [300, 15, 1]
    assert info["math_efficiency"] == pytest.approx(MEASURED.host("node3").gpus[0].readings.tflops / 989.5, 0.01)


def test_readings_split_no_layout_and_survive_saving_and_merging(tmp_path):
    topology.save(MEASURED, tmp_path / "m.json")
    assert (MEASURED.layouts, MEASURED.version, topology.diff(LABELS, MEASURED)) == (LABELS.layouts, 2, [])
    assert topology.load(tmp_path / "m.json") == MEASURED
    assert topology.merge([LABELS, MEASURED, MEASURED]) == topology.merge([MEASURED, LABELS]) == MEASURED


def test_a_part_of_the_cluster_keeps_its_readings():
    part = with_hosts(MEASURED, [MEASURED.host("node0"), MEASURED.host("node2")])
    assert [path(part, 0, other).measured_gbyte_s for other in (1, 8, 9)] == [300, 30, 15]
    assert collective_cost(part, "all_reduce", GIB, range(8)).basis == "measured"
    assert [(found.host, found.device) for found in topology.check(part)] == [("node2", "nic1")]


def test_readings_follow_a_host_that_a_merge_renames(read):
    documents = []
    for serial, gbyte_s in (("a", 20), ("b", 10)):
        listing = "".join(
            f"GPU {n}: NVIDIA L4 (UUID: GPU-{serial}000000{n}-0000-4000-8000-000000000001)\n" for n in range(2)
        )
        documents.append(Simulation(read(listing), pair_gbyte_s=gbyte_s).measure())
    merged = topology.merge(documents)
    assert [host.name for host in merged.hosts] == ["host", "host-2"]
    assert [path(merged, *pair).measured_gbyte_s for pair in ((0, 1), (2, 3))] == [20, 10]


def test_measuring_again_replaces_the_readings():
    again = Simulation(MEASURED).measure()
    assert (len(again.measurements), path(again, 0, 17).measured_gbyte_s, topology.check(again)) == (1, 46, [])


def test_copies_of_a_host_do_not_inherit_its_readings():
    copies = topology.multiply(MEASURED, 2)
    assert (copies.measurements, copies.hosts[0].gpus[0].readings) == ((), None)


def test_a_reading_of_an_end_that_is_not_there_is_refused(write):
    document = json.loads(storage.dumps(MEASURED))
    document["measurements"][0]["rounds"][0]["flows"][0][0] = 32
    with pytest.raises(topology.TopologyError, match="names end 32"):
        topology.load(write(json.dumps(document)))


def test_a_recorded_run_on_a_real_network():
    """Eight network namespaces on two leaves, with cables and uplinks that carry 0.0239 GB/s, over torch's gloo."""
    t = topology.load(RECORDED)
    assert leaves_of(t) == {frozenset({"h0", "h2", "h5", "h7"}), frozenset({"h1", "h3", "h4", "h6"})}
    assert [path(t, *pair).measured_gbyte_s for pair in permutations(range(8), 2)] == pytest.approx([0.0239] * 56, 0.1)
    assert topology.check(t) == []
    assert "0.02" in gputopo("show", RECORDED).stdout.partition("Host to host")[2].splitlines()[0]


def test_of_two_merged_runs_the_later_counts():
    t = topology.synthesize("H100-SXM", hosts=8)
    names = [host.name for host in t.hosts]
    crowded = Simulation(t, [names[::2], names[1::2]], 1).measure(taken="2026-01-01")
    sound = Simulation(t).measure(taken="2026-01-02")
    slow = Simulation(t, slow={("node4", "gpu1", "matmul"): 0.5}).measure(taken="2026-01-03")
    assert topology.check(topology.merge([sound, crowded])) == []
    for documents in permutations([sound, slow]):
        assert [(found.host, found.device) for found in topology.check(topology.merge(documents))] == [
            ("node4", "gpu1")
        ]


def test_placement_keeps_the_busiest_axis_off_a_slow_pair():
    measured = Simulation(topology.synthesize("H100-SXM"), slow={("node0", "gpu0", "gpu1"): 0.1}).measure()
    placement = topology.place(measured, {"dp": 4, "tp": 2})
    assert all(sorted(group) != [0, 1] for group in placement.groups("tp"))
    assert placement.gain > 2


def test_a_slow_gpu_is_picked_last():
    measured = Simulation(topology.synthesize("H100-SXM"), slow={("node0", "gpu1", "matmul"): 0.3}).measure()
    assert (topology.best_gpus(measured, 2), topology.best_gpus(measured, 8)) == ([0, 2], list(range(8)))


def test_a_measured_rate_below_one_gigabyte_is_exported_as_it_is():
    t = topology.assume(topology.load(RECORDED), pcie_gen=4, pcie_width=16)
    assert 0.022 / 4 < cluster_info(t)["inter_node_bw_per_device"] < 0.022  # four hosts share an uplink
