"""What every rank does during a run: it keeps its workers, and shows that it is alive."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from typing import IO

from topology.measuring.probing import worker
from topology.measuring.probing.board import Board, Invitation

_LAST_WORDS_BYTES = 4096
_DYING_S = 2.0


class Member:
    """One rank's workers, which are killed when the `with` block ends."""

    def __init__(self, board: Board, invitation: Invitation, rank: int) -> None:
        self._board = board
        self._invitation = invitation
        self._rank = rank
        self._next_beat_s = 0.0
        self._files = ExitStack()
        self._workers: list[tuple[subprocess.Popen[bytes], IO[bytes]]] = []

    def __enter__(self) -> "Member":
        return self

    def __exit__(self, *_: object) -> None:
        for process, _log in self._workers:
            process.kill()
        for process, _log in self._workers:
            with suppress(subprocess.TimeoutExpired):  # one that is stuck in a driver may be slow to die
                process.wait(_DYING_S)
        self._files.close()

    def start(self, numbers: Iterable[int]) -> None:
        """Start the workers of these numbers. What NCCL_DEBUG prints goes to standard error, never to a document."""
        inherited = {"PYTHONPATH": os.pathsep.join(sys.path), "PADDLE_TRAINER_ID": str(self._rank)}
        for number in numbers:
            log = self._files.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
            command = worker.command(self._invitation, number, os.getpid())
            process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=2, stderr=log, env=os.environ | inherited
            )
            self._workers.append((process, log))

    def beat(self) -> None:
        """Show that this rank is alive, and report a worker that is not, if that is due."""
        if time.monotonic() < self._next_beat_s:
            return
        self._next_beat_s = time.monotonic() + self._invitation.beat_s
        self._board.store.count(f"beat/{self._rank}", 1)
        for process, log in self._workers:
            if (status := process.poll()) is not None:
                self._board.put(f"death/{self._rank}", _cause_of_death(status, log))


def _cause_of_death(status: int, log: IO[bytes]) -> str:
    log.seek(max(0, log.seek(0, os.SEEK_END) - _LAST_WORDS_BYTES))
    lines = log.read().decode(errors="replace").strip().splitlines()
    if status == -signal.SIGKILL:
        return "its probe was killed"
    ending = f"its probe ended by signal {-status}" if status < 0 else f"its probe ended with status {status}"
    reasons = [line for line in lines if "error" in line.lower()] or lines
    return f"{ending} ({reasons[-1].strip()[:200]})" if reasons else ending
