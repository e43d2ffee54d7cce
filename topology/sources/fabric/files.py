"""The texts in the files and folders that describe a fabric, each with the host that it came from, if that shows."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from topology.model.encoding import decode
from topology.model.errors import TopologyError
from topology.model.files import FilePath, read_file
from topology.model.names import natural_order
from topology.sources.shells import split_hosts
from topology.sources.text import Text, configuration

MAX_FABRIC_BYTES = 512 << 20
_MOST_FILES = 200_000
_LLDP = re.compile(r'"lldp\\?" *: *[\[{]')  # ansible may print it within a string
# HOST.anything, where HOST may be an IPv4 address, and may have the tool's name before or after it.
_TOOL = "lldp(?:ctl|cli)?"
_FILE_NAME = re.compile(rf"(?i)(?:{_TOOL}[_-])?(?P<host>[0-9]+(?:\.[0-9]+){{3}}|[^.]*?)(?:[_-]{_TOOL})?(?:\..*)?")
_NO_HOST_NAME = re.compile(rf"(?i)|-|[0-9]+|stdin|stdout|{_TOOL}|neighbou?rs")


class Part(NamedTuple):
    """A text that may describe some of a fabric.

    One that `is_required` is a file which the user named. The others are a folder's files or the outputs in a parallel
    shell's, among which some may be about other things, or be a host's error message.
    """

    text: Text
    is_required: bool


def parts_in(path: FilePath) -> list[Part]:
    """The texts of a file, or of a folder's files. Each has the `host` that its label, folder or name suggests."""
    if not os.path.isdir(path):
        return _parts_of_file(read_file(path, MAX_FABRIC_BYTES), str(path), _host_of(path), is_required=True)
    parts = []
    for file in _files_in(Path(path)):
        host = _host_of(file) if file.parent == Path(path) else file.parent.name
        content = read_file(file, MAX_FABRIC_BYTES)
        try:
            parts += _parts_of_file(content, str(file), host, is_required=False)
        except TopologyError:  # no text, as a capture is not
            parts.append(Part(Text(str(file), [], host), is_required=False))
    return parts


def _files_in(folder: Path) -> list[Path]:
    """The files of a folder and of the folders in it, but not the hidden ones."""
    found = [path for pattern in ("[!.]*", "[!.]*/[!.]*") for path in folder.glob(pattern) if path.is_file()]
    if not found:
        raise TopologyError(f"{folder}: holds no file that can be read")
    if len(found) > _MOST_FILES:
        raise TopologyError(f"{folder}: more files than the limit of {_MOST_FILES:,}")
    if sum(path.stat().st_size for path in found) > MAX_FABRIC_BYTES:
        raise TopologyError(f"{folder}: larger than the limit of {MAX_FABRIC_BYTES >> 20} MiB")
    return sorted(found, key=lambda path: natural_order(str(path)))


def _parts_of_file(content: bytes, origin: str, host: str | None, is_required: bool) -> list[Part]:
    """A file as one text, or as one for each host where a parallel shell collected lldpctl's output in it."""
    whole = decode(content, origin)
    outputs = split_hosts(whole.encode(), origin) if _LLDP.search(whole) else {}
    if not outputs:
        return [Part(configuration(whole, origin, host), is_required)]
    parts = []
    for name, output in outputs.items():
        parts.append(Part(configuration(output.content.decode(), f"{origin} ({name})", name), is_required=False))
    return parts


def _host_of(path: FilePath) -> str | None:
    """The host that a file is named after, as node1.json and lldp-node1.txt are. "lldp.json" names none."""
    found = _FILE_NAME.fullmatch(os.path.basename(path))
    return found["host"] if found and not _NO_HOST_NAME.fullmatch(found["host"]) else None
