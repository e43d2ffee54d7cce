"""The route between any two devices: each host's own routes, composed with the fabric."""

import math
from collections.abc import Collection, Iterable
from typing import NamedTuple

from topology.model.document import Topology, rank_index
from topology.model.errors import MissingFigureError, TopologyError, warn
from topology.model.graph import domain_node, switch_node
from topology.model.host import Host
from topology.model.layout import Layout, Link
from topology.model.link_types import NET, PCIE, SWITCH_HOP_US
from topology.model.names import name_some
from topology.model.remedies import how_to_show_links, missing_figure, name_gpu_links
from topology.routing.host_routes import Routes, needs_of
from topology.routing.measured import MeasuredLinks, in_series
from topology.routing.network import Network, choose_nics
from topology.routing.pods import Pods
from topology.routing.route_kinds import vendor_route_kind
from topology.routing.switches import Switches
from topology.vendors import vendor_named

End = int | str


class _PathFields(NamedTuple):
    """The items of a `Path`. Programs unpack it, so their number cannot change."""

    kind: str | None
    bandwidth_gbyte_s: float | None
    latency_us: float | None
    via: tuple[str, ...] = ()
    needs: tuple[str, ...] = ()


class Path(_PathFields):
    """The best route from one device to another: its kind, bottleneck bandwidth and latency.

    Attributes:
        kind: What `nvidia-smi topo -m` would print ("X", "NV18", "PIX", "PXB", "PHB", "NODE", "SYS"), another
            vendor's link such as "XGMI", "PCIE" where the evidence says no more, or "NET" between hosts. None
            where nothing says how the two are joined.
        bandwidth_gbyte_s: The rate of the slowest link, in 10^9 bytes a second in one direction. None if a rate is
            unknown, or there is no way.
        latency_us: The sum of the links' typical latencies, in microseconds. None if there is no way.
        via: The nodes between the ends, in order, named as `to_networkx` names them.
        needs: The keywords of `assume` that would supply an unknown bandwidth.
        measured_gbyte_s: What one flow alone reaches, by the document's measurements. Between hosts it is composed
            of the two NICs' readings and the uplinks' rates. None if nothing that stands for this way was timed.
        measured_latency_us: Likewise, the time of a tiny message. These two are not items of the tuple.

    Example:
        >>> import topology
        >>> found = topology.path(topology.synthesize("H100-SXM"), 0, 1)
        >>> found.kind, found.bandwidth_gbyte_s, found.via
        ('NV18', 450.0, ('node0/nvswitch0',))
    """

    measured_gbyte_s: float | None = None
    measured_latency_us: float | None = None


class Place(NamedTuple):
    """An end of a path: a node of a host's layout, and the partition if the node is a GPU that is split."""

    host: Host
    node: str
    partition: str | None = None

    def __str__(self) -> str:
        return f"{self.host.name}/{self.node}"


def path(t: Topology, a: End, b: End, relay: bool = False) -> Path:
    """The best route from one device to another.

    Between hosts it takes their NVLink domain if they share one, and else each GPU's own NIC. Where the fabric does
    not join those NICs, the sender moves to the receiver's rail, so the way back can differ from the way there.

    Args:
        t: The host or cluster.
        a: The sender: a rank's index, or "host/gpu0". In a document of one host, "gpu0" will do. A NIC's id or a
            device's PCI address can stand in place of "gpu0".
        b: The receiver, likewise.
        relay: Whether a route inside a host may cross a third GPU over links that do not forward traffic by
            themselves, such as NVLink.

    Returns:
        The path. Where the fabric has no way between the hosts, it is of kind "NET" with no bandwidth, no latency
        and nothing in `via`.

    Raises:
        TopologyError: If an end is not in the document.

    Example:
        >>> import topology
        >>> t = topology.synthesize("H100-SXM", hosts=2, fabric="rail")
        >>> topology.path(t, 0, 8).via
        ('node0/switch0', 'node0/nic0', 'fabric/leaf0-rail0', 'node1/nic0', 'node1/switch0')
        >>> topology.path(t, "node0/gpu0", "node1/gpu3").bandwidth_gbyte_s
        50.0
    """
    return t.derive(Paths).between(locate(t, a), locate(t, b), relay)


