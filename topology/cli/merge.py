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
    parser.add_argument("files", nargs="+", metavar="FILE", help="documents, or the evidence of one host each")
    parser.add_argument("--out", default="-", metavar="F", help="the file to write (default: -)")
    inputs.add_fabric(parser)
    inputs.add_assume(parser)


def _names_for(place: str) -> list[str]:
    """From the shortest."""
    *_, folder, file = parts = place.split(os.sep)
    short = file if short_name(file) == file else file.partition(".")[0]  # an IP address has no short form
    return [name or UNNAMED for name in (short, file, folder, f"{folder}-{file}", "-".join(parts[1:]))]


def _host_names(paths: Sequence[str]) -> dict[str, str]:
    """For each path, the shortest name that no other has. Paths that differ only in suffix are of one host."""
    places = {path: _SUFFIXES.sub("", os.path.abspath(path)) for path in paths}
    options = {place: _names_for(place) for place in places.values()}
    while True:
        uses = Counter(names[0] for names in options.values())
        clashing = [names for names in options.values() if uses[names[0]] > 1 and names[1:]]
        if not clashing:
            return {path: options[place][0] for path, place in places.items()}
        for names in clashing:
            del names[0]


def _open(path: str, name: str) -> Topology:
    """A host that its evidence does not name is called after its path, or they would all be one host."""
    t = inputs.open_files([path])
    if len(t.hosts) == 1 and t.hosts[0].name == UNNAMED and not t.hosts[0].named and not t.world_size:
        return with_hosts(t, [t.hosts[0].replace(name=name)])
    return t


def run(args: argparse.Namespace) -> None:
    inputs.assumptions(args)
    names = _host_names(args.files)
    merged = merge((_open(path, names[path]) for path in with_progress(args.files, "reading")), inputs.fabric(args))
    merged = inputs.with_assumptions(merged, args)
    if merged.problems:
        inputs.emit(chunks(merged), inputs.partial_path(args.out))
        require_complete(merged, f"; what is there is in {inputs.partial_path(args.out)}")
    inputs.store(merged, args.out)
    if args.out != "-":
        say(f"wrote {args.out}: {counted(len(merged.hosts), 'host')}")
