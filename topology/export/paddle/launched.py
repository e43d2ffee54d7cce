"""This host as a process that Paddle's launcher started should describe it."""

import os

from topology.cluster.launchers.finding import paddle_selectors
from topology.host.detection import discover
from topology.model.document import Topology, require_complete, with_hosts
from topology.model.errors import TopologyError, warn
from topology.model.host import Process
from topology.model.ranks import device_id


def launcher_number(*names: str) -> int | None:
    """The number in the first of these environment variables that is set."""
    for name in names:
        if value := os.environ.get(name, "").strip():
            if not (value.isascii() and value.isdigit()):
                raise TopologyError(f"{name} is {value!r}, not a whole number")
            return int(value)
    return None


def own_rank() -> int:
    """This process's rank in the job; 0 outside one."""
    return launcher_number("PADDLE_GLOBAL_RANK", "PADDLE_TRAINER_ID") or 0


def first_rank_here() -> int:
    """The rank of the job's first process on this host."""
    return max(0, own_rank() - _local_rank())


def _local_rank() -> int:
    return launcher_number("PADDLE_LOCAL_RANK", "PADDLE_RANK_IN_NODE") or 0


def detect_own_host() -> Topology:
    """Detect this host, and keep in use only the GPUs on which the launcher has put ranks."""
    t = discover()
    require_complete(t, "; give Paddle a document of the GPUs that work, or mend the host")
    visible = [device_id(rank.gpu, rank.partition) for rank in t.ranks]
    (host,) = t.hosts
    return with_hosts(t, [host.replace(processes=(Process(devices=tuple(_in_use(visible))),))])


def _in_use(visible: list[str]) -> list[str]:
    """The devices of this host's ranks. The launcher tells a process only how many they are, and which is its own."""
    local_size = launcher_number("PADDLE_LOCAL_SIZE") or len(visible)
    if local_size >= len(visible):
        if local_size > len(visible) > 0:
            warn(f"the launcher started {local_size} ranks here, but this one sees only {len(visible)} of their GPUs")
        return visible
    own = next((os.environ[name] for name in paddle_selectors(os.environ)), "")
    first = int(own) - _local_rank() if own.isascii() and own.isdigit() else 0
    first = min(max(first, 0), len(visible) - local_size)
    chosen = visible[first : first + local_size]
    if first and local_size > 1:
        warn(f"the ranks here are taken to use {', '.join(chosen)}; if not, give `install` what `gather` returns")
    return chosen
