"""What commands share: opening a FILE, assumptions and a fabric, and writing a result."""

import argparse
import json
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, TypeVar

from topology.cli.messages import with_progress
from topology.model.document import Topology, assemble, require_complete
from topology.model.errors import TopologyError, warn
from topology.model.files import is_stream, read_file, write_file
from topology.model.host import Process
from topology.model.ranks import device_id
from topology.model.storage import MAX_DOCUMENT_BYTES, chunks, is_document, loads

if TYPE_CHECKING:
    from topology.model.fabric import Fabric

_T = TypeVar("_T")
_MOST_PROBLEMS_SHOWN = 5
_INCOMPLETE_STATUS = 3


def assumptions(args: argparse.Namespace) -> dict[str, Any]:
    """The values of --assume by their keys.

    They are checked at once, so that a typing error does not cost a whole gathering.
    """
    facts = {}
    for pair in args.assume:
        if "=" not in pair:
            raise TopologyError(f"--assume takes KEY=VALUE, not {pair!r}")
        key, value = pair.split("=", 1)
        facts[key] = value
    if facts:
        from topology.cluster.assumptions import parse_assumptions

        parse_assumptions(facts)
    return facts


def with_assumptions(t: Topology, args: argparse.Namespace) -> Topology:
    """The document with its gaps filled from --assume."""
    if not args.assume:
        return t
    from topology.cluster.assumptions import assume

    return assume(t, **assumptions(args))


def fabric(args: argparse.Namespace) -> "Fabric | None":
    """The fabric that --fabric describes, if it was given."""
    if not args.fabric:
        return None
    from topology.sources.fabric import read_fabric

    return read_fabric(*args.fabric)


def reading_progress(items: Sequence[_T]) -> Iterator[_T]:
    """The items, with a count on a terminal of how many have been read."""
    return with_progress(items, "reading")


def open_files(paths: Sequence[str]) -> Topology:
    """Open a document, or the evidence about one host or many. With no path, detect this machine."""
    if not paths:
        from topology.host.detection import discover

        return discover()
    content = None
    if len(paths) == 1 and not os.path.isdir(paths[0]):
        content = read_file(paths[0], MAX_DOCUMENT_BYTES)  # read once, since it may be a pipe
        if is_document(content):
            return loads(content, paths[0])

    # Only now, since a document needs none of the readers.
    from topology.cluster.reading import host_or_cluster
    from topology.evidence.pieces import Piece

    return host_or_cluster([Piece.named(path, content) for path in paths], reading_progress)


def subject(args: argparse.Namespace) -> Topology:
    """What a reporting command is about: its FILE or this machine, with the assumptions applied."""
    assumptions(args)  # a bad one is refused before anything is read
    for path in args.files:
        if partial := newer_partial(path):
            warn(f"{path} is out of date: a later run was incomplete, and left {partial}")
    return with_assumptions(open_files(args.files), args)


def one_host(t: Topology, name: str) -> Topology:
    """A document of one host, in which the GPUs in use have no launcher ranks."""
    devices = tuple(device_id(rank.gpu, rank.partition) for rank in t.ranks if rank.host == name)
    host = t.host(name).replace(processes=(Process(devices=devices),))
    return assemble([host])


def status_of(t: Topology) -> int:
    """The exit status of a command that has reported on a document: 3, with warnings, if that was incomplete."""
    for problem in t.problems[:_MOST_PROBLEMS_SHOWN]:
        warn(f"incomplete: {problem}")
    return _INCOMPLETE_STATUS if t.problems else 0


def emit(pieces: Iterable[str], out: str | None) -> None:
    """Write text to a file, or to standard output if `out` is None or "-"."""
    if out is None or out == "-":
        sys.stdout.writelines(pieces)
        sys.stdout.flush()
    else:
        write_file(out, pieces)


def emit_json(value: object) -> None:
    """Print a value as JSON."""
    print(json.dumps(value, indent=1))


def partial_path(out: str) -> str:
    """Where an incomplete result goes in place of `out`. Standard output and its like stay as they are."""
    return out if is_stream(out) else f"{out}.partial"


def newer_partial(path: str) -> str | None:
    """The partial file beside a document, if a later run has failed to replace the document."""
    partial = f"{path}.partial"
    with suppress(OSError):
        if os.path.isfile(path) and os.path.getmtime(partial) >= os.path.getmtime(path):
            return partial
    return None


def store(t: Topology, out: str, to: str = "gputopo") -> None:
    """Write a complete result. A `.partial` file of an earlier run would now mislead, and goes."""
    if to == "gputopo":
        emit(chunks(t), out)
    else:
        from topology import export

        emit(export.chunks(t, to, allow_incomplete=True), out)
    if not is_stream(out):
        with suppress(OSError):
            os.unlink(partial_path(out))


def store_if_complete(t: Topology, out: str) -> None:
    """Write a result. An incomplete one goes to the partial file, and is an error."""
    if t.problems:
        emit(chunks(t), partial_path(out))
        require_complete(t, f"; what is there is in {partial_path(out)}")
    store(t, out)
