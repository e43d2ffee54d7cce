"""Key-value stores that a job already has. None of the calls of a `Store` waits for another rank."""

import base64
import errno
import os
import shutil
import socket
import time
import zlib
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from typing import Any, Protocol

from topology.cluster.gather.job import foreign_errors
from topology.cluster.launchers import Launch
from topology.model.errors import TopologyError

_PIECE_BYTES = 4 << 20  # torch's server drops a client that sends more than 8 MiB at once
_PIECES = "pieces:"  # which no text in base 64 starts with
_LOOKUP_PAUSE_S = 0.5


class Store(Protocol):
    """Keys and values that every rank of a job can reach."""

    def get(self, key: str) -> bytes | None:
        """The key's value, or None if it has none yet."""

    def put(self, key: str, value: bytes) -> None:
        """Set the key's value, or replace it."""

    def claim(self, key: str, value: bytes) -> bool:
        """Put the value only if nobody has, and say whether it was put."""

    def announce(self, topic: str, rank: int) -> None:
        """Say that the key `topic`-`rank` has been put, so that nobody need poll for each rank's."""

    def announced(self, topic: str) -> set[int]:
        """The ranks whose keys of this topic have been announced since the last call, and perhaps earlier ones."""

    def clear(self) -> None:
        """Remove everything, once the gathering is over."""


class FolderError(TopologyError):
    """The shared folder cannot be written, for the reason that `code`, an errno, gives."""

    def __init__(self, folder: Path, code: int) -> None:
        super().__init__(f"cannot gather in {folder}: {os.strerror(code)}")
        self.code = code


class DirectoryStore:
    """A store in a shared folder: a file for each key, renamed into place so that nobody reads half of it."""

    def __init__(self, folder: Path) -> None:
        # What another user's failed run has left may be neither writable nor removable.
        if os.path.lexists(folder) and not os.access(folder, os.R_OK | os.W_OK | os.X_OK):
            folder = folder.with_name(f"{folder.name}-{os.getuid()}")
        self._folder = folder

    def get(self, key: str) -> bytes | None:
        """The content of the key's file, or None."""
        try:
            return (self._folder / key).read_bytes()
        except OSError:
            with suppress(OSError):  # NFS remembers that a name was absent, until its folder is opened again
                os.scandir(self._folder).close()
            return None

    def put(self, key: str, value: bytes) -> None:
        """Write the key's file, or replace it."""
        self._place(key, value, exclusive=False)

    def claim(self, key: str, value: bytes) -> bool:
        """Write the key's file only if there is none, and say whether it was written."""
        return self._place(key, value, exclusive=True)

    def _place(self, key: str, value: bytes, exclusive: bool) -> bool:
        """A hard link fails where its name is taken, which makes a claim atomic, even on NFS."""
        draft = self._folder / f".{os.urandom(8).hex()}"
        target = self._folder / key
        if exclusive and target.exists():
            return False
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            draft.write_bytes(value)
            if exclusive:
                with suppress(PermissionError, NotImplementedError):  # a file system without hard links
                    os.link(draft, target)
                    return True
            draft.replace(target)
        except FileExistsError:
            return False
        except FileNotFoundError:
            return False  # the folder has just been cleared
        except OSError as error:
            raise FolderError(self._folder.parent, error.errno or errno.EIO) from None
        finally:
            with suppress(OSError):
                draft.unlink()
        return True

    def announce(self, topic: str, rank: int) -> None:
        """The file is its own announcement."""

    def announced(self, topic: str) -> set[int]:
        """The ranks that have a file of this topic."""
        try:
            names = os.listdir(self._folder)
        except OSError:
            return set()
        endings = (name.removeprefix(f"{topic}-") for name in names if name.startswith(f"{topic}-"))
        return {int(ending) for ending in endings if ending.isdecimal()}

    def make(self) -> None:
        """Make the folder, so that a rank learns at once if it cannot."""
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise FolderError(self._folder.parent, error.errno or errno.EIO) from None

    def put_notice(self, text: str) -> None:
        """Leave a few words where a full disk still has room for them: in a symbolic link, which needs no block."""
        draft = self._folder / f".{os.urandom(8).hex()}"
        with suppress(OSError):
            draft.symlink_to(text)
            draft.replace(self._folder / "notice")

    def notice(self) -> str | None:
        """The words that were left last, by this run or an earlier one."""
        try:
            return os.readlink(self._folder / "notice")
        except OSError:
            return None

    def exists(self) -> bool:
        """Whether any rank, of this run or an earlier one, has made the folder."""
        return os.path.isdir(self._folder)

    def discard(self, *keys: str) -> None:
        """Remove these, and the folder if nothing else is in it."""
        with suppress(OSError):
            for key in keys:
                (self._folder / key).unlink(missing_ok=True)
            self._folder.rmdir()

    def clear(self) -> None:
        """Remove the folder."""
        shutil.rmtree(self._folder, ignore_errors=True)


