"""The whole document as one networkx graph."""

from collections import Counter
from typing import TYPE_CHECKING, Any

from topology.model.cabling import ASSUMED_NETWORK, Cabling, cable_gbyte_s
from topology.model.document import Topology
from topology.model.host import Host
from topology.model.layout import Link
from topology.model.link_types import SWITCH_HOP_US, link_type
from topology.model.record import Basis
from topology.model.vocabulary import LinkKind

if TYPE_CHECKING:
    import networkx

    Graph = networkx.MultiGraph[str]


def switch_node(switch: str) -> str:
    return f"fabric/{switch}"


def domain_node(domain: str) -> str:
    return f"nvlink/{domain}"


def to_networkx(t: Topology) -> "Graph":
    """Nodes are named `host/id`, `fabric/switch` or `nvlink/domain`, and carry `kind` and their fields.

    Edges carry `kind`, `count`, `bandwidth_gbyte_s`, `basis` and `latency_us`.
    """
    import networkx

    graph: Graph = networkx.MultiGraph()
    cabling = t.derive(Cabling)
    if len(t.hosts) > 1 or not cabling.assumed:
        _add_switches(graph, t, cabling)
    domain_sizes = Counter(host.nvlink_domain for host in t.hosts)
    for host in t.hosts:
        _add_host(graph, host)
        _plug_in(graph, host, cabling)
        if host.nvlink_domain and domain_sizes[host.nvlink_domain] > 1:
            _join_domain(graph, host, domain_node(host.nvlink_domain))
    for rank in t.ranks:
        graph.nodes[f"{rank.host}/{rank.gpu}"]["ranks"].append(rank.index)
    return graph


def _add_edge(
    graph: "Graph", a: str, b: str, kind: LinkKind, rate: float | None, basis: Basis | None, **more: Any
) -> None:
    attributes = {"count": 1, "latency_us": link_type(kind).latency_us, "basis": basis if rate else None, **more}
    graph.add_edge(a, b, kind=kind, bandwidth_gbyte_s=rate, **attributes)


def _add_switches(graph: "Graph", t: Topology, cabling: Cabling) -> None:
    if cabling.assumed or t.fabric is None:
        graph.add_node(switch_node(ASSUMED_NETWORK), kind="net_switch", assumed=True)
        return
    for switch in t.fabric.switches:
        graph.add_node(switch_node(switch.id), kind="net_switch", assumed=False, **switch.model_dump())
    for cable in t.fabric.cables:
        rate = cable.rate_gbit_s and cable.rate_gbit_s / 8
        _add_edge(
            graph,
            switch_node(cable.a),
            switch_node(cable.b),
            "net",
            rate,
            cable.basis,
            count=cable.count,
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


def _plug_in(graph: "Graph", host: Host, cabling: Cabling) -> None:
    for name, port in cabling.ports(host).items():
        nic = host.layout.nic_by_id[name]
        if nic.active is not False and switch_node(port.switch) in graph:
            rate = cable_gbyte_s(nic.rate_gbit_s, port)
            _add_edge(graph, f"{host.name}/{name}", switch_node(port.switch), "net", rate, nic.basis or "reported")


def _join_domain(graph: "Graph", host: Host, domain: str) -> None:
    """A rack's switches are outside its hosts, so this edge carries every GPU's links and adds no delay."""
    by_switch: dict[str, list[Link]] = {}
    for link in host.layout.switch_links.values():
        by_switch.setdefault(link.b, []).append(link)
    for switch, links in by_switch.items():
        graph.add_node(domain, kind="nvlink_domain")
        rates = [link.bandwidth_gbyte_s or 0 for link in links]
        total, count = sum(rates) if all(rates) else None, sum(link.count or 0 for link in links)
        _add_edge(graph, f"{host.name}/{switch}", domain, "nvlink", total, "derived", count=count, latency_us=0.0)
