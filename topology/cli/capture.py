"""`capture`: record all that detection reads."""

import argparse
import os
import shlex
import sys

from topology.cli.delivery import pipe_given_up_at
from topology.cli.messages import say
from topology.evidence.machine import probe
from topology.model.errors import TopologyError
from topology.model.files import write_file
from topology.system.anonymize import anonymize
from topology.system.capture import Recorder, pack_capture
from topology.system.deadline import DEFAULT_TIMEOUT_S, Deadline
from topology.system.live import LiveSystem

_RANDOM_KEY_BYTES = 32


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    add = parser.add_argument
    add("--out", required=True, metavar="F.tar.gz", help="the archive to write; - is standard output")
    add("--anonymize", action="store_true", help="replace names, addresses, serials, UUIDs and GUIDs")
    add("--key", metavar="SECRET", help="anonymize so that captures made with the same secret agree")
    add("--timeout", type=float, default=DEFAULT_TIMEOUT_S, metavar="S", help="for drivers (default: 120)")


def run(args: argparse.Namespace) -> None:
    """Probe this machine, and save every answer in an archive.

    A failing driver is recorded like any other answer, since that is when a capture is wanted.
    """
    if args.out == "-" and sys.stdout.isatty():
        raise TopologyError("a capture is an archive, not text; redirect the output, or name a file with --out")
    with LiveSystem(Deadline(args.timeout)) as system:
        recorder = Recorder(system)
        probe(recorder, "this machine")
    capture = recorder.capture
    if args.anonymize or args.key:
        key = os.fsencode(args.key) if args.key else os.urandom(_RANDOM_KEY_BYTES)
        capture = anonymize(capture, key)
    archive = pack_capture(capture)
    if args.out == "-":
        sys.stdout.buffer.write(archive)
    else:
        with pipe_given_up_at(Deadline(args.timeout), args.out):
            write_file(args.out, [archive])
        say(f"wrote {args.out}; `gputopo detect --from {shlex.quote(args.out)}` replays it")
