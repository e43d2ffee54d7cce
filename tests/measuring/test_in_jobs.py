"""Real jobs over gloo on loopback. Nothing here depends on how fast they run."""

import os
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest

import topology
from tests.support.fakes import DETECT, clean_environment, gputopo
from tests.support.jobs import free_port
from tests.support.launchers import LAUNCHERS, mpirun, paddle, plain_in_a_directory, plain_with_a_master, said, torchrun
from tests.support.machines import H100

MEASURE = [*DETECT, "--out", "machine.json", "--measure"]
ON_TCP = ["--assume", "network=tcp", "--assume", "nics_per_host=1"]
OPS = {"all_reduce", "all_gather", "all_to_all", "sendrecv"}


@pytest.mark.parametrize("launch", LAUNCHERS)
def test_every_host_gets_the_same_readings(jobs, hosts, launch):
    ended = jobs.wait(*launch(jobs, hosts, [*MEASURE, "--budget", 12, *ON_TCP]))
    assert {end.status for end in ended} == {0}, said(ended, hosts)
    first, second = (folder / "machine.json" for folder in hosts)
    assert first.read_bytes() == second.read_bytes()
    t = topology.load(first)
    (measurement,) = t.measurements
    assert (t.version, t.problems, len(t.layouts), measurement.backend) == (2, (), 1, "gloo")
    assert launch is not paddle or measurement.tool == "paddle"
    assert measurement.tool in measurement.versions
    assert [(end.host, end.gpu) for end in measurement.ends] == [(rank.host, rank.gpu) for rank in t.ranks]
    assert ("all_reduce", "job") in {(sweep.op, sweep.on) for sweep in measurement.sweeps}
    # gloo stands for the TCP network, and not for the NVLinks inside a host.
    assert topology.path(t, 1, 2).measured_gbyte_s > 0
    assert topology.path(t, 0, 1).measured_gbyte_s is None
    assert not list(first.parent.parent.rglob(".gputopo*"))


@pytest.mark.parametrize("launch", [paddle, pytest.param(torchrun, marks=pytest.mark.full)])
def test_a_mesh_has_each_operation_timed_on_each_axis(jobs, hosts, launch):
    ended = jobs.wait(*launch(jobs, hosts, [*MEASURE, "--budget", 40, "--mesh", "dp=2,tp=2", "--timeout", 40]))
    assert {end.status for end in ended} == {0}, said(ended, hosts)
    (measurement,) = topology.load(next(iter(hosts)) / "machine.json").measurements
    ops = OPS - {"all_to_all"} if launch is paddle else OPS
    assert {(sweep.op, sweep.on, sweep.groups) for sweep in measurement.sweeps} == {
        (op, *axis) for op in ops for axis in [("dp", ((0, 2), (1, 3))), ("tp", ((0, 1), (2, 3)))]
    }
    assert ("all_to_all on dp: dropped, since paddle's gloo has none" in measurement.notes) == (launch is paddle)


def test_a_mesh_of_another_size_is_refused_on_every_rank_and_the_detection_is_kept(jobs, hosts):
    ended = jobs.wait(*paddle(jobs, hosts, [*MEASURE, "--mesh", "dp=3"]))
    assert "--mesh has 3 places, but the job has 4 GPUs in use" in said(ended, hosts)
    assert len(topology.load(next(iter(hosts)) / "machine.json.partial").ranks) == 4


def test_processes_without_gpus_are_timed(jobs, tmp_path):
    job = clean_environment() | {"WORLD_SIZE": "3", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port())}
    command = [*MEASURE, "--budget", 6, "--gather", "dir"]
    ranks = [jobs.start([*command, "--hostname", f"laptop{n}"], job | {"RANK": str(n)}, tmp_path) for n in range(3)]
    assert [(end.status, "Traceback" in end.output) for end in jobs.wait(*ranks)] == [(0, False)] * 3
    assert "Host to host" in gputopo("show", tmp_path / "machine.json").stdout


def descendants(pid):
    children = [
        int(child) for file in Path(f"/proc/{pid}/task").glob("*/children") for child in file.read_text().split()
    ]
    return [*children, *(further for child in children for further in descendants(child))]


def has_gloo_loop(pid):
    """torch names the thread of gloo's loop. Paddle does not, but has no other use for epoll."""
    process = Path(f"/proc/{pid}")
    if "libpaddle" in (process / "maps").read_text():
        return any("eventpoll" in os.readlink(file) for file in process.glob("fd/*"))
    return any("gloo" in file.read_text() for file in process.glob("task/*/comm"))


def when_measuring(leader):
    """Wait until rank 0's probe is in a group of gloo's."""
    while leader.poll() is None:
        with suppress(OSError):
            if any(map(has_gloo_loop, descendants(leader.pid))):
                return
        time.sleep(0.05)
    pytest.fail("the job ended before it was seen to measure")


def is_running(pid):
    stat = Path(f"/proc/{pid}/stat")
    return stat.exists() and stat.read_text().rpartition(")")[2].split()[0] != "Z"


