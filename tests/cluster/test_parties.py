"""The ranks of a host share one detection and one speaker, and each survives the others' faults."""

import json
import signal
import sys
import time

import pytest

import topology
from tests.support.fakes import DETECT, ROOT, gputopo
from tests.support.jobs import free_port
from tests.support.machines import H100

LOCAL = 3


class Job:
    """Two hosts of three ranks. Each host has a folder of its own, and asks nvidia-smi, whose calls are logged."""

    def __init__(self, jobs, fakes, folder, options=()):
        self.jobs, self.folder, self.options = jobs, folder, options
        self.hosts = [fakes.environment(H100.but(serial=name), nvml=False, GPUTOPO_HOSTNAME=name) for name in "ab"]
        self.ranks = {}

    def start(self, *ranks, timeout=20, prefix=(), python=(), **variables):
        for rank in ranks:
            host, local_rank = divmod(rank, LOCAL)
            place = {"RANK": rank, "WORLD_SIZE": 2 * LOCAL, "LOCAL_RANK": local_rank, "LOCAL_WORLD_SIZE": LOCAL}
            environment = self.hosts[host] | {name: str(value) for name, value in (place | variables).items()}
            options = self.options or ["--gather-dir", self.folder, "--job-id", "x"]
            command = [*prefix, sys.executable, *python, *DETECT[1:], "--out", self.out(host), "--timeout", timeout]
            self.ranks[rank] = self.jobs.start([*command, *options], environment)
        return self

    def out(self, host):
        return self.folder / f"{host}.json"

    def detections(self, host):
        with open(self.hosts[host]["SMI_LOG"]) as log:
            return log.read().count("-q -x")

    def await_file(self, pattern, holding=""):
        for _ in range(600):
            if any(holding.encode() in file.read_bytes() for file in self.folder.glob(f".gputopo-*/{pattern}")):
                return time.sleep(1)  # for the speakers to pass it on
            time.sleep(0.05)
        raise TimeoutError(pattern)

    def kill(self, rank):
        self.ranks.pop(rank).kill()

    def end(self):
        return dict(zip(self.ranks, self.jobs.wait(*self.ranks.values(), timeout=60)))

    def succeeds(self):
        ended = self.end()
        assert {end.status for end in ended.values()} == {0}, ended
        t = topology.load(self.out(0))
        assert [(rank.host, rank.gpu) for rank in t.ranks] == [(h, f"gpu{n}") for h in "ab" for n in range(LOCAL)]
        assert topology.load(self.out(1)) == t
        return ended


@pytest.fixture
def job(jobs, fakes, tmp_path):
    return Job(jobs, fakes, tmp_path)


def test_one_rank_of_each_host_detects_and_the_others_import_nothing_heavy(job):
    ended = job.start(*range(6), python=["-X", "importtime"]).succeeds()
    assert [job.detections(host) for host in (0, 1)] == [1, 1]
    assert [rank for rank, end in ended.items() if "pydantic" in end.output] == [0, 3]


@pytest.mark.full
def test_only_the_speakers_import_torch(jobs, fakes, tmp_path):
    job = Job(jobs, fakes, tmp_path, options=["--gather", "torch"])
    ended = job.start(
        *range(6), python=["-X", "importtime"], MASTER_ADDR="127.0.0.1", MASTER_PORT=free_port()
    ).succeeds()
    assert [rank for rank, end in ended.items() if "torch.distributed" in end.output] == [0, 3]


def test_ranks_that_see_other_devices_detect_for_themselves_and_still_share_a_speaker(job):
    job.start(*range(4))
    job.start(4, CUDA_VISIBLE_DEVICES=1).start(5, CUDA_VISIBLE_DEVICES=2).succeeds()
    assert [job.detections(host) for host in (0, 1)] == [1, 3]


@pytest.mark.full
def test_ranks_in_containers_of_their_own_each_speak_for_themselves(job):
    job.start(0, 1, 2).start(3, 4, 5, prefix=["unshare", "--user", "--map-root-user", "--net", "--mount"]).succeeds()
    assert [job.detections(host) for host in (0, 1)] == [1, 3]


def test_a_rank_that_comes_after_the_door_has_closed_speaks_for_itself(job):
    job.start(0, 1, 2, 3, 4).await_file("*.echo-3")
    job.start(5).succeeds()


