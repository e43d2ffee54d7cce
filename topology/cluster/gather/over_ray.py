"""Probing every node of a Ray cluster from its driver. Ray gives no ranks, so each node is sent one task."""

import math
import sys
from contextlib import suppress
from typing import Any

from topology.cluster.gather.job import ChannelError, foreign_errors
from topology.cluster.merge import merge
from topology.model.devices import Cpu
from topology.model.document import Topology, assemble
from topology.model.errors import TopologyError, warn
from topology.model.fabric import Fabric
from topology.model.host import Host, Problem
from topology.model.layout import Layout
from topology.model.names import name_some
from topology.model.storage import loads
from topology.system.deadline import DEFAULT_TIMEOUT_S
from topology.vendors import VENDORS

_PROBE_SHARE = 0.6  # of the time-out, for a node's drivers; the rest is for starting its worker and for the answer
_LONGEST_CAUSE = 200

_Node = dict[str, Any]  # an entry of `ray.nodes()`


def gather_ray(*, fabric: Fabric | None = None, timeout_s: float = DEFAULT_TIMEOUT_S) -> Topology:
    """Describe every node of a Ray cluster, with one call on its driver. Each node needs gputopo installed.

    The probes ask Ray for no CPU and no GPU, so they also run on nodes that are fully in use.

    Args:
        fabric: The network between the hosts, from `read_fabric`.
        timeout_s: How long to wait for the nodes in all, in seconds.

    Returns:
        The merged topology, whose `ranks` are all the GPUs that the nodes see. A node that fails or does not answer
        in time is a host without devices, and is listed in the result's `problems`.

    Raises:
        TopologyError: This program has not called `ray.init`, Ray cannot list its nodes, or their descriptions
            contradict one another.

    Example:
        >>> import ray
        >>> import topology
        >>> _ = ray.init("auto", ignore_reinit_error=True)
        >>> cluster = topology.gather_ray(timeout_s=60)
        >>> [(host.name, len(host.gpus)) for host in cluster.hosts], cluster.problems
        ([('node1', 8), ('node2', 8)], ())
    """
    if not (isinstance(timeout_s, int | float) and 0 < timeout_s < math.inf):
        raise TopologyError(f"timeout_s must be more than 0 seconds, and a finite number, not {timeout_s!r}")
    ray = sys.modules.get("ray")
    if ray is None or not ray.is_initialized():  # a task would otherwise start a new cluster on this machine
        raise TopologyError("gather_ray needs a running Ray cluster; call ray.init first")
    try:
        with foreign_errors():
            nodes = _living(ray.nodes())
            tasks = _submit(ray, nodes, timeout_s * _PROBE_SHARE)
            ready, late = ray.wait(tasks, num_returns=len(tasks), timeout=timeout_s)
    except ChannelError as error:
        raise TopologyError(f"Ray cannot reach its nodes: {error}") from None
    for task in late:
        with suppress(Exception):  # its node may be gone
            ray.cancel(task, force=True)

    answered = set(ready)
    documents = []
    for node, task in zip(nodes, tasks):
        if task in answered:
            documents.append(_answer(ray, node, task))
        else:
            documents.append(_silent(node, f"no answer within {timeout_s:g} s"))
    return merge(documents, fabric)


def _living(nodes: list[_Node]) -> list[_Node]:
    """The nodes that are alive. Ray lists the dead for good, among them all that an autoscaler has retired."""
    living = [node for node in nodes if node["Alive"]]
    gone = {node["NodeManagerHostname"] for node in nodes} - {node["NodeManagerHostname"] for node in living}
    if gone:
        warn(f"these nodes had left the Ray cluster, and were not asked: {name_some(sorted(gone))}")
    return living


def _submit(ray: Any, nodes: list[_Node], probe_timeout_s: float) -> list[Any]:
    """Start one task on each node."""
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    def describe_node() -> bytes:  # nested, so that it travels whole and a node without gputopo can say so
        import topology
        from topology.model.storage import dumps

        return dumps(topology.discover(timeout_s=probe_timeout_s)).encode()

    # Older versions of Ray hide all GPUs from a task that asks for none.
    keep_visible: dict[str, str] = {}
    for vendor in VENDORS.values():
        keep_visible |= {f"RAY_EXPERIMENTAL_NOSET_{name}": "1" for name in vendor.runtime.selectors}
    # The worker ends after its one call, and does not stay behind with the drivers' libraries loaded.
    probe = ray.remote(num_cpus=0, max_retries=0, max_calls=1, runtime_env={"env_vars": keep_visible})(describe_node)
    tasks = []
    for node in nodes:
        on_node = NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)
        tasks.append(probe.options(scheduling_strategy=on_node).remote())
    return tasks


def _answer(ray: Any, node: _Node, task: Any) -> Topology:
    """The document of a node whose task has ended."""
    try:
        return loads(ray.get(task), "its description")
    except Exception as error:
        cause = getattr(error, "cause", None) or error  # Ray wraps what a task raised, with the whole traceback
        first_line, _, _ = str(cause).strip().partition("\n")
        return _silent(node, f"{type(cause).__name__}: {first_line}"[:_LONGEST_CAUSE])


def _silent(node: _Node, cause: str) -> Topology:
    """The document of a node of which nothing is known but its name and address."""
    address = node["NodeManagerAddress"]
    problem = Problem(kind="driver", message=f"Ray node {node['NodeID'][:8]} at {address} was not probed: {cause}")
    name = node["NodeManagerHostname"] or address
    return assemble([Host(name=name, address=address, layout=Layout(cpu=Cpu()), problems=(problem,))])
