"""The ranks of one host as a party: one of them, the speaker, detects and gathers for its guests.

1. The speaker listens on an abstract Unix socket, named after the job and the command. Ranks in containers of their
   own do not find it, and are each a party of one.
2. A guest sends its place in the job, and a digest of all that bears on what it would detect.
3. The speaker admits it. If their digests differ, the guest detects for itself and sends its document.
4. The speaker passes on whom it waits for and, to its first guest, the partial result. Last comes the outcome.

A guest whose speaker is gone carries on alone, from what it has heard. Guests import neither pydantic nor torch, so
this module must not either.
"""

import hashlib
import json
import os
import re
import socket
import struct
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from topology.cluster.launchers import Launch
from topology.model.errors import IncompleteError, TopologyError
from topology.system.deadline import Deadline

_HEAD_START_S = 0.5  # for local rank 0 to become the speaker, since rank 0 cannot be a guest
_RETRY_S = 0.01
_DOORS_OPEN_S = 1.0  # after the last guest came. A later rank forms a party of its own.
_LONGEST_ADMISSION_S = 10.0
_SEND_S = 1.0
_LATE_OUTCOME_S = 0.5  # beyond a guest's own deadline, which the speaker's is close to
# Variables in which a launcher's ranks differ, and which detection does not read.
_OF_ONE_RANK = re.compile(
    r".*RANK.*|_|(?:TORCHELASTIC|PADDLE|FLAGS_selected|POD|OMPI|PMIX?|MPI|SLURM|FLUX|PALS|JSM|MV2|MVP)_.*"
)


class News(NamedTuple):
    """What a speaker last passed on. The fields are those of the watchdog's `State`."""

    whom: str
    informed: bool = False
    document: bytes | None = None


class _Line:
    """A connection that carries a JSON object on each line."""

    def __init__(self, connection: socket.socket) -> None:
        self.connection = connection
        self.is_open = True
        self._received = bytearray()

    def send(self, **message: object) -> None:
        """Send a message. A peer that is gone or stuck is given up."""
        try:
            self.connection.settimeout(_SEND_S)
            self.connection.sendall(json.dumps(message).encode() + b"\n")
        except OSError:
            self.close()

    def receive(self, deadline: Deadline) -> dict[str, Any] | None:
        """The next message, or None if the peer is gone or the time is over."""
        waits = deadline.slices()
        while (end := self._received.find(b"\n")) < 0:
            wait_s = next(waits, None)
            if wait_s is None or not self.is_open:
                return None
            self._read(wait_s)
        message: dict[str, Any] = json.loads(self._received[:end])
        del self._received[: end + 1]
        return message

    def _read(self, wait_s: float) -> None:
        try:
            self.connection.settimeout(wait_s)
            chunk = self.connection.recv(1 << 20)
        except TimeoutError:
            return
        except OSError:
            chunk = b""
        self._received += chunk
        if not chunk:
            self.close()

    def close(self) -> None:
        """End the connection."""
        self.is_open = False
        self.connection.close()


class _Member(NamedTuple):
    """A guest, as its speaker knows it."""

    line: _Line
    rank: int
    local_rank: int
    selected: list[int] | None
    nonce: str
    sees_the_same: bool


