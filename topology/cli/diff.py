"""`diff`: what changed between two documents. It exits with 1 if anything did."""

import argparse

from topology.cli import arguments, inputs
from topology.health.diff import diff
from topology.model.names import printable


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    parser.add_argument("before", metavar="A", help="a document, or evidence about one host")
    parser.add_argument("after", metavar="B", nargs="?", help="the same (default: this machine)")
    arguments.add_assume(parser)
    arguments.add_json(parser)


def run(args: argparse.Namespace) -> int:
    """Print the changes, and return 1 if there are any."""
    before = inputs.with_assumptions(inputs.open_files([args.before]), args)
    after = inputs.with_assumptions(inputs.open_files([args.after] if args.after else []), args)
    changes = diff(before, after)
    if args.json:
        inputs.emit_json([change._asdict() for change in changes])
    elif changes:
        for change in changes:
            print(printable(change))
    else:
        print("no differences")
    return 1 if changes else 0
