import json
import math
import random
import sys
from collections import Counter
from itertools import combinations, permutations

import numpy as np
import pytest

from tests.support.clusters import reordered, with_part
from tests.support.fakes import clean_environment, gputopo
from tests.support.jobs import free_port
from topology import TopologyError, best_gpus, collective_time_us, place, save, synthesize
from topology.export.meshes import to_process_mesh


def total_us(t, axes, order):
    """The objective, from the public cost alone."""
    mesh = np.array(order).reshape([axis.size for axis in axes])
    groups = (np.moveaxis(mesh, n, -1).reshape(-1, axis.size).tolist() for n, axis in enumerate(axes))
    return sum(collective_time_us(t, a.op, a.size_bytes, groups=sorted(found)) for a, found in zip(axes, groups))


def leaves(hosts, gpus, order, per_leaf):
    return reordered(synthesize("H100-SXM", hosts, gpus, hosts_per_leaf=per_leaf, oversubscription=8), order)


SMALL = {
    "cube mesh": (synthesize("V100-SXM2-32GB"), {"dp": 4, "tp": 2}),
    "bridged pairs": (synthesize("H100-NVL", gpus_per_host=6), {"tp": 2, "dp": 3}),
    "two leaves": (leaves(6, 1, [0, 3, 1, 4, 2, 5], 3), {"pp": 2, "dp": 3}),
    "shuffled hosts": (leaves(3, 2, [0, 2, 1], 2), {"tp": 2, "dp": 3}),
}


@pytest.mark.parametrize("case", SMALL)
def test_it_equals_exhaustive_search(case):
    t, mesh = SMALL[case]
    found = place(t, mesh)
    best = min(total_us(t, found.axes, order) for order in permutations(range(len(t.ranks))))
    assert total_us(t, found.axes, found.order) == pytest.approx(best) == sum(axis.time_us for axis in found.axes)
    assert found.gain > 1.05


@pytest.mark.parametrize(
    ("t", "mesh"),
    [
        (synthesize("A100-PCIe-80GB", wiring="pairs"), {"dp": 2, "tp": 2}),
        (synthesize("V100-SXM2-32GB"), {"pp": 4}),
        (synthesize("A100-PCIe-80GB", 2, 4, wiring="pairs"), {"dp": 2, "tp": 2}),
    ],
)
def test_a_subset_equals_exhaustive_search(t, mesh):
    found = place(t, mesh, subset=True)
    best = min(total_us(t, found.axes, order) for order in permutations(range(8), 4))
    assert total_us(t, found.axes, found.order) == pytest.approx(best)


def test_a_subset_leaves_out_a_faulty_host():
    t = with_part(synthesize("H100-SXM", hosts=4), 0, "nics", "nic1", active=False)
    assert {rank.host for rank in place(t, {"dp": 2, "tp": 8}, subset=True).ranks} == {"node1", "node2"}


def test_with_more_gpus_it_equals_a_search_over_all_orders_of_hosts():
    t = leaves(6, 8, [5, 0, 3, 1, 4, 2], 3)
    found = place(t, {"pp": 2, "dp": 3, "tp": 8})
    orders = ([8 * host + gpu for host in hosts for gpu in range(8)] for hosts in permutations(range(6)))
    assert total_us(t, found.axes, found.order) == pytest.approx(min(total_us(t, found.axes, o) for o in orders))
    assert all(len({t.ranks[rank].host for rank in group}) == 1 for group in found.groups("tp"))


def test_each_cube_mesh_host_is_arranged_inside():
    t = synthesize("V100-SXM2-32GB", hosts=3)
    pairs = place(t, {"dp": 12, "tp": 2}).groups("tp")
    assert {collective_time_us(t, "all_reduce", 1e9, pair) for pair in pairs} == {
        collective_time_us(t, "all_reduce", 1e9, [0, 3])
    }


