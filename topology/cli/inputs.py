"""What commands share: taking a FILE, assumptions and a fabric, and writing a result."""

import argparse
import json
import os
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from topology.model.document import Topology, assemble
from topology.model.errors import TopologyError, warn
from topology.model.files import read_file, write_file
from topology.model.host import Process
from topology.model.ranks import device_id
from topology.model.remedies import assumption_keys
from topology.model.storage import MAX_DOCUMENT_BYTES, chunks, is_document, loads

if TYPE_CHECKING:
    from topology.model.fabric import Fabric


def add_file(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "files",
        nargs="*",
        metavar="FILE",
        help="a document, or evidence about one host; - is standard input (default: this machine)",
    )
    add_assume(parser)


def add_assume(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--assume",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help=f"fill in what is unknown: {', '.join(assumption_keys())}; may be repeated",
    )


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")


def add_fabric(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--fabric", action="append", metavar="F", help="ibnetdiscover output, Slurm's topology, or Kubernetes nodes"
    )


def assumptions(args: argparse.Namespace) -> dict[str, Any]:
    """Checked at once, so that a typing error does not cost a whole gathering."""
    if malformed := [pair for pair in args.assume if "=" not in pair]:
        raise TopologyError(f"--assume takes KEY=VALUE, not {malformed[0]!r}")
    facts = dict(pair.split("=", 1) for pair in args.assume)
    if facts:
        from topology.cluster.assumptions import parse_assumptions

        parse_assumptions(facts)
    return facts


def with_assumptions(t: Topology, args: argparse.Namespace) -> Topology:
    if not args.assume:
        return t
    from topology.cluster.assumptions import assume

    return assume(t, **assumptions(args))


def fabric(args: argparse.Namespace) -> "Fabric | None":
    if not args.fabric:
        return None
    if args.fabric[1:]:
        raise TopologyError("--fabric takes one description; a document has one fabric")
    from topology.sources.fabric import read_fabric

    return read_fabric(args.fabric[0])


def open_files(paths: Sequence[str]) -> Topology:
    """A document, the host that evidence describes, or with no path this machine."""
    content = None
    if len(paths) == 1 and not os.path.isdir(paths[0]):
        content = read_file(paths[0], MAX_DOCUMENT_BYTES)  # read once, since it may be a pipe
        if is_document(content):
            return loads(content, paths[0])

    from topology.host import detection

    if content is not None:
        return assemble([detection.view_in(content, "standard input" if paths[0] == "-" else paths[0]).host])
    return detection.read(*paths) if paths else detection.discover()


def subject(args: argparse.Namespace) -> Topology:
    """What a reporting command is about."""
    assumptions(args)
    return with_assumptions(open_files(args.files), args)


def one_host(t: Topology, name: str) -> Topology:
    """A document of one host, in which the GPUs in use have no launcher ranks."""
    devices = [device_id(r.gpu, r.partition) for r in t.ranks if r.host == name]
    return assemble([t.host(name).replace(processes=(Process(devices=tuple(devices)),))])


def status_of(t: Topology) -> int:
    """For a command that has reported on a document: 3, with a warning, if that was incomplete."""
    for problem in t.problems[:5]:
        warn(f"incomplete: {problem}")
    return 3 if t.problems else 0


def emit(pieces: Iterable[str], out: str | None) -> None:
    if out in (None, "-"):
        sys.stdout.writelines(pieces)
        sys.stdout.flush()
    else:
        write_file(out or "", pieces)


def emit_json(value: object) -> None:
    print(json.dumps(value, indent=1))


def partial_path(out: str) -> str:
    return out if out == "-" else f"{out}.partial"


def store(t: Topology, out: str, to: str = "gputopo") -> None:
    """Write a complete result. A `.partial` file of an earlier run would now mislead, and goes."""
    from topology import export

    emit(chunks(t) if to == "gputopo" else export.chunks(t, to, allow_incomplete=True), out)
    if out != "-":
        with suppress(OSError):
            os.unlink(partial_path(out))
