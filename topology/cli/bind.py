"""`bind`: print the calling rank's GPU, CPUs, NUMA node and NICs, or run a command so bound."""

import argparse
import os
import shlex
import signal
import socket
from typing import NamedTuple

from topology.cli import arguments, inputs
from topology.cluster.launchers import launch_of, local_rank_of, sight
from topology.cluster.launchers.finding import paddle_selectors
from topology.export.binding import Binding, binding
from topology.host.detection import view_of
from topology.host.visibility import LOST, runtime_of, visible_on
from topology.model.cabling import match_names
from topology.model.document import Topology, assemble
from topology.model.errors import IncompleteError, TopologyError, warn
from topology.model.host import Host, Process
from topology.model.names import name_some, printable
from topology.model.ranks import device_id
from topology.routing.nics import HCA_VARIABLE
from topology.system.deadline import DEFAULT_TIMEOUT_S, Deadline
from topology.system.live import LiveSystem
from topology.vendors import vendor_named
from topology.vendors.runtime import Selection

_RDMA_DEVICES = "/sys/class/infiniband"


class _RankGpu(NamedTuple):
    """The GPU that the calling rank is to use.

    Attributes:
        document: Its host alone, with this GPU as the only rank.
        ordinal: Its place among the GPUs that the process sees, or None if it is not one of them.
    """

    document: Topology
    ordinal: int | None


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    parser.usage = "%(prog)s [options] [FILE] [-- COMMAND ...]"
    arguments.add_file(parser)
    add = parser.add_argument
    add("--local-rank", "--local_rank", type=int, metavar="N", help="(default: the launcher's, or 0 without one)")
    add("--keep-visible", action="store_true", help="hide no GPU, for programs that pick theirs by local rank")
    arguments.add_json(parser)


def run(args: argparse.Namespace) -> None:
    """Find the rank's binding, and print it or become the command that follows `--`."""
    chosen = _gpu_from_file(args) if args.files else _gpu_from_machine(args)
    cpuset = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else None
    found = binding(chosen.document, rank=0, allowed_cpus=cpuset)
    found = found._replace(environment=_environment(found, chosen, args.keep_visible))
    if args.files and not found.uuid and not args.keep_visible:
        warn(f"the file has no UUID for {found.gpu}, so it is selected by number; without a FILE, that is not guessed")
    if args.rest:
        _exec_bound(args.rest, found)
    elif args.json:
        inputs.emit_json(found._asdict())
    else:
        for name, value in found.environment.items():
            print(f"export {name}={shlex.quote(printable(value))}")


def _ordinal(args: argparse.Namespace, gpu_count: int) -> int:
    """The place of the rank's GPU among those that it can choose from."""
    if gpu_count == 0:
        raise TopologyError("this process has no GPU to bind to")
    ordinal: int | None = args.local_rank
    if ordinal is None:
        ordinal = _launcher_ordinal(gpu_count)
    if not 0 <= ordinal < gpu_count:
        raise TopologyError(f"there is no GPU for local rank {ordinal}: this process sees {gpu_count}")
    return ordinal


def _launcher_ordinal(gpu_count: int) -> int:
    """Which GPU the launcher or the environment means the rank to have. The job's size need not be known."""
    seen = sight(os.environ)
    launch = launch_of(seen, os.environ) if seen and seen.values["world_size"] else None
    if gpu_count == 1:
        return 0
    if launch and launch.selected:
        return launch.selected[0]
    local_rank = local_rank_of(seen, os.environ)
    if launch and launch.world_size == 1 and not (launch.whole_node and local_rank):
        return 0
    if local_rank is not None or seen is None:
        return local_rank or 0
    if seen.launcher.whole_node:
        raise TopologyError(
            f"{seen}, which gives one process all {gpu_count} GPUs, and bind chooses one; "
            "run bind under a launcher inside the pod or node, or set LOCAL_RANK or --local-rank"
        )
    raise TopologyError(f"{seen}, but the launcher gives no local rank; set LOCAL_RANK or --local-rank")


def _gpu_from_machine(args: argparse.Namespace) -> _RankGpu:
    """Detect this machine, and choose among the GPUs that the process sees."""
    with LiveSystem(Deadline(DEFAULT_TIMEOUT_S)) as system:
        view = view_of(system)
    none_answered = all(device == LOST for device in view.visible)
    if view.host.problems and none_answered:
        raise IncompleteError(view.host.problems[0].message)
    ordinal = _ordinal(args, len(view.visible))
    document = _document_of_one_rank(view.host, view.visible[ordinal])
    return _RankGpu(inputs.with_assumptions(document, args), ordinal)


