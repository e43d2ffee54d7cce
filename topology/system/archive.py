"""Tar and zip archives, read in memory and never unpacked."""

import io
import lzma
import posixpath
import stat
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
_ZIP_MAGIC = b"PK\x03\x04"


class Archive(NamedTuple):
    """Files and links by absolute path, as if the archive were the root."""

    files: dict[str, bytes]
    links: dict[str, str]


class _Member(NamedTuple):
    """An entry of an archive: a file with its content, a link with its target, or neither, such as a folder."""

    name: str
    content: bytes | None = None
    target: str | None = None


def is_archive(content: bytes) -> bool:
    """Whether the content starts as a tar or zip archive does, or as a gzip, bzip2 or xz file."""
    return _decompressor(content) is not None or content.startswith(_ZIP_MAGIC) or _is_tar(content)


def _is_tar(content: bytes) -> bool:
    return content[257:262] == b"ustar"


def _decompressor(content: bytes) -> Callable[[IO[bytes]], io.BufferedIOBase] | None:
    import bz2
    import gzip

    if content.startswith(b"\x1f\x8b"):
        return lambda stream: gzip.GzipFile(fileobj=stream)
    if content.startswith(b"BZh") and content[4:10] == b"1AY&SY":  # the first alone could start a text
        return bz2.BZ2File
    if content.startswith(b"\xfd7zXZ\0"):
        return lzma.LZMAFile
    return None


def unpack(content: bytes, origin: str) -> Archive:
    """The files and links in an archive. A compressed file that holds no archive counts as an archive of one file."""
    try:
        if decompressor := _decompressor(content):
            content = decompressor(io.BytesIO(content)).read(MAX_UNPACKED_BYTES + 1)
            _check_size(len(content), origin)
            if not _is_tar(content):
                return Archive({"/content": content}, {})
        members = _tar_members(content, origin) if _is_tar(content) else _zip_members(content, origin)
        return _collect(members, origin)
    except (*_DAMAGE, ValueError, RuntimeError) as error:
        raise TopologyError(f"{origin}: a damaged or cut-off archive ({error})") from None


def _collect(members: Iterator[_Member], origin: str) -> Archive:
    archive = Archive({}, {})
    for count, member in enumerate(members, 1):
        if count > MAX_MEMBERS:
            raise TopologyError(f"{origin}: more members than the limit of {MAX_MEMBERS:,}")
        if member.name.count("/") > MAX_DEPTH:
            raise TopologyError(f"{origin}: folders nest deeper than the limit of {MAX_DEPTH}")
        if member.content is not None:
            archive.files[_absolute(member.name)] = member.content
        elif member.target:
            archive.links[_absolute(member.name)] = member.target
    return archive


def _absolute(name: str) -> str:
    """A member's path with the archive as the root, above which ".." cannot lead."""
    return posixpath.normpath("/" + name.lstrip("/"))


def _check_size(size: int, origin: str) -> None:
    if size > MAX_UNPACKED_BYTES:
        raise TopologyError(f"{origin}: unpacks to more than the limit of {MAX_UNPACKED_BYTES >> 20} MiB")


def _tar_members(content: bytes, origin: str) -> Iterator[_Member]:
    total_bytes = 0
    with tarfile.open(fileobj=io.BytesIO(content), mode="r:") as tar:
        for member in tar:
            total_bytes += member.size
            _check_size(total_bytes, origin)  # sparse members can exceed the archive
            if member.issym():
                yield _Member(member.name, target=member.linkname)
            elif member.islnk():  # a hard link names its target from the archive's root
                yield _Member(member.name, target=_absolute(member.linkname))
            elif member.isfile() and (file := tar.extractfile(member)):
                yield _Member(member.name, content=file.read())
            else:
                yield _Member(member.name)


def _zip_members(content: bytes, origin: str) -> Iterator[_Member]:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        _check_size(sum(member.file_size for member in archive.infolist()), origin)
        for member in archive.infolist():
            if member.is_dir():
                yield _Member(member.filename)
                continue
            data = archive.read(member)
            unix_mode = member.external_attr >> 16
            if data and stat.S_ISLNK(unix_mode):  # a link's content is its target
                yield _Member(member.filename, target=data.decode())
            else:
                yield _Member(member.filename, content=data)
