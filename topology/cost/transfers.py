"""The time of one-way sends that run at once: a pipeline's activations, a KV cache, or skewed experts' tokens."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from topology.cost.amounts import checked_amount
from topology.cost.collectives.flows import Flow, Flows
from topology.cost.collectives.loads import Loads
from topology.cost.collectives.operations import SENDRECV
from topology.cost.collectives.parameters import parameters_of
from topology.cost.collectives.plans import plans_of
from topology.model.document import Topology, rank_index
from topology.model.errors import TopologyError
from topology.model.storage import collector_paused

Pair = tuple[int, int]


@dataclass
class _AlikeFlows:
    """Flows over the same kinds of link, of which one pair is costed for all. Each figure is the worst of any.

    Attributes:
        pair: The ranks of one of them.
        size_bytes: The bytes of one flow.
        busy_us: How long a link on its way takes for all that crosses it, at the link's full rate.
        peers: How many such flows its sender or its receiver has.
        host_bytes: All that its sender's host sends over the network, or that its receiver's host receives.
    """

    pair: Pair
    size_bytes: float = 0.0
    busy_us: float = 0.0
    peers: int = 1
    host_bytes: float = 0.0


def transfer_time_us(t: Topology, flows: Iterable[tuple[int, int, float]]) -> float:
    """Predict how long one-way sends take that all start at once, and share the links on their ways.

    Args:
        t: The cluster.
        flows: Each send's source rank, target rank and bytes. Sends of one pair add up. One of no bytes, or from a
            rank to itself, takes no time, so every entry of a traffic matrix can be listed.

    Returns:
        The time until the last one ends, in microseconds; 0 if nothing is sent.

    Raises:
        TopologyError: A flow is not two of the document's ranks and a number of bytes.
        MissingFigureError: The rate of a link that a flow needs is unknown.

    Example:
        >>> import topology
        >>> t = topology.synthesize("H100-SXM", hosts=2, nics_per_host=1, nic_gbit_s=100)
        >>> alone_us = topology.transfer_time_us(t, [(0, 8, 1 << 30)])
        >>> round(topology.transfer_time_us(t, [(0, 8, 1 << 30), (1, 9, 1 << 30)]) / alone_us)
        2
        >>> round(topology.transfer_time_us(t, [(0, 8, 1 << 30), (9, 1, 1 << 30)]) / alone_us)
        1
    """
    with collector_paused():
        return max((_time_us(t, alike) for alike in _by_kind(t, _bytes_by_pair(t, flows))), default=0.0)


def _bytes_by_pair(t: Topology, flows: Iterable[tuple[int, int, float]]) -> dict[Pair, float]:
    """Check the flows, and add up those of each pair."""
    if not isinstance(flows, Iterable):
        raise TopologyError(f"the flows are a list of (source rank, target rank, bytes), not {flows!r}")
    sizes: dict[Pair, float] = {}
    for flow in flows:
        try:
            source, target, size_bytes = flow
        except (TypeError, ValueError):
            raise TopologyError(f"a flow is (source rank, target rank, bytes), not {flow!r}") from None
        size_bytes = checked_amount(size_bytes, "a flow's size")
        pair = rank_index(t, source), rank_index(t, target)
        if size_bytes and pair[0] != pair[1]:
            sizes[pair] = sizes.get(pair, 0.0) + size_bytes
    return sizes


def _by_kind(t: Topology, sizes: dict[Pair, float]) -> Iterable[_AlikeFlows]:
    flows: dict[Pair, Flow] = {pair: t.derive(Flows).between(*pair) for pair in sorted(sizes)}
    carried: Loads = {}
    sent: Counter[tuple[int, bool]] = Counter()
    received: Counter[tuple[int, bool]] = Counter()
    for (source, target), flow in flows.items():
        for resource, load in flow.loads.items():
            carried[resource] = carried.get(resource, 0.0) + load * sizes[source, target]
        sent[source, flow.networked] += 1
        received[target, flow.networked] += 1
    host_bytes = _busier_hosts_bytes(t, {pair: sizes[pair] for pair, flow in flows.items() if flow.networked})

    kinds: dict[object, _AlikeFlows] = {}
    for (source, target), flow in flows.items():
        layouts = (t.host(t.ranks[source].host).layout.id, t.host(t.ranks[target].host).layout.id)
        kind = (layouts, flow.networked, tuple(resource.gbyte_s / load for resource, load in flow.loads.items()))
        alike = kinds.setdefault(kind, _AlikeFlows((source, target)))
        alike.size_bytes = max(alike.size_bytes, sizes[source, target])
        alike.busy_us = max(alike.busy_us, *(carried[resource] / resource.gbyte_s / 1000 for resource in flow.loads))
        alike.peers = max(alike.peers, sent[source, flow.networked], received[target, flow.networked])
        alike.host_bytes = max(alike.host_bytes, host_bytes.get((source, target), 0.0))
    return kinds.values()


def _busier_hosts_bytes(t: Topology, sizes: dict[Pair, float]) -> dict[Pair, float]:
    """For each pair, the bytes that leave its source's host or those that reach its target's, whichever are more."""
    hosts = {(source, target): (t.ranks[source].host, t.ranks[target].host) for source, target in sizes}
    leaving: defaultdict[str, float] = defaultdict(float)
    arriving: defaultdict[str, float] = defaultdict(float)
    for pair, (sender, receiver) in hosts.items():
        leaving[sender] += sizes[pair]
        arriving[receiver] += sizes[pair]
    return {pair: max(leaving[sender], arriving[receiver]) for pair, (sender, receiver) in hosts.items()}


def _time_us(t: Topology, alike: _AlikeFlows) -> float:
    """The time of a send between the pair alone, of as many bytes as keep its way busy for as long."""
    (plan,) = plans_of(t, SENDRECV, [alike.pair])
    networked = plan.profile.islands > 1
    # The links were timed one way, while in a sweep both ends send.
    if plan.profile.backend if networked else plan.profile.timed:
        plan = plan._replace(correction=None, most_of_line_rate=math.inf)
    local, net = parameters_of(plan.profile, plan.fit)
    links = net if networked else local

    (curve,) = plan.curves
    in_sockets_us = alike.host_bytes / net.sockets_gbyte_s / 1000  # over plain TCP, flows share their hosts' CPUs
    busy_us = max(alike.busy_us / links.sendrecv_efficiency, in_sockets_us)
    size_bytes = max(alike.size_bytes, busy_us / curve.us_per_byte)
    to_all_peers = curve._replace(latency_us=curve.latency_us + (alike.peers - 1) * links.peer_us)
    return max(plan._replace(curves=(to_all_peers,)).time_us(size_bytes), alike.busy_us / plan.most_of_line_rate)
