"""Shared uplinks, from simulated readings with noise."""

import random

import pytest

import topology
from tests.support.fakes import gputopo
from tests.support.simulation import Simulation, leaves_of
from topology.export import dumps
from topology.model.fabric import Cable, Fabric, Port, Switch


def cluster(hosts, **options):
    return topology.synthesize("H100-SXM", hosts=hosts, **{"gpus_per_host": 1, "nics_per_host": 1, **options})


def named(*leaves):
    return [[f"node{number}" for number in leaf] for leaf in leaves]


def dealt(t, sizes, seed=None):
    names = [host.name for host in t.hosts]
    if seed is not None:
        random.Random(seed).shuffle(names)
    return [[names.pop(0) for _ in range(size)] for size in sizes]


def fabric_of(leaves, gbit_s=None):
    switches = [f"s{number}" for number in range(len(leaves))]
    return Fabric(
        switches=[Switch(id=name) for name in (*switches, "top")],
        cables=[Cable(a=name, b="top", rate_gbit_s=gbit_s, basis=gbit_s and "reported") for name in switches],
        ports=[Port(switch=name, host=host) for name, leaf in zip(switches, leaves) for host in leaf],
    )


def rounds_for_leaves(t):
    return sum(timed.purpose in ("search", "uplinks") for timed in t.measurements[0].rounds)


@pytest.mark.parametrize("backend", ["gloo", "nccl"])
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("sizes", "uplink"),
    [
        ([2, 2], 1),
        ([4, 4], 1),
        ([4, 4], 2),
        ([3, 3], 0.5),
        ([3, 3, 3], 1),
        ([5, 3], 1),
        ([2, 2, 2, 2], 1),
        ([4, 2, 2], 1),
        ([4] * 4, 2),
        ([8] * 4, 2),
    ],
    ids=str,
)
def test_leaves_are_found_whatever_the_hosts_are_called(sizes, uplink, seed, backend):
    t = cluster(sum(sizes), network="tcp")
    leaves = dealt(t, sizes, seed)
    measured = Simulation(t, leaves, uplink, backend=backend, noise=0.02, seed=seed).measure()
    assert leaves_of(measured) == set(map(frozenset, leaves))
    assert [cable.rate_gbit_s for cable in measured.fabric.cables] == pytest.approx([46 * 8 * uplink] * len(sizes), 0.1)
    first, second = (f"{leaf[0]}/gpu0" for leaf in leaves[:2])
    assert topology.path(measured, first, second).measured_gbyte_s == pytest.approx(46 * min(1, uplink), 0.1)
    assert topology.check(measured) == [] or uplink < 1


@pytest.mark.parametrize("seed", range(3))
def test_a_right_guess_takes_few_rounds_and_a_wrong_one_is_searched(seed):
    t = cluster(128)
    rounds = []
    for order in (None, seed):
        leaves = dealt(t, [16, 20, 12, 16, 16, 16, 15, 17], order)
        measured = Simulation(t, leaves, 6, channels=4, noise=0.1, seed=seed).measure()
        assert leaves_of(measured) == set(map(frozenset, leaves))
        rounds.append(rounds_for_leaves(measured))
    assert max(rounds) < 64
    assert rounds[0] <= 32


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    ("sizes", "channels"), [([4, 4], 2), ([8, 8], 4), ([16] * 4, 4), ([16] * 4, 64), ([9], None)], ids=str
)
def test_collisions_on_a_non_blocking_fabric_make_no_leaf(sizes, channels, seed):
    t = cluster(sum(sizes))
    measured = Simulation(t, dealt(t, sizes), sizes[0], channels=channels, noise=0.1, seed=seed).measure()
    assert (measured.fabric, topology.check(measured)) == (None, [])


def test_where_none_was_seen_nothing_says_non_blocking(tmp_path):
    topology.save(Simulation(cluster(6)).measure(), tmp_path / "m.json")
    shown = gputopo("show", tmp_path / "m.json").stdout
    assert "no shared uplink was seen" in shown
    assert "non-blocking" not in shown + (tmp_path / "m.json").read_text()


def test_a_slow_host_is_blamed_and_still_placed():
    t, leaves = cluster(8), named([0, 2, 5, 7], [1, 3, 4, 6])
    measured = Simulation(t, leaves, 1, noise=0.02, slow={("node5", "nic0"): 0.4}).measure()
    assert leaves_of(measured) == set(map(frozenset, leaves))
    assert [(found.host, found.rule) for found in topology.check(measured)] == [("node5", "measured-nic")]


