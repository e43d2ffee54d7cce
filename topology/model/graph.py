"""The whole document as one networkx graph."""

from collections import Counter, defaultdict
from typing import TYPE_CHECKING

from topology.model.cabling import ASSUMED_NETWORK, Cabling, cable_gbyte_s
from topology.model.document import Topology
from topology.model.host import Host
from topology.model.layout import Link
from topology.model.link_types import NET, SWITCH_HOP_US, link_types
from topology.model.record import Basis

if TYPE_CHECKING:
    import networkx

    Graph = networkx.MultiGraph[str]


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
    cabling = t.derive(Cabling)
    if len(t.hosts) > 1 or not cabling.assumed:
        _add_switches(graph, t, cabling)
    domain_sizes = Counter(host.nvlink_domain for host in t.hosts)
    for host in t.hosts:
        _add_host(graph, host)
        _add_nic_cables(graph, host, cabling)
        if host.nvlink_domain and domain_sizes[host.nvlink_domain] > 1:
            _join_domain(graph, host, domain_node(host.nvlink_domain))
    for rank in t.ranks:
        graph.nodes[f"{rank.host}/{rank.gpu}"]["ranks"].append(rank.index)
    return graph


def _add_edge(
    graph: "Graph",
    a: str,
    b: str,
    *,
    kind: str,
    count: int,
    gbyte_s: float | None,
    basis: Basis | None,
    latency_us: float,
) -> None:
    """Add an edge that is outside any host's layout. An unknown rate has no basis."""
    if not gbyte_s:
        basis = None
    graph.add_edge(a, b, kind=kind, bandwidth_gbyte_s=gbyte_s, count=count, latency_us=latency_us, basis=basis)


def _add_switches(graph: "Graph", t: Topology, cabling: Cabling) -> None:
    """Add the network's switches and the cables between them, or the one switch that is assumed."""
    if cabling.assumed or t.fabric is None:
        graph.add_node(switch_node(ASSUMED_NETWORK), kind="net_switch", assumed=True)
        return
    for switch in t.fabric.switches:
        graph.add_node(switch_node(switch.id), kind="net_switch", assumed=False, **switch.model_dump())
    for cable in t.fabric.cables:
        gbyte_s = cable.rate_gbit_s / 8 if cable.rate_gbit_s else None
        _add_edge(
            graph,
            switch_node(cable.a),
            switch_node(cable.b),
            kind=NET.kind,
            count=cable.count,
            gbyte_s=gbyte_s,
            basis=cable.basis,
            latency_us=SWITCH_HOP_US,
        )


def _add_host(graph: "Graph", host: Host) -> None:
    for gpu in host.gpus:
        graph.add_node(f"{host.name}/{gpu.id}", kind="gpu", host=host.name, ranks=[], **gpu.model_dump())
    for nic in host.nics:
        graph.add_node(f"{host.name}/{nic.id}", kind="nic", host=host.name, **nic.model_dump())
    for node in host.layout.nodes:
        graph.add_node(f"{host.name}/{node.id}", host=host.name, **node.model_dump())
    for link in host.layout.links:
        graph.add_edge(f"{host.name}/{link.a}", f"{host.name}/{link.b}", **link.model_dump(exclude={"a", "b"}))


def _add_nic_cables(graph: "Graph", host: Host, cabling: Cabling) -> None:
    """Join each NIC that is not known to be down to its switch."""
    for nic_id, port in cabling.ports(host).items():
        nic = host.layout.nic_by_id[nic_id]
        switch = switch_node(port.switch)
        if nic.active is False or switch not in graph:  # a lone host's graph has no assumed switch
            continue
        _add_edge(
            graph,
            f"{host.name}/{nic_id}",
            switch,
            kind=NET.kind,
            count=1,
            gbyte_s=cable_gbyte_s(nic.rate_gbit_s, port),
            basis=nic.basis or "reported",
            latency_us=NET.latency_us,
        )


def _join_domain(graph: "Graph", host: Host, domain: str) -> None:
    """Join a host's GPU switch to the NVLink domain that it shares with other hosts.

    A rack's switches are outside its hosts, so this edge carries every GPU's links and adds no delay.
    """
    links_by_switch: dict[str, list[Link]] = defaultdict(list)
    for link in host.layout.switch_links.values():
        links_by_switch[link.b].append(link)
    for switch, links in links_by_switch.items():
        graph.add_node(domain, kind="nvlink_domain")
        rates = [link.bandwidth_gbyte_s for link in links if link.bandwidth_gbyte_s]
        all_rates_known = len(rates) == len(links)
        _add_edge(
            graph,
            f"{host.name}/{switch}",
            domain,
            kind=_link_kind_through(host.layout.kinds[switch]),
            count=sum(link.count or 0 for link in links),
            gbyte_s=sum(rates) if all_rates_known else None,
            basis="derived",
            latency_us=0.0,
        )


def _link_kind_through(switch_kind: str) -> str:
    """The kind of link that runs through this kind of GPU switch."""
    for link_type in link_types().values():
        if link_type.switch and link_type.switch.kind == switch_kind:
            return link_type.kind
    raise KeyError(switch_kind)
