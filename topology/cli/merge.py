"""`merge`: join documents."""

import argparse
from pathlib import Path

from topology.cli import inputs
from topology.cli.messages import say, with_progress
from topology.cluster.merge import merge
from topology.model.document import Topology, require_complete, with_hosts
from topology.model.host import UNNAMED
from topology.model.storage import chunks
from topology.render.plain import counted


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE", help="documents, or the evidence of one host each")
    parser.add_argument("--out", default="-", metavar="F", help="the file to write (default: -)")
    inputs.add_fabric(parser)
    inputs.add_assume(parser)


def _open(path: str) -> Topology:
    """A host that its evidence does not name is called after its file, or they would all be one host."""
    t = inputs.open_files([path])
    if len(t.hosts) == 1 and t.hosts[0].name == UNNAMED and not t.hosts[0].named and not t.world_size:
        return with_hosts(t, [t.hosts[0].replace(name=Path(path).name.partition(".")[0] or UNNAMED)])
    return t


def run(args: argparse.Namespace) -> None:
    inputs.assumptions(args)
    merged = merge(map(_open, with_progress(args.files, "reading")), inputs.fabric(args))
    merged = inputs.with_assumptions(merged, args)
    if merged.problems:
        inputs.emit(chunks(merged), inputs.partial_path(args.out))
        require_complete(merged, f"; what is there is in {inputs.partial_path(args.out)}")
    inputs.store(merged, args.out)
    if args.out != "-":
        say(f"wrote {args.out}: {counted(len(merged.hosts), 'host')}")