@pytest.mark.full
@pytest.mark.parametrize(
    ("victim", "harm", "message"),
    [
        (2, lambda rank: os.kill(rank.pid, signal.SIGKILL), "rank 2 was lost while measuring: it stopped answering"),
        (2, lambda rank: os.killpg(rank.pid, signal.SIGSTOP), "rank 2 was lost while measuring: it stopped answering"),
        (
            2,
            lambda rank: os.kill(descendants(rank.pid)[-1], signal.SIGKILL),
            "rank 2 was lost while measuring: its probe was killed",
        ),
        (0, lambda rank: os.kill(rank.pid, signal.SIGKILL), "measuring ended early, missing rank 0"),
    ],
    ids=["killed", "frozen", "its probe killed", "rank 0 killed"],
)
def test_a_lost_rank_is_named_and_the_readings_so_far_are_kept(jobs, hosts, victim, harm, message):
    ranks = plain_with_a_master(jobs, hosts, [*MEASURE, "--budget", 100, "--timeout", 45, *ON_TCP])
    when_measuring(ranks[0])
    time.sleep(1.5)  # the other ranks fetch the readings so far once a beat
    started = [pid for rank in ranks for pid in descendants(rank.pid)]
    harm(ranks[victim])
    survivor = 2 - victim  # the other host's writer
    (ended,) = jobs.wait(ranks[survivor])
    assert (ended.status, message in ended.output, "Traceback" in ended.output) == (3, True, False), ended.output
    assert not any((folder / "machine.json").exists() for folder in hosts)
    t = topology.load(list(hosts)[survivor // 2] / "machine.json.partial")
    assert (len(t.ranks), len(t.measurements)) == (4, 1)
    assert message in str(t.problems[0])
    for rank in ranks:
        rank.kill()
    give_up = time.monotonic() + 30
    while any(map(is_running, started)) and time.monotonic() < give_up:
        time.sleep(0.1)
    assert list(filter(is_running, started)) == []


@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 3)])
def test_a_signal_ends_the_run_and_keeps_what_was_learnt(jobs, hosts, number, status):
    ranks = plain_in_a_directory(jobs, hosts, [*MEASURE, "--budget", 100])
    when_measuring(ranks[0])
    for rank in ranks:
        rank.send_signal(number)
    assert [end.status for end in jobs.wait(*ranks)] == [status] * 4
    t = topology.load(next(iter(hosts)) / "machine.json.partial")
    assert (len(t.ranks), str(t.problems[0]).endswith("stopped by a signal")) == (4, True)


@pytest.mark.parametrize("without", [0, 1])
def test_all_ranks_or_none_must_measure(jobs, tmp_path, without):
    job = clean_environment() | {"WORLD_SIZE": "2"}
    ranks = [jobs.start(MEASURE[: -1 if n == without else None], job | {"RANK": str(n)}, tmp_path) for n in range(2)]
    assert [
        (end.status, f"missing on rank {without}" in end.output.replace("ranks", "rank")) for end in jobs.wait(*ranks)
    ] == [(2, True)] * 2


IN_A_JOB = """
import sys, topology
{start}
t = topology.assume(topology.gather(), network="tcp", nics_per_host=1)
t = topology.measure(t, budget_s=10, groups=[[0, 2], [1, 3]])
topology.save(t, f"rank{{rank}}.json")
{finish}
"""
PROGRAMS = {
    paddle: (
        "import paddle.distributed as dist; dist.init_parallel_env(); rank = dist.get_rank()",
        "dist.barrier()",
    ),
    torchrun: (
        "import torch.distributed as dist; dist.init_process_group('gloo'); rank = dist.get_rank()",
        "dist.barrier(); dist.destroy_process_group()",
    ),
    mpirun: ("from mpi4py import MPI; rank = MPI.COMM_WORLD.rank", "MPI.COMM_WORLD.Barrier()"),
}


@pytest.mark.parametrize("launch", [paddle, *(pytest.param(one, marks=pytest.mark.full) for one in (torchrun, mpirun))])
def test_a_running_job_measures_itself_and_goes_on(jobs, hosts, tmp_path, launch):
    start, finish = PROGRAMS[launch]
    (tmp_path / "job.py").write_text(IN_A_JOB.format(start=start, finish=finish))
    for environment in hosts.values():
        environment["GLOO_SOCKET_IFNAME"] = "lo"
    ended = jobs.wait(*launch(jobs, hosts, [sys.executable, tmp_path / "job.py"]))
    assert {end.status for end in ended} == {0}, said(ended, hosts)
    files = list(tmp_path.glob("?/rank?.json"))
    assert (len(files), len({file.read_bytes() for file in files})) == (4, 1)
    t = topology.load(files[0])
    assert {sweep.groups for sweep in t.measurements[0].sweeps} == {((0, 2), (1, 3))}
    assert topology.collective_cost(t, "all_reduce", 1 << 20, groups=[[0, 2], [1, 3]]).basis == "measured"


def test_without_a_library_one_line_says_what_to_install_and_the_detection_is_kept(fakes, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.modules.update(torch=None, paddle=None)")
    result = gputopo(
        "detect", "--measure", "--out", tmp_path / "m.json", env=fakes.environment(H100, PYTHONPATH=tmp_path)
    )
    assert result.returncode == 2
    assert result.stderr.splitlines()[-1].endswith("pip install torch, or pip install paddlepaddle")
    assert len(topology.load(tmp_path / "m.json.partial").ranks) == 8


@pytest.mark.parametrize("flag", [("--budget", 5), ("--mesh", "dp=2")])
def test_the_options_of_measuring_need_the_flag(flag):
    result = gputopo("detect", *flag)
    assert (result.returncode, f"{flag[0]} needs --measure" in result.stderr) == (2, True)


def test_without_the_flag_nothing_of_measuring_is_imported(fakes):
    result = gputopo("detect", env=fakes.environment(H100, PYTHONPROFILEIMPORTTIME=1))
    assert (result.returncode, "topology.cli.messages" in result.stderr, "measuring" in result.stderr) == (
        0,
        True,
        False,
    )
