"""Measuring from a process that has its document already: a running program's rank, or `detect` on one host."""

import math
from collections.abc import Callable, Iterable, Mapping
from numbers import Real
from typing import Any

from topology.cluster.gather.collective import share_invitation
from topology.cluster.gather.job import Progress
from topology.cluster.gather.running import find_group
from topology.cluster.gather.watchdog import State, supervise
from topology.measuring.groups import given_groups
from topology.measuring.probing.run import Measuring
from topology.model.document import Topology, with_problem
from topology.model.errors import TopologyError, warn
from topology.model.storage import loads
from topology.system.deadline import DEFAULT_TIMEOUT_S, Deadline


def measure(
    t: Topology,
    group: Any = None,
    *,
    budget_s: float = 120,
    groups: Iterable[Iterable[int]] | Mapping[str, Iterable[Iterable[int]]] | None = None,
) -> Topology:
    """Time the GPUs, links and collectives of a running job. Every rank of the group must call it.

    The readings are taken by child processes with groups of their own, so a probe that hangs cannot take the job
    with it. Each needs about 3 GB of its GPU's memory.

    Args:
        t: The job's cluster, as `gather` returns it for the same group.
        group: A process group of torch.distributed or paddle.distributed, or an mpi4py communicator. By default,
            all the ranks of whichever of these the program has initialised.
        budget_s: The seconds that the readings may take, once the children have started. What does not fit is
            dropped, and named in the measurement's `notes`.
        groups: The groups of ranks on which to time collectives, all at work at once; or several such sets by
            name, such as a mesh's axes. By default: each host, each rail, and the whole job.

    Returns:
        The document with its readings, on every rank. If a rank dies or hangs, a warning names it, and the
        document has the readings so far and lists that rank in its `problems`.

    Raises:
        TopologyError: No group is running, the document or `groups` is not of this group, or neither torch nor
            Paddle is installed.

    Example:
        A job of one process has no link to time. Under a launcher, `init_process_group` needs no store, rank or size.

        >>> import topology
        >>> import tempfile
        >>> import torch.distributed as dist
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     dist.init_process_group("gloo", store=dist.FileStore(f"{folder}/store", 1), rank=0, world_size=1)
        ...     cluster = topology.measure(topology.gather(), budget_s=10)
        ...     dist.destroy_process_group()
        >>> cluster.measurements[0].tool
        'torch'
    """
    if not isinstance(t, Topology):
        raise TopologyError(f"{t!r} is not a Topology; `gather` makes one")
    if not isinstance(budget_s, Real) or not 0 < budget_s < math.inf:
        raise TopologyError(f"budget_s must be a number of seconds above 0, not {budget_s!r}")
    members = find_group(group, "measure")
    sets = None if groups is None else given_groups(t, groups)
    request = Measuring(
        rank=members.rank,
        processes=members.size,
        budget_s=budget_s,
        timeout_s=DEFAULT_TIMEOUT_S,
        groups=None if sets is None else lambda _: sets,
        library=getattr(members, "library", None),
        in_own_job=True,
    )
    invitation = share_invitation(members, lambda: request.invite(t))
    result = take_part(t, request, invitation, Deadline(DEFAULT_TIMEOUT_S))
    for problem in result.problems:
        if problem not in t.problems:
            warn(str(problem))
    return result


def take_part(
    t: Topology, request: Measuring, invitation: bytes, deadline: Deadline, show: Callable[[str], None] = lambda _: None
) -> Topology:
    """Play a rank's part in a child process. However it ends, the result has the readings so far."""

    def work(progress: Progress) -> None:
        if request.rank == 0:
            request.lead(t, invitation, progress)
        else:
            request.follow(invitation, progress, keeps_readings=True)

    state = State("")
    supervise(work, state, deadline, lambda: show(state.doing or "measuring: starting"))
    if state.error:
        raise state.error
    result = loads(state.document, "the measured document") if state.document else t
    if state.ended:
        return result
    return with_problem(result, state.early_end(deadline, request.rank))