def test_a_guest_that_is_killed_has_done_its_part(job):
    job.start(0, 1, 3, 4, 5).await_file("*.echo-3")
    job.kill(4)
    job.start(2).succeeds()


def test_every_rank_names_the_one_that_never_starts(job):
    ended = job.start(0, 1, 2, 4, 5, timeout=6).end()
    assert {(end.status, "missing ranks 3:" in end.output) for end in ended.values()} == {(3, True)}, ended
    assert [topology.load(f"{job.out(host)}.partial").missing_ranks for host in (0, 1)] == [(3,), (3,)]


def test_guests_carry_on_when_their_speaker_is_killed_before_it_has_published(job):
    job.start(3, 4, 5, timeout=9).await_file("mark-3")
    job.kill(3)
    ended = job.start(0, 1, 2, timeout=7).end()
    assert {end.status for end in ended.values()} == {3}, ended
    assert [topology.load(f"{job.out(host)}.partial").missing_ranks for host in (0, 1)] == [(3,), (3,)]


def test_guests_keep_the_result_when_their_speaker_is_killed_after_it_has_published(job):
    job.start(0, 1, 3, 4, 5, timeout=10).await_file("*.echo-3")
    job.kill(3)
    ended = job.start(2, timeout=10).end()
    assert {(ended[rank].status, "missing ranks 3" in ended[rank].output) for rank in (0, 4, 5)} == {(3, True)}, ended
    assert topology.load(f"{job.out(1)}.partial") == topology.load(job.out(0))


def test_rank_0s_guests_keep_what_was_learnt_when_it_is_killed_and_the_launcher_ends_the_rest(job):
    job.start(0, 1, 2, 3, 4).await_file("*.status", holding='"ranks 5"')
    job.kill(0)
    for process in job.ranks.values():
        process.send_signal(signal.SIGTERM)
    assert {end.status for end in job.end().values()} == {3}
    assert [topology.load(f"{job.out(host)}.partial").missing_ranks for host in (0, 1)] == [(5,), (5,)]


def test_a_speaker_that_hangs_costs_its_guests_only_their_time(job):
    job.start(3, 4, 5, timeout=5).await_file("mark-3")
    job.ranks.pop(3).send_signal(signal.SIGSTOP)
    assert {(end.status, "no answer within 5 s" in end.output) for end in job.end().values()} == {(3, True)}


def test_bad_arguments_end_every_rank_with_the_cause(jobs, fakes, tmp_path):
    ended = Job(jobs, fakes, tmp_path, options=["--assume", "gpus=8"]).start(0, 1, 2).end()
    assert {(end.status, "cannot assume 'gpus'" in end.output) for end in ended.values()} == {(2, True)}


def test_a_job_takes_a_fabric(job, tmp_path):
    (tmp_path / "topology.conf").write_text("SwitchName=leaf Nodes=a,b\n")
    job.options = ["--gather-dir", tmp_path, "--job-id", "x", "--fabric", tmp_path / "topology.conf"]
    job.start(*range(6)).succeeds()
    assert list(topology.load(job.out(1)).fabric.leaves("b")) == ["leaf"]


def test_a_part_of_a_fabric_that_is_missing_is_refused_before_any_waiting(tmp_path):
    parts = ["--fabric", ROOT / "examples/topology.conf", "--fabric", "absent.conf"]
    result = gputopo("detect", "--rank", 0, "--world-size", 2, *parts, "--out", tmp_path / "cluster.json")
    assert (result.returncode, result.stderr) == (2, "gputopo: cannot read absent.conf: No such file or directory\n")


def test_a_folder_as_the_output_is_refused_before_any_waiting(tmp_path):
    result = gputopo("detect", "--rank", 0, "--world-size", 2, "--timeout", 5, "--out", tmp_path)
    assert (result.returncode, result.stderr) == (2, f"gputopo: cannot write {tmp_path}: Is a directory\n")


def test_a_party_publishes_once(job):
    job.start(0, 1, 3, 4, 5).await_file("*.echo-3")
    [published] = [file for file in job.folder.glob(".gputopo-*/*.rank-*") if not file.name.endswith("-0")]
    assert json.loads(published.read_text())["nonces"].keys() == {"3", "4", "5"}