class Party:
    """The ranks that this process acts for. Without a `door` to admit guests by, that is itself alone.

    Attributes:
        last_news: For a guest that carries on alone, what it had heard.
    """

    def __init__(self, door: "_Door | None" = None, nonce: str | None = None, last_news: News | None = None) -> None:
        self.last_news = last_news
        self._door = door
        self._nonce = nonce or _new_nonce()
        self._guests: list[_Member] = []
        self._relayed = News("")

    def admit(self) -> None:
        """Take in the ranks that have come, and close the door."""
        if self._door:
            self._guests = self._door.admit()

    def alike(self, own: Launch) -> list[Launch]:
        """The places of the guests that see what this process sees."""
        return [
            own._replace(rank=rank, local_rank=local_rank, selected=None if selected is None else tuple(selected))
            for _, rank, local_rank, selected, _, sees_the_same in self._guests
            if sees_the_same
        ]

    def documents(self, deadline: Deadline) -> list[str]:
        """The other guests' own documents. One that sends none in time is let go, and carries on alone if it can."""
        documents = []
        for guest in [guest for guest in self._guests if not guest.sees_the_same]:
            if message := guest.line.receive(deadline):
                documents.append(message["document"])
            else:
                guest.line.close()
                self._guests.remove(guest)
        return documents

    def nonces(self, own: Launch) -> dict[int, str]:
        """Each rank's nonce, by which rank 0 knows it again if it carries on alone."""
        return {own.rank: self._nonce} | {guest.rank: guest.nonce for guest in self._guests}

    def relay(self, whom: str, informed: bool, document: bytes | None) -> None:
        """Tell the guests what has changed."""
        news = News(whom, informed, document)
        if news == self._relayed:
            return
        deputy = next((guest for guest in self._guests if guest.line.is_open), None)
        for guest in self._guests:
            gets_document = guest is deputy and document and document is not self._relayed.document
            content = document.decode() if document and gets_document else None
            guest.line.send(whom=whom, informed=informed, document=content)
        self._relayed = news

    def end(self, error: TopologyError | None) -> None:
        """Tell the guests the outcome, which is theirs too."""
        for guest in self._guests:
            guest.line.send(ended=True, error=error and str(error), incomplete=isinstance(error, IncompleteError))


class _Door:
    """The speaker's socket."""

    def __init__(self, name: str, launch: Launch, deadline: Deadline) -> None:
        self._launch = launch
        self._deadline = deadline
        self._socket = socket.socket(socket.AF_UNIX)
        try:
            self._socket.bind(name)
            self._socket.listen(launch.local_size or 0)
        except OSError:
            self._socket.close()
            raise

    def admit(self) -> list[_Member]:
        """The guests that come until all are there, or none has for a while."""
        guests: dict[int, _Member] = {}
        own_sight = _sight()
        patience_s = min(_DOORS_OPEN_S, self._deadline.remaining_s / 10)
        with self._socket, suppress(OSError):
            self._socket.settimeout(patience_s)
            while len(guests) + 1 < (self._launch.local_size or 0):
                line = _Line(self._socket.accept()[0])
                said = line.receive(Deadline(patience_s)) if _is_same_user(line.connection) else None
                if not said or said["rank"] in (*guests, self._launch.rank):  # it is of another job
                    line.close()
                    continue
                sees_the_same = said.pop("sight") == own_sight
                line.send(wants_document=not sees_the_same)
                guests[said["rank"]] = _Member(line, sees_the_same=sees_the_same, **said)
        return list(guests.values())


