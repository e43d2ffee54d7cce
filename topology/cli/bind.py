"""`bind`: print the calling rank's GPU, CPUs, NUMA node and NICs, or run a command so bound."""

import argparse
import os
import shlex
import signal
import socket

from topology.cli import inputs
from topology.cluster.launchers import Launch, find_launch
from topology.export.binding import Binding, binding
from topology.host.build import View
from topology.host.detection import view_of
from topology.host.visibility import LOST, runtime_of, visible_on
from topology.model.cabling import match_names
from topology.model.document import Topology, assemble
from topology.model.errors import IncompleteError, TopologyError, warn
from topology.model.host import Host, Process
from topology.model.names import printable
from topology.model.ranks import device_id
from topology.system.deadline import DEFAULT_TIMEOUT_S, Deadline
from topology.system.live import LiveSystem
from topology.vendors import vendor_named
from topology.vendors.runtime import Selection


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] [FILE] [-- COMMAND ...]"
    inputs.add_file(parser)
    add = parser.add_argument
    add("--local-rank", type=int, metavar="N", help="(default: the launcher's, or 0 without one)")
    add("--keep-visible", action="store_true", help="hide no GPU, for programs that pick theirs by local rank")
    inputs.add_json(parser)


def run(args: argparse.Namespace) -> None:
    launch = find_launch(os.environ)
    t, ordinal = _from_file(args, launch) if args.files else _from_machine(args, launch)
    found = binding(t, 0, os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else None)
    found = found._replace(environment=_with_selection(found, t, ordinal, args.keep_visible))
    if args.files and not found.uuid and not args.keep_visible:
        warn(f"the file has no UUID for {found.gpu}, so it is selected by number; without a FILE, that is not guessed")
    if args.rest:
        _become(args.rest, found)
    elif args.json:
        inputs.emit_json(found._asdict())
    else:
        print("\n".join(f"export {name}={shlex.quote(printable(value))}" for name, value in found.environment.items()))


def _ordinal(args: argparse.Namespace, launch: Launch | None, devices: int) -> int:
    """The rank's place among the GPUs that it sees."""
    if not devices:
        raise TopologyError("this process has no GPU to bind to")
    if args.local_rank is not None:
        ordinal: int | None = args.local_rank
    elif launch is None and devices > 1 and os.environ.get("LOCAL_RANK", "").isdecimal():
        ordinal = int(os.environ["LOCAL_RANK"])
    elif launch is None or launch.world_size == 1 or devices == 1:
        ordinal = launch.selected[0] if launch and launch.selected and devices > 1 else 0
    else:
        ordinal = launch.selected[0] if launch.selected else launch.local_rank
    if ordinal is None:
        raise TopologyError("the launcher gives no local rank; set LOCAL_RANK or --local-rank")
    if not 0 <= ordinal < devices:
        raise TopologyError(f"there is no GPU for local rank {ordinal}: this process sees {devices}")
    return ordinal


def _from_machine(args: argparse.Namespace, launch: Launch | None) -> tuple[Topology, int]:
    with LiveSystem(Deadline(DEFAULT_TIMEOUT_S)) as system:
        view: View = view_of(system)
    if view.host.problems and not set(view.visible) - {LOST}:
        raise IncompleteError(view.host.problems[0].message)
    ordinal = _ordinal(args, launch, len(view.visible))
    return inputs.with_assumptions(_using(view.host, view.visible[ordinal]), args), ordinal


def _using(host: Host, device: str) -> Topology:
    if device == LOST:
        cause = host.problems[0].message if host.problems else "the document lacks it"
        raise IncompleteError(f"this rank's GPU is lost: {cause}")
    return assemble([host.replace(processes=(Process(devices=(device,)),))])


def _from_file(args: argparse.Namespace, launch: Launch | None) -> tuple[Topology, int | None]:
    """The rank is looked up by its host and local rank, which hold for any later job on the same hosts."""
    t = inputs.subject(args)
    here = os.environ.get("GPUTOPO_HOSTNAME") or socket.gethostname()
    name = t.hosts[0].name if len(t.hosts) == 1 else match_names([here], (host.name for host in t.hosts)).get(here)
    if name is None:
        raise TopologyError(f"the document has no host called {here}; set GPUTOPO_HOSTNAME")
    host = t.host(name)
    visible = visible_on(host, os.environ)
    in_use = [device_id(rank.gpu, rank.partition) for rank in t.ranks if rank.host == name]
    # The job's own choice of GPUs stands, and a lost GPU keeps its place.
    has_chosen = any(name in os.environ for name in runtime_of(host.layout.gpus).selectors)
    choices = visible if has_chosen or (LOST in visible and host.problems) else in_use
    device = choices[_ordinal(args, launch, len(choices))]
    return _using(host, device), visible.index(device) if device in visible else None


def _with_selection(found: Binding, t: Topology, ordinal: int | None, keep_visible: bool) -> dict[str, str]:
    variables = dict(found.environment)
    runtime = vendor_named(t.host(found.host).layout.gpu_by_id[found.gpu].vendor).runtime
    if keep_visible:
        return {name: value for name, value in variables.items() if name not in runtime.selectors}
    if not variables.keys() & set(runtime.selectors):
        index = int(found.gpu.removeprefix("gpu"))
        variables |= runtime.select_by_number(Selection(index, found.partition, found.uuid, ordinal, os.environ))
    if not variables.keys() & set(runtime.selectors):
        device = device_id(found.gpu, found.partition)
        raise TopologyError(f"{device} cannot be selected without its UUID; leave the FILE out, or use --keep-visible")
    if "FLAGS_selected_gpus" in os.environ:
        variables["FLAGS_selected_gpus"] = "0"  # Paddle's index into the visible GPUs
    return variables


def _become(command: list[str], found: Binding) -> None:
    """Memory follows the CPUs, since Linux allocates on the node that first touches a page."""
    if found.cpus and hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, found.cpus)
    for name in ("SIGPIPE", "SIGXFSZ"):  # Python ignores these, and the command would inherit that
        signal.signal(getattr(signal, name), signal.SIG_DFL)
    try:
        os.execvpe(command[0], command, os.environ | found.environment)
    except OSError as error:
        raise TopologyError(f"cannot run {command[0]}: {error.strerror}") from None
