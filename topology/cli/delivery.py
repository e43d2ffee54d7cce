"""Writing the result of `detect`, or what was learnt where there is none, without outlasting its time."""

import argparse
import errno
import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from topology.cli import inputs
from topology.cli.messages import say
from topology.model.document import Topology
from topology.model.errors import MissingFigureError, TopologyError
from topology.model.files import is_stream
from topology.model.storage import chunks
from topology.render.plain import counted
from topology.system.deadline import Deadline

_LOOK_EVERY_S = 0.1
_PIPE_SHARE = 0.9  # of the time that is left; the rest is for writing the partial file instead


def keep(result: Topology, args: argparse.Namespace) -> None:
    """Write an incomplete result to the partial file. Failing to must not hide the failure that it is about."""
    target = inputs.partial_path(args.out)
    ranks: list[int | None] = []
    for host in result.hosts:
        ranks.extend(process.rank for process in host.processes)
    has_only_own_ranks = bool(ranks) and 0 not in ranks and set(ranks) == set(args.own_ranks)
    if has_only_own_ranks and not is_stream(target) and os.path.exists(target):
        target += f".rank{args.own_ranks[0]}"  # a rank that came after all had left knows less than they wrote
    try:
        inputs.emit(chunks(result), target)
    except TopologyError as error:
        say(str(error))
    else:
        say(f"what was learnt is in {'the output' if target == '-' else target}")


def write(result: Topology, args: argparse.Namespace, deadline: Deadline) -> None:
    """Write a complete result. If it lacks a figure for its format, or no one reads its pipe, it is kept instead."""
    try:
        with pipe_given_up_at(deadline.share(_PIPE_SHARE), args.out):
            inputs.store(result, args.out, args.format)
    except TopologyError as error:
        is_worth_keeping = isinstance(error, MissingFigureError) or bool(result.measurements)
        if _is_named_pipe(args.out) or (is_worth_keeping and not is_stream(args.out)):
            keep(result, args)  # `export` can then finish the work, without another run of the job
        raise
    for measurement in result.measurements:
        for note in measurement.notes:
            say(note)
    if args.out != "-":
        gpus = sum(len(host.layout.gpus) for host in result.hosts)
        say(f"wrote {args.out}: {counted(len(result.hosts), 'host')}, {counted(gpus, 'GPU')}")


def deliver(result: Topology, args: argparse.Namespace, deadline: Deadline) -> None:
    """Write a gathered result to the file that it belongs in."""
    if result.problems:
        keep(result, args)
    else:
        write(result, args, deadline)


def _is_named_pipe(path: str) -> bool:
    return not is_stream(path) and os.path.exists(path) and Path(path).is_fifo()


@contextmanager
def pipe_given_up_at(deadline: Deadline, path: str) -> Iterator[None]:
    """If the path is a named pipe, make opening or writing it fail at the deadline. Both would wait for ever."""
    if not _is_named_pipe(path):
        yield
        return

    def look(*_: object) -> None:
        if not deadline.remaining_s:
            signal.setitimer(signal.ITIMER_REAL, 0)
            raise TimeoutError(errno.ETIMEDOUT, "no program read from this pipe in time")

    before = signal.signal(signal.SIGALRM, look)
    signal.setitimer(signal.ITIMER_REAL, _LOOK_EVERY_S, _LOOK_EVERY_S)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)
