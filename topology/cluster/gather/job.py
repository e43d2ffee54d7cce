"""What one rank knows of a gathering, and what it hands to the others."""

import hashlib
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from topology.cluster.launchers import Launch
from topology.model.document import Topology
from topology.model.errors import IncompleteError, TopologyError
from topology.model.ranks import name_ranks
from topology.model.storage import dumps, loads
from topology.system.deadline import Deadline


class Progress(Protocol):
    """What a rank has learnt so far, kept for the case that the gathering never ends."""

    def waiting(self, whom: str) -> None:
        """Note whom this rank now waits for, in words for a message."""

    def doing(self, what: str) -> None:
        """Note that the job has moved on to a new step, for which it has its whole time-out again."""

    def learnt(self, document: bytes) -> None:
        """The best partial result, as rank 0 has merged it."""

    def left_to(self, writer: int) -> None:
        """Note that another rank writes this rank's file."""

    def keep_nothing(self) -> None:
        """This rank has no partial result to write: its file is written, or is another rank's task."""


class Sequel(Protocol):
    """What the ranks do together once their documents are merged, and before the result is written."""

    def invite(self, t: Topology) -> bytes:
        """On rank 0: what the others need to take part."""

    def lead(self, t: Topology, invitation: bytes, progress: Progress) -> Topology:
        """On rank 0: the new result. It has more problems than `t` if ranks were lost."""

    def follow(self, invitation: bytes, progress: Progress, keeps_readings: bool) -> bytes:
        """On every other rank: take part. With `keeps_readings`, each newer result is learnt, and the last returned."""


def require_same_sequel(has_sequel: Sequence[bool]) -> None:
    """Refuse a job in which only some ranks go on to a sequel. The argument is by rank."""
    if any(has_sequel) and not all(has_sequel):
        without = name_ranks([rank for rank, has in enumerate(has_sequel) if not has])
        raise TopologyError(f"--measure must be given to all ranks or to none, and is missing on {without}")


class ChannelError(Exception):
    """What carries the gathering failed, as torch and Paddle do when rank 0 is gone."""


@contextmanager
def foreign_errors() -> Iterator[None]:
    """Turn whatever another library raises into a `ChannelError` with its message's first line."""
    try:
        yield
    except TopologyError:
        raise
    except Exception as error:
        message = str(error).strip() or type(error).__name__
        raise ChannelError(message.splitlines()[0][:200]) from error


def error_fields(error: TopologyError) -> dict[str, Any]:
    """An error as the fields of a JSON message to another process."""
    return {"error": str(error), "incomplete": isinstance(error, IncompleteError)}


def error_in(message: dict[str, Any]) -> TopologyError:
    """The error that `error_fields` put into a message."""
    kind = IncompleteError if message.get("incomplete") else TopologyError
    return kind(message["error"])


@dataclass(frozen=True)
class Job:
    """One rank's part in a gathering.

    Attributes:
        launch: The rank's place in the job.
        own: The document of the rank, and of the others that it speaks for.
        nonces: For each of those ranks, a word that no other process has.
        destination: A key that is equal for the ranks that would write one file.
        finish: Makes the result from all the ranks' documents, on rank 0.
        deliver: Writes the result. It is called in one rank for each destination.
        deadline: When to give up.
        unique: Whether it is certain that no other job is using the same store.
        has_deputy: Whether a second rank of this destination keeps what was learnt, in case its writer is killed.
        sequel: What the ranks do between merging and writing, if anything.
    """

    launch: Launch
    own: Topology
    nonces: Mapping[int, str]
    destination: str
    finish: Callable[[list[Topology]], Topology]
    deliver: Callable[[Topology], None]
    deadline: Deadline
    unique: bool = True
    has_deputy: bool = False
    sequel: Sequel | None = None


def digest(*parts: object) -> str:
    """A short key that is the same in every process that has the same parts."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


class Parts(NamedTuple):
    """A rank's document in two parts, so that equal layouts can travel once. `key` is the layout's id."""

    key: str
    layout: bytes
    rest: dict[str, object]


def split(t: Topology) -> Parts:
    """Take the one layout out of a rank's document."""
    document = json.loads(dumps(t))
    ((key, layout),) = document.pop("layouts").items()
    return Parts(key, json.dumps(layout).encode(), document)


def rejoin(key: str, layout: bytes, rest: dict[str, object], rank: int) -> Topology:
    """The document that `split` took apart, checked to be this rank's."""
    content = json.dumps({**rest, "layouts": {key: json.loads(layout)}}).encode()
    t = loads(content, f"rank {rank}'s description")
    if rank not in launcher_ranks(t) or key not in t.layouts:
        raise TopologyError(f"rank {rank}'s description is of another rank or layout")
    return t


def launcher_ranks(t: Topology) -> list[int | None]:
    """The rank of each process in a document."""
    ranks: list[int | None] = []
    for host in t.hosts:
        ranks.extend(process.rank for process in host.processes)
    return ranks
