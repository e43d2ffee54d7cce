"""The work of `detect`: probing this host, gathering the job's, and writing the result."""

import argparse
import os
from pathlib import Path
from typing import TYPE_CHECKING

from topology.cli import delivery, inputs
from topology.cli.detect import DEFAULT_BUDGET_S, stopped_by_signals
from topology.cli.messages import Status
from topology.cluster.launchers import Launch
from topology.cluster.launchers.owning import as_rank, as_ranks
from topology.host.build import View
from topology.host.detection import view_from, view_of
from topology.model.document import Topology, require_complete
from topology.model.errors import IncompleteError, TopologyError
from topology.model.files import is_stream
from topology.model.storage import dumps, loads
from topology.system.deadline import Deadline
from topology.system.live import LiveSystem

if TYPE_CHECKING:
    from topology.cluster.gather.party import Party

# The part of the time-out that drivers may use. The rest is for telling the other ranks that one hung.
_PROBE_SHARE_ALONE = 0.9
_PROBE_SHARE_IN_JOB = 0.6
_SHARE_FOR_GUESTS = 0.7  # which began to probe at the same time


def describe_job(args: argparse.Namespace, launch: Launch, party: "Party", deadline: Deadline) -> None:
    """Describe this process's host, and gather the job's for the ranks of its party."""
    args.own_ranks = []
    with stopped_by_signals(deadline, args.measure):
        party.admit()
        _check_arguments(args, leads=launch.rank == 0)
        _gather(args, launch, party, deadline)


def describe_alone(args: argparse.Namespace, launch: Launch | None, deadline: Deadline) -> None:
    """Describe this process's host, and wait for no other rank."""
    args.own_ranks = []
    with stopped_by_signals(deadline, args.measure):
        _check_arguments(args, leads=True)
        result = _finish(args, [as_rank(_view(args, deadline.share(_PROBE_SHARE_ALONE)), launch)])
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


def document_for_speaker(args: argparse.Namespace, launch: Launch, deadline: Deadline) -> str:
    """The document of a rank that may see other devices than its party's speaker does."""
    return dumps(as_rank(_view(args, deadline.share(_PROBE_SHARE_IN_JOB)), launch))


def _document_of(party: "Party", args: argparse.Namespace, launch: Launch, deadline: Deadline) -> Topology:
    """This host with all the party's ranks. Those that see what this one sees share its detection."""
    for_guests = deadline.share(_SHARE_FOR_GUESTS)
    view = _view(args, deadline.share(_PROBE_SHARE_IN_JOB))
    own = as_ranks(view, [launch, *party.alike(launch)])
    others = [loads(content.encode(), "another rank's description") for content in party.documents(for_guests)]
    if not others:
        return own
    from topology.cluster.merge import merge

    return merge([own, *others])


def _check_arguments(args: argparse.Namespace, leads: bool) -> None:
    """Refuse now what would otherwise fail after all the waiting. `leads` says that this process will merge."""
    inputs.assumptions(args)
    if not args.measure and (args.budget or args.mesh):
        raise TopologyError(f"{'--budget' if args.budget else '--mesh'} needs --measure")
    args.budget = args.budget or DEFAULT_BUDGET_S
    for part in args.fabric or ():
        if leads and not os.path.exists(part):
            raise TopologyError(f"cannot read {part}: No such file or directory")
    may_write = leads or args.write_on == "all"
    if may_write and not os.path.isdir(os.path.dirname(args.out) or "."):
        raise TopologyError(f"cannot write {args.out}: No such file or directory")
    if may_write and args.out != "-" and os.path.isdir(args.out):
        raise TopologyError(f"cannot write {args.out}: Is a directory")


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


def _gather(args: argparse.Namespace, launch: Launch, party: "Party", deadline: Deadline) -> None:
    """Take part in the job's gathering, until this rank's file is written."""
    from topology.cluster.gather.channels import gather
    from topology.cluster.gather.choice import choose_channel
    from topology.cluster.gather.job import Job, digest

    own = _document_of(party, args, launch, deadline)
    nonces = party.nonces(launch)
    args.own_ranks = sorted(nonces)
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
        nonces,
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
                party,
                keep=lambda result: delivery.keep(result, args),
                tick=status.update,
            )
    except IncompleteError as error:
        own_problems = [str(problem) for problem in host.problems if problem.message not in str(error)]
        raise IncompleteError("; ".join((str(error), *own_problems))) from None