class TcpStore:
    """torch's or Paddle's store. Paddle's `get` waits for its key, so a counter beside each says that it is there.

    Values travel compressed, as text. A large one is stored in pieces, and its key then lists theirs.
    """

    def __init__(self, store: Any, prefix: str) -> None:
        self._store = store
        self._prefix = prefix
        self._tickets_seen: dict[str, int] = {}
        self._tickets_unread: dict[str, list[int]] = {}

    @foreign_errors()
    def get(self, key: str) -> bytes | None:
        """The key's value, or None if it has none yet."""
        if not self._store.add(f"{self._prefix}/{key}/set", 0):
            return None
        return self.wait_for(key)

    @foreign_errors()
    def count(self, key: str, more: int) -> int:
        """Add to a counter, which starts at 0, and return its new value."""
        return int(self._store.add(f"{self._prefix}/{key}/count", more))

    @foreign_errors()
    def wait_for(self, key: str) -> bytes:
        """The key's value. This call alone waits, until there is one or the store's time-out has passed."""
        packed = self._store.get(f"{self._prefix}/{key}")
        if packed.startswith(_PIECES.encode()):
            _, *piece_keys = packed.decode().split()
            packed = b"".join(self._store.get(piece_key) for piece_key in piece_keys)
        return zlib.decompress(base64.b64decode(packed))

    @foreign_errors()
    def put(self, key: str, value: bytes) -> None:
        """Set the key's value, and then its counter."""
        packed = base64.b64encode(zlib.compress(value, 1)).decode()
        if len(packed) > _PIECE_BYTES:
            piece_keys = []
            for start in range(0, len(packed), _PIECE_BYTES):
                piece_keys.append(f"{self._prefix}/{os.urandom(8).hex()}")  # new, for a reader of the old value
                self._store.set(piece_keys[-1], packed[start : start + _PIECE_BYTES])
            packed = " ".join((_PIECES, *piece_keys))
        self._store.set(f"{self._prefix}/{key}", packed)
        self._store.add(f"{self._prefix}/{key}/set", 1)

    @foreign_errors()
    def claim(self, key: str, value: bytes) -> bool:
        """Put the value only if this is the first rank to count itself in, and say whether it was."""
        claims = self._store.add(f"{self._prefix}/{key}/claimed", 1)
        if claims != 1:
            return False
        self.put(key, value)
        return True

    def announce(self, topic: str, rank: int) -> None:
        """Draw the topic's next ticket, and write the rank on it. Counters serve for both, since they never wait."""
        self.count(f"{topic}/{self.count(topic, 1)}", rank + 1)

    def announced(self, topic: str) -> set[int]:
        """The ranks on the tickets that are new. One that has been drawn but not yet written on is read again."""
        drawn = self.count(topic, 0)
        tickets = [*self._tickets_unread.get(topic, ()), *range(self._tickets_seen.get(topic, 0) + 1, drawn + 1)]
        written = {ticket: self.count(f"{topic}/{ticket}", 0) for ticket in tickets}
        self._tickets_seen[topic] = drawn
        self._tickets_unread[topic] = [ticket for ticket in tickets if not written[ticket]]
        return {number - 1 for number in written.values() if number}

    def clear(self) -> None:
        """The store ends with its owner."""


def _master(launch: Launch, variables: str) -> tuple[str, int]:
    """Rank 0's address and port, once its name is known: a pod's enters the DNS only some time after it starts.

    `variables` are those that could have given them. The watchdog ends the wait for a name that never appears.
    """
    if not launch.master:
        raise TopologyError(f"this way of gathering needs {variables}; or use --gather dir")
    while launch.whole_node:
        with suppress(socket.gaierror):
            socket.getaddrinfo(*launch.master)
            break
        time.sleep(_LOOKUP_PAUSE_S)
    return launch.master


def quieten_torch() -> None:
    """Before torch is imported: have it print no stack of its own when a store is gone, which we report ourselves."""
    os.environ.setdefault("TORCH_CPP_LOG_LEVEL", "ERROR")


@foreign_errors()
def torch_store(launch: Launch, prefix: str, timeout_s: float) -> TcpStore:
    """Connect to torch's store at the launcher's master address. Rank 0 serves it, unless torchrun's agent does."""
    quieten_torch()
    from torch.distributed import TCPStore

    address = _master(launch, "MASTER_ADDR and MASTER_PORT")
    serve = launch.rank == 0 and os.environ.get("TORCHELASTIC_USE_AGENT_STORE") != "True"
    timeout = timedelta(seconds=timeout_s)
    return TcpStore(TCPStore(*address, is_master=serve, timeout=timeout, wait_for_workers=False), prefix)


@foreign_errors()
def paddle_store(launch: Launch, prefix: str, timeout_s: float) -> TcpStore:
    """Connect to a store of our own at PADDLE_MASTER, or else at the launcher's master address, which rank 0 serves.

    The job's global store would wait for every rank, and could not say which one is missing.
    """
    host, _, digits = os.environ.get("PADDLE_MASTER", "").rpartition(":")
    host, port = (host, int(digits)) if host and digits.isdecimal() else _master(launch, "PADDLE_MASTER")
    return TcpStore(connect_to_paddle(host, port, serve=launch.rank == 0, timeout_s=timeout_s), prefix)


def connect_to_paddle(host: str, port: int, serve: bool, timeout_s: float) -> Any:
    """Paddle's own store object, with Nagle's algorithm turned off.

    Paddle writes each message in pieces, which would cost every call 40 ms or more. It does not hand out its
    sockets, so they are known only as those that it has just opened. Later clients' inherit from the listening one.
    """
    from paddle.base.core import TCPStore

    before = _open_sockets()
    ranks_to_wait_for = 0
    store = TCPStore(host, port, serve, ranks_to_wait_for, round(timeout_s) + 1)
    if serve:
        store.add("gputopo/served", 1)  # once this returns, its own client has been accepted
    for descriptor in _open_sockets() - before:
        with suppress(OSError), socket.socket(fileno=os.dup(descriptor)) as opened:
            opened.setblocking(True)  # as it was, whatever Python's default time-out
            opened.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return store


def _open_sockets() -> set[int]:
    return {int(entry.name) for entry in Path("/dev/fd").iterdir() if entry.is_socket()}
