"""Reading and writing whole files, with failures as one clear line."""

import os
import stat
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from topology.model.errors import TopologyError

FilePath = str | os.PathLike[str]


def read_file(path: FilePath, limit_bytes: int) -> bytes:
    """The content of a file, or of standard input for "-". More than `limit_bytes` is refused."""
    try:
        content = sys.stdin.buffer.read(limit_bytes + 1) if path == "-" else _read_named_file(path, limit_bytes)
    except OSError as error:
        raise TopologyError(f"cannot read {path}: {error.strerror}") from None
    if len(content) > limit_bytes:
        raise _too_large(path, limit_bytes)
    return content


def _read_named_file(path: FilePath, limit_bytes: int) -> bytes:
    with open(path, "rb", buffering=0) as file:
        status = os.fstat(file.fileno())
        if status.st_size > limit_bytes:
            raise _too_large(path, limit_bytes)
        if stat.S_ISREG(status.st_mode):
            return file.readall()
        # A pipe or a device has no size to check, so one byte beyond the limit has to show it.
        with open(file.fileno(), "rb", closefd=False) as stream:
            return stream.read(limit_bytes + 1)


def _too_large(path: FilePath, limit_bytes: int) -> TopologyError:
    return TopologyError(f"{path}: larger than the limit of {limit_bytes >> 20} MiB")


def write_file(path: FilePath, chunks: Iterable[str] | Iterable[bytes]) -> None:
    """Replace a file all at once: a reader, or a failure, finds either the old content or the new."""
    encoded = (chunk.encode() if isinstance(chunk, str) else chunk for chunk in chunks)
    try:
        if os.path.exists(path) and not os.path.isfile(path):  # a pipe or a device must not be replaced
            with open(path, "wb") as stream:
                stream.writelines(encoded)
        else:
            _replace(Path(os.path.realpath(path)), encoded)
    except OSError as error:
        raise TopologyError(f"cannot write {path}: {error.strerror}") from None


def _replace(target: Path, chunks: Iterable[bytes]) -> None:
    """Write a draft beside the target, give it the target's permissions, and rename it into place."""
    draft = target.with_name(f".{target.name[:100]}.{os.urandom(6).hex()}")
    try:
        with open(draft, "xb") as file:
            file.writelines(chunks)
            file.flush()
            os.fsync(file.fileno())
        with suppress(FileNotFoundError):
            draft.chmod(stat.S_IMODE(target.stat().st_mode))
        draft.replace(target)
    except BaseException:
        with suppress(OSError):
            draft.unlink()
        raise
