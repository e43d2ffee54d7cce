"""Finding out who is there when rank 0 cannot say: it is dead, or MPI's start-up waits and names nobody.

A rank that has waited a while leaves its document in the directory, and keeps changing a mark beside it.
A mark that has changed since this rank started belongs to a living process, and so to this run.
"""

import os
import time
from contextlib import suppress

from topology.cluster.gather.job import Job
from topology.cluster.gather.stores import DirectoryStore
from topology.cluster.merge import merge
from topology.model.document import Topology
from topology.model.errors import TopologyError
from topology.model.storage import dumps, loads

_MOST_RANKS = 1024  # every rank reads every other's files, which a larger job's file system would not bear
_BEAT_S = 1.0
_LAST_CALL_S = 0.3


class RollCall:
    """One rank's part in the roll call."""

    def __init__(self, store: DirectoryStore, job: Job) -> None:
        self._store = store
        self._job = job
        self._others: list[int] = []
        if job.launch.world_size <= _MOST_RANKS:
            self._others = [rank for rank in range(job.launch.world_size) if rank != job.launch.rank]
        self._marks_at_start: dict[int, bytes | None] = {}
        if store.exists():
            self._marks_at_start = {rank: store.get(f"mark-{rank}") for rank in self._others}
        self._next_beat = time.monotonic() + _BEAT_S
        self._answered = False

    def tick(self) -> None:
        """Change this rank's mark, if that is due."""
        if time.monotonic() >= self._next_beat:
            self._beat()

    def _beat(self) -> None:
        self._next_beat = time.monotonic() + _BEAT_S
        with suppress(TopologyError):  # the directory is only a help here
            if self._others and not self._answered:
                self._store.put(f"present-{self._job.launch.rank}", dumps(self._job.own).encode())
                self._answered = True
            if self._answered:
                self._store.put(f"mark-{self._job.launch.rank}", os.urandom(8))

    def present(self) -> Topology:
        """What the ranks that have answered know together."""
        self._beat()
        time.sleep(_LAST_CALL_S)  # for others that were stopped at the same moment
        documents = [self._job.own]
        for rank in self._others:
            mark = self._store.get(f"mark-{rank}")
            if mark is not None and mark != self._marks_at_start.get(rank):
                with suppress(TopologyError):
                    documents.append(loads(self._store.get(f"present-{rank}") or b"", f"rank {rank}"))
        try:
            return merge(documents)
        except TopologyError:
            return self._job.own

    def leave(self) -> None:
        """Remove this rank's files."""
        if self._answered:
            self._store.discard(f"present-{self._job.launch.rank}", f"mark-{self._job.launch.rank}")
