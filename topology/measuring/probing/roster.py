"""Which workers a job needs, and which rank starts each."""

from collections import Counter
from typing import NamedTuple

from topology.model.document import Topology
from topology.model.errors import TopologyError
from topology.model.measurements import End
from topology.model.ranks import Rank
from topology.routing.nics import assigned_nics


class Worker(NamedTuple):
    """A process that takes readings.

    Attributes:
        process: The number, in the job, of the process that starts it.
        end: Its host and devices.
        rank: The index of the planner's rank that it stands for. A host without GPUs has none.
        spared: Why its GPU must be left alone, where the document shows that.
    """

    process: int
    end: End
    rank: int | None = None
    spared: str | None = None


class _Process(NamedTuple):
    host: str
    ranks: list[Rank]


def _processes(t: Topology, count: int | None) -> list[_Process]:
    """The job's processes in their order. A document that no launcher made has one for each GPU, or each host."""
    by_number: dict[int, _Process] = {}
    for host in t.hosts:
        by_number |= {process.rank: _Process(host.name, []) for process in host.processes if process.rank is not None}
    if by_number:
        for rank in t.ranks:
            by_number[rank.launcher_rank or 0].ranks.append(rank)
        processes = [by_number[number] for number in sorted(by_number)]
    elif count == len(t.ranks):
        processes = [_Process(rank.host, [rank]) for rank in t.ranks]
    else:
        by_name = {host.name: _Process(host.name, []) for host in t.hosts}
        for rank in t.ranks:
            by_name[rank.host].ranks.append(rank)
        processes = list(by_name.values())
    if count is not None and count != len(processes):
        cause = f"the group has {count} processes, but the document describes {len(processes)}"
        raise TopologyError(f"{cause}; measure the one that `gather` returns for this group")
    return processes


def planned_ends(t: Topology, on_gpus: bool, processes: int | None = None) -> list[Worker]:
    """A worker for each GPU in use, and at least one for each of the job's `processes`."""
    users = Counter((rank.host, rank.gpu) for rank in t.ranks)
    workers = []
    for number, (name, ranks) in enumerate(_processes(t, processes)):
        host = t.host(name)
        if not ranks:
            workers.append(Worker(number, End(host=name)))
        for rank in ranks if on_gpus else ranks[:1]:
            gpu = host.layout.gpu_by_id[rank.gpu]
            spared = None
            if gpu.partitions or gpu.virtual:
                spared = "partitioned"
            elif users[name, rank.gpu] > 1:
                spared = "shared by several ranks"
            nics = tuple(assigned_nics(t, host).by_gpu[rank.gpu]) if on_gpus else ()
            workers.append(Worker(number, End(host=name, gpu=rank.gpu, nics=nics), rank.index, spared))
    return workers
