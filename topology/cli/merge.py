"""`merge`: join documents."""

import argparse
import os
import re
from collections import Counter
from collections.abc import Sequence

from topology.cli import inputs
from topology.cli.messages import say, with_progress
from topology.cluster.merge import merge
from topology.model.cabling import short_name
from topology.model.document import Topology, require_complete, with_hosts
from topology.model.host import UNNAMED
from topology.model.storage import chunks
from topology.render.plain import counted

_SUFFIXES = re.compile(r"(?i)(?:\.(?:json|partial|xml|txt|csv|log|out|md|tar|gz|tgz|zip))+$")


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    parser.add_argument("files", nargs="+", metavar="FILE", help="documents, or the evidence of one host each")
    parser.add_argument("--out", default="-", metavar="F", help="the file to write (default: -)")
    inputs.add_fabric(parser)
    inputs.add_assume(parser)


def _names_for(place: str) -> list[str]:
    """The names that a host could have after an absolute path without suffixes, from the shortest."""
    parts = place.split(os.sep)
    folder, file = parts[-2:]
    short = file if short_name(file) == file else file.partition(".")[0]  # an IP address has no short form
    whole_path = "-".join(parts[1:])
    return [name or UNNAMED for name in (short, file, folder, f"{folder}-{file}", whole_path)]


def _host_names(paths: Sequence[str]) -> dict[str, str]:
    """For each path, the shortest name that no other has. Paths that differ only in suffix are of one host."""
    places = {path: _SUFFIXES.sub("", os.path.abspath(path)) for path in paths}
    candidates = {place: _names_for(place) for place in places.values()}
    while True:
        uses = Counter(names[0] for names in candidates.values())
        clashing = [names for names in candidates.values() if uses[names[0]] > 1 and len(names) > 1]
        if not clashing:
            return {path: candidates[place][0] for path, place in places.items()}
        for names in clashing:
            del names[0]


def _open(path: str, name: str) -> Topology:
    """A host that its evidence does not name is called after its path, or they would all be one host."""
    t = inputs.open_files([path])
    if len(t.hosts) != 1 or t.world_size:
        return t
    (host,) = t.hosts
    if host.name == UNNAMED and not host.named:
        return with_hosts(t, [host.replace(name=name)])
    return t


def run(args: argparse.Namespace) -> None:
    """Merge the files and write the result. An incomplete one goes to the partial file, and is an error."""
    inputs.assumptions(args)  # refuse bad ones before the work
    names = _host_names(args.files)
    documents = (_open(path, names[path]) for path in with_progress(args.files, "reading"))
    merged = inputs.with_assumptions(merge(documents, inputs.fabric(args)), args)
    if merged.problems:
        inputs.emit(chunks(merged), inputs.partial_path(args.out))
        require_complete(merged, f"; what is there is in {inputs.partial_path(args.out)}")
    inputs.store(merged, args.out)
    if args.out != "-":
        say(f"wrote {args.out}: {counted(len(merged.hosts), 'host')}")
