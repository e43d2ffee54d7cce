"""32 real processes on four hosts. Each fault ends in the right file, or in exit 3 with the ranks named."""

import json
import os
import signal
import sys
import time
from contextlib import suppress

import pytest

import topology
from tests.support.fakes import DETECT, clean_environment
from tests.support.jobs import free_port
from tests.support.machines import H100
from topology.cluster.gather.stores import DirectoryStore

WORLD = 32
TIMEOUT = 35  # leaves time for 32 interpreters to start on two cores


class Job:
    def __init__(self, jobs, fakes, folder, world=WORLD, serial="", options=()):
        self.jobs, self.folder, self.out, self.world, self.options = (
            jobs,
            folder,
            folder / "machine.json",
            world,
            options,
        )
        self.hosts = [
            fakes.environment(H100.but(serial=f"{serial}{n}"), GPUTOPO_HOSTNAME=f"{serial}h{n}") for n in range(4)
        ]
        self.ranks = {}

    def start(self, *ranks, timeout=TIMEOUT):
        for rank in ranks:
            env = self.hosts[rank // 8] | {
                "RANK": str(rank),
                "WORLD_SIZE": str(self.world),
                "LOCAL_RANK": str(rank % 8),
            }
            self.ranks[rank] = self.jobs.start([*DETECT, "--out", self.out, "--timeout", timeout, *self.options], env)
        return self

    def start_all_but(self, *absent, **options):
        return self.start(*(rank for rank in range(self.world) if rank not in absent), **options)

    def file(self, pattern):
        """Waits for a file of the gathering."""
        for _ in range(1200):
            if found := list(self.folder.glob(f".gputopo-*/{pattern}")):
                return found[0]
            time.sleep(0.05)
        raise TimeoutError(pattern)

    def await_status(self, whom):
        for _ in range(1200):
            with suppress(ValueError):
                if json.loads(self.file("*.status").read_text()).get("waiting", "").startswith(whom):
                    return time.sleep(1)  # for every rank to read it
            time.sleep(0.05)
        raise TimeoutError(whom)

    def kill(self, rank):
        process = self.ranks.pop(rank)
        process.kill()
        process.wait()

    def terminate(self):
        """As a launcher ends the survivors."""
        for process in self.ranks.values():
            process.send_signal(signal.SIGTERM)

    def end(self):
        return self.jobs.wait(*self.ranks.values(), timeout=TIMEOUT + 30)

    def succeeds(self):
        ended = self.end()
        assert {end.status for end in ended} == {0}, ended
        t = topology.load(self.out)
        assert [(r.launcher_rank, r.host[-1], r.gpu) for r in t.ranks] == [
            (n, str(n // 8), f"gpu{n % 8}") for n in range(self.world)
        ]
        return t

    def fails(self, message, missing):
        ended = self.end()
        assert {(end.status, message in end.output) for end in ended} == {(3, True)}, ended
        assert not self.out.exists()
        assert topology.load(f"{self.out}.partial").missing_ranks == missing


@pytest.fixture
def job(jobs, fakes, tmp_path):
    return Job(jobs, fakes, tmp_path)


@pytest.mark.full
def test_ranks_killed_before_publishing(job):
    job.start_all_but(3, *range(8, 16)).fails("missing ranks 3, 8-15: no answer within 35 s", (3, *range(8, 16)))


@pytest.mark.full
def test_a_rank_killed_while_publishing(job):
    job.start_all_but(5)
    job.file("call").with_name(".0123456789abcdef").write_text('{"nonce": "01')  # its draft, never renamed
    job.await_status("ranks 5")
    job.terminate()
    job.fails("missing ranks 5: stopped by a signal", (5,))


@pytest.mark.full
def test_a_rank_killed_after_publishing_and_a_late_one(job):
    job.start_all_but(31).await_status("ranks 31")
    echoes = {rank: json.loads(job.file(f"*.echo-{rank}").read_text()) for rank in range(8, 16)}
    job.kill(next(rank for rank, echo in echoes.items() if echo["writer"] != rank))
    job.start(31).succeeds()


def test_a_hosts_writer_killed_after_publishing(jobs, fakes, tmp_path):
    job = Job(jobs, fakes, tmp_path, world=10).start(0, 8, timeout=15)
    job.file("*.echo-8")
    job.kill(8)
    job.start(*range(1, 8), 9, timeout=12)
    ended = dict(zip(job.ranks, job.end()))
    assert {rank for rank, end in ended.items() if end.status == 3 and "missing ranks 8" in end.output} == {0, 9}
    assert len(topology.load(job.out).ranks) == 10


@pytest.mark.full
def test_rank_0_killed_while_gathering(job):
    job.start_all_but(31).await_status("ranks 31")
    job.kill(0)
    time.sleep(5)
    job.terminate()
    job.fails("missing ranks 0 (silent since it was waiting for ranks 31)", (31,))


@pytest.mark.full
def test_rank_0_never_starts(job):
    job.start_all_but(0, 7)
    for rank in job.ranks:
        job.file(f"mark-{rank}")
    time.sleep(2)
    job.terminate()
    job.fails("missing ranks 0, 7", (0, 7))


@pytest.mark.full
@pytest.mark.parametrize("content", [b'{"nonce": "ab", "layout', b"\xff\x00", b'{"layout": 1}'])
def test_a_corrupt_contribution(job, content):
    call = job.start_all_but(9).file("call")
    call.with_name(f"{call.read_text()}.rank-9").write_bytes(content)
    job.await_status("ranks 9 (")
    job.terminate()
    job.fails("missing ranks 9 (what ranks 9 wrote is damaged)", (9,))


def test_what_an_earlier_run_left_is_not_taken_for_this_one(jobs, fakes, tmp_path):
    earlier = Job(jobs, fakes, tmp_path, world=3, serial="old").start(0, 1)
    earlier.file("*.echo-1")
    earlier.kill(0)
    earlier.kill(1)
    Job(jobs, fakes, tmp_path, world=3).start(2, 0, timeout=5).fails("missing ranks 1", (1,))
    job = Job(jobs, fakes, tmp_path, world=3).start(1, 2)
    time.sleep(2)
    assert job.start(0).succeeds().hosts[0].name == "h0"
    assert [file.name for file in tmp_path.iterdir()] == ["machine.json"]


def test_a_rank_that_comes_after_the_end_leaves_the_partial_result_alone(jobs, fakes, tmp_path):
    Job(jobs, fakes, tmp_path, world=3).start(0, 1, timeout=4).fails("missing ranks 2", (2,))
    Job(jobs, fakes, tmp_path, world=3).start(2, timeout=2).fails("missing ranks 0-1", (2,))


@pytest.mark.full
@pytest.mark.parametrize("ids", [True, False])
def test_two_jobs_in_one_directory(jobs, fakes, tmp_path, ids):
    both = {}
    for name in "xy":
        (tmp_path / name).mkdir()
        options = ["--gather-dir", tmp_path, *["--job-id", name] * ids]
        both[name] = Job(jobs, fakes, tmp_path / name, world=16, serial=name, options=options)
    for rank in range(16):
        for job in both.values():
            job.start(rank)
    for name, job in both.items():
        if ids:
            assert {host.name[0] for host in job.succeeds().hosts} == {name}
        else:
            assert {(end.status, "--job-id" in end.output) for end in job.end()} == {(3, True)}
            assert not job.out.exists()


@pytest.mark.parametrize("late", [(), (3,)])
def test_the_survivors_of_a_hosts_writer_keep_what_was_learnt(jobs, fakes, tmp_path, late):
    """Each host has a folder of its own, so that no other host's file can stand in."""
    hosts = [fakes.environment(H100.but(serial=name), GPUTOPO_HOSTNAME=name) for name in "ab"]

    def start(rank):
        host = min(rank, 1)
        env = hosts[host] | {"RANK": str(rank), "WORLD_SIZE": "4", "LOCAL_RANK": str(rank - host)}
        options = ["--out", tmp_path / f"{host}.json", "--gather-dir", tmp_path, "--job-id", "x", "--timeout", 10]
        return jobs.start([*DETECT, *options], env)

    start(0)
    writer = start(1)
    Job(jobs, fakes, tmp_path).file("*.echo-1")
    writer.kill()
    end, *_ = jobs.wait(*map(start, (2, *late)))
    assert (end.status, "left to rank 1" in end.output) == (3, True), end
    assert topology.load(tmp_path / "1.json.partial").missing_ranks == (() if late else (3,))


def test_the_others_are_told_when_rank_0_cannot_write(jobs, fakes, tmp_path):
    job = Job(jobs, fakes, tmp_path, world=2).start(1, timeout=600)
    job.file("mark-1")
    env = job.hosts[0] | {"RANK": "0", "WORLD_SIZE": "2", "LOCAL_RANK": "0"}
    jobs.start(["sh", "-c", 'ulimit -f 0; exec "$@"', "sh", *DETECT, "--out", job.out], env)
    (end,) = job.end()
    assert (end.status, f"rank 0 cannot write in {tmp_path}: File too large" in end.output) == (3, True), end


def test_a_folder_that_another_user_left_is_passed_by(tmp_path, monkeypatch):
    (tmp_path / "left").mkdir()
    monkeypatch.setattr(os, "access", lambda *_: False)  # root may write anywhere
    DirectoryStore(tmp_path / "left").put("key", b"value")
    assert DirectoryStore(tmp_path / "left").get("key") == b"value"
    assert list((tmp_path / "left").iterdir()) == []


@pytest.mark.full
@pytest.mark.parametrize("library", ["torch", "paddle"])
def test_a_store_takes_a_value_beyond_its_own_limit(jobs, library):
    program = f"""
import os
from topology.cluster.gather.stores import {library}_store
from topology.cluster.launchers import find_launch
store, value = {library}_store(find_launch(os.environ, rank=0, world_size=2), "test", 30), os.urandom(20 << 20)
store.put("result", value)
assert store.get("result") == value
"""
    port = str(free_port())
    places = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port, "PADDLE_MASTER": f"127.0.0.1:{port}"}
    (end,) = jobs.wait(jobs.start([sys.executable, "-c", program], clean_environment() | places))
    assert end.status == 0, end
