"""`capture`: record all that detection reads."""

import argparse
import os

from topology.cli.messages import say
from topology.evidence.machine import probe
from topology.system.anonymize import anonymize
from topology.system.capture import Recorder, save_capture
from topology.system.deadline import DEFAULT_TIMEOUT_S, Deadline
from topology.system.live import LiveSystem

_RANDOM_KEY_BYTES = 32


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    add = parser.add_argument
    add("--out", required=True, metavar="F.tar.gz", help="the archive to write")
    add("--anonymize", action="store_true", help="replace names, addresses, serials, UUIDs and GUIDs")
    add("--key", metavar="SECRET", help="anonymize so that captures made with the same secret agree")
    add("--timeout", type=float, default=DEFAULT_TIMEOUT_S, metavar="S", help="for drivers (default: 120)")


def run(args: argparse.Namespace) -> None:
    """Probe this machine, and save every answer in an archive.

    A failing driver is recorded like any other answer, since that is when a capture is wanted.
    """
    with LiveSystem(Deadline(args.timeout)) as system:
        recorder = Recorder(system)
        probe(recorder, "this machine")
    capture = recorder.capture
    if args.anonymize or args.key:
        key = args.key.encode() if args.key else os.urandom(_RANDOM_KEY_BYTES)
        capture = anonymize(capture, key)
    save_capture(capture, args.out)
    say(f"wrote {args.out}; `gputopo detect --from {args.out}` replays it")
