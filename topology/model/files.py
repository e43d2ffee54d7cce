"""Reading and writing whole files, with failures as one clear line."""

import os
import re
import stat
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from topology.model.errors import TopologyError

FilePath = str | os.PathLike[str]
_MOST_LINKS = 40  # as many as Linux follows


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


def _descriptor(path: FilePath) -> int | None:
    """The open file of this process that a path stands for, as /dev/stdout does for 1."""
    link = Path(path)
    for _ in range(_MOST_LINKS):
        if re.fullmatch("[0-9]{1,9}", link.name) and os.path.realpath(link.parent) == os.path.realpath("/dev/fd"):
            return int(link.name)
        if not os.path.islink(link):
            break
        link = link.parent / link.readlink()
    return None


def is_stream(path: FilePath) -> bool:
    """Whether a path is standard output ("-"), another open file or a device, beside which no file belongs."""
    return path == "-" or _descriptor(path) is not None or (os.path.exists(path) and Path(path).is_char_device())


def write_file(path: FilePath, chunks: Iterable[str] | Iterable[bytes]) -> None:
    """Replace a file all at once: a reader, or a failure, finds either the old content or the new.

    A pipe, a device or a file that the shell has opened for us is written to, and not replaced.
    """
    encoded = (chunk.encode() if isinstance(chunk, str) else chunk for chunk in chunks)
    try:
        if (descriptor := _descriptor(path)) is not None:
            _write_on(descriptor, encoded)
        elif os.path.exists(path) and not os.path.isfile(path):
            with open(path, "wb", buffering=0) as stream:
                _write_on(stream.fileno(), encoded)
        else:
            _replace(Path(os.path.realpath(path)), encoded)
    except OSError as error:
        raise TopologyError(f"cannot write {path}: {error.strerror}") from None


def _write_on(descriptor: int, chunks: Iterable[bytes]) -> None:
    """Write without a buffer, which closing would try to flush into a pipe that has been given up."""
    for chunk in chunks:
        rest = memoryview(chunk)
        while rest:
            rest = rest[os.write(descriptor, rest) :]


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
