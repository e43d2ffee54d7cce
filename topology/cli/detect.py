"""`detect`: describe this machine or, under a launcher, the whole job."""

import argparse
import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from topology.cli import delivery, inputs, numbers
from topology.cli.messages import Status
from topology.cluster.launchers import Launch, as_rank, find_launch, sight
from topology.host.build import View
from topology.host.detection import view_from, view_of
from topology.model.document import Topology, require_complete
from topology.model.errors import IncompleteError, TopologyError
from topology.model.files import is_stream
from topology.system.deadline import DEFAULT_TIMEOUT_S, Deadline
from topology.system.live import LiveSystem

# The part of the time-out that drivers may use. The rest is for telling the other ranks that one hung.
_PROBE_SHARE_ALONE = 0.9
_PROBE_SHARE_IN_JOB = 0.6
_GRACE_S = 0.4  # after SIGTERM; mpirun sends SIGKILL a second later
_GRACE_MEASURING_S = 0.8  # a dead rank shows only once it has missed a few beats
_DEFAULT_BUDGET_S = 120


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
    inputs.add_fabric(parser)
    inputs.add_assume(parser)
    add = parser.add_argument_group("measuring").add_argument
    add("--measure", action="store_true", help="also time the GPUs, links and collectives; needs torch or Paddle")
    add("--budget", type=numbers.seconds, metavar="S", help=f"the time for the readings (default: {_DEFAULT_BUDGET_S})")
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
def _stopped_by_signals(deadline: Deadline, measuring: bool) -> Iterator[None]:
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
    gathering = launch if launch and launch.world_size > 1 and not args.solo else None
    _check_arguments(args, leads=not gathering or gathering.rank == 0)
    with _stopped_by_signals(deadline, args.measure):
        probe_deadline = deadline.share(_PROBE_SHARE_IN_JOB if gathering else _PROBE_SHARE_ALONE)
        own = as_rank(_view(args, probe_deadline), launch)
        if gathering:
            _gather(args, gathering, own, deadline)
            return
        result = _finish(args, [own])
        if args.measure:
            from topology.cli.measuring import measure_alone

            result = measure_alone(args, result, deadline)
        if any(host.problems for host in result.hosts):
            delivery.keep(result, args)
            require_complete(result.replace(world_size=None))  # the other ranks were not asked for
        if not is_stream(args.out):
            delivery.write(result, args, deadline)
            return
    delivery.write(result, args, deadline)  # a pager may take its time, and so SIGTERM must end the process as usual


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


def _check_arguments(args: argparse.Namespace, leads: bool) -> None:
    """Refuse now what would otherwise fail after all the waiting. `leads` says that this process will merge."""
    inputs.assumptions(args)
    if not args.measure and (args.budget or args.mesh):
        raise TopologyError(f"{'--budget' if args.budget else '--mesh'} needs --measure")
    args.budget = args.budget or _DEFAULT_BUDGET_S
    if leads and args.fabric and not os.path.exists(args.fabric):
        raise TopologyError(f"cannot read {args.fabric}: No such file or directory")
    may_write = leads or args.write_on == "all"
    if may_write and not os.path.isdir(os.path.dirname(args.out) or "."):
        raise TopologyError(f"cannot write {args.out}: No such file or directory")


def _view(args: argparse.Namespace, deadline: Deadline) -> View:
    """This host, from the evidence that --from names or else from the machine itself."""
    if args.evidence:
        return view_from(*args.evidence, hostname=args.hostname or os.environ.get("GPUTOPO_HOSTNAME"))
    with LiveSystem(deadline) as system:
        return view_of(system, args.hostname)


def _finish(args: argparse.Namespace, documents: list[Topology]) -> Topology:
    """The documents as one, with the fabric and the assumptions."""
    if len(documents) == 1 and not args.fabric:
        return inputs.with_assumptions(documents[0], args)
    from topology.cluster.merge import merge

    return inputs.with_assumptions(merge(documents, inputs.fabric(args)), args)


def _gathering_name(args: argparse.Namespace, channel: str) -> str:
    """What tells this gathering from others in the same folder. It must be the same on every rank."""
    if args.job_id:
        return str(args.job_id)
    if channel == "dir" and not args.gather_dir:  # the ranks meet beside the output
        return str(os.path.basename(args.out))
    return ""


def _gather(args: argparse.Namespace, launch: Launch, own: Topology, deadline: Deadline) -> None:
    """Take part in the job's gathering, until this rank's file is written."""
    from topology.cluster.gather.channels import choose_channel, gather
    from topology.cluster.gather.job import Job, digest

    (host,) = own.hosts
    one_file = args.write_on == "first" or args.out == "-"
    channel = choose_channel(args.gather, launch, host.named, has_folder=bool(args.gather_dir))
    pod = launch.rank if launch.whole_node else None  # two pods on one host have a disk each
    sequel = None
    if args.measure:
        from topology.cli.measuring import request

        sequel = request(args, launch)
    job = Job(
        launch,
        own,
        destination="" if one_file else digest(host.name, host.boot_id, pod, os.path.abspath(args.out)),
        finish=lambda documents: _finish(args, documents),
        deliver=lambda result: delivery.deliver(result, args, deadline),
        deadline=deadline,
        unique=launch.has_job_id or bool(args.job_id) or channel != "dir",
        has_deputy=not one_file and not is_stream(args.out),
        sequel=sequel,
    )
    beside_output = "." if is_stream(args.out) else os.path.dirname(args.out)
    folder = Path(args.gather_dir or beside_output)
    name = _gathering_name(args, channel)
    try:
        with Status(in_logs=True) as status:
            gather(
                job,
                channel,
                folder,
                name,
                keep=lambda result: delivery.keep(result, args),
                tick=status.update,
            )
    except IncompleteError as error:
        own_problems = [str(problem) for problem in host.problems if problem.message not in str(error)]
        raise IncompleteError("; ".join((str(error), *own_problems))) from None
