"""The commands. Each is a module with `configure(parser)` and `run(args)`, imported only when it is used."""

import argparse
import gc
import os
import signal
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from types import ModuleType
from typing import NoReturn

from topology.cli.examples import OVERVIEW, examples_of
from topology.cli.messages import say
from topology.model.errors import IncompleteError, TopologyError, TopologyWarning

COMMANDS = {
    "detect": "describe this machine, or the whole job that it is a rank of",
    "capture": "record all that detection reads, to replay elsewhere",
    "collector": "print a shell script that collects evidence from hosts that lack gputopo",
    "merge": "join documents, or the evidence of many hosts, into one",
    "select": "take a part of a cluster: some hosts, all but some, or the healthy ones",
    "synth": "describe a cluster that you do not own yet",
    "show": "summarise a machine or a cluster",
    "specs": "print the sheet of each host and GPU, or of a GPU model",
    "cost": "predict the time of a collective or a matmul",
    "calibrate": "correct the predictions with nccl-tests logs",
    "place": "order the ranks of a mesh so that the busiest axis gets the best links",
    "check": "find lost GPUs, links that are down and hosts that differ",
    "diff": "say what changed between two documents",
    "bind": "print a rank's GPU, CPUs and NICs, or run a command bound to them",
    "export": "write another tool's format",
    "schema": "print the document's JSON Schema",
}

# Exit statuses. The last two are what a shell gives for a process that SIGINT or SIGPIPE ended.
BAD_INPUT = 2
INCOMPLETE = 3
OUR_BUG = 4
INTERRUPTED = 130
BROKEN_PIPE = 141


class _Version(argparse.Action):
    """--version, which looks the version up only when it is asked for, since that is slow."""

    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version

        print(f"gputopo {version('gputopo')}")
        parser.exit()


def _parser(chosen: str | None) -> argparse.ArgumentParser:
    """The parser of the chosen command. Without one, it lists them all."""
    # No abbreviations: each would be a flag that could never be taken back.
    parser = argparse.ArgumentParser(
        prog="gputopo",
        description="What a GPU cluster really is.",
        epilog=OVERVIEW,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="print the version")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name in [chosen] if chosen and chosen in COMMANDS else COMMANDS:
        summary = COMMANDS[name]
        command = commands.add_parser(
            name,
            help=summary,
            description=f"{summary[0].upper()}{summary[1:]}.",
            epilog=examples_of(name),
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )
        if name == chosen:
            module = import_module(f"{__name__}.{name}")
            module.configure(command)
            command.set_defaults(run=module.run)
    return parser


def _command_first(arguments: Sequence[str] | None) -> list[str]:
    """The command line, of this process by default, starting with the command.

    DeepSpeed's launcher and torch's old one put a local rank before all of a program's own arguments.
    """
    words = list(sys.argv[1:] if arguments is None else arguments)
    if len(words) < 2 or not words[0].startswith(("--local_rank=", "--local-rank=")):
        return words
    flag, command, *rest = words
    return [command, flag, *rest] if command in ("detect", "bind") else [command, *rest]


def _parse(words: list[str]) -> argparse.Namespace:
    command = words[0] if words else None
    rest: list[str] = []
    if command == "bind" and "--" in words:  # what follows is another program's
        separator = words.index("--")
        rest = words[separator + 1 :]
        words = words[:separator]
    return _parser(command).parse_args(words, argparse.Namespace(rest=rest))


@contextmanager
def _warnings_as_messages() -> Iterator[None]:
    """Print each of our own warnings once, and none of other libraries."""
    said: set[str] = set()

    def show_warning(message: object, category: type, *_: object) -> None:
        if category is TopologyWarning and str(message) not in said:
            said.add(str(message))
            say(f"warning: {message}")

    with warnings.catch_warnings():
        warnings.simplefilter("always", TopologyWarning)
        warnings.showwarning = show_warning  # type: ignore[assignment]
        yield


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status."""
    args = _parse(_command_first(arguments))
    try:
        with _warnings_as_messages():
            status: int | None = args.run(args)
        sys.stdout.flush()
        return status or 0
    except TopologyError as error:
        say(str(error))
        return INCOMPLETE if isinstance(error, IncompleteError) else BAD_INPUT
    except KeyboardInterrupt:
        return INTERRUPTED
    except OSError as error:
        if error.filename:  # failures with files should have become TopologyErrors; the rest are standard output's
            return _report_bug()
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or leaving would fail to flush again
        if isinstance(error, BrokenPipeError):
            return BROKEN_PIPE
        say(f"cannot write the result: {error.strerror}")
        return BAD_INPUT
    except Exception:
        return _report_bug()


def _report_bug() -> int:
    import traceback

    traceback.print_exc()
    say("this is a bug in gputopo; please report it, with the input or the result of `gputopo capture`")
    return OUR_BUG


def _without_pydantic_plugins() -> None:
    """Keep pydantic from looking for plug-ins, which takes a twentieth of `detect`'s time even if they are disabled."""
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    loader = ModuleType("pydantic.plugin._loader")
    vars(loader)["get_plugins"] = tuple
    sys.modules.setdefault(loader.__name__, loader)


def run(arguments: Sequence[str] | None = None) -> NoReturn:
    """The process's entry point."""
    arguments = _command_first(arguments)
    if arguments and arguments[0] == "detect":
        if hasattr(signal, "pthread_sigmask"):
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])  # until detect is ready to answer it
        _without_pydantic_plugins()
    gc.set_threshold(500_000)  # most of a short run is imports, which leave no garbage
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="replace")
    status = main(arguments)
    if "detect" in arguments[:1]:
        sys.stderr.flush()
        os._exit(status)  # its output is flushed, and taking the interpreter apart would add a twentieth to its time
    gc.freeze()  # nor is there any point in a last collection
    sys.exit(status)