def test_placement_slurm_and_the_page_use_the_measured_fabric(tmp_path):
    t, leaves = cluster(8), named([0, 2, 5, 7], [1, 3, 4, 6])
    measured = Simulation(t, leaves, 1).measure()
    assert measured.fabric.basis == "measured"
    groups = topology.place(measured, {"pp": 2, "dp": 4}).groups("dp")
    assert sorted(map(sorted, groups)) == [[0, 2, 5, 7], [1, 3, 4, 6]]
    assert "Nodes=node[0,2,5,7]\n" in dumps(measured, "slurm")
    topology.save(measured, tmp_path / "m.json")
    page = gputopo("show", tmp_path / "m.json", "--html", "-").stdout
    assert all(words in page for words in ("2 leaves, found by contention", "leaf1"))


def test_what_gloo_sees_of_the_management_network_is_no_fabric_for_rdma():
    t, leaves = cluster(8), named([0, 2, 5, 7], [1, 3, 4, 6])
    measured = Simulation(t, leaves, 1, backend="gloo").measure()
    assert (len(measured.measurements[0].leaves), measured.fabric) == (2, None)


@pytest.mark.parametrize("given_later", [False, True])
def test_a_given_fabric_gets_its_missing_rates(given_later):
    t, leaves = cluster(8), named([0, 2, 5, 7], [1, 3, 4, 6])
    if not given_later:
        t = topology.merge([t], fabric_of(leaves))
    measured = topology.merge([Simulation(t, leaves, 2).measure()], fabric_of(leaves) if given_later else None)
    assert [(cable.a, cable.rate_gbit_s, cable.basis) for cable in measured.fabric.cables] == [
        (switch, 2 * 46 * 8, "measured") for switch in ("s0", "s1")
    ]
    assert topology.check(measured) == []


def test_a_given_fabric_that_holds_nothing_back_gets_what_it_carried():
    leaves = named([0, 1, 2], [3, 4, 5])
    measured = Simulation(topology.merge([cluster(6)], fabric_of(leaves))).measure()
    assert [cable.rate_gbit_s for cable in measured.fabric.cables] == [3 * 46 * 8] * 2


def test_hosts_on_other_leaves_than_given_are_findings():
    t = topology.merge([cluster(8)], fabric_of(named([0, 1, 2, 3], [4, 5, 6, 7])))
    measured = Simulation(t, named([0, 1, 2, 4], [3, 5, 6, 7]), 1).measure()
    assert [(found.rule, found.host) for found in topology.check(measured) if found.host] == [
        ("fabric-contradicted", host) for host in ("node3", "node4")
    ]


def test_uplinks_far_slower_than_given_are_findings_and_their_rates_stay():
    leaves = named([0, 1, 2, 3], [4, 5, 6, 7])
    measured = Simulation(topology.merge([cluster(8)], fabric_of(leaves, 1600)), leaves, 1).measure()
    evidence = [found.evidence for found in topology.check(measured) if found.rule == "fabric-contradicted"]
    assert evidence == [f"the uplinks of s{n}: measured 46 GB/s, where the fabric gives them 200" for n in range(2)]
    assert {cable.rate_gbit_s for cable in measured.fabric.cables} == {1600}


def test_leaves_survive_a_merge_and_cut_no_other_host_off(tmp_path):
    parts = [cluster(8, prefix=prefix) for prefix in "abcd"]
    leaves = [dealt(part, [4, 4], seed=1) for part in parts[:2]]
    measured = [Simulation(part, own, 1, seed=1).measure() for part, own in zip(parts, leaves)]
    t = topology.merge([*measured, Simulation(parts[2]).measure(), parts[3]])
    others = frozenset(host.name for part in parts[2:] for host in part.hosts)
    assert leaves_of(t) == {*map(frozenset, leaves[0] + leaves[1]), others}
    assert [(cable.basis, cable.rate_gbit_s) for cable in t.fabric.cables[3:]] == [("measured", 368), ("assumed", 6400)]
    assert topology.collective_cost(t, "all_reduce", 1 << 30).link.startswith("the links")
    unmeasured = topology.collective_time_us(t, "broadcast", 1 << 30, range(24, 32))
    assert unmeasured == pytest.approx(topology.collective_time_us(parts[3], "broadcast", 1 << 30), 0.01)
    topology.save(t, tmp_path / "m.json")
    assert "4 leaves, found by contention" in gputopo("show", tmp_path / "m.json").stdout


def test_a_search_that_the_budget_ends_blames_the_budget():
    t = cluster(16)
    for budget_s in range(60, 200, 20):
        (measurement,) = Simulation(t, dealt(t, [4] * 4, 1), 1, connect_s=3).measure(budget_s).measurements
        assert not any("no grouping" in note for note in measurement.notes)
        assert measurement.leaves or any(note.startswith("shared uplinks: cut") for note in measurement.notes)
