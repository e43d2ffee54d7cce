"""What real parallel shells print, as they collect from made-up hosts on this machine."""

import pytest

import topology
from tests.support import fleet as faults
from tests.support.fakes import gputopo
from tests.support.fleet import COLLECT, Fleet

pytestmark = pytest.mark.full

HOSTS = "node00,node01,node02,node03"
ANSIBLE = (
    "ANSIBLE_LOCAL_TEMP=tmp ansible all -i {hosts}, -f 2 -e ansible_ssh_executable=$PWD/bin/ssh --ssh-common-args= "
    '-m raw -a "{command}"'
)
SHELLS = {
    "pdsh": 'pdsh -R ssh -w {hosts} "{command}"',
    "dshbak": 'pdsh -R ssh -w {hosts} "{command}" 2>&1 | dshbak',
    "dshbak -c": 'pdsh -R ssh -w {hosts} "{command}" 2>&1 | dshbak -c',
    "clush": 'clush -w {hosts} "{command}"',
    "clush -b": 'clush -b -w {hosts} "{command}"',
    "parallel-ssh": 'parallel-ssh -i -H "$(echo {hosts} | tr , " ")" "{command}"',
    "ansible": ANSIBLE,
}


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    return Fleet(tmp_path_factory.mktemp("shells"), 4, {"node01": faults.nic_down, "node02": faults.unreachable})


@pytest.fixture(scope="module")
def one_by_one(fleet):
    return {
        name: topology.read(fleet.run(f"ssh {name} sh <collector.sh", f"{name}.txt")).hosts[0]
        for name in ("node00", "node01", "node03")
    }


@pytest.mark.parametrize("shell", SHELLS)
def test_each_host_is_what_it_is_alone(fleet, one_by_one, shell):
    t = topology.read_cluster(fleet.run(SHELLS[shell].format(hosts=HOSTS, command=COLLECT)))
    assert sorted(host.name for host in t.hosts) == HOSTS.split(",")
    assert {name: t.host(name) for name in one_by_one} == one_by_one
    [problem] = t.host("node02").problems
    assert "No route to host" in problem.message


@pytest.mark.parametrize("shell", SHELLS)
def test_hosts_that_print_the_same_stay_apart(fleet, shell):
    t = topology.read_cluster(fleet.run(SHELLS[shell].format(hosts=HOSTS, command="nvidia-smi topo -m")))
    assert {host.name: len(host.gpus) for host in t.hosts} == {"node00": 8, "node01": 8, "node02": 0, "node03": 8}


@pytest.mark.parametrize(
    "line",
    [
        f"clush -w {HOSTS} sh <collector.sh",
        f'parallel-ssh -i -I -H "{HOSTS.replace(",", " ")}" sh <collector.sh',
    ],
)
def test_the_script_may_come_by_standard_input(fleet, one_by_one, line):
    t = topology.read_cluster(fleet.run(line))
    assert {name: t.host(name) for name in one_by_one} == one_by_one


@pytest.mark.parametrize("shell", ["pdsh", "clush -b", "parallel-ssh"])
def test_a_host_that_is_cut_off_spoils_no_other(tmp_path, shell):
    fleet = Fleet(tmp_path, 4, {"node01": faults.connection_lost, "node02": faults.dead_driver})
    t = topology.read_cluster(fleet.run(SHELLS[shell].format(hosts=HOSTS, command=COLLECT)))
    kinds = {host.name: {problem.kind for problem in host.problems} for host in t.hosts}
    assert kinds == {"node00": set(), "node01": {"host"}, "node02": {"driver"}, "node03": set()}
    assert len(t.host("node03").gpus) == 8


FAULTS = {
    "node03": (faults.lost_gpu, "gpu-lost"),
    "node10": (faults.nvlink_down, "nvlink-down"),
    "node17": (faults.narrow_pcie, "pcie-degraded"),
    "node24": (faults.nic_down, "nic-down"),
    "node31": (faults.slow_nic, "nic-slow"),
    "node38": (faults.less_ram, "ram-low"),
    "node45": (faults.dead_driver, "driver"),
    "node52": (faults.unreachable, "host-failed"),
}


def test_a_delivery_from_collecting_to_placing_a_job(tmp_path):
    planted = {name: fault for name, (fault, _) in FAULTS.items()}
    collected = Fleet(tmp_path, 64, planted | {"node59": faults.other_driver}).pdsh()

    def run(*arguments, status=0):
        ended = gputopo(*arguments, cwd=tmp_path)
        assert ended.returncode == status, ended.stderr
        return ended.stdout

    run("synth", "--gpu", "H100-SXM", "--nics-per-host", 8, "--nic-gbit-s", 400, "--out", "order.json")
    run("merge", collected, "--out", "cluster.json", status=3)
    cluster = ("cluster.json.partial", "--expect", "order.json")

    drained = [line.split()[:2] for line in run("check", *cluster, "--format", "drain", status=1).splitlines()]
    assert {host: rule.rstrip(":") for host, rule in drained} == {name: rule for name, (_, rule) in FAULTS.items()}
    assert "warning: node59 [other-version]" in run("check", *cluster, status=1)

    run("select", *cluster, "--healthy", "--out", "sound.json")
    run("place", "sound.json", "--mesh", "pp=4,dp=14,tp=8", "--hostfile", "hosts")
    placed = {line.split()[0] for line in (tmp_path / "hosts").read_text().splitlines()}
    assert placed == {f"node{number:02}" for number in range(64)} - FAULTS.keys()
