"""What the names of files and folders say about the hosts whose evidence they hold."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from topology.evidence.pieces import Piece
from topology.model.host import UNNAMED
from topology.model.names import short_name
from topology.sources.text.streams import is_process_label

_SUFFIXES = re.compile(r"(?i)(?:\.(?:json|partial|xml|txt|csv|log|out|md|tar|gz|tgz|zip))+$")
_HOST = re.compile(r"[0-9]+(?:\.[0-9]+){3}(?![^.])|.[^.]*|", re.DOTALL)  # an IPv4 address, or up to the first dot


def stem_of(path: str) -> str:
    """The absolute path without the usual suffixes: /a/n1.topo for /a/n1.topo.txt."""
    return _SUFFIXES.sub("", os.path.abspath(path))


def prefix_of(path: str) -> str:
    """The absolute path up to the end of HOST, where the file is called HOST.anything: /a/n1 for /a/n1.topo.txt."""
    folder, file = os.path.split(os.path.abspath(path))
    return os.path.join(folder, _HOST.findall(file)[0])


def middle_of(path: str) -> str:
    """What lies between the prefix and the usual suffixes: ".topo" for /a/n1.topo.txt."""
    return stem_of(path)[len(prefix_of(path)) :]


def by_prefix(pieces: Iterable[Piece]) -> dict[str, list[Piece]]:
    """The pieces that share each prefix."""
    groups: dict[str, list[Piece]] = {}
    for piece in pieces:
        groups.setdefault(prefix_of(piece.path), []).append(piece)
    return groups


def are_named_like_hosts(groups: Mapping[str, Sequence[Piece]]) -> bool:
    """Whether two of these groups are named as two hosts' would be.

    So are n1.txt and n2.txt, ant.topo.txt and bee.topo.txt, ant/topo.txt and bee/topo.txt, and any two folders.
    """
    uses: Counter[tuple[str, str]] = Counter()
    for prefix, pieces in groups.items():
        name = os.path.basename(prefix)
        if is_process_label(name):
            continue
        patterns = {("numbered", re.sub("[0-9]+", "0", name))}
        for piece in pieces:
            if piece.is_folder:
                patterns.add(("a folder", ""))
            elif middle := middle_of(piece.path):
                patterns.add(("followed by", middle))
        uses.update(patterns)
    return any(count > 1 for count in uses.values())


def host_names(stems: Iterable[str]) -> dict[str, str]:
    """For each stem, the shortest host name that no other has.

    Hosts whose names clash all move on to their next candidate, so a/topo.xml and b/topo.xml become "a" and "b".
    """
    candidates = {stem: _candidate_names(stem) for stem in stems}
    while clashing := _clashing(candidates):
        for stem in clashing:
            candidates[stem].pop(0)
    return {stem: names[0] for stem, names in candidates.items()}


def _candidate_names(stem: str) -> list[str]:
    """The names that a host could take from its file, the best first."""
    parts = stem.split(os.sep)
    folder, file = parts[-2:]
    short = file if short_name(file) == file else file.partition(".")[0]  # an IP address has no short form
    whole_path = "-".join(parts[1:])
    return [name or UNNAMED for name in (short, file, folder, f"{folder}-{file}", whole_path)]


def _clashing(candidates: Mapping[str, list[str]]) -> list[str]:
    """The stems whose first candidate is also another's, and that have a further one to try."""
    uses = Counter(names[0] for names in candidates.values())
    return [stem for stem, names in candidates.items() if uses[names[0]] > 1 and len(names) > 1]
