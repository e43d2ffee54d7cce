"""Rank 0 gathering 1,250 and 12,500 simulated hosts of eight ranks through a real torch store, on loopback.

Rank 0 is a process of its own. Each other host's speaker is a greenlet that runs the real exchange, with its real
pauses. They start evenly, and share one connection to the store. The job writes one file, as with `--write-on first`.
"""

import json
import os
import sched
import subprocess
import sys
import time
from datetime import timedelta
from functools import partial
from itertools import count
from unittest import mock

import greenlet
from torch.distributed import TCPStore

import topology
from tests.support.jobs import free_port
from topology.cluster.gather.exchange import exchange
from topology.cluster.gather.job import Job
from topology.cluster.gather.stores import TcpStore
from topology.cluster.launchers import Launch
from topology.cluster.merge import merge
from topology.model.devices import GpuState
from topology.model.document import assemble
from topology.model.host import Process
from topology.system.deadline import Deadline

SIZES = (1250, 12500)
RANKS_A_HOST = 8
STARTS_A_SECOND = 100
TIMEOUT_S = 1800
PATTERN = topology.synthesize("H100-SXM").hosts[0]


class Counted:
    """A connection to the store that counts its requests."""

    requests = count()

    def __init__(self, port):
        self._store = TCPStore("127.0.0.1", port, is_master=False, timeout=timedelta(seconds=TIMEOUT_S))

    def __getattr__(self, name):
        next(self.requests)
        return getattr(self._store, name)


class Unwatched:
    """In place of the watchdog, which keeps a rank's progress."""

    def __getattr__(self, _):
        return lambda *_: None


def job_of(number, hosts, deliver=None):
    """The job of one host's speaker. The host has its own name and UUIDs."""
    ranks = range(number * RANKS_A_HOST, (number + 1) * RANKS_A_HOST)
    states = {gpu.id: gpu_state(number, rank) for rank, gpu in zip(ranks, PATTERN.layout.gpus)}
    processes = tuple(Process(rank=rank, devices=(gpu,)) for rank, gpu in zip(ranks, states))
    host = PATTERN.replace(name=f"node{number:05}", gpu_states=states, processes=processes)
    launch = Launch("plain", ranks[0], hosts * RANKS_A_HOST)
    nonces = {rank: os.urandom(8).hex() for rank in ranks}
    return Job(launch, assemble([host], world_size=launch.world_size), nonces, "", merge, deliver, Deadline(TIMEOUT_S))


def gpu_state(number, rank):
    return GpuState(uuid=f"GPU-{number:08x}-0000-0000-0000-{rank:012x}")


def lead(port, hosts):
    """Be rank 0, and print its CPU time and its requests."""
    delivered = []
    job, store = job_of(0, hosts, delivered.append), TcpStore(Counted(port), "job")
    print(flush=True)
    start = time.process_time()
    exchange(store, job, Unwatched())
    assert len(delivered[0].ranks) == hosts * RANKS_A_HOST
    print(json.dumps([time.process_time() - start, next(Counted.requests)]))


def take_turns(speakers):
    """Run the speakers to their ends. Where one would sleep, the next that is due runs."""
    clock = sched.scheduler(time.monotonic, time.sleep)
    scheduler = greenlet.getcurrent()

    def pause(seconds):
        clock.enter(seconds, 0, greenlet.getcurrent().switch)
        scheduler.switch()

    for number, speaker in enumerate(speakers):
        clock.enter(number / STARTS_A_SECOND, 0, greenlet.greenlet(speaker).switch)
    with mock.patch("time.sleep", pause):
        clock.run()


def gather(hosts):
    """Rank 0's CPU time, the time in all, and all the requests."""
    port = free_port()
    server = TCPStore("127.0.0.1", port, is_master=True, wait_for_workers=False)
    store = TcpStore(Counted(port), "job")
    speakers = [partial(exchange, store, job_of(number, hosts), Unwatched()) for number in range(1, hosts)]
    command = [sys.executable, "-m", "benchmarks.gathering", str(port), str(hosts)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as leader:
        leader.stdout.readline()
        start, requests_before = time.monotonic(), next(Counted.requests)
        take_turns(speakers)
        cpu_s, leaders_requests = json.loads(leader.stdout.read())
    del server
    return cpu_s, time.monotonic() - start, leaders_requests + next(Counted.requests) - requests_before


def main():
    """Gather at each size, and print how the costs grow."""
    costs = []
    for hosts in SIZES:
        costs.append(gather(hosts))
        cpu_s, wall_s, requests = costs[-1]
        print(f"{hosts:,} hosts: rank 0 takes {cpu_s:.1f} s of CPU; {wall_s:.0f} s and {requests:,} requests in all")
    growth = [f"{large / small:.1f}x" for small, large in zip(*costs)]
    print("growth: {} in rank 0's CPU time, {} in time, {} in requests".format(*growth))


if __name__ == "__main__":
    lead(*map(int, sys.argv[1:])) if sys.argv[1:] else main()
