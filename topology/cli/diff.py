"""`diff`: what changed between two documents. It exits with 1 if anything did."""

import argparse

from topology.cli import inputs
from topology.health.diff import diff
from topology.model.names import printable


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("before", metavar="A", help="a document, or evidence about one host")
    parser.add_argument("after", metavar="B", nargs="?", help="the same (default: this machine)")
    inputs.add_assume(parser)
    inputs.add_json(parser)


def run(args: argparse.Namespace) -> int:
    sides = ([args.before], [args.after] if args.after else [])
    changes = diff(*(inputs.with_assumptions(inputs.open_files(paths), args) for paths in sides))
    if args.json:
        inputs.emit_json([change._asdict() for change in changes])
    else:
        print("\n".join(map(printable, changes)) or "no differences")
    return int(bool(changes))
