"""Tar and zip archives, read in memory and never unpacked."""

import io
import lzma
import posixpath
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from typing import IO, NamedTuple

from topology.model.errors import TopologyError

MAX_MEMBERS = 200_000
MAX_UNPACKED_BYTES = 512 << 20
MAX_DEPTH = 64
_DAMAGE = (tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, OSError, EOFError)


class Archive(NamedTuple):
    """Files and links by absolute path, as if the archive were the root."""

    files: dict[str, bytes]
    links: dict[str, str]


def is_archive(content: bytes) -> bool:
    return bool(_opener(content)) or content[:4] == b"PK\x03\x04" or _is_tar(content)


def _is_tar(content: bytes) -> bool:
    return content[257:262] == b"ustar"


def _opener(content: bytes) -> Callable[[IO[bytes]], io.BufferedIOBase] | None:
    import bz2
    import gzip

    if content[:2] == b"\x1f\x8b":
        return lambda stream: gzip.GzipFile(fileobj=stream)
    if content[:3] == b"BZh" and content[4:10] == b"1AY&SY":
        return bz2.BZ2File
    return lzma.LZMAFile if content[:6] == b"\xfd7zXZ\0" else None


def unpack(content: bytes, origin: str) -> Archive:
    """A compressed file that holds no archive counts as an archive of that one file."""
    archive = Archive({}, {})
    try:
        if opener := _opener(content):
            content = opener(io.BytesIO(content)).read(MAX_UNPACKED_BYTES + 1)
            _check_size(len(content), origin)
            if not _is_tar(content):
                return Archive({"/content": content}, {})
        members = _tar_members(content, origin) if _is_tar(content) else _zip_members(content, origin)
        for count, (name, member) in enumerate(members):
            if count >= MAX_MEMBERS:
                raise TopologyError(f"{origin}: more members than the limit of {MAX_MEMBERS:,}")
            if name.count("/") > MAX_DEPTH:
                raise TopologyError(f"{origin}: folders nest deeper than the limit of {MAX_DEPTH}")
            if isinstance(member, bytes):
                archive.files[_inside(name)] = member
            elif member:
                archive.links[_inside(name)] = member
    except (*_DAMAGE, ValueError, RuntimeError) as error:
        raise TopologyError(f"{origin}: a damaged or cut-off archive ({error})") from None
    return archive


def _inside(name: str) -> str:
    return posixpath.normpath("/" + name.lstrip("/"))


def _check_size(size: int, origin: str) -> None:
    if size > MAX_UNPACKED_BYTES:
        raise TopologyError(f"{origin}: unpacks to more than the limit of {MAX_UNPACKED_BYTES >> 20} MiB")


def _tar_members(content: bytes, origin: str) -> Iterator[tuple[str, bytes | str | None]]:
    """Each name with its content, or the target of its link."""
    total = 0
    with tarfile.open(fileobj=io.BytesIO(content), mode="r:") as tar:
        for member in tar:
            _check_size(total := total + member.size, origin)  # sparse members can exceed the archive
            if member.issym() or member.islnk():
                yield member.name, member.linkname if member.issym() else _inside(member.linkname)
            else:
                file = tar.extractfile(member) if member.isfile() else None
                yield member.name, file.read() if file else None


def _zip_members(content: bytes, origin: str) -> Iterator[tuple[str, bytes | str | None]]:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        _check_size(sum(member.file_size for member in archive.infolist()), origin)
        for member in archive.infolist():
            data = None if member.is_dir() else archive.read(member)
            is_link = member.external_attr >> 28 == 0xA
            yield member.filename, data.decode() if data and is_link else data
