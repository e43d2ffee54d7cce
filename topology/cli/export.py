"""`export`: write another tool's format."""

import argparse

from topology import export
from topology.cli import inputs
from topology.model.errors import TopologyError


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    inputs.add_file(parser)
    add = parser.add_argument
    add("--to", required=True, choices=export.FORMATS, metavar="FORMAT", help=", ".join(export.FORMATS))
    add("--out", metavar="F", help="the file to write (default: standard output)")
    add("--host", metavar="NAME", help="export this host alone")
    add("--remap", action="append", metavar="DEVICE=ADDRESS", help="for nccl-xml: a device's address in the guest")
    add("--allow-incomplete", action="store_true", help="export although a GPU or a rank did not answer")


def run(args: argparse.Namespace) -> None:
    """Write the document, or one of its hosts, in the chosen format."""
    t = inputs.subject(args)
    if args.host:
        t = inputs.one_host(t, args.host)
    options = {}
    if args.remap:
        if args.to != "nccl-xml":
            raise TopologyError("--remap goes with --to nccl-xml")
        options["remap"] = _addresses_by_device(args.remap)
    pieces = export.chunks(t, args.to, allow_incomplete=args.allow_incomplete, **options)
    inputs.emit(pieces, args.out)


def _addresses_by_device(pairs: list[str]) -> dict[str, str]:
    """Split each DEVICE=ADDRESS. The export checks both halves."""
    addresses = {}
    for pair in pairs:
        device, _, address = pair.partition("=")
        addresses[device] = address
    return addresses
