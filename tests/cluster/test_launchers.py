"""Two hosts of two ranks under each real launcher. The hosts share no folder, unless the launcher needs one."""

import sys
from pathlib import Path

import pytest

import topology
from tests.support.fakes import DETECT, gputopo
from tests.support.launchers import LAUNCHERS, TWO_CPU_SLOTS, deepspeed, mpich, plain, plain_in_a_directory, said
from tests.support.machines import H100
from topology.cluster.launchers import find_launch

OUT = ["--out", "machine.json"]
# Stands in for detect: the last rank stalls before it has said anything.
FAULTY = 'case ${RANK:-${PADDLE_TRAINER_ID:-$OMPI_COMM_WORLD_RANK}} in 3) %s;; *) exec "$@";; esac'


def assert_the_same_complete_file(ended, hosts):
    assert {end.status for end in ended} == {0}, said(ended, hosts)
    first, second = (folder / "machine.json" for folder in hosts)
    assert first.read_bytes() == second.read_bytes()
    t = topology.load(first)
    assert [tuple(rank[:4]) for rank in t.ranks] == [(n, n, "ab"[n // 2], f"gpu{n % 2}") for n in range(4)]
    assert (t.problems, len(t.layouts)) == ((), 1)
    assert not list(first.parent.parent.rglob(".gputopo*"))


@pytest.mark.parametrize("launch", [*LAUNCHERS, pytest.param(mpich, marks=pytest.mark.full)])
def test_every_host_gets_the_same_complete_file(jobs, hosts, launch):
    assert_the_same_complete_file(jobs.wait(*launch(jobs, hosts, [*DETECT, *OUT])), hosts)


@pytest.mark.full
def test_deepspeed_may_put_its_local_rank_before_the_command(jobs, hosts):
    ended = jobs.wait(*deepspeed(jobs, hosts, ["--module", "topology", "detect", *OUT]))
    assert_the_same_complete_file(ended, hosts)
    assert "'--local_rank=1', 'detect'" in said(ended, hosts)


@pytest.mark.full
def test_hydra_with_a_port_gives_no_size_and_is_refused_until_a_flag_does(jobs, hosts):
    (refused,) = jobs.wait(*mpich(jobs, hosts, [*DETECT, *OUT], "-pmi-port"))
    assert (refused.status != 0, "pass --world-size" in refused.output) == (True, True), refused.output
    assert [file for folder in hosts for file in folder.iterdir()] == []
    ended = jobs.wait(*mpich(jobs, hosts, [*DETECT, *OUT, "--world-size", 4], "-pmi-port"))
    assert_the_same_complete_file(ended, hosts)


@pytest.mark.full
@pytest.mark.parametrize("launcher", ["mpirun.mpich -n 2 {python} -m", "{deepspeed} --include localhost:0,1 --module"])
def test_bind_gives_each_rank_a_gpu_of_its_own(jobs, fakes, detect, tmp_path, launcher):
    launch = launcher.format(python=sys.executable, deepspeed=Path(sys.executable).with_name("deepspeed")).split()
    command = ["topology", "bind", "--", "sh", "-c", 'touch "$CUDA_VISIBLE_DEVICES"']
    env = fakes.environment(H100, **TWO_CPU_SLOTS)
    (ended,) = jobs.wait(jobs.start([*launch, *command], env, tmp_path))
    assert ended.status == 0, ended.output
    chosen = {file.name for file in tmp_path.iterdir()}
    assert chosen == {gpu.uuid for gpu in detect(H100).hosts[0].gpus[:2]}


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
