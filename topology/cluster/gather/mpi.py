"""Gathering through mpi4py, with buffers only: its object calls would unpickle."""

from array import array
from itertools import accumulate, pairwise
from typing import Any

from topology.cluster.gather.collective import Group, gather_documents, share_invitation
from topology.cluster.gather.job import Job, Progress, Sequel, foreign_errors, require_same_sequel
from topology.model.document import Topology, require_complete
from topology.model.errors import IncompleteError, TopologyError
from topology.model.names import name_some
from topology.model.ranks import name_ranks
from topology.model.storage import dumps, loads


class MpiGroup:
    """An mpi4py communicator as a `Group`."""

    def __init__(self, communicator: Any) -> None:
        self._communicator = communicator
        self.rank: int = communicator.Get_rank()
        self.size: int = communicator.Get_size()

    def all_gather(self, content: bytes) -> list[bytes]:
        """Every rank's content. The sizes go first, since MPI must know where each one starts."""
        sizes = array("q", [0] * self.size)
        self._communicator.Allgather(array("q", [len(content)]), sizes)
        offsets = list(accumulate(sizes, initial=0))
        whole = bytearray(max(offsets[-1], 1))  # a buffer even where no rank sends anything
        self._communicator.Allgatherv(bytearray(content), (whole, (list(sizes), offsets[:-1])))
        return [bytes(whole[start:end]) for start, end in pairwise(offsets)]


def exchange_over_mpi(job: Job, progress: Progress) -> None:
    """Start MPI, gather and deliver the result, and end MPI."""
    with foreign_errors():
        from mpi4py import MPI

    group = MpiGroup(MPI.COMM_WORLD)
    try:
        if group.size != job.launch.world_size:  # mpi4py was built for another MPI than the launcher's
            raise TopologyError(f"mpi4py sees {group.size} of {job.launch.world_size} ranks; use --gather dir")
        _exchange(group, job, progress)
    except _RanksLostError:
        raise  # ending MPI would wait for them
    except TopologyError:
        MPI.Finalize()
        raise
    MPI.Finalize()


class _RanksLostError(IncompleteError):
    """Ranks were lost in the sequel, so no further call of MPI would return."""


def _after_sequel(sequel: Sequel, group: Group, merged: Topology, progress: Progress) -> Topology:
    invitation = share_invitation(group, lambda: sequel.invite(merged))
    if group.rank == 0:
        return sequel.lead(merged, invitation, progress)
    progress.learnt(dumps(merged).encode())
    return loads(sequel.follow(invitation, progress, keeps_readings=True), "the measured document")


def _exchange(group: Group, job: Job, progress: Progress) -> None:
    merged = result = job.finish(gather_documents(group, job.own))
    destinations = group.all_gather(job.destination.encode())
    require_same_sequel([bool(flag) for flag in group.all_gather(b"1" if job.sequel else b"")])
    writers: dict[bytes, int] = {}
    for rank, destination in enumerate(destinations):
        writers.setdefault(destination, rank)
    writer = writers[job.destination.encode()]
    if job.sequel:
        result = _after_sequel(job.sequel, group, merged, progress)
    failure = ""
    if writer == group.rank:
        progress.learnt(dumps(result).encode())  # which is kept if the writing hangs
        progress.waiting("a taker for its output")
        try:
            job.deliver(result)
        except TopologyError as error:
            failure = str(error)
        progress.keep_nothing()
    elif job.has_deputy and destinations.index(job.destination.encode(), writer + 1) == group.rank:
        progress.learnt(dumps(result).encode())
    else:
        progress.keep_nothing()
    if result.problems != merged.problems:
        raise _RanksLostError(f"incomplete: {name_some([str(problem) for problem in result.problems], 3)}")
    progress.waiting(f"{name_ranks(sorted(set(writers.values())))} (not all confirmed writing the file)")
    failures = group.all_gather(failure.encode())
    if failures[writer]:
        raise TopologyError(failures[writer].decode())
    require_complete(result)
