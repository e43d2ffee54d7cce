"""Running a gathering in a child process, which can be ended whatever it is stuck in.

A thread would not do: Paddle's store and MPI's start-up block while they hold the interpreter's lock.
"""

import ctypes
import json
import os
import select
import signal
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NoReturn

from topology.cluster.gather.job import ChannelError, Progress, error_fields, error_in
from topology.model.errors import TopologyError
from topology.model.host import Problem
from topology.system.deadline import Deadline

_PR_SET_PDEATHSIG = 1


@dataclass
class State:
    """What the child has reported so far.

    Attributes:
        whom: Whom it waits for, in words for a message.
        doing: The step that the job is at, once the ranks have met and gone on to a sequel.
        document: The partial result that this rank should keep, if any.
        informed: Whether it has heard from rank 0 who is there.
        writer: The other rank that writes this rank's file.
        ended: Whether it came to its end. If not, it was stopped or lost its channel.
        error: The error with which it ended.
        broken: Why its channel broke.
    """

    whom: str
    doing: str | None = None
    document: bytes | None = None
    informed: bool = False
    writer: int | None = None
    ended: bool = False
    error: TopologyError | None = None
    broken: str | None = None

    def early_end(self, deadline: Deadline, rank: int) -> Problem:
        """Why the measuring did not end. Where no rank was known to be late, it is rank 0 that fell silent."""
        whom = self.whom or ("rank 0" if rank != 0 and (self.broken or not deadline.stopped) else "")
        cause = "stopped by a signal" if deadline.stopped else self.broken or f"no answer within {deadline.seconds:g} s"
        missing = f", missing {whom}" if whom else ""
        return Problem(kind="ranks", message=f"measuring ended early{missing}: {cause}")


class _Reporter:
    """The child's `Progress`: it sends each event to the parent, as a line of JSON."""

    def __init__(self, pipe: int, deadline: Deadline) -> None:
        self._pipe = os.fdopen(pipe, "w")
        self._deadline = deadline  # the child's own copy
        self._whom: str | None = None

    def send(self, **event: object) -> None:
        """Send an event, which `_apply` takes in."""
        print(json.dumps(event), file=self._pipe, flush=True)

    def waiting(self, whom: str) -> None:
        """Send whom the child waits for, if that has changed."""
        if whom != self._whom:
            self._whom = whom
            self.send(whom=whom)

    def doing(self, what: str) -> None:
        """Send the new step, which renews the deadline."""
        self._deadline.renew()
        self.send(doing=what)

    def learnt(self, document: bytes) -> None:
        """Send the best partial result."""
        self.send(document=document.decode())

    def left_to(self, writer: int) -> None:
        """Send which other rank writes the file."""
        self.send(writer=writer)

    def keep_nothing(self) -> None:
        """Withdraw the partial result."""
        self.send(document=None)


def supervise(work: Callable[[Progress], None], state: State, deadline: Deadline, tick: Callable[[], None]) -> None:
    """Run `work` in a child, and keep `state` up to date until it or the time ends. `tick` is called meanwhile."""
    reading, writing = os.pipe()
    sys.stdout.flush()
    child = os.fork()
    if child == 0:
        os.close(reading)
        _run_child(work, _Reporter(writing, deadline))
    os.close(writing)
    try:
        _listen(reading, state, deadline, tick)
    finally:
        os.close(reading)
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0 if state.ended else os.WNOHANG)  # a child that is stuck may be slow to die


def die_with_parent() -> None:
    """Have Linux kill this process when its parent ends: a killed rank must not go on."""
    with suppress(OSError, AttributeError):
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def _run_child(work: Callable[[Progress], None], reporter: _Reporter) -> NoReturn:
    try:
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, signal.SIG_IGN)  # the parent answers for both
        die_with_parent()
        try:
            work(reporter)
            reporter.send(ended=True)
        except TopologyError as error:
            reporter.send(ended=True, **error_fields(error))
        except ChannelError as error:
            reporter.send(broken=str(error))
        except Exception:
            reporter.send(bug=traceback.format_exc())
    finally:
        os._exit(0)


def _listen(pipe: int, state: State, deadline: Deadline, tick: Callable[[], None]) -> None:
    """Apply the child's events as they come, until it or the time ends."""
    pending = bytearray()
    for wait_s in deadline.slices():
        tick()
        if state.broken:
            return
        readable, _, _ = select.select([pipe], [], [], wait_s)
        if not readable:
            continue
        chunk = os.read(pipe, 1 << 20)
        if not chunk:
            state.broken = state.broken or "the gathering process ended"
            return
        pending += chunk
        if b"\n" in chunk:
            *lines, pending = pending.split(b"\n")
            for line in lines:
                _apply(json.loads(line), state, deadline)
        if state.ended:
            return


def _apply(event: dict[str, Any], state: State, deadline: Deadline) -> None:
    if "bug" in event:
        raise RuntimeError(f"in the gathering process:\n{event['bug']}")
    if "document" in event:
        state.document = event["document"].encode() if event["document"] else None
        state.informed = True
    if "doing" in event:
        state.doing = event["doing"]
        deadline.renew()
    if "error" in event:
        state.error = error_in(event)
    state.whom = event.get("whom", state.whom)
    state.writer = event.get("writer", state.writer)
    state.ended = event.get("ended", False)
    state.broken = event.get("broken", state.broken)