def locate(t: Topology, end: End) -> Place:
    """The place that a user means by a rank's index or a device's name."""
    if not isinstance(end, str):
        rank = t.ranks[rank_index(t, end)]
        return Place(t.host(rank.host), rank.gpu, rank.partition)
    name, _, node = end.rpartition("/")
    if not name and len(t.hosts) > 1:
        raise TopologyError(f"with several hosts, {end!r} needs its host, as in {t.hosts[0].name}/{end}")
    host = t.host(name) if name else t.hosts[0]
    if node in host.layout.kinds:
        return Place(host, node)
    addresses = {gpu.id: gpu.pci for gpu in host.layout.gpus} | {nic.id: nic.pci for nic in host.layout.nics}
    for device, pci in addresses.items():
        if pci == node:
            return Place(host, device)
    raise TopologyError(f"{host.name} has no {node!r}; it has {name_some(list(addresses)) or 'no devices'}")


def require_bandwidth(found: Path, a: object, b: object) -> float:
    """The GB/s of the path between `a` and `b`, or an error that says why it has none."""
    if found.bandwidth_gbyte_s:
        return found.bandwidth_gbyte_s
    if found.needs:
        raise missing_figure(f"the bandwidth between {a} and {b}", found.needs)
    if found.kind == "NET":
        raise no_way_in_fabric(a, b)
    raise no_known_route(a, b, a.host.layout.vendors if isinstance(a, Place) else ())


def no_way_in_fabric(a: object, b: object) -> MissingFigureError:
    """The error for two devices whose hosts the fabric does not join."""
    return MissingFigureError(f"the fabric shows no way between {a} and {b}; give one that has both, or none")


def no_known_route(a: object, b: object, vendors: Collection[str | None] = ()) -> MissingFigureError:
    """The error for two devices whose links the evidence does not show."""
    return MissingFigureError(f"nothing says how {a} and {b} are joined; {how_to_show_links(vendors)}")


def warn_of_hidden_links(layout: Layout, gpus: Iterable[str]) -> None:
    """Warn if these GPUs could have links of their own that the evidence does not show."""
    if layout.hides_links(gpus):
        links, advice = name_gpu_links(layout.vendors), how_to_show_links(layout.vendors)
        warn(f"the evidence does not show {links}, so PCIe alone is used; {advice}")


def path_in_domain(ours: Link, theirs: Link) -> Path | None:
    """The path, without `via`, of two GPUs with these links to one domain's switches. None if their types differ."""
    kind = vendor_route_kind((ours, theirs))
    if kind is None:
        return None
    return Path(
        kind=kind,
        bandwidth_gbyte_s=min(ours.bandwidth_gbyte_s or 0, theirs.bandwidth_gbyte_s or 0) or None,
        latency_us=(ours.latency_us or 0) + (theirs.latency_us or 0),
        needs=tuple(needs_of(ours) or needs_of(theirs)),
    )


