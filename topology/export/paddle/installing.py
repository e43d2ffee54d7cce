"""Making Paddle's `get_default_cluster` run on our detection.

Paddle's ranks exchange what its detector finds, and `Cluster._build_from_topo` makes a cluster of that. But that
loader gives every network 12 GB/s, cuts rates to whole numbers and loses the half-precision rate. So each machine
carries our whole document of its host through the exchange, and the cluster is then loaded from those.
"""

import functools
import os
import sys
from collections.abc import Callable
from typing import Any

from topology.cluster.merge import merge
from topology.export.paddle.clusters import CLUSTER_MODULE, cluster_module, count_devices, load_into, to_cluster
from topology.export.paddle.detector import SingleNodeTopology
from topology.export.paddle.launched import detect_own_host, first_rank_here, launcher_number, own_rank
from topology.export.paddle.machine import machine_of
from topology.model import storage
from topology.model.document import Topology, require_complete, with_hosts
from topology.model.errors import MissingFigureError, TopologyError, warn
from topology.model.host import Process
from topology.model.ranks import device_id

_DOCUMENT_KEY = "gputopo"
_STATIC = "paddle.distributed.auto_parallel.static"
# The modules that hold each of Paddle's names, in one release or another.
_HOLDERS = {
    "SingleNodeTopology": (
        CLUSTER_MODULE,
        f"{_STATIC}.topology",
        "paddle.distributed.launch.utils.topology",
        "paddle.distributed.launch.utils.kv_server",
    ),
    "get_default_cluster": (CLUSTER_MODULE, f"{_STATIC}.engine", f"{_STATIC}.cost.base_cost"),
}


def install(t: Topology | None = None, *, effective: bool = False) -> None:
    """Make Paddle's `get_default_cluster`, and so its `Engine` and cost models, use gputopo in this process.

    Every rank calls it, before anything asks Paddle for the cluster. A cluster that Paddle's own configuration
    gives still comes first. Calling it again replaces the earlier call.

    Args:
        t: The whole cluster. By default each host is detected, and the hosts exchange what they find by Paddle's
            own means, which Paddle 2.6 lacks.
        effective: Use effective rates and latencies, as `write` describes them.

    Raises:
        TopologyError: PaddlePaddle is not installed. Whatever detection raises comes from `get_default_cluster`.
        IncompleteError: `t` is incomplete.

    Example:
        >>> import topology
        >>> from topology.export.paddle import install
        >>> install(topology.synthesize("H100-SXM", hosts=2))
        >>> from paddle.distributed.auto_parallel.static.cluster import get_default_cluster
        >>> get_default_cluster().get_num_machines()
        2
    """
    module = cluster_module()
    if t is not None:
        require_complete(t)
    can_exchange = hasattr(module.Cluster, "_build_from_topo")
    if can_exchange:
        module.Cluster._build_from_topo = _loader(_paddles_own(module.Cluster._build_from_topo), t, effective)
    _replace("SingleNodeTopology", _detector(t))
    _replace("get_default_cluster", _getter(_paddles_own(module.get_default_cluster), t, effective, can_exchange))
    # Its launcher exports this flag as "True" or "False", and its `Engine` reads it with `int`.
    if (flag := os.environ.get("PADDLE_AUTO_CLUSTER")) in ("True", "False"):
        os.environ["PADDLE_AUTO_CLUSTER"] = "1" if flag == "True" else "0"


def _paddles_own(function: Any) -> Any:
    """Paddle's function, even if an earlier `install` has wrapped it."""
    return getattr(function, "__wrapped__", function)


def _replace(name: str, replacement: object) -> None:
    """Rebind a name in Paddle's modules. Those that are imported later take it from the ones that are there."""
    for module_name in _HOLDERS[name]:
        if hasattr(sys.modules.get(module_name), name):
            setattr(sys.modules[module_name], name, replacement)


def _detector(t: Topology | None) -> type[SingleNodeTopology]:
    """The class that Paddle is to call without arguments."""

    class InstalledTopology(SingleNodeTopology):
        def _describe(self) -> dict[str, Any]:
            if t is not None:
                return machine_of(t, _host_of_own_rank(t))
            here = detect_own_host()
            machine = machine_of(here, first_id=first_rank_here())
            return machine | {_DOCUMENT_KEY: storage.dumps(here)}

    return InstalledTopology


def _host_of_own_rank(t: Topology) -> str:
    if own_rank() >= len(t.ranks):
        raise TopologyError(f"this is rank {own_rank()}, but the document given to `install` has {len(t.ranks)} GPUs")
    return t.ranks[own_rank()].host


def _getter(paddles: Callable[..., Any], t: Topology | None, effective: bool, can_exchange: bool) -> Callable[..., Any]:
    """Our `get_default_cluster`."""

    @functools.cache  # Paddle asks again for each operator that it costs, and an exchange needs all the ranks
    def detected(asks_for_exchange: bool) -> Any:
        hosts = launcher_number("PADDLE_NNODES")
        if can_exchange and hosts and asks_for_exchange:
            return paddles(None, True)
        if t is None and hosts and hosts > 1:
            raise TopologyError("this Paddle cannot gather several hosts; give `install` a document of the cluster")
        return to_cluster(t or detect_own_host(), effective=effective)

    @functools.wraps(paddles)
    def get_default_cluster(json_config: Any = None, auto_config: Any = None) -> Any:
        if json_config and json_config.get("cluster"):
            cluster = paddles(json_config)
            if not cluster._num_devices_per_machine:
                count_devices(cluster)
            return cluster
        needs_other_hosts = t is None and (launcher_number("PADDLE_NNODES") or 1) > 1
        try:
            return detected(bool(auto_config) or needs_other_hosts)
        except MissingFigureError as error:
            raise MissingFigureError(f"{error}, and give that document to `install`") from None

    return get_default_cluster


def _loader(paddles: Callable[..., None], t: Topology | None, effective: bool) -> Callable[..., None]:
    """Our `Cluster._build_from_topo`."""

    @functools.wraps(paddles)
    def build_from_topo(cluster: Any, topo_info: dict[str, Any], local_size: int) -> None:
        paddles(cluster, topo_info, local_size)  # its caller goes on to read the `mesh_group` that this makes
        # The machines of one type are a list, or a dict by their positions.
        machines = [alike[position] for alike in topo_info.values() for position in range(len(alike))]
        if t is None and not all(_DOCUMENT_KEY in machine for machine in machines):
            return  # another detector described them
        cluster._topo = False  # or Paddle would look each link's devices up in the `mesh_group`
        try:
            load_into(cluster, t or _merged(machines), effective)
        except MissingFigureError as error:
            cluster._topo = True
            warn(f"Paddle will take 12 GB/s between hosts, unless `install` is given a document, because {error}")

    return build_from_topo


def _merged(machines: list[dict[str, Any]]) -> Topology:
    """The cluster of these machines, with each GPU at the rank that its machine gave it."""
    world_size = 1 + max(device["global_id"] for machine in machines for device in machine["devices"])
    documents = []
    for machine in machines:
        own = storage.loads(machine[_DOCUMENT_KEY].encode(), machine["hostname"])
        processes = []
        for rank, device in zip(own.ranks, machine["devices"]):
            processes.append(Process(rank=device["global_id"], devices=(device_id(rank.gpu, rank.partition),)))
        host = own.hosts[0].replace(processes=tuple(processes))
        documents.append(with_hosts(own.replace(world_size=world_size), [host]))
    merged = merge(documents)
    require_complete(merged, "; the ranks must see all the GPUs of their host")
    return merged
