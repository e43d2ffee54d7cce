"""`detect`: describe this machine or, under a launcher, the whole job.

Most ranks of a job only wait for another rank of their host. So this module imports little, and `detecting` the rest.
"""

import argparse
import os
import signal
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from topology.cli import arguments, numbers
from topology.cluster.launchers import Launch, find_launch, sight
from topology.model.errors import IncompleteError
from topology.system.deadline import DEFAULT_TIMEOUT_S, Deadline

_GRACE_S = 0.4  # after SIGTERM; mpirun sends SIGKILL a second later
_GRACE_MEASURING_S = 0.8  # a dead rank shows only once it has missed a few beats
DEFAULT_BUDGET_S = 120
_OF_ONE_RANK = ("rank", "local_rank", "run")  # the arguments that may differ within a party


def _index(text: str) -> int:
    with suppress(ValueError):
        if int(text) >= 0:
            return int(text)
    raise argparse.ArgumentTypeError(f"must be a whole number from 0, not {text!r}")


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    add = parser.add_argument
    add("--out", default="-", metavar="F", help="the file to write; {rank} in it implies --solo (default: -)")
    add("--from", dest="evidence", nargs="+", action="extend", metavar="PATH", help="read evidence instead")
    add("--hostname", metavar="NAME", help="this host's name, and its whole identity")
    add("--format", choices=("gputopo", "paddle"), default="gputopo", help="what to write (default: gputopo)")
    add(
        "--timeout",
        type=numbers.seconds,
        default=DEFAULT_TIMEOUT_S,
        metavar="S",
        help="for drivers and ranks (default: 120)",
    )
    arguments.add_fabric(parser)
    arguments.add_assume(parser)
    add = parser.add_argument_group("measuring").add_argument
    add("--measure", action="store_true", help="also time the GPUs, links and collectives; needs torch or Paddle")
    add("--budget", type=numbers.seconds, metavar="S", help=f"the time for the readings (default: {DEFAULT_BUDGET_S})")
    add("--mesh", type=numbers.named_counts, metavar="AXES", help="time collectives along these axes, as in dp=4,tp=8")
    add = parser.add_argument_group("under a launcher").add_argument
    add("--solo", action="store_true", help="describe this rank alone, for a later `merge`")
    add("--rank", type=_index, metavar="N", help="this process's number in the job (default: the launcher's)")
    add("--world-size", type=_index, metavar="N", help="the number of processes; 1 ignores the launcher")
    add("--local-rank", "--local_rank", type=_index, metavar="N", help="this process's number on its host")
    add("--gather", choices=("auto", "torch", "paddle", "mpi", "dir"), default="auto", help="how ranks meet")
    add("--gather-dir", metavar="DIR", help="a directory that all hosts share (default: beside the output)")
    add("--job-id", metavar="ID", help="tells apart jobs that gather in one directory at once")
    add("--write-on", choices=("all", "first"), default="all", help="every host, or rank 0's alone")


@contextmanager
def stopped_by_signals(deadline: Deadline, measuring: bool) -> Iterator[None]:
    """Let SIGTERM bring the deadline forward. While measuring, Ctrl-C does so too, and takes effect afterwards.

    Launchers end the survivors of a dead rank by SIGTERM, and they should still say who is missing.
    """
    received = set()

    def stop(number: int, _: object) -> None:
        received.add(number)
        deadline.stop(_GRACE_MEASURING_S if measuring else _GRACE_S)

    numbers = (signal.SIGTERM, signal.SIGINT) if measuring else (signal.SIGTERM,)
    before = {number: signal.signal(number, stop) for number in numbers}
    if hasattr(signal, "pthread_sigmask"):
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])
    try:
        yield
    except IncompleteError:
        if signal.SIGINT in received:
            raise KeyboardInterrupt from None
        raise
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def run(args: argparse.Namespace) -> None:
    """Describe this process's host and, in a job, gather the other ranks' descriptions."""
    deadline = Deadline(args.timeout)
    args.solo = args.solo or "{rank}" in args.out
    launch, rank = _place(args)
    args.out = args.out.replace("{rank}", str(rank))
    if launch and launch.world_size > 1 and not args.solo:
        _run_in_job(args, launch, deadline)
        return
    from topology.cli.detecting import describe_alone

    describe_alone(args, launch, deadline)


def _run_in_job(args: argparse.Namespace, launch: Launch, deadline: Deadline) -> None:
    """Gather for this host's ranks, or wait for the one that does."""
    from topology.cluster.gather.party import Guest, Party, meet

    with ExitStack() as stack:
        party = Party()
        if _may_form_party(args, launch):
            shared = {name: value for name, value in vars(args).items() if name not in _OF_ONE_RANK}
            role = stack.enter_context(meet(launch, shared, deadline))
            if isinstance(role, Guest):
                with stopped_by_signals(deadline, measuring=False):
                    if role.attend(lambda: _own_document(args, launch, deadline)):
                        return
                signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])  # until it is ready to answer that again
                party = role.on_its_own()
            else:
                party = role

        from topology.cli.detecting import describe_job

        describe_job(args, launch, party, deadline)


def _own_document(args: argparse.Namespace, launch: Launch, deadline: Deadline) -> str:
    from topology.cli.detecting import document_for_speaker

    return document_for_speaker(args, launch, deadline)


def _may_form_party(args: argparse.Namespace, launch: Launch) -> bool:
    """Whether one rank can act for the others of its host. Measuring and MPI's start-up need every process."""
    from topology.cluster.gather.choice import choose_channel

    shares_host = (launch.local_size or 0) > 1 and launch.local_rank is not None
    if not shares_host or args.measure or args.evidence:
        return False
    is_named = bool(args.hostname or os.environ.get("GPUTOPO_HOSTNAME"))
    return choose_channel(args.gather, launch, is_named, has_folder=bool(args.gather_dir)) != "mpi"


def _place(args: argparse.Namespace) -> tuple[Launch | None, int]:
    """This process's place in its job, and the rank that names its file.

    With --solo, a rank of a job of unknown size waits for nobody, and describes its host as a lone process would.
    """
    if args.solo and args.world_size is None:
        seen = sight(os.environ)
        if seen is None:
            return None, args.rank or 0
        if not seen.values["world_size"]:
            return None, (seen.number("rank") or 0) if args.rank is None else args.rank
    launch = find_launch(os.environ, rank=args.rank, world_size=args.world_size, local_rank=args.local_rank)
    return launch, launch.rank if launch else 0
