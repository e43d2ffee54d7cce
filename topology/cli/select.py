"""`select`: take a part of a cluster."""

import argparse

from topology.cli import arguments, inputs
from topology.cli.messages import say
from topology.health.selection import select_with_reasons
from topology.render.plain import counted

_MOST_REASONS_SHOWN = 20


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    arguments.add_file(parser)
    add = parser.add_argument
    add("--hosts", action="append", metavar="LIST", help="the hosts to take, such as node[0-3,7] (default: all)")
    add("--exclude", action="append", metavar="LIST", help="hosts to leave out")
    add("--healthy", action="store_true", help="leave out each host in which `check` finds an error")
    add("--expect", metavar="FILE", help="with --healthy: hold every host to this sound or synthetic one")
    add("--out", default="-", metavar="F", help="the file to write (default: -)")


def run(args: argparse.Namespace) -> None:
    """Write the chosen part, and say why each unhealthy host was left out."""
    expect = inputs.open_files([args.expect]) if args.expect is not None else None
    t = inputs.subject(args)
    hosts, exclude = (None if lists is None else ",".join(lists) for lists in (args.hosts, args.exclude))
    part, errors = select_with_reasons(t, hosts, exclude, args.healthy, expect)
    for error in errors[:_MOST_REASONS_SHOWN]:
        device = f"{error.device}: " if error.device else ""
        say(f"left out {error.host}: {device}{error.evidence}")
    if len(errors) > _MOST_REASONS_SHOWN:
        say(f"left out {len(errors) - _MOST_REASONS_SHOWN} more, which `check` lists")
    inputs.store_if_complete(part, args.out)
    if args.out != "-":
        say(f"wrote {args.out}: {len(part.hosts)} of {counted(len(t.hosts), 'host')}")