class Paths:
    """The paths of one document. Get it with `t.derive(Paths)`."""

    def __init__(self, t: Topology) -> None:
        self._network = t.derive(Network)
        self._switches = t.derive(Switches)
        self._measured = t.derive(MeasuredLinks) if t.measurements else None
        self._t = t
        self._uplinks = "", "", math.inf

    def between(self, a: Place, b: Place, relay: bool = False) -> Path:
        """As `path`, for ends that have been located."""
        found = self._by_labels(a, b, relay)
        if self._measured and not (relay and a.host is b.host and found != self._by_labels(a, b, relay=False)):
            found.measured_gbyte_s, found.measured_latency_us = self._as_measured(self._measured, a, b, found)
        return found

    def as_measured(self, a: Place, b: Place, by_labels: Path) -> tuple[float | None, float | None]:
        """The measured rate and latency of the direct path between two ends, where there are any."""
        return self._as_measured(self._measured, a, b, by_labels) if self._measured else (None, None)

    def _as_measured(self, links: MeasuredLinks, a: Place, b: Place, found: Path) -> tuple[float | None, float | None]:
        if a.host is b.host:
            pair = links.between(a.host, a.node, b.node)
            if pair or a.node == b.node:
                return in_series(pair, pair) if pair else (None, None)
        if a.host is b.host or _over_domain(a, b):
            first, last = links.to_switch(a.host, a.node), links.to_switch(b.host, b.node)
            return in_series(first, last) if first and last else (None, None)
        first, last = links.of_node(a.host, a.node, "send"), links.of_node(b.host, b.node, "receive")
        has_no_way = found.kind == "NET" and not found.via
        return (
            in_series(first, last, self._uplinks_gbyte_s(a, b)) if first and last and not has_no_way else (None, None)
        )

    def _uplinks_gbyte_s(self, a: Place, b: Place) -> float:
        """The least that the uplinks between two hosts carry, as far as that is known."""
        if self._uplinks[:2] != (a.host.name, b.host.name):  # callers ask for the GPUs of two hosts in a row
            self._uplinks = a.host.name, b.host.name, self._least_uplink_gbyte_s(a.host, b.host)
        return self._uplinks[2]

    def _least_uplink_gbyte_s(self, a: Host, b: Host) -> float:
        pods = self._t.derive(Pods)
        start, end = pods.ancestry(a)[:1], pods.ancestry(b)[:1]
        rates = [math.inf]
        if start and end:
            for crossed in pods.between(start[0], end[0]):
                rates += [pod.uplink_gbyte_s for pod in crossed if pod.uplink_gbyte_s]
        return min(rates)

    def _by_labels(self, a: Place, b: Place, relay: bool) -> Path:
        if a.host is not b.host:
            return _over_domain(a, b) or self._over_network(a, b)
        if a.node == b.node:
            return _inside_device(a, b)
        route = a.host.layout.derive(Routes).between(a.node, b.node, relay)
        if route.kind is None:
            return Path(None, None, None)
        via = _named(a.host, route.nodes[1:-1])
        return Path(route.kind, route.bandwidth_gbyte_s, route.latency_us, via, route.needs)

    def _over_network(self, a: Place, b: Place) -> Path:
        network = self._network
        if not network.has_nic(a.host, a.node) or not network.has_nic(b.host, b.node):
            return Path(None, None, None, needs=("nic_gbit_s",))
        ours = network.options(a.host, a.node)
        theirs = network.options(b.host, b.node)
        pair = choose_nics(ours.attachments, theirs.attachments)
        if pair is None:
            return Path("NET", None, None)
        return self._through_nics(a, ours.nics[pair.sender], b, theirs.nics[pair.receiver])

    def _through_nics(self, a: Place, our_nic: str, b: Place, their_nic: str) -> Path:
        network = self._network
        sending = network.sending_leg(a.host, a.node, our_nic)
        receiving = network.receiving_leg(b.host, b.node, their_nic)
        across = self._switches.cross(network.leaf(a.host, our_nic), network.leaf(b.host, their_nic))
        cables_gbyte_s = min(network.cable_gbyte_s(a.host, our_nic) or 0, network.cable_gbyte_s(b.host, their_nic) or 0)

        needs = [*sending.needs, *receiving.needs]
        if not cables_gbyte_s:
            needs.append("nic_gbit_s")
        if not across.gbyte_s:
            needs.append("oversubscription")
        gbyte_s = min(sending.floor_gbyte_s, cables_gbyte_s, across.gbyte_s, receiving.floor_gbyte_s)
        across_us = 2 * NET.latency_us + (len(across.switches) - 1) * SWITCH_HOP_US
        return Path(
            kind="NET",
            bandwidth_gbyte_s=None if needs or gbyte_s == math.inf else gbyte_s,
            latency_us=round(sending.latency_us + across_us + receiving.latency_us, 3),
            via=(
                *_named(a.host, sending.nodes[1:]),
                *map(switch_node, across.switches),
                *_named(b.host, reversed(receiving.nodes[1:])),
            ),
            needs=tuple(dict.fromkeys(needs)),
        )


def _inside_device(a: Place, b: Place) -> Path:
    """From a node to itself, or between two partitions of one GPU."""
    layout = a.host.layout
    gpu = layout.gpu_by_id.get(a.node)
    if gpu is None:
        return Path("X", None, 0.0)
    uplink = layout.uplinks.get(gpu.id)
    if uplink and a.partition != b.partition and not vendor_named(gpu.vendor).partitions_have_peer_access:
        # Such partitions (MIG slices) talk through the host: up the GPU's PCIe link, and down it again.
        return Path("PIX", uplink.bandwidth_gbyte_s, 2 * PCIE.latency_us, needs=tuple(needs_of(uplink)))
    if gpu.peaks and gpu.peaks.memory_gbyte_s:
        return Path("X", gpu.peaks.memory_gbyte_s, 0.0)
    return Path("X", None, 0.0, needs=("gpu",))


def _over_domain(a: Place, b: Place) -> Path | None:
    """The path through the switches of an NVLink domain, if both GPUs are linked to the same one."""
    domain = a.host.nvlink_domain
    if not domain or domain != b.host.nvlink_domain:
        return None
    ours = a.host.layout.switch_links.get(a.node)
    theirs = b.host.layout.switch_links.get(b.node)
    if not ours or not theirs:
        return None
    found = path_in_domain(ours, theirs)
    if found is None:
        return None
    return found._replace(via=(f"{a.host.name}/{ours.b}", domain_node(domain), f"{b.host.name}/{theirs.b}"))


def _named(host: Host, nodes: Iterable[str]) -> tuple[str, ...]:
    return tuple(f"{host.name}/{node}" for node in nodes)