def test_groups_stay_inside_nvlink_domains_that_they_do_not_divide():
    t = synthesize("GB200", hosts=36, gpus_per_host=4, nvlink_domain_hosts=18)
    found = place(t, {"dp": 8, "tp": 16}, subset=True)
    assert all(len({rank // 72 for rank in group}) == 1 for group in found.groups("tp"))


@pytest.mark.parametrize("seed", range(12))
def test_it_is_never_worse_than_the_launchers_order(seed):
    pick = random.Random(seed)
    t = synthesize(
        pick.choice(["H100-SXM", "H100-NVL", "MI300X"]), 6, 4, hosts_per_leaf=4, oversubscription=pick.choice([1, 8])
    )
    t = with_part(reordered(t, pick.sample(range(6), 6)), 2, "nics", "nic1", active=False)
    mesh = dict(
        zip(pick.sample(["pp", "dp", "tp", "ep"], 3), pick.sample(pick.choice([(2, 3, 4), (1, 3, 3), (2, 2, 5)]), 3))
    )
    found, count = place(t, mesh, subset=True), math.prod(mesh.values())
    assert len(set(found.order)) == count
    assert total_us(t, found.axes, found.order) <= total_us(t, found.axes, range(count)) * (1 + 1e-9)


def test_traffic_decides_which_axis_is_busiest():
    t = synthesize("H100-SXM", hosts=4, gpus_per_host=4)
    found = place(t, {"dp": 4, "tp": 4}, traffic={"dp": 1e10, "tp": 1e6})
    assert found.groups("dp")[0] == (0, 1, 2, 3)
    dp, tp = found.axes
    assert (dp.alpha_us < tp.alpha_us, dp.beta_us_per_byte < tp.beta_us_per_byte) == (True, True)


@pytest.mark.parametrize("count", [2, 3, 4])
def test_the_best_gpus_of_a_host(count):
    t = with_part(synthesize("V100-SXM2-32GB"), 0, "links", ("gpu0", "nvlink"), bandwidth_gbyte_s=5)
    times = {ranks: collective_time_us(t, "all_reduce", 1 << 32, ranks) for ranks in combinations(range(8), count)}
    assert times[tuple(best_gpus(t, count))] == min(times.values())


@pytest.mark.parametrize("mesh", [{}, [2, 4], {"dp": 0}, {"dp": 9}, {"dp": 3, "tp": 2}])
def test_a_bad_mesh_is_refused(mesh):
    with pytest.raises(TopologyError):
        place(synthesize("H100-SXM"), mesh)


def test_the_command_writes_a_hostfile(tmp_path):
    save(leaves(4, 8, [0, 2, 1, 3], 2), tmp_path / "c.json")
    result = gputopo(
        "place", tmp_path / "c.json", "--mesh", "pp=2,dp=2,tp=8", "--hostfile", tmp_path / "hosts", "--json"
    )
    assert json.loads(result.stdout)["mesh"][0][1] == list(range(16, 24))
    assert (tmp_path / "hosts").read_text() == "".join(f"node{n} slots=8\n" for n in range(4))


def test_it_feeds_paddles_process_mesh():
    found = place(*SMALL["cube mesh"])
    mesh = to_process_mesh(found)
    assert (mesh.process_ids, mesh.shape, mesh.dim_names) == (found.order, [4, 2], ["dp", "tp"])


@pytest.mark.full
def test_it_feeds_torchs_device_mesh(jobs, tmp_path):
    (tmp_path / "job.py").write_text("""
import os, pathlib, torch, torch.distributed as d, topology
from topology.export.meshes import to_device_mesh
d.init_process_group("gloo")
placement = topology.place(topology.synthesize("H100-NVL", gpus_per_host=4), {"tp": 2, "dp": 2})
total = torch.tensor([10 ** d.get_rank()])
d.all_reduce(total, group=to_device_mesh(placement, "cpu").get_group("tp"))
shuffled = topology.place(topology.synthesize("H100-NVL", gpus_per_host=4), {"pp": 4})
shuffled = topology.Placement(shuffled.axes, tuple(sorted(shuffled.ranks)[n] for n in (0, 3, 1, 2)))
group = to_device_mesh(shuffled, "cpu").get_group("pp")
gathered = [torch.zeros(1) for _ in range(4)]
d.all_gather(gathered, torch.tensor([1.0 * d.get_rank()]), group=group)
assert torch.cat(gathered).tolist() == [0, 3, 1, 2]
pathlib.Path(f"sum{d.get_rank()}").write_text(str(total.item()))
d.barrier()
os._exit(0)  # gloo's threads can abort the process while Python shuts down
""")
    launch = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", 4, "--master-addr", "127.0.0.1"]
    env = clean_environment() | {"GLOO_SOCKET_IFNAME": "lo"}
    (ended,) = jobs.wait(jobs.start([*launch, "--master-port", free_port(), "job.py"], env, tmp_path))
    assert ended.status == 0, ended.output
    assert [(tmp_path / f"sum{rank}").read_text() for rank in range(4)] == ["11", "11", "1100", "1100"]


def test_a_subset_leaves_out_a_slow_host_even_where_there_are_as_many_slow_as_sound():
    t = with_part(synthesize("H100-SXM", 2), 0, "links", ("gpu3", "nvlink"), bandwidth_gbyte_s=100)
    assert sorted(place(t, {"tp": 8}, subset=True).order) == list(range(8, 16))


@pytest.mark.parametrize(
    ("t", "mesh", "shares"),
    [
        (synthesize("H100-SXM", 4), {"dp": 9}, [4, 5]),
        (synthesize("GB200", 36, 4, nvlink_domain_hosts=18), {"dp": 10, "tp": 8}, [40, 40]),
    ],
)
def test_a_subset_is_split_evenly_between_hosts_or_domains(t, mesh, shares):
    islands = Counter(t.host(rank.host).nvlink_domain or rank.host for rank in place(t, mesh, subset=True).ranks)
    assert sorted(islands.values()) == shares


def test_a_subset_is_found_where_the_launchers_first_ranks_cannot_reach_each_other(tmp_path):
    t = reordered(synthesize("H100-SXM", 4, hosts_per_leaf=2), (0, 2, 1, 3))
    t = t.replace(fabric=t.fabric.replace(cables=()))
    placement = place(t, {"dp": 2, "tp": 8}, subset=True)
    assert ({rank.host for rank in placement.ranks}, placement.gain) == ({"node0", "node1"}, math.inf)
    save(t, tmp_path / "c.json")
    printed = gputopo("place", tmp_path / "c.json", "--mesh", "dp=2,tp=8", "--subset", "--json").stdout
    assert json.loads(printed)["gain"] is None
    with pytest.raises(TopologyError, match="no way between"):
        place(t, {"dp": 4, "tp": 8})


@pytest.mark.parametrize("names", [("tp", "data"), ("TP", "dp_shard"), ("tp", "other"), ("dp", "pipeline")])
def test_an_unusual_name_does_not_cost_the_others_their_priority(names):
    placement = place(synthesize("H100-SXM", 4), dict(zip(names, (8, 4))))
    assert all(len({rank // 8 for rank in group}) == 1 for group in placement.groups(names[0]))


def test_an_outer_axis_of_unknown_name_stays_outer():
    assert place(synthesize("H100-SXM", 8), {"replica": 8, "fsdp": 8}).order == list(range(64))
