"""Gathering through mpi4py, with buffers only: its object calls would unpickle."""

from array import array
from itertools import accumulate, pairwise
from typing import Any

from topology.cluster.gather.collective import Group, gather_documents
from topology.cluster.gather.job import Job, Progress, foreign_errors
from topology.model.document import require_complete
from topology.model.errors import TopologyError


class MpiGroup:
    def __init__(self, communicator: Any) -> None:
        self._communicator = communicator
        self.rank: int = communicator.Get_rank()
        self.size: int = communicator.Get_size()

    def all_gather(self, content: bytes) -> list[bytes]:
        sizes = array("q", [0] * self.size)
        self._communicator.Allgather(array("q", [len(content)]), sizes)
        ends = list(accumulate(sizes, initial=0))
        whole = bytearray(ends[-1] or 1)
        self._communicator.Allgatherv(bytearray(content), (whole, (list(sizes), ends[:-1])))
        return [bytes(whole[start:end]) for start, end in pairwise(ends)]


def exchange_over_mpi(job: Job, progress: Progress) -> None:
    with foreign_errors():
        from mpi4py import MPI

    group = MpiGroup(MPI.COMM_WORLD)
    try:
        if group.size != job.launch.world_size:  # mpi4py was built for another MPI than the launcher's
            raise TopologyError(f"mpi4py sees {group.size} of {job.launch.world_size} ranks; use --gather dir")
        _exchange(group, job, progress)
    except TopologyError:
        MPI.Finalize()
        raise
    MPI.Finalize()


def _exchange(group: Group, job: Job, progress: Progress) -> None:
    result = job.finish(gather_documents(group, job.own))
    destinations = group.all_gather(job.destination.encode())
    writer, failure = destinations.index(destinations[group.rank]), ""
    if writer == group.rank:
        try:
            job.deliver(result)
        except TopologyError as error:
            failure = str(error)
    progress.keep_nothing()
    if failure := group.all_gather(failure.encode())[writer].decode():
        raise TopologyError(failure)
    require_complete(result)
