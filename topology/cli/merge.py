"""`merge`: join documents, or the evidence of many hosts."""

import argparse

from topology.cli import arguments, inputs
from topology.cli.messages import say
from topology.cluster.reading import merge_files
from topology.render.plain import counted


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    parser.add_argument(
        "files", nargs="+", metavar="FILE", help="documents, a parallel shell's output, or the evidence of each host"
    )
    parser.add_argument("--out", default="-", metavar="F", help="the file to write (default: -)")
    arguments.add_fabric(parser)
    arguments.add_assume(parser)


def run(args: argparse.Namespace) -> None:
    """Merge the files and write the result. An incomplete one goes to the partial file, and is an error."""
    inputs.assumptions(args)  # refuse bad ones before the work
    merged = merge_files(args.files, inputs.fabric(args), inputs.reading_progress)
    merged = inputs.with_assumptions(merged, args)
    inputs.store_if_complete(merged, args.out)
    if args.out != "-":
        say(f"wrote {args.out}: {counted(len(merged.hosts), 'host')}")
