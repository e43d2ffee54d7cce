"""Saved evidence of any kind, known by its content: text, archives, folders and captures."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import TypeVar

from topology.evidence import job_logs, machine
from topology.evidence.collector_text import collector_outputs
from topology.evidence.readers import all_readers, why_unread
from topology.evidence.unread import unread_parts, unread_tools
from topology.model.encoding import EncodingError
from topology.model.errors import TopologyError, warn
from topology.model.files import FilePath, read_file
from topology.model.host import Problem
from topology.model.names import name_some, natural_order
from topology.model.storage import is_document
from topology.sources.facts import Facts
from topology.sources.text import texts
from topology.system import capture
from topology.system.archive import Archive, is_archive, unpack
from topology.system.collected import Collected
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

    Attributes:
        environment: The variables that a capture or the collector recorded.
        skipped: Why each file that gave nothing did not.
        unread: By vendor, the message about an output that shows its GPUs but is not read.
        is_known_whole: Whether it has an output of the collector, which proves that it was not cut off.
    """

    facts: list[Facts] = field(default_factory=list)
    environment: dict[str, str] | None = None
    skipped: list[str] = field(default_factory=list)
    unread: dict[str, str] = field(default_factory=dict)
    is_known_whole: bool = False

    @property
    def describes_hardware(self) -> bool:
        """Whether it says anything of a CPU, a GPU or a NIC, and leaves out no GPUs that it is known to show."""
        return not self._overlooked() and any(_describes_something(facts) for facts in self.facts)

    @property
    def problems(self) -> list[Problem]:
        """What the tools say did not answer."""
        return [problem for facts in self.facts for problem in facts.problems]

    def include(self, other: "Evidence") -> None:
        """Add all that another has gathered."""
        self.facts += other.facts
        self.skipped += other.skipped
        self.unread |= other.unread
        if other.environment is not None:
            self.environment = other.environment

    def add_path(self, path: FilePath) -> None:
        """Read a file, standard input ("-"), a copy of /sys and /proc, or a folder of files."""
        if path == "-":
            self.add(read_file(path, MAX_FILE_BYTES), "standard input")
        elif not os.path.isdir(path):
            self.add(read_file(path, MAX_FILE_BYTES), str(path))
        elif is_system_copy(path):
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
            self.add_unpacked(unpack(content, origin), origin)
        elif is_capture(content):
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
                if job_logs.has_tree(content):
                    self._add_log(content, origin)
                else:
                    self._add_output(content, origin)
            except EncodingError as error:
                if not nested:
                    raise
                self.skipped.append(str(error))

    def add_unpacked(self, archive: Archive, origin: str) -> None:
        """Read an archive as a copy of /sys and /proc if it holds one, or else file by file."""
        files, links = archive
        root = system_root(files)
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

    def _add_log(self, content: bytes, origin: str) -> None:
        """Read the trees in a job's log. Other tools' output in the same file goes first, where the two disagree."""
        trees = job_logs.read_trees(content, origin)
        others = Evidence()
        try:
            others._add_output(job_logs.without_messages(content), origin)
        except TopologyError as error:  # a job may print any bytes, and any number of lines
            others = Evidence()
            self.skipped.append(f"all but NCCL's tree in {error}")
        if others.facts:
            self.include(others)
        self.skipped += trees.skipped

        names = name_some([facts.host.get("name", "") for facts in trees.facts])
        counts = {len(facts.gpus) for facts in (*others.facts, *trees.facts) if facts.gpus}
        if len(trees.facts) > 1 and not others.describes_hardware:
            raise TopologyError(f"{origin}: holds NCCL's trees of {names}; `merge` and `read_cluster` take many hosts")
        if len(trees.facts) > 1 or (trees.facts and len(counts) > 1):
            self.skipped.append(f"{origin}: NCCL's tree of {names}: the rest of the file is not of just those GPUs")
        else:
            self.facts += trees.facts

    def _add_output(self, content: bytes, origin: str) -> None:
        """Read the output of the collector, of other tools, or of both."""
        outputs, around = collector_outputs(content, origin)
        if not outputs:
            self._add_text(content, origin)
            return
        for output in outputs:
            system = Collected(output, origin)
            self.environment = system.environment()
            self._add_system(system, origin)
        self.is_known_whole = True
        if around.strip():
            others = Evidence()
            others._add_text(around, origin)
            if others.facts:  # or else it is a login's banner, of which nobody needs telling
                self.include(others)

    def _add_text(self, content: bytes | str, origin: str) -> None:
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
            self.unread |= unread_tools(text)
            if in_text and text.host:
                hosts.add(text.host)
        if len(hosts) > 1:
            names = name_some(sorted(hosts, key=natural_order))
            raise TopologyError(f"{origin}: holds the output of {names}; `merge` and `read_cluster` take many hosts")
        self.facts += found
        if found:
            self.skipped += unread[:_MAX_PARTS_SHOWN]
            if len(unread) > _MAX_PARTS_SHOWN:
                self.skipped.append(f"{len(unread) - _MAX_PARTS_SHOWN} more such parts of {origin}")
        else:
            self.skipped.append(f"{origin}: {why_unread(streams)}")

    def check(self) -> None:
        """Refuse evidence that describes nothing, and otherwise warn of what was skipped."""
        if not self.describes_hardware:
            raise TopologyError(self.why_empty())
        for cause in self.skipped:
            warn(f"skipped {cause}")

    def why_empty(self) -> str:
        """The most telling causes that there are for having found no hardware."""
        return "; ".join(self._causes()[:_MAX_CAUSES_SHOWN])

    def _overlooked(self) -> list[str]:
        """The messages about unread outputs whose vendor's GPUs no other evidence shows."""
        shown = {gpu.vendor for facts in self.facts if not facts.vendor_is_guessed for gpu in facts.gpus}
        return [message for vendor, message in self.unread.items() if vendor not in shown]

    def _causes(self) -> list[str]:
        if overlooked := self._overlooked():
            return overlooked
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


def is_capture(content: bytes) -> bool:
    """Whether a file starts as the one inside a capture does."""
    return _CAPTURE_MARK in content[:_CAPTURE_MARK_WITHIN_BYTES]


def is_system_copy(folder: FilePath) -> bool:
    """Whether a folder holds a copy of /sys or /proc."""
    return any(os.path.isdir(os.path.join(folder, top)) for top in ("sys", "proc"))


def system_root(files: Mapping[str, bytes]) -> str | None:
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
