import pytest

import topology
from tests.support.clusters import with_host, with_part
from tests.support.fakes import gputopo
from tests.support.simulation import Simulation, leaves_of
from topology import TopologyError, TopologyWarning, collective_time_us, load, save, select, synthesize
from topology.model.document import with_hosts
from topology.model.host import Problem, Process

CLUSTER = synthesize("H100-SXM", hosts=6, hosts_per_leaf=2, oversubscription=4)
FAULTY = with_part(CLUSTER, 4, "gpus", "gpu2", nvlinks=16, nvlinks_down=2)


def names(t):
    return [host.name for host in t.hosts]


def as_job(t):
    """One process a GPU, as a launcher gives."""
    hosts = []
    for number, host in enumerate(t.hosts):
        processes = [Process(rank=8 * number + gpu, devices=(f"gpu{gpu}",)) for gpu in range(8)]
        hosts.append(host.replace(processes=tuple(processes)))
    return with_hosts(t.replace(world_size=8 * len(hosts)), hosts)


def test_the_three_choices_combine():
    assert names(select(FAULTY, "node[1-3,5]")) == names(select(FAULTY, ["node5", "node1", "node2", "node3"]))
    assert names(select(FAULTY, exclude="node[0-3]")) == ["node4", "node5"]
    assert names(select(FAULTY, "node[2-5]", ["node2"], healthy=True)) == ["node3", "node5"]
    assert select(CLUSTER) == select(CLUSTER, healthy=True) == CLUSTER


def test_a_host_is_judged_among_all_its_peers():
    with pytest.raises(TopologyError, match="no host is left: `check` finds an error in each, as in node4: 16 NVLinks"):
        select(FAULTY, ["node4"], healthy=True)


def test_a_part_of_a_job_is_a_whole_job(tmp_path):
    part = select(as_job(CLUSTER), exclude=["node0", "node2"])
    assert [rank.launcher_rank for rank in part.ranks] == list(range(32))
    assert (part.world_size, part.problems, part.ranks[8].host) == (32, (), "node3")
    save(part, tmp_path / "part.json")
    assert load(tmp_path / "part.json") == part


def test_hosts_keep_their_places_in_the_fabric():
    for hosts in ((2, 3), (1, 2)):
        ranks = [8 * host + gpu for host in hosts for gpu in range(8)]
        part = select(CLUSTER, [f"node{host}" for host in hosts])
        assert collective_time_us(part, "all_to_all", 1 << 30) == collective_time_us(
            CLUSTER, "all_to_all", 1 << 30, ranks
        )


def test_measured_leaves_and_blame_survive():
    plain = synthesize("H100-SXM", hosts=8, gpus_per_host=1)
    leaves = [names(plain)[:4], names(plain)[4:]]
    measured = Simulation(plain, leaves, 1, slow={("node5", "nic0"): 0.3}).measure()
    part = select(measured, exclude=["node0"], healthy=True)
    assert sorted(map(sorted, leaves_of(part))) == [["node1", "node2", "node3"], ["node4", "node6", "node7"]]
    assert topology.path(part, 0, 1).measured_gbyte_s == topology.path(measured, 1, 2).measured_gbyte_s


def test_ranks_that_never_reported_are_not_forgotten_silently():
    job = as_job(CLUSTER)
    with pytest.warns(TopologyWarning, match="8 ranks of the job never reported"):
        assert select(with_hosts(job, job.hosts[1:]), healthy=True).problems == ()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"hosts": ["node9"]}, "no host is called node9"),
        ({"exclude": "node[5-6]"}, "no host is called node6"),
        ({"hosts": "node[1"}, "not a list of hosts"),
        ({"hosts": [0, 1]}, "by their names"),
        ({"hosts": 3}, "by their names"),
        ({"hosts": []}, "no host is left"),
    ],
)
def test_bad_choices_are_refused(options, message):
    with pytest.raises(TopologyError, match=message):
        select(CLUSTER, **options)


def test_the_command_says_whom_it_left_out(tmp_path):
    save(FAULTY, tmp_path / "all.json")
    result = gputopo("select", tmp_path / "all.json", "--exclude=node0", "--healthy", "--out", tmp_path / "part.json")
    assert "left out node4: gpu2: " in result.stderr
    assert names(load(tmp_path / "part.json")) == ["node1", "node2", "node3", "node5"]


def test_the_command_holds_hosts_to_an_order_and_its_result_feeds_a_hostfile(tmp_path):
    """Most hosts share the fault, so that only the order shows it."""
    delivered, order, sound = (tmp_path / f"{name}.json" for name in ("delivered", "order", "sound"))
    save(topology.merge([synthesize("H100-SXM", 3, nic_gbit_s=200), synthesize("H100-SXM", prefix="fast")]), delivered)
    save(synthesize("H100-SXM"), order)
    result = gputopo("select", delivered, "--healthy", "--expect", order, "--out", sound)
    assert "left out node2: nic0: it runs at 200 Gbit/s where the expected host has 400" in result.stderr
    assert gputopo("export", sound, "--to", "hostfile").stdout == "fast0 slots=8\n"

    before = sound.read_bytes()
    for flags, cause in (
        (["--expect", order], "give --healthy"),
        (["--healthy", "--expect", tmp_path / "absent.json"], "absent.json"),
        (["--healthy", "--expect", order, "--exclude", "fast0"], "no host is left"),
    ):
        result = gputopo("select", delivered, *flags, "--out", sound)
        assert (result.returncode, cause in result.stderr, sound.read_bytes()) == (2, True, before)


def test_an_incomplete_part_is_no_result(tmp_path):
    lost = with_host(CLUSTER, 1, lambda host: host.replace(problems=(Problem(kind="gpu", message="lost"),)))
    save(lost, tmp_path / "all.json")
    assert (
        gputopo("select", tmp_path / "all.json", "--hosts=node[0-1]", "--out", tmp_path / "part.json").returncode == 3
    )
    assert [file.name for file in tmp_path.glob("part*")] == ["part.json.partial"]


def test_healthy_hosts_can_be_held_to_an_order():
    t = topology.merge([synthesize("H100-SXM", 3, nic_gbit_s=200), synthesize("H100-SXM", prefix="fast")])
    assert names(select(t, healthy=True, expect=CLUSTER)) == ["fast0"]
    with pytest.raises(TopologyError, match="give --healthy"):
        select(t, expect=CLUSTER)
