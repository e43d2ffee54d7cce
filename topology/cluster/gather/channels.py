"""Running a gathering to a result or a named failure."""

from collections.abc import Callable
from pathlib import Path

from topology.cluster.gather import mpi
from topology.cluster.gather.exchange import UNCONFIRMED, exchange
from topology.cluster.gather.full_disk import NoticeWatch, exchange_in_folder
from topology.cluster.gather.job import Job, Progress, digest
from topology.cluster.gather.party import Party
from topology.cluster.gather.roll_call import RollCall
from topology.cluster.gather.stores import DirectoryStore, paddle_store, torch_store
from topology.cluster.gather.watchdog import State, supervise
from topology.cluster.launchers import Launch
from topology.model.document import Topology, with_problem
from topology.model.errors import IncompleteError
from topology.model.ranks import name_ranks
from topology.model.storage import loads

_STORE_MARGIN_S = 5  # so that our own deadline, which can name who is missing, ends before the store's
_TCP_STORES = {"torch": torch_store, "paddle": paddle_store}


def gather(
    job: Job,
    channel: str,
    folder: Path,
    name: str,
    party: Party,
    keep: Callable[[Topology], None],
    tick: Callable[[str], None],
) -> None:
    """Gather over a channel until the result is delivered. Failing that, give what was learnt to `keep`, and raise.

    `name` tells this gathering from others in the same folder. `tick` is told what the rank is doing.
    """
    launch = job.launch
    key = f"gputopo-{digest(name, launch.job, launch.world_size)}"
    directory = DirectoryStore(folder / f".{key}")
    roll_call = RollCall(directory, job)
    watch = NoticeWatch(directory)

    def work(progress: Progress) -> None:
        if channel == "mpi":
            mpi.exchange_over_mpi(job, progress)
        elif channel == "dir":
            exchange_in_folder(directory, job, progress)
        else:
            store = _TCP_STORES[channel](launch, key, job.deadline.remaining_s + _STORE_MARGIN_S)
            exchange(store, job, progress)

    def while_waiting() -> None:
        tick(state.doing or f"rank {launch.rank} is waiting for {state.whom}")
        party.relay(state.whom, state.informed, state.document)
        if not state.informed and not state.doing:
            roll_call.tick()
        if channel == "dir" and launch.rank != 0 and watch.is_new():
            state.broken = f"rank 0 cannot write in {folder.absolute()}: {watch.reason()}"

    state = State(_first_awaited(channel, job))
    if news := party.last_news:
        state = State(news.whom, document=news.document, informed=news.informed)
    supervise(work, state, job.deadline, while_waiting)
    if state.ended:
        roll_call.leave()
        if state.error:
            raise state.error
        return
    if state.doing:
        problem = state.early_end(job.deadline, launch.rank)
        if state.document:
            keep(with_problem(loads(state.document, "the partial result"), problem))
        raise IncompleteError(problem.message)
    whom = f"missing {state.whom}"
    if channel == "dir" and state.broken and not state.informed:
        keep(job.own)
    elif not state.informed:
        present = roll_call.present()
        keep(present)
        whom = f"missing {name_ranks(present.missing_ranks)}" if present.missing_ranks else "every rank has started"
    elif state.document:
        keep(loads(state.document, "the partial result"))
    cause = _cause(job, state, channel, folder, watch)
    if state.writer is not None:
        cause += f"; writing the output was left to rank {state.writer}"
    raise IncompleteError(f"{whom}: {cause}")


def _first_awaited(channel: str, job: Job) -> str:
    """Whom a rank waits for before it has heard anything."""
    if channel == "mpi":
        return "MPI to start on every rank"
    if job.launch.rank == 0:
        others = [rank for rank in range(job.launch.world_size) if rank not in job.nonces]
        return name_ranks(others) if others else "the merge"
    return name_ranks([0])


def _cause(job: Job, state: State, channel: str, folder: Path, watch: NoticeWatch) -> str:
    """Why the gathering did not end, and what may mend it."""
    if state.broken and channel == "dir":
        return state.broken
    if job.deadline.stopped:
        return "stopped by a signal while waiting"
    if state.broken:
        return f"the {channel} channel broke, as it does when rank 0 is gone ({state.broken})"
    cause = f"no answer within {job.deadline.seconds:g} s over --gather {channel}"
    if channel == "dir" and not state.informed and (reason := watch.reason()):
        cause += f"; rank 0, of this run or an earlier one, could not write in {folder.absolute()}: {reason}"
    elif channel == "dir" and not state.whom.endswith(UNCONFIRMED):
        cause += f"; all hosts must share {folder.absolute()} (--gather-dir)"
        if not job.unique:
            cause += ", and jobs that run at once in it each need a --job-id"
    elif not state.informed:
        cause += f" (ranks on hosts that do not share {folder.absolute()} look missing too)"
    return cause + _advice_for_pods(job.launch, channel)


def _advice_for_pods(launch: Launch, channel: str) -> str:
    """Pods and cloud nodes seldom share a folder, and any shell in one has the variables of its rank."""
    if not launch.whole_node:
        return ""
    if not launch.master:
        way = "without a shared folder, set MASTER_ADDR to rank 0's address and install torch or Paddle"
    elif channel == "dir":
        way = "without a shared folder, install torch or Paddle and give no --gather-dir"
    else:
        way = f"every rank must reach port {launch.master[1]} of {launch.master[0]}"
    return f"; {way}; to describe this pod or node alone, pass --world-size 1"
