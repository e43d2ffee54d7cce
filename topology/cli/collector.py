"""`collector`: print the shell script that collects evidence from a host that lacks gputopo."""

import argparse

from topology.cli import inputs
from topology.evidence.collector import DEFAULT_TOOL_TIMEOUT_S, script
from topology.model.errors import TopologyError

_LONGEST_TIMEOUT_S = 86_400


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    parser.add_argument(
        "--timeout",
        type=float,
        default=DEFAULT_TOOL_TIMEOUT_S,
        metavar="S",
        help="how long the script waits for each tool (default: %(default)s)",
    )


def run(args: argparse.Namespace) -> None:
    """Print the script."""
    if not 0 < args.timeout <= _LONGEST_TIMEOUT_S:
        raise TopologyError(f"--timeout takes seconds above 0 and up to {_LONGEST_TIMEOUT_S:,}, not {args.timeout:g}")
    inputs.emit([script(args.timeout)], None)
