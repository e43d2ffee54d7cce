"""The texts in the files and folders that describe a fabric, each with the host that it came from, if that shows."""

import os
import re
from pathlib import Path

from topology.model.errors import TopologyError
from topology.model.files import FilePath, read_file
from topology.model.names import natural_order
from topology.sources.text import MAX_FABRIC_LINES, Text, cleaning, configuration, split_streams

MAX_FABRIC_BYTES = 512 << 20
_MOST_FILES = 200_000
_SUFFIXES = re.compile(r"(?i)(?:[._-](?:lldp(?:ctl|cli)?)|\.(?:json0?|txt|log|out))+$")
_NO_HOST_NAME = re.compile(r"(?i)|-|[0-9]+|stdin|stdout|lldp(?:ctl|cli)?|neighbou?rs")
_LLDP = re.compile(r'\\?"lldp\\?" *:')


def files_in(folder: FilePath) -> dict[Path, str | None]:
    """The files of a folder and of the folders in it, each with the host that it would be of. Hidden ones are not."""
    found = {path: _host_of(path) for path in Path(folder).glob("[!.]*") if path.is_file()}
    for path in Path(folder).glob("[!.]*/[!.]*"):
        if path.is_file():
            found[path] = path.parent.name
    if not found:
        raise TopologyError(f"{folder}: holds no file that can be read")
    if len(found) > _MOST_FILES:
        raise TopologyError(f"{folder}: more files than the limit of {_MOST_FILES:,}")
    if sum(path.stat().st_size for path in found) > MAX_FABRIC_BYTES:
        raise TopologyError(f"{folder}: larger than the limit of {MAX_FABRIC_BYTES >> 20} MiB")
    return {path: found[path] for path in sorted(found, key=lambda path: natural_order(str(path)))}


def texts_in(path: FilePath, host: str | None = None) -> list[Text]:
    """A file as one text, or as one for each host where a parallel shell collected lldpctl's output in it.

    `host` is the host that the file is of, where its folder tells. Otherwise the file's name is taken for it.
    """
    content = read_file(path, MAX_FABRIC_BYTES)
    whole = configuration(content, str(path))
    if not _LLDP.search(whole.whole):
        whole.host = host
        return [whole]
    streams = split_streams(cleaning.split_lines(content, str(path), MAX_FABRIC_LINES))
    return [Text(str(path), lines, label.name if label else host or _host_of(path)) for label, lines in streams.items()]


def _host_of(path: FilePath) -> str | None:
    """The host that a file is named after, as node1.json and node1.lldp.json are. "lldp.json" names none."""
    name = _SUFFIXES.sub("", os.path.basename(path))
    name = re.sub(r"(?i)^lldp(?:ctl|cli)?[._-]", "", name)
    return None if _NO_HOST_NAME.fullmatch(name) else name
