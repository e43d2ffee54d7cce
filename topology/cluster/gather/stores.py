"""Key-value stores that a job already has. None of their calls waits for another rank."""

import os
import shutil
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from typing import Any, Protocol

from topology.cluster.gather.job import foreign_errors
from topology.model.errors import TopologyError


class Store(Protocol):
    def get(self, key: str) -> bytes | None: ...

    def put(self, key: str, value: bytes) -> None: ...

    def claim(self, key: str, value: bytes) -> bool:
        """Put the value only if nobody has, and say whether it was put."""

    def clear(self) -> None: ...


class DirectoryStore:
    """A file a key, each renamed into place so that nobody reads half of it."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def get(self, key: str) -> bytes | None:
        try:
            return (self._folder / key).read_bytes()
        except OSError:
            with suppress(OSError):  # NFS remembers that a name was absent, until its folder is opened again
                os.scandir(self._folder).close()
            return None

    def put(self, key: str, value: bytes) -> None:
        self._place(key, value, exclusive=False)

    def claim(self, key: str, value: bytes) -> bool:
        return self._place(key, value, exclusive=True)

    def _place(self, key: str, value: bytes, exclusive: bool) -> bool:
        draft, target = self._folder / f".{os.urandom(8).hex()}", self._folder / key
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
            raise TopologyError(f"cannot gather in {self._folder.parent}: {error.strerror}") from None
        finally:
            with suppress(OSError):
                draft.unlink()
        return True

    def exists(self) -> bool:
        return os.path.isdir(self._folder)

    def discard(self, *keys: str) -> None:
        """Remove these, and the folder if nothing else is in it."""
        with suppress(OSError):
            for key in keys:
                (self._folder / key).unlink(missing_ok=True)
            self._folder.rmdir()

    def clear(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)


class TcpStore:
    """torch's or Paddle's. Paddle's `get` waits for its key, so a counter beside each says that it is there."""

    def __init__(self, store: Any, prefix: str) -> None:
        self._store, self._prefix = store, prefix

    @foreign_errors()
    def get(self, key: str) -> bytes | None:
        if not self._store.add(f"{self._prefix}/{key}/set", 0):
            return None
        value: bytes = self._store.get(f"{self._prefix}/{key}")
        return value

    @foreign_errors()
    def put(self, key: str, value: bytes) -> None:
        self._store.set(f"{self._prefix}/{key}", value.decode())
        self._store.add(f"{self._prefix}/{key}/set", 1)

    @foreign_errors()
    def claim(self, key: str, value: bytes) -> bool:
        if first := bool(self._store.add(f"{self._prefix}/{key}/claimed", 1) == 1):
            self.put(key, value)
        return first

    def clear(self) -> None:
        """The store ends with its owner."""


def _address(*names: str) -> tuple[str, int]:
    host, _, port = ":".join(os.environ.get(name, "") for name in names).rpartition(":")
    if not host or not port.isdigit():
        raise TopologyError(f"this way of gathering needs {' and '.join(names)}; or use --gather dir")
    return host, int(port)


@foreign_errors()
def torch_store(rank: int, prefix: str, timeout_s: float) -> TcpStore:
    from torch.distributed import TCPStore

    address = _address("MASTER_ADDR", "MASTER_PORT")
    serve = rank == 0 and os.environ.get("TORCHELASTIC_USE_AGENT_STORE") != "True"  # else the agent has the port
    timeout = timedelta(seconds=timeout_s)
    return TcpStore(TCPStore(*address, is_master=serve, timeout=timeout, wait_for_workers=False), prefix)


@foreign_errors()
def paddle_store(rank: int, prefix: str, timeout_s: float) -> TcpStore:
    """The job's global store would wait for every rank, and could not say which one is missing."""
    from paddle.base.core import TCPStore

    return TcpStore(TCPStore(*_address("PADDLE_MASTER"), rank == 0, 0, round(timeout_s) + 1), prefix)
