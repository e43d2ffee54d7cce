"""The whole document as one graph: in parts, or in networkx."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from topology.model.cabling import ASSUMED_NETWORK, Cabling, cable_gbyte_s
from topology.model.document import Topology
from topology.model.host import Host
from topology.model.layout import Link
from topology.model.link_types import NET, SWITCH_HOP_US, link_types
from topology.model.record import Basis

if TYPE_CHECKING:
    import networkx

    Graph = networkx.MultiGraph[str]


class Node(NamedTuple):
    """A node of the graph."""

    name: str
    attributes: dict[str, Any]


class Edge(NamedTuple):
    """An edge of the graph, between the nodes of these names."""

    a: str
    b: str
    attributes: dict[str, Any]


def switch_node(switch: str) -> str:
    """The name in the graph of a network switch."""
    return f"fabric/{switch}"


def domain_node(domain: str) -> str:
    """The name in the graph of an NVLink domain that spans hosts."""
    return f"nvlink/{domain}"


def to_networkx(t: Topology) -> "Graph":
    """Build a networkx graph of every device, switch and link of a document.

    Args:
        t: The document.

    Returns:
        An undirected `networkx.MultiGraph`. Nodes are named `host/id`, `fabric/switch` or `nvlink/domain`, and
        carry `kind` and the fields of their record; a GPU also carries the indices of its `ranks`. Edges carry
        `kind`, `count`, `basis`, `bandwidth_gbyte_s` (10^9 bytes a second in one direction, or None where that is
        unknown) and `latency_us` (microseconds).

    Example:
        >>> import topology
        >>> graph = topology.to_networkx(topology.synthesize("H100-SXM", hosts=2))
        >>> graph.nodes["node1/gpu0"]["ranks"]
        [8]
        >>> edge = graph.edges["node0/gpu0", "node0/nvswitch0", 0]
        >>> edge["kind"], edge["count"], edge["bandwidth_gbyte_s"]
        ('nvlink', 18, 450.0)
    """
    import networkx

    graph: Graph = networkx.MultiGraph()
    graph.add_nodes_from(nodes_of(t))
    graph.add_edges_from(edges_of(t))
    return graph


def nodes_of(t: Topology) -> Iterator[Node]:
    """The nodes one by one, so that a large graph need not be held: those outside the hosts, and then each host's."""
    yield from _switch_nodes(t)
    for domain in _domains(t):
        yield Node(domain_node(domain), {"kind": "nvlink_domain"})
    ranks: dict[tuple[str, str], list[int]] = defaultdict(list)
    for rank in t.ranks:
        ranks[rank.host, rank.gpu].append(rank.index)
    for host in t.hosts:
        yield from _host_nodes(host.replace(), ranks)  # a copy, so that the devices which it works out are not kept


def edges_of(t: Topology) -> Iterator[Edge]:
    """The edges one by one. Those between the same two nodes are all among the fabric's, or all among one host's."""
    cabling = t.derive(Cabling)
    switches = {node.name for node in _switch_nodes(t)}
    domains = _domains(t)
    for cable in t.fabric.cables if t.fabric and not cabling.assumed else ():
        gbyte_s = cable.rate_gbit_s / 8 if cable.rate_gbit_s else None
        attributes = _attributes(NET.kind, cable.count, gbyte_s, cable.basis, SWITCH_HOP_US)
        yield Edge(switch_node(cable.a), switch_node(cable.b), attributes)
    for host in t.hosts:
        for link in host.layout.links:
            yield Edge(f"{host.name}/{link.a}", f"{host.name}/{link.b}", link.model_dump(exclude={"a", "b"}))
        yield from (cable for cable in _nic_cables(host, cabling) if cable.b in switches)
        if host.nvlink_domain and host.nvlink_domain in domains:
            yield from _edges_to_domain(host, domain_node(host.nvlink_domain))


def _attributes(kind: str, count: int, gbyte_s: float | None, basis: Basis | None, latency_us: float) -> dict[str, Any]:
    """Those of an edge that is outside any host's layout. An unknown rate has no basis."""
    basis = basis if gbyte_s else None
    return {"kind": kind, "bandwidth_gbyte_s": gbyte_s, "count": count, "latency_us": latency_us, "basis": basis}


def _switch_nodes(t: Topology) -> Iterator[Node]:
    """The network's switches, or the one that is assumed. A lone host has no assumed one."""
    if t.fabric and not t.derive(Cabling).assumed:
        for switch in t.fabric.switches:
            yield Node(switch_node(switch.id), {"kind": "net_switch", "assumed": False, **switch.model_dump()})
    elif len(t.hosts) > 1:
        yield Node(switch_node(ASSUMED_NETWORK), {"kind": "net_switch", "assumed": True})


def _domains(t: Topology) -> dict[str, None]:
    """The NVLink domains that join hosts, in the order of their first hosts."""
    sizes = Counter(host.nvlink_domain for host in t.hosts)
    linked = (host.nvlink_domain for host in t.hosts if host.layout.switch_links)
    return dict.fromkeys(domain for domain in linked if domain and sizes[domain] > 1)


def _host_nodes(host: Host, ranks: dict[tuple[str, str], list[int]]) -> Iterator[Node]:
    for gpu in host.gpus:
        own = {"kind": "gpu", "host": host.name, "ranks": ranks.get((host.name, gpu.id), [])}
        yield Node(f"{host.name}/{gpu.id}", own | gpu.model_dump())
    for nic in host.nics:
        yield Node(f"{host.name}/{nic.id}", {"kind": "nic", "host": host.name, **nic.model_dump()})
    for node in host.layout.nodes:
        yield Node(f"{host.name}/{node.id}", {"host": host.name, **node.model_dump()})


def _nic_cables(host: Host, cabling: Cabling) -> Iterator[Edge]:
    """From each NIC that is not known to be down to its switch."""
    for nic_id, port in cabling.ports(host).items():
        nic = host.layout.nic_by_id[nic_id]
        if nic.active is not False:
            gbyte_s = cable_gbyte_s(nic.rate_gbit_s, port)
            attributes = _attributes(NET.kind, 1, gbyte_s, nic.basis or "reported", NET.latency_us)
            yield Edge(f"{host.name}/{nic_id}", switch_node(port.switch), attributes)


def _edges_to_domain(host: Host, domain: str) -> Iterator[Edge]:
    """From a host's GPU switch to the NVLink domain that it shares with other hosts.

    A rack's switches are outside its hosts, so this edge carries every GPU's links and adds no delay.
    """
    links_by_switch: dict[str, list[Link]] = defaultdict(list)
    for link in host.layout.switch_links.values():
        links_by_switch[link.b].append(link)
    for switch, links in links_by_switch.items():
        rates = [link.bandwidth_gbyte_s for link in links if link.bandwidth_gbyte_s]
        gbyte_s = sum(rates) if len(rates) == len(links) else None
        kind = _link_kind_through(host.layout.kinds[switch])
        count = sum(link.count or 0 for link in links)
        yield Edge(f"{host.name}/{switch}", domain, _attributes(kind, count, gbyte_s, "derived", latency_us=0.0))


def _link_kind_through(switch_kind: str) -> str:
    """The kind of link that runs through this kind of GPU switch."""
    for link_type in link_types().values():
        if link_type.switch and link_type.switch.kind == switch_kind:
            return link_type.kind
    raise KeyError(switch_kind)
