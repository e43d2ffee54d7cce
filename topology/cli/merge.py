"""`merge`: join documents."""

import argparse
import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence

from topology.cli import inputs
from topology.cli.messages import say, with_progress
from topology.cluster.merge import merge
from topology.model.document import Topology, with_hosts
from topology.model.errors import TopologyError
from topology.model.host import UNNAMED
from topology.model.names import printable, short_name
from topology.render.plain import counted

_SUFFIXES = re.compile(r"(?i)(?:\.(?:json|partial|xml|txt|csv|log|out|md|tar|gz|tgz|zip))+$")


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    parser.add_argument("files", nargs="+", metavar="FILE", help="documents, or the evidence of one host each")
    parser.add_argument("--out", default="-", metavar="F", help="the file to write (default: -)")
    inputs.add_fabric(parser)
    inputs.add_assume(parser)


def _candidate_names(stem: str) -> list[str]:
    """The names that a host could take from its file, the best first. `stem` is an absolute path without suffixes."""
    parts = stem.split(os.sep)
    folder, file = parts[-2:]
    short = file if short_name(file) == file else file.partition(".")[0]  # an IP address has no short form
    whole_path = "-".join(parts[1:])
    return [name or UNNAMED for name in (short, file, folder, f"{folder}-{file}", whole_path)]


def _host_names(paths: Sequence[str]) -> dict[str, str]:
    """For each path, the shortest host name that no other has.

    Paths that differ only in suffix, such as n1.xml and n1.txt, are of one host. Hosts whose names clash all move on
    to their next candidate, so a/topo.xml and b/topo.xml become "a" and "b".
    """
    stems = {path: _SUFFIXES.sub("", os.path.abspath(path)) for path in paths}
    candidates = {stem: _candidate_names(stem) for stem in stems.values()}
    while clashing := _clashing(candidates):
        for stem in clashing:
            candidates[stem].pop(0)
    return {path: candidates[stem][0] for path, stem in stems.items()}


def _clashing(candidates: Mapping[str, list[str]]) -> list[str]:
    """The stems whose first candidate is also another's, and that have a further one to try."""
    uses = Counter(names[0] for names in candidates.values())
    return [stem for stem, names in candidates.items() if uses[names[0]] > 1 and len(names) > 1]


def _open(path: str, name: str) -> Topology:
    """Read one file. A host that its evidence does not name gets `name`, or all such would merge into one host."""
    t = inputs.open_files([path])
    if len(t.hosts) != 1 or t.world_size:
        return t
    (host,) = t.hosts
    if host.name == UNNAMED and not host.named:
        if printable(name) != name:  # as where a file's name is in Latin-1
            raise TopologyError(f"{path}: its host is named after the file, whose name is not plain UTF-8; rename it")
        return with_hosts(t, [host.replace(name=name)])
    return t


def run(args: argparse.Namespace) -> None:
    """Merge the files and write the result. An incomplete one goes to the partial file, and is an error."""
    inputs.assumptions(args)  # refuse bad ones before the work
    names = _host_names(args.files)
    documents = (_open(path, names[path]) for path in with_progress(args.files, "reading"))
    merged = inputs.with_assumptions(merge(documents, inputs.fabric(args)), args)
    inputs.store_if_complete(merged, args.out)
    if args.out != "-":
        say(f"wrote {args.out}: {counted(len(merged.hosts), 'host')}")
