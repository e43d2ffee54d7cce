"""Sorting the files that a user names: documents, the outputs of many hosts, and the evidence of one host each."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from topology.evidence import job_logs, telling_apart
from topology.evidence.collector_text import collector_outputs
from topology.evidence.pieces import Piece
from topology.evidence.saved import is_capture
from topology.model.errors import TopologyError
from topology.model.storage import is_document
from topology.sources.shells import HostOutput, split_hosts
from topology.system.archive import is_archive
from topology.system.collected import host_name_in

_MAX_DEPTH = 4  # of the folders above those of the hosts


@dataclass
class Said:
    """What one host printed, in a file that has the output of many."""

    host: str
    origin: str
    output: HostOutput

    def piece(self) -> Piece:
        """The output, under a name that tells it from the others in its file."""
        return Piece.of_text(f"{self.origin} [{self.host}]", bytes(self.output.content))


@dataclass
class Sorted:
    """Inputs by their kind.

    Attributes:
        documents: Files that `save` wrote.
        labelled: What parallel shells say of each host, by their name for it.
        unlabelled: Outputs of the collector that follow each other in one file. Each names its own host.
        singles: Files and folders that are each about one host.
        lone_labels: For each of those that a shell labelled with one name alone, by its path: that output.
        from_folders: Whether some folder or archive was found to hold many hosts.
    """

    documents: list[Piece] = field(default_factory=list)
    labelled: dict[str, list[Said]] = field(default_factory=dict)
    unlabelled: list[Said] = field(default_factory=list)
    singles: list[Piece] = field(default_factory=list)
    lone_labels: dict[str, Said] = field(default_factory=dict)
    from_folders: bool = False

    @property
    def shows_many_hosts(self) -> bool:
        """Whether a single one of the inputs was plainly about a cluster."""
        return bool(self.labelled or self.unlabelled or self.from_folders)

    def add(self, piece: Piece, depth: int = 0) -> None:
        """Sort one input, or all that it holds if that is about many hosts."""
        if piece.is_folder or is_archive(piece.content):
            self._add_folder(piece, depth)
        elif is_document(piece.content):
            self.documents.append(piece)
        elif is_capture(piece.content) or not self._add_text_of_many(piece):
            self.singles.append(piece)

    def _add_folder(self, folder: Piece, depth: int) -> None:
        try:
            entries = folder.entries() if depth < _MAX_DEPTH else []
        except TopologyError:  # it is told when the host is read, and is then that host's problem alone
            entries = []
        if _hold_many_hosts(entries, depth + 1):
            self.from_folders = True
            for entry in entries:
                self.add(entry, depth + 1)
        else:
            self.singles.append(folder)

    def _add_text_of_many(self, piece: Piece) -> bool:
        outputs = split_hosts(piece.content, piece.origin)
        if not outputs or not telling_apart.are_labelled_by_hosts(outputs, piece.origin):
            return self._add_collectors(piece) or self._add_log_of_many(piece)
        said = [Said(host, piece.origin, output) for host, output in outputs.items()]
        if len(said) == 1 and _needs_no_splitting(piece, said[0]):
            self.lone_labels[piece.path] = said[0]
            return False
        for each in said:
            self.labelled.setdefault(each.host, []).append(each)
        return True

    def _add_collectors(self, piece: Piece) -> bool:
        outputs = _collectors_in(piece)
        if len(outputs) < 2:
            return False
        for number, output in enumerate(outputs, 1):
            host = host_name_in(output) or f"output-{number}"
            self.unlabelled.append(Said(host, piece.origin, HostOutput(bytearray(output.encode()))))
        return True

    def _add_log_of_many(self, piece: Piece) -> bool:
        """Split a job's log, unless the file is a paste about one host that also quotes the log."""
        if not job_logs.has_tree(piece.content) or telling_apart.glance_at([piece]).sources:
            return False
        logs = job_logs.split_hosts(piece.content, piece.origin)
        for host, log in logs.items():
            self.labelled.setdefault(host, []).append(Said(host, piece.origin, HostOutput(log)))
        return bool(logs)

    def trust_lone_labels(self) -> None:
        """Call a host by its label even where it is the only one in its file, and not after that file."""
        for said in self.lone_labels.values():
            self.labelled.setdefault(said.host, []).append(said)
        self.singles = [piece for piece in self.singles if piece.path not in self.lone_labels]
        self.lone_labels = {}


def sort_out(pieces: Iterable[Piece]) -> Sorted:
    """Sort the inputs. Each is read once, and no host's evidence beyond a sample is parsed yet."""
    found = Sorted()
    for piece in pieces:
        found.add(piece)
        if piece not in found.documents[-1:] + found.singles[-1:]:
            piece.forget()
    if found.shows_many_hosts:
        found.trust_lone_labels()
    return found


def _needs_no_splitting(piece: Piece, only: Said) -> bool:
    """Whether the file of a single host is a mere paste with labels, which the readers take as it is."""
    if only.output.failure or _collectors_in(only.piece()):
        return False
    return bool(telling_apart.glance_at([piece]).sources)


def _collectors_in(piece: Piece) -> list[str]:
    try:
        return collector_outputs(piece.content, piece.origin)[0]
    except TopologyError:  # it is told when the host is read
        return []


def _hold_many_hosts(entries: list[Piece], depth: int) -> bool:
    sample = Sorted()
    for entry in entries[: telling_apart.SAMPLE_SIZE]:
        sample.add(entry, depth)
    has_only_documents = len(sample.documents) > 1 and not sample.singles
    return sample.shows_many_hosts or has_only_documents or telling_apart.are_of_many_hosts(entries)
