"""What one rank knows of a gathering, and what it hands to the others."""

import hashlib
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Protocol

from topology.cluster.launchers import Launch
from topology.model.document import Topology
from topology.model.errors import TopologyError
from topology.model.storage import dumps, loads
from topology.system.deadline import Deadline


class Progress(Protocol):
    """What a rank has learnt so far, kept for the case that the gathering never ends."""

    def waiting(self, whom: str) -> None: ...

    def learnt(self, document: bytes) -> None:
        """The best partial result, as rank 0 has merged it."""

    def keep_nothing(self) -> None:
        """This rank has no partial result to write: its file is written, or is another rank's task."""


class ChannelError(Exception):
    """The library that carries the gathering failed, as torch and Paddle do when rank 0 is gone."""


@contextmanager
def foreign_errors() -> Iterator[None]:
    try:
        yield
    except TopologyError:
        raise
    except Exception as error:
        raise ChannelError((str(error).strip() or type(error).__name__).splitlines()[0][:200]) from error


@dataclass(frozen=True)
class Job:
    """`destination` is equal for the ranks that would write one file; `deliver` is called in one of them.

    `finish` makes the result from all the ranks' documents, on rank 0. `unique` says that no other job can
    be using the same store.
    """

    launch: Launch
    own: Topology
    destination: str
    finish: Callable[[list[Topology]], Topology]
    deliver: Callable[[Topology], None]
    deadline: Deadline
    unique: bool = True


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def split(t: Topology) -> tuple[str, bytes, dict[str, object]]:
    """A rank's layout with its key, and the rest of its document, so that equal layouts can travel once."""
    document = json.loads(dumps(t))
    ((key, layout),) = document.pop("layouts").items()
    return key, json.dumps(layout).encode(), document


def rejoin(key: str, layout: bytes, rest: dict[str, object], rank: int) -> Topology:
    content = json.dumps({**rest, "layouts": {key: json.loads(layout)}}).encode()
    t = loads(content, f"rank {rank}'s description")
    if [process.rank for host in t.hosts for process in host.processes] != [rank] or key not in t.layouts:
        raise TopologyError(f"rank {rank}'s description is of another rank or layout")
    return t
