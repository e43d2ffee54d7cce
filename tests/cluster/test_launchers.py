"""Two hosts of two ranks under each real launcher. The hosts share no folder, unless the launcher needs one."""

import os
import sys

import pytest

import topology
from tests.support.fakes import DETECT, gputopo
from tests.support.jobs import free_port
from tests.support.machines import H100
from topology.cluster.launchers import find_launch

OUT = ["--out", "machine.json"]
# Stands in for detect: the last rank stalls before it has said anything.
FAULTY = 'case ${RANK:-${PADDLE_TRAINER_ID:-$OMPI_COMM_WORLD_RANK}} in 3) %s;; *) exec "$@";; esac'


@pytest.fixture
def hosts(fakes, tmp_path):
    """Each host's folder and environment."""
    found = {}
    for name in "ab":
        (tmp_path / name).mkdir()
        found[tmp_path / name] = fakes.environment(H100.but(serial=name), GPUTOPO_HOSTNAME=name, POD_IP="127.0.0.1")
    return found


def paddle(jobs, hosts, command):
    launch = [sys.executable, "-m", "paddle.distributed.launch", "--master", f"127.0.0.1:{free_port()}"]
    launch += ["--nnodes", 2, "--nproc_per_node", 2, "--max_restart", 0]
    return [jobs.start([*launch, "--rank", n, *command], env, folder) for n, (folder, env) in enumerate(hosts.items())]


def torchrun(jobs, hosts, command):
    launch = [sys.executable, "-m", "torch.distributed.run", "--nnodes", 2, "--nproc-per-node", 2, "--no-python"]
    launch += ["--master-addr", "127.0.0.1", "--master-port", free_port()]
    return [jobs.start([*launch, "--node-rank", n, *command], env, cwd) for n, (cwd, env) in enumerate(hosts.items())]


def mpirun(jobs, hosts, command):
    """One daemon serves both hosts, and would number their local ranks 0 to 3."""
    launch = ["mpirun", "--oversubscribe", *["--allow-run-as-root"] * (os.geteuid() == 0)]
    launch += ["--mca", "btl", "self,vader", "--mca", "oob_tcp_if_include", "lo"]
    for folder, env in hosts.items():
        launch += [
            "-n",
            2,
            "-wdir",
            folder,
            "env",
            *(f"{name}={env[name]}" for name in ("FAKE_NVML", "GPUTOPO_HOSTNAME")),
        ]
        launch += ["sh", "-c", 'OMPI_COMM_WORLD_LOCAL_RANK=$((OMPI_COMM_WORLD_RANK % 2)) exec "$@"', "-", *command, ":"]
    return [jobs.start(launch[:-1], env)]


def plain(jobs, hosts, command, **variables):
    ranks = [host for host in hosts.items() for _ in range(2)]
    job = {"WORLD_SIZE": "4", **variables}
    return [jobs.start(command, env | job | {"RANK": str(n)}, folder) for n, (folder, env) in enumerate(ranks)]


def plain_in_a_directory(jobs, hosts, command):
    return plain(jobs, hosts, [*command, "--gather-dir", next(iter(hosts)).parent])


def plain_with_a_master(jobs, hosts, command):
    return plain(jobs, hosts, command, MASTER_ADDR="127.0.0.1", MASTER_PORT=str(free_port()))


LAUNCHERS = [
    paddle,
    plain_in_a_directory,
    *(pytest.param(launcher, marks=pytest.mark.full) for launcher in (torchrun, mpirun, plain_with_a_master)),
]


def said(ended, hosts):
    """Paddle's launcher keeps its ranks' output in files."""
    logs = [log.read_text() for folder in hosts for log in folder.glob("log/workerlog.*")]
    return "".join((*logs, *(end.output for end in ended)))


@pytest.mark.parametrize("launch", LAUNCHERS)
def test_every_host_gets_the_same_complete_file(jobs, hosts, launch):
    ended = jobs.wait(*launch(jobs, hosts, [*DETECT, *OUT]))
    assert {end.status for end in ended} == {0}, said(ended, hosts)
    first, second = (folder / "machine.json" for folder in hosts)
    assert first.read_bytes() == second.read_bytes()
    t = topology.load(first)
    assert [tuple(rank[:4]) for rank in t.ranks] == [(n, n, "ab"[n // 2], f"gpu{n % 2}") for n in range(4)]
    assert (t.problems, len(t.layouts)) == ((), 1)
    assert not list(first.parent.parent.rglob(".gputopo*"))


@pytest.mark.parametrize("launch", LAUNCHERS)
def test_a_rank_that_never_comes_is_named(jobs, hosts, launch):
    command = ["sh", "-c", FAULTY % "sleep 17", "-", *DETECT, *OUT, "--timeout", 15]
    command += ["--gather-dir", next(iter(hosts)).parent]
    ended = jobs.wait(*launch(jobs, hosts, command))
    assert "missing ranks 3:" in said(ended, hosts)
    assert "is waiting for" in said(ended, hosts)
    assert not any((folder / "machine.json").exists() for folder in hosts)
    assert topology.load(next(iter(hosts)) / "machine.json.partial").missing_ranks == (3,)


def test_solo_files_merge_to_the_gathered_result(jobs, hosts, tmp_path):
    jobs.wait(*plain_in_a_directory(jobs, hosts, [*DETECT, *OUT]))
    jobs.wait(*plain(jobs, hosts, [*DETECT, "--out", tmp_path / "rank{rank}.json"]))
    files = sorted(tmp_path.glob("rank?.json"), reverse=True)
    assert gputopo("merge", *files).stdout == (tmp_path / "a/machine.json").read_text()
    result = gputopo("merge", *files[1:], "--out", tmp_path / "c.json")
    assert (result.returncode, "missing ranks 3" in result.stderr, (tmp_path / "c.json").exists()) == (3, True, False)


def test_write_on_first_leaves_one_file_in_paddles_format(jobs, hosts):
    assumed = [f"--assume={fact}" for fact in ("nic_gbit_s=100", "pcie_gen=5", "pcie_width=16")]
    ended = jobs.wait(
        *plain_in_a_directory(jobs, hosts, [*DETECT, *OUT, "--write-on=first", "--format=paddle", *assumed])
    )
    assert {end.status for end in ended} == {0}
    assert [(folder / "machine.json").exists() for folder in hosts] == [True, False]
    assert '"machines"' in (next(iter(hosts)) / "machine.json").read_text()


def test_a_hung_driver_on_one_host_is_named_on_every_rank(jobs, hosts, fakes):
    hosts[list(hosts)[1]] = fakes.environment(H100.but(answers={"uuid 6": "!hang"}), GPUTOPO_HOSTNAME="b")
    ended = jobs.wait(*plain_in_a_directory(jobs, hosts, [*DETECT, *OUT, "--timeout", 10]))
    assert {(end.status, "b: gpu6" in end.output) for end in ended} == {(3, True)}
    assert {len(topology.load(folder / "machine.json.partial").ranks) for folder in hosts} == {4}


@pytest.mark.parametrize("shell", [{"SLURM_STEP_ID": "-6"}, {"SLURM_STEP_ID": "0", "SLURM_PTY_PORT": "40123"}])
def test_an_interactive_shell_of_slurm_acts_alone(shell):
    step = {"SLURM_JOB_ID": "7", "SLURM_PROCID": "0", "SLURM_LOCALID": "0", "SLURM_NTASKS": "8"}
    step |= {"SLURM_STEP_NUM_TASKS": "8"}
    assert find_launch(step | {"SLURM_STEP_ID": "0"}).world_size == 8
    assert find_launch(step | shell) is None