def _gpu_from_file(args: argparse.Namespace) -> _RankGpu:
    """Look the rank up by its host and local rank, which hold for any later job on the same hosts."""
    t = inputs.subject(args)
    host = _this_host(t)
    visible = visible_on(host, os.environ)
    # The job's own choice of GPUs stands, and a lost GPU keeps its place.
    job_has_chosen = any(name in os.environ for name in runtime_of(host.layout.gpus).selectors)
    if job_has_chosen or (LOST in visible and host.problems):
        candidates = list(visible)
    else:
        candidates = [device_id(rank.gpu, rank.partition) for rank in t.ranks if rank.host == host.name]
    device = candidates[_ordinal(args, len(candidates))]
    ordinal = visible.index(device) if device in visible else None
    return _RankGpu(_document_of_one_rank(host, device), ordinal)


def _this_host(t: Topology) -> Host:
    """The document's host that this process runs on. A document of one host fits any."""
    if len(t.hosts) == 1:
        return t.hosts[0]
    hostname = os.environ.get("GPUTOPO_HOSTNAME") or socket.gethostname()
    matches = match_names([hostname], (host.name for host in t.hosts))
    if hostname not in matches:
        raise TopologyError(f"the document has no host called {hostname}; set GPUTOPO_HOSTNAME")
    return t.host(matches[hostname])


def _document_of_one_rank(host: Host, device: str) -> Topology:
    if device == LOST:
        cause = host.problems[0].message if host.problems else "the document lacks it"
        raise IncompleteError(f"this rank's GPU is lost: {cause}")
    return assemble([host.replace(processes=(Process(devices=(device,)),))])


def _environment(found: Binding, chosen: _RankGpu, keep_visible: bool) -> dict[str, str]:
    """The binding's variables: with one that hides every other GPU, or under `keep_visible` with none that does."""
    variables = dict(found.environment)
    if HCA_VARIABLE in os.environ or not _hcas_are_here(variables.get(HCA_VARIABLE, "")):
        variables.pop(HCA_VARIABLE, None)
    gpu = chosen.document.host(found.host).layout.gpu_by_id[found.gpu]
    runtime = vendor_named(gpu.vendor).runtime
    if keep_visible:
        return {name: value for name, value in variables.items() if name not in runtime.selectors}

    if variables.keys().isdisjoint(runtime.selectors):  # the binding could not select it by UUID
        index = int(found.gpu.removeprefix("gpu"))
        selection = Selection(index, found.partition, found.uuid, chosen.ordinal, os.environ)
        variables.update(runtime.select_by_number(selection))
    if variables.keys().isdisjoint(runtime.selectors):
        device = device_id(found.gpu, found.partition)
        if not runtime.selectors:
            raise TopologyError(f"gputopo knows no variable that selects {device} alone; use --keep-visible")
        raise TopologyError(f"{device} cannot be selected without its UUID; leave the FILE out, or use --keep-visible")
    if runtime.cost_of_hiding and len(chosen.document.hosts[0].layout.gpus) > 1:
        warn(f"{runtime.cost_of_hiding}; --keep-visible avoids that, for a program that picks its GPU by local rank")
    for name in paddle_selectors(os.environ):
        variables[name] = "0"  # Paddle's index into the visible GPUs
    return variables


def _hcas_are_here(listed: str) -> bool:
    """A file's names may be another host's or another container's. With none that matches, NCCL takes sockets."""
    present = os.listdir(_RDMA_DEVICES) if os.path.isdir(_RDMA_DEVICES) else []
    absent = [name for name in listed.removeprefix("=").split(",") if name and name not in present]
    if present and absent:
        warn(f"this machine has no RDMA device {name_some(absent)}, so {HCA_VARIABLE} is not set")
        return False
    return True


def _exec_bound(command: list[str], found: Binding) -> None:
    """Replace this process with the command, on the binding's CPUs and with its variables.

    Memory follows the CPUs, since Linux allocates on the node that first touches a page.
    """
    if found.cpus and hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, found.cpus)
    # Python ignores these two signals, and the command would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    try:
        os.execvpe(command[0], command, os.environ | found.environment)
    except OSError as error:
        raise TopologyError(f"cannot run {command[0]}: {error.strerror}") from None
