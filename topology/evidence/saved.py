"""Saved evidence of any kind, known by its content: text, archives, folders and captures."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import TypeVar

from topology.evidence import machine
from topology.evidence.readers import all_readers, why_unread
from topology.evidence.unread import unread_parts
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
_MAX_CAUSES_SHOWN = 3
_MAX_PARTS_SHOWN = 10
_CAPTURE_MARK = b'"gputopo-capture"'
_CAPTURE_MARK_WITHIN_BYTES = 200
_T = TypeVar("_T")


@dataclass
class Evidence:
    """The facts gathered so far from saved files about one host.

    `environment` has the variables that a capture recorded. `skipped` says why each file that gave nothing did not.
    """

    facts: list[Facts] = field(default_factory=list)
    environment: dict[str, str] | None = None
    skipped: list[str] = field(default_factory=list)

    def add_path(self, path: FilePath) -> None:
        """Read a file, standard input ("-"), a copy of /sys and /proc, or a folder of files."""
        if path == "-":
            self.add(read_file(path, MAX_FILE_BYTES), "standard input")
        elif not os.path.isdir(path):
            self.add(read_file(path, MAX_FILE_BYTES), str(path))
        elif any(os.path.isdir(os.path.join(path, top)) for top in ("sys", "proc")):
            self._add_system(FolderTree(os.fspath(path)), str(path))
        else:
            names = list(_files_below(os.fspath(path)))
            _check_file_count(len(names), str(path))
            for name in names:
                self.add(read_file(name, MAX_FILE_BYTES), name, nested=True)

    def add(self, content: bytes, origin: str, nested: bool = False) -> None:
        """Read one file's content: an archive, a capture, or the output of tools.

        A file is `nested` where the user named only the folder or archive that holds it. Such a file is skipped if
        it is a document or is not text, where one that the user named is refused.
        """
        if len(content) > MAX_FILE_BYTES:
            raise TopologyError(f"{origin}: larger than the limit of {MAX_FILE_BYTES >> 20} MiB")
        if is_archive(content):
            self._add_archive(content, origin)
        elif _CAPTURE_MARK in content[:_CAPTURE_MARK_WITHIN_BYTES]:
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
        """Read an archive as a copy of /sys and /proc if it holds one, or else file by file."""
        files, links = unpack(content, origin)
        root = _system_root(files)
        if root is not None:
            self._add_system(MemoryTree(_below(root, files), _below(root, links)), origin)
            return
        _check_file_count(len(files), origin)
        for name in sorted(files):
            if is_archive(files[name]):
                self.skipped.append(f"{origin}{name}: an archive inside an archive")
            else:
                self.add(files[name], origin + name, nested=True)

    def _add_system(self, system: System, origin: str) -> None:
        """Probe a recorded or copied machine as if it were live."""
        try:
            self.facts += machine.probe(system, origin)
        except (TypeError, ValueError, IndexError, AttributeError) as error:
            if not isinstance(system, capture.Replay):
                raise
            raise TopologyError(f"{origin}: the capture holds an answer of the wrong shape ({error})") from None

    def _add_text(self, content: bytes, origin: str) -> None:
        """Offer a text to every reader. It may hold the output of several tools, but of one host only."""
        streams = texts(content, origin)
        readers = all_readers()
        found = []
        hosts = set()
        unread: list[str] = []
        for text in streams:
            in_text = [facts for read in readers for facts in read(text)]
            found += in_text
            unread += unread_parts(text, in_text)
            if in_text and text.host:
                hosts.add(text.host)
        if len(hosts) > 1:
            names = name_some(sorted(hosts, key=natural_order))
            raise TopologyError(f"{origin}: holds the output of {names}; merge a file for each host")
        self.facts += found
        if found:
            self.skipped += unread[:_MAX_PARTS_SHOWN]
            if len(unread) > _MAX_PARTS_SHOWN:
                self.skipped.append(f"{len(unread) - _MAX_PARTS_SHOWN} more such parts of {origin}")
        else:
            self.skipped.append(f"{origin}: {why_unread(streams)}")

    def check(self) -> None:
        """Refuse evidence that describes nothing, and otherwise warn of what was skipped."""
        if not any(_describes_something(facts) for facts in self.facts):
            raise TopologyError("; ".join(self._why_empty()[:_MAX_CAUSES_SHOWN]))
        for cause in self.skipped:
            warn(f"skipped {cause}")

    def _why_empty(self) -> list[str]:
        """The most telling causes that there are for having found no hardware."""
        problems = []
        for facts in self.facts:
            for problem in facts.problems:
                problems.append(f"{facts.origin}: {problem.message}")
        if problems:
            return problems
        if self.skipped:
            return self.skipped
        if self.facts:
            return [f"{facts.origin}: describes no hardware" for facts in self.facts]
        return ["no file holds any evidence"]


def _describes_something(facts: Facts) -> bool:
    return bool(facts.gpus or facts.nics or facts.other_accelerators or any(facts.cpu.values()))


def _system_root(files: Mapping[str, bytes]) -> str | None:
    """Where an archive holds sys/ or proc/: "" for its top, the path of a folder at its top, or None."""
    top_folders = sorted({"/" + name.split("/")[1] for name in files})
    for root in ["", *top_folders[:MAX_FILES]]:
        prefixes = (f"{root}/sys/", f"{root}/proc/")
        if any(name.startswith(prefixes) for name in files):
            return root
    return None


def _below(root: str, by_path: Mapping[str, _T]) -> dict[str, _T]:
    """The entries inside a folder, by their paths from there."""
    return {path.removeprefix(root): entry for path, entry in by_path.items() if path.startswith(f"{root}/")}


def _files_below(folder: str) -> Iterator[str]:
    """The files in a folder and below it, up to one more than the limit, without hidden ones.

    Regular files only: a link could lead anywhere, and a pipe would block.
    """
    count = 0
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for name in sorted(names):
            path = os.path.join(parent, name)
            if name.startswith(".") or not os.path.isfile(path) or os.path.islink(path):
                continue
            yield path
            count += 1
            if count > MAX_FILES:
                return


def _check_file_count(count: int, origin: str) -> None:
    if count > MAX_FILES:
        raise TopologyError(f"{origin}: more files than the limit of {MAX_FILES}")
