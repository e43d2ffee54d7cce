"""`export`: write another tool's format."""

import argparse

from topology import export
from topology.cli import inputs


def configure(parser: argparse.ArgumentParser) -> None:
    inputs.add_file(parser)
    add = parser.add_argument
    add("--to", required=True, choices=export.FORMATS, metavar="FORMAT", help=", ".join(export.FORMATS))
    add("--out", metavar="F", help="the file to write (default: standard output)")
    add("--host", metavar="NAME", help="export this host alone")
    add("--allow-incomplete", action="store_true", help="export although a GPU or a rank did not answer")


def run(args: argparse.Namespace) -> None:
    t = inputs.subject(args)
    if args.host:
        t = inputs.one_host(t, args.host)
    inputs.emit(export.chunks(t, args.to, allow_incomplete=args.allow_incomplete), args.out)