class Guest:
    """A rank for which another acts."""

    def __init__(self, connection: socket.socket, launch: Launch, deadline: Deadline) -> None:
        self._line = _Line(connection)
        self._launch = launch
        self._deadline = deadline
        self._nonce = _new_nonce()
        self._news: News | None = None

    def attend(self, own_document: Callable[[], str]) -> bool:
        """Wait for the speaker's outcome, and raise if that is an error. False if the speaker is gone."""
        rank, local_rank, selected = self._launch.rank, self._launch.local_rank, self._launch.selected
        self._line.send(rank=rank, local_rank=local_rank, selected=selected, nonce=self._nonce, sight=_sight())
        admission = self._line.receive(Deadline(min(_LONGEST_ADMISSION_S, self._deadline.seconds / 4), self._deadline))
        if admission is None:
            self._line.close()
            return False
        if admission["wants_document"]:
            self._line.send(document=own_document())

        outcome = self._await_outcome(self._deadline) or self._await_outcome(Deadline(_LATE_OUTCOME_S))
        if outcome and outcome["error"]:
            raise (IncompleteError if outcome["incomplete"] else TopologyError)(outcome["error"])
        if outcome or not self._line.is_open:
            return bool(outcome)
        whom = self._news.whom if self._news else "the rank that speaks for this host"
        cause = "stopped by a signal while waiting"
        if not self._deadline.stopped:
            cause = f"no answer within {self._deadline.seconds:g} s"
        raise IncompleteError(f"missing {whom}: {cause}")

    def _await_outcome(self, deadline: Deadline) -> dict[str, Any] | None:
        while message := self._line.receive(deadline):
            if message.get("ended"):
                return message
            known = self._news.document if self._news else None
            document = message["document"].encode() if message["document"] else known
            self._news = News(message["whom"], message["informed"], document)
        return None

    def on_its_own(self) -> Party:
        """This rank as a party of one, after its speaker has gone."""
        if not self._news or not self._news.informed:
            return Party(nonce=self._nonce)
        whom = f"the rank that spoke for this host (gone while it was waiting for {self._news.whom})"
        return Party(nonce=self._nonce, last_news=self._news._replace(whom=whom))


@contextmanager
def meet(launch: Launch, command: Mapping[str, object], deadline: Deadline) -> Iterator[Party | Guest]:
    """Find this host's other ranks that run the same `command`. A speaker's guests get the outcome of the block."""
    role = _role(_socket_name(launch, command), launch, deadline)
    if isinstance(role, Guest):
        yield role
        return
    try:
        yield role
    except TopologyError as error:
        role.end(error)
        raise
    role.end(None)


def _role(name: str, launch: Launch, deadline: Deadline) -> Party | Guest:
    """Whoever finds no speaker becomes one."""
    is_first = launch.local_rank == 0 or launch.rank == 0
    head_start = Deadline(0 if is_first else min(_HEAD_START_S, deadline.seconds / 10))
    while head_start.remaining_s:
        if connection := _connect(name):
            return Guest(connection, launch, deadline)
        time.sleep(_RETRY_S)
    with suppress(OSError):  # there is a speaker, or the system has no abstract sockets
        return Party(_Door(name, launch, deadline))
    connection = _connect(name) if launch.rank != 0 else None
    return Guest(connection, launch, deadline) if connection else Party()


def _connect(name: str) -> socket.socket | None:
    connection = socket.socket(socket.AF_UNIX)
    connection.settimeout(_SEND_S)
    with suppress(OSError):
        connection.connect(name)
        if _is_same_user(connection):
            return connection
    connection.close()
    return None


def _is_same_user(connection: socket.socket) -> bool:
    """Abstract sockets have no permissions, so each side checks the other."""
    _, user, _ = struct.unpack("iII", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
    return bool(user == os.geteuid())


def _socket_name(launch: Launch, command: Mapping[str, object]) -> str:
    """It is equal for ranks of one job that would name their host alike, and write one file."""
    job = (launch.launcher, launch.job, launch.master, launch.world_size, sorted(command.items()))
    place = (os.geteuid(), os.environ.get("GPUTOPO_HOSTNAME"), _links("ns/mnt", "ns/uts", "cwd"))
    return f"\0gputopo-{_digest(job, place)}"


def _sight() -> str:
    """A digest of all that could make two processes of a host detect different things."""
    import resource

    variables = sorted(item for item in os.environ.items() if not _OF_ONE_RANK.fullmatch(item[0]))
    cgroups = b""
    with suppress(OSError), open("/proc/self/cgroup", "rb") as file:
        cgroups = file.read()
    return _digest(variables, cgroups, sorted(os.sched_getaffinity(0)), resource.getrlimit(resource.RLIMIT_MEMLOCK))


def _links(*names: str) -> list[str]:
    found = []
    for name in names:
        with suppress(OSError):
            found.append(os.readlink(f"/proc/self/{name}"))
    return found


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


def _new_nonce() -> str:
    return os.urandom(8).hex()
