"""`export`: write another tool's format."""

import argparse
from typing import Any

from topology import export
from topology.cli import arguments, inputs
from topology.model.errors import TopologyError


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    arguments.add_file(parser)
    add = parser.add_argument
    add("--to", required=True, choices=export.FORMATS, metavar="FORMAT", help=", ".join(export.FORMATS))
    add("--out", metavar="F", help="the file to write, or for galvatron the folder (default: standard output)")
    add("--host", metavar="NAME", help="export this host alone")
    add("--remap", action="append", metavar="DEVICE=ADDRESS", help="for nccl-xml: a device's address in the guest")
    add("--effective", action="store_true", help="for Paddle: rates with which it gives our all-reduce times")
    add("--allow-incomplete", action="store_true", help="export although a GPU or a rank did not answer")


def run(args: argparse.Namespace) -> None:
    """Write the document, or one of its hosts, in the chosen format."""
    options = _options(args)
    t = inputs.subject(args)
    if args.host and "host" not in options:
        t = inputs.one_host(t, args.host)
    if args.to == "galvatron" and args.out not in (None, "-"):
        from topology.export import galvatron

        galvatron.write(t, args.out, allow_incomplete=args.allow_incomplete)
    else:
        inputs.emit(export.chunks(t, args.to, allow_incomplete=args.allow_incomplete, **options), args.out)


def _options(args: argparse.Namespace) -> dict[str, Any]:
    """What the flags ask of the chosen format."""
    options: dict[str, Any] = {}
    if args.remap:
        if args.to != "nccl-xml":
            raise TopologyError("--remap goes with --to nccl-xml")
        options["remap"] = _addresses_by_device(args.remap)
    if args.effective:
        if not args.to.startswith("paddle"):
            raise TopologyError("--effective goes with --to paddle, paddle-config or paddle-machine")
        options["effective"] = True
    if args.to == "paddle-config":
        options["path"] = args.out
    if args.to == "paddle-machine" and args.host:
        options["host"] = args.host  # so that its devices keep their ranks in the job
    return options


def _addresses_by_device(pairs: list[str]) -> dict[str, str]:
    """Split each DEVICE=ADDRESS. The export checks both halves."""
    addresses = {}
    for pair in pairs:
        device, _, address = pair.partition("=")
        addresses[device] = address
    return addresses
