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

from topology.cluster.gather.job import ChannelError, Progress
from topology.model.errors import IncompleteError, TopologyError
from topology.system.deadline import Deadline

_PR_SET_PDEATHSIG = 1


@dataclass
class State:
    """The child's last words. Without `ended`, it was stopped or lost its channel.

    `informed` says that it has heard from rank 0 who is there.
    """

    whom: str
    document: bytes | None = None
    informed: bool = False
    ended: bool = False
    error: TopologyError | None = None
    broken: str | None = None


class _Reporter:
    def __init__(self, pipe: int) -> None:
        self._pipe = os.fdopen(pipe, "w")
        self._whom = ""

    def send(self, **event: object) -> None:
        print(json.dumps(event), file=self._pipe, flush=True)

    def waiting(self, whom: str) -> None:
        if whom != self._whom:
            self._whom = whom
            self.send(whom=whom)

    def learnt(self, document: bytes) -> None:
        self.send(document=document.decode())

    def keep_nothing(self) -> None:
        self.send(document=None)


def supervise(work: Callable[[Progress], None], state: State, deadline: Deadline, tick: Callable[[], None]) -> None:
    """Keeps `state` up to date until the work or the time ends."""
    reading, writing = os.pipe()
    sys.stdout.flush()
    child = os.fork()
    if child == 0:
        os.close(reading)
        _run_child(work, _Reporter(writing))
    os.close(writing)
    try:
        _listen(reading, state, deadline, tick)
    finally:
        os.close(reading)
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, os.WNOHANG if not state.ended else 0)


def _run_child(work: Callable[[Progress], None], reporter: _Reporter) -> NoReturn:
    try:
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, signal.SIG_IGN)  # the parent answers for both
        with suppress(OSError, AttributeError):
            ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)  # a killed rank must not go on
        try:
            work(reporter)
            reporter.send(ended=True)
        except TopologyError as error:
            reporter.send(ended=True, error=str(error), incomplete=isinstance(error, IncompleteError))
        except ChannelError as error:
            reporter.send(broken=str(error))
        except Exception:
            reporter.send(bug=traceback.format_exc())
    finally:
        os._exit(0)


def _listen(pipe: int, state: State, deadline: Deadline, tick: Callable[[], None]) -> None:
    pending = bytearray()
    for wait_s in deadline.slices():
        tick()
        if not select.select([pipe], [], [], wait_s)[0]:
            continue
        if not (chunk := os.read(pipe, 1 << 20)):
            state.broken = state.broken or "the gathering process ended"
            return
        pending += chunk
        if b"\n" in chunk:
            *lines, pending = pending.split(b"\n")
            for line in lines:
                _apply(json.loads(line), state)
        if state.ended:
            return


def _apply(event: dict[str, Any], state: State) -> None:
    if "bug" in event:
        raise RuntimeError(f"in the gathering process:\n{event['bug']}")
    if "document" in event:
        state.document = event["document"] and event["document"].encode()
        state.informed = True
    if "error" in event:
        state.error = (IncompleteError if event["incomplete"] else TopologyError)(event["error"])
    state.whom = event.get("whom", state.whom)
    state.ended = event.get("ended", False)
    state.broken = event.get("broken", state.broken)
