"""Saved evidence of any kind, known by its content: text, archives, folders and captures."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field

from topology.evidence import machine
from topology.evidence.readers import all_readers, why_unread
from topology.model.encoding import EncodingError
from topology.model.errors import TopologyError, warn
from topology.model.files import FilePath, read_file
from topology.model.names import name_some, natural_order
from topology.model.storage import is_document
from topology.sources.facts import Facts
from topology.sources.text import texts
from topology.system import capture
from topology.system.archive import is_archive, unpack
from topology.system.interface import System
from topology.system.tree import FolderTree, MemoryTree

MAX_FILE_BYTES = 64 << 20
MAX_FILES = 1000


@dataclass
class Evidence:
    """`environment` is a capture's. `skipped` says why each file that gave nothing did not."""

    facts: list[Facts] = field(default_factory=list)
    environment: dict[str, str] | None = None
    skipped: list[str] = field(default_factory=list)

    def add_path(self, path: FilePath) -> None:
        if path == "-" or not os.path.isdir(path):
            self.add(read_file(path, MAX_FILE_BYTES), "standard input" if path == "-" else str(path))
        elif any(os.path.isdir(os.path.join(path, top)) for top in ("sys", "proc")):
            self._add_system(FolderTree(os.fspath(path)), str(path))
        else:
            for name in _at_most(list(_files_below(os.fspath(path))), str(path)):
                self.add(read_file(name, MAX_FILE_BYTES), name, nested=True)

    def add(self, content: bytes, origin: str, nested: bool = False) -> None:
        """A file is `nested` where the user named only the folder or archive that holds it."""
        if len(content) > MAX_FILE_BYTES:
            raise TopologyError(f"{origin}: larger than the limit of {MAX_FILE_BYTES >> 20} MiB")
        if is_archive(content):
            self._add_archive(content, origin)
        elif b'"gputopo-capture"' in content[:200]:
            recorded = capture.parse_capture(content, origin)
            self.environment = recorded.environment
            self._add_system(capture.Replay(recorded), origin)
        elif is_document(content):
            if not nested:
                raise TopologyError(
                    f"{origin}: a gputopo document, not evidence; give it alone, or merge it with others"
                )
            self.skipped.append(f"{origin}: a gputopo document, not evidence")
        else:
            try:
                self._add_text(content, origin)
            except EncodingError as error:
                if not nested:
                    raise
                self.skipped.append(str(error))

    def _add_archive(self, content: bytes, origin: str) -> None:
        files, links = unpack(content, origin)
        for top in ("", *sorted({"/" + name.split("/")[1] for name in files})[:MAX_FILES]):
            if any(name.startswith((f"{top}/sys/", f"{top}/proc/")) for name in files):
                inside = len(top)
                tree = MemoryTree(
                    {name[inside:]: data for name, data in files.items() if name.startswith(f"{top}/")},
                    {name[inside:]: to for name, to in links.items() if name.startswith(f"{top}/")},
                )
                self._add_system(tree, origin)
                return
        for name in _at_most(sorted(files), origin):
            if is_archive(files[name]):
                self.skipped.append(f"{origin}{name}: an archive inside an archive")
            else:
                self.add(files[name], origin + name, nested=True)

    def _add_system(self, system: System, origin: str) -> None:
        try:
            self.facts += machine.probe(system, origin)
        except (TypeError, ValueError, IndexError, AttributeError) as error:
            if not isinstance(system, capture.Replay):
                raise
            raise TopologyError(f"{origin}: the capture holds an answer of the wrong shape ({error})") from None

    def _add_text(self, content: bytes, origin: str) -> None:
        streams = texts(content, origin)
        readers = all_readers()
        found = [(text.host, facts) for text in streams for read in readers for facts in read(text)]
        if len(hosts := sorted({host for host, _ in found if host}, key=natural_order)) > 1:
            raise TopologyError(f"{origin}: holds the output of {name_some(hosts)}; merge a file for each host")
        self.facts += (facts for _, facts in found)
        if not found:
            self.skipped.append(f"{origin}: {why_unread(streams)}")

    def check(self) -> None:
        """Refuse evidence that describes nothing, and otherwise warn of what was skipped."""
        if not any(map(_describes_something, self.facts)):
            causes = [f"{facts.origin}: {p.message}" for facts in self.facts for p in facts.problems]
            empty = [f"{facts.origin}: describes no hardware" for facts in self.facts]
            raise TopologyError("; ".join((causes or self.skipped or empty)[:3]) or "no file holds any evidence")
        for cause in self.skipped:
            warn(f"skipped {cause}")


def _describes_something(facts: Facts) -> bool:
    return bool(facts.gpus or facts.nics or any(facts.cpu.values()))


def _files_below(folder: str) -> Iterator[str]:
    """Regular files only: a link could lead anywhere, and a pipe would block."""
    count = 0
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for path in sorted(os.path.join(parent, name) for name in names if not name.startswith(".")):
            if os.path.isfile(path) and not os.path.islink(path):
                yield path
                if (count := count + 1) > MAX_FILES:
                    return


def _at_most(names: list[str], origin: str) -> list[str]:
    if len(names) > MAX_FILES:
        raise TopologyError(f"{origin}: more files than the limit of {MAX_FILES}")
    return names
