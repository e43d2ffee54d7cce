"""Telling the other ranks that rank 0 cannot write in the shared folder, as on a full disk.

It has no other way to reach them. So it leaves a notice that takes no space, and keeps changing it for a while: a
notice that has changed since a rank started is of this run.
"""

import os
import time

from topology.cluster.gather.exchange import exchange
from topology.cluster.gather.job import Job, Progress
from topology.cluster.gather.stores import DirectoryStore, FolderError

_NOTICE_S = 3.0
_RENEWAL_S = 0.2


def exchange_in_folder(store: DirectoryStore, job: Job, progress: Progress) -> None:
    """Play this rank's part in the gathering. Rank 0 gives notice if it cannot write."""
    store.make()
    try:
        exchange(store, job, progress)
    except FolderError as error:
        if job.launch.rank == 0:
            end = time.monotonic() + min(_NOTICE_S, job.deadline.remaining_s / 2)
            while time.monotonic() < end:
                store.put_notice(f"{error.code}-{os.urandom(8).hex()}")
                time.sleep(_RENEWAL_S)
        raise


class NoticeWatch:
    """Another rank's look-out for such a notice."""

    def __init__(self, store: DirectoryStore) -> None:
        self._store = store
        self._at_start = store.notice()
        self._next_look = 0.0

    def is_new(self) -> bool:
        """Whether a notice has come since this rank started. The folder is looked at once a second at most."""
        if time.monotonic() < self._next_look:
            return False
        self._next_look = time.monotonic() + 1
        return self._store.notice() not in (None, self._at_start)

    def reason(self) -> str | None:
        """The system's words for why rank 0 could not write, if there is a notice of any age."""
        code, _, _ = (self._store.notice() or "").partition("-")
        return os.strerror(int(code[:4])) if code.isdecimal() else None
