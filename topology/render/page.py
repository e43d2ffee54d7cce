"""One self-contained HTML page. The data is embedded as JSON, which `page.js` draws."""

import base64
import hashlib
import json
from collections.abc import Iterator
from importlib.resources import files
from typing import Any

from topology.health import check
from topology.model.cabling import Cabling
from topology.model.document import Topology
from topology.model.host import Host
from topology.model.layout import Layout, Link, Node
from topology.model.link_types import link_type, switch_types
from topology.model.ranges import format_ranges
from topology.render import summary
from topology.render.page_routes import DomainTable, NicTables, leaf_table, routes_inside
from topology.render.plain import figure, listed, size
from topology.routing.nics import NicChoice
from topology.routing.pods import Pods
from topology.routing.switches import Switches
from topology.routing.tiers import walk_tiers

_MOST_ROUTED_LAYOUTS = 200  # each costs tens of kilobytes
_MOST_FINDINGS = 2000
_MOST_DRAWN_SWITCHES = 160
_LONGEST_CPU_LIST = 30  # characters
_PAGE = """<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; style-src 'unsafe-inline'; script-src '{digest}'">
<title>gputopo</title>
<style>{style}</style>
<header><h1 id="headline"></h1><p id="network"></p></header>
<main>
<section id="cluster">
<h2>Hosts <input id="search" type="search" placeholder="Find a host" aria-label="Find a host"></h2>
<div id="fabric"></div><div id="hosts"></div><p id="legend" class="hint"></p></section>
<section id="host"><h2 id="name"></h2><dl id="about"></dl>
<div id="diagram"></div><p id="route" role="status"></p></section>
<section id="rates"><h2>Bandwidth, GB/s in one direction</h2><div id="heat"></div></section>
<section id="health"><h2>Findings</h2><ul id="findings"></ul></section>
</main>
<script type="application/json" id="data">{data}</script>
<script>{script}</script>
</html>
"""


def chunks(t: Topology) -> Iterator[str]:
    """The text of the page."""
    script = files(__package__).joinpath("page.js").read_text("utf-8")
    style = files(__package__).joinpath("page.css").read_text("utf-8")
    digest = "sha256-" + base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    # With "<" escaped, no name in the data can end the script element.
    data = json.dumps(_data(t), separators=(",", ":")).replace("<", "\\u003c")
    yield _PAGE.format(digest=digest, style=style, data=data, script=script)


def _data(t: Topology) -> dict[str, Any]:
    """All that `page.js` knows. It refers to layouts and switches by their position in these lists."""
    groups = summary.groups_of(t)
    findings = check(t)
    layout_numbers = {group.layout.id: number for number, group in enumerate(groups)}
    switch_numbers = {switch.id: number for number, switch in enumerate(t.fabric.switches if t.fabric else ())}
    worst = {finding.host: finding.severity for finding in reversed(findings)}  # the gravest findings come first

    domains = DomainTable()
    layouts = [_layout(group, domains, number < _MOST_ROUTED_LAYOUTS) for number, group in enumerate(groups)]
    nics = NicTables(t, [host for host in t.hosts if layout_numbers[host.layout.id] < _MOST_ROUTED_LAYOUTS])
    hosts = []
    for host in t.hosts:
        entry = {
            "name": host.name,
            "layout": layout_numbers[host.layout.id],
            "domain": host.nvlink_domain,
            "severity": worst.get(host.name),
            "group": _neighbourhood(t, host),
            "nicTable": nics.table_of.get(host.name),
            "leaves": _leaves(t, host, switch_numbers),
        }
        hosts.append({key: value for key, value in entry.items() if value is not None})

    return {
        "headline": summary.headline(t),
        "network": summary.network(t),
        "layouts": layouts,
        "hosts": hosts,
        "domainPaths": domains.paths(),
        "nicTables": nics.tables,
        "legs": nics.legs(),
        **_fabric(t, switch_numbers),
        "findings": [
            {"severity": finding.severity, "host": finding.host, "device": finding.device, "message": finding.message}
            for finding in findings[:_MOST_FINDINGS]
        ],
        "moreFindings": max(0, len(findings) - _MOST_FINDINGS),
    }


def _neighbourhood(t: Topology, host: Host) -> str | None:
    """What the page groups a host by: its NVLink domain, or else its first leaf."""
    if host.nvlink_domain:
        return host.nvlink_domain
    if t.derive(Cabling).assumed:
        return None
    ancestry = t.derive(Pods).ancestry(host)
    return ancestry[0] if ancestry else None


def _leaves(t: Topology, host: Host, switch_numbers: dict[str, int]) -> dict[str, int] | None:
    """The switch of each NIC that is plugged in. None where no fabric was given."""
    cabling = t.derive(Cabling)
    if cabling.assumed:
        return None
    return {nic: switch_numbers[port.switch] for nic, port in cabling.ports(host).items()}


def _fabric(t: Topology, numbers: dict[str, int]) -> dict[str, Any]:
    """The switches and the ways between them; for a fabric that is small enough to draw, its tiers and cables too."""
    cabling = t.derive(Cabling)
    in_use: set[str] = set()
    if not cabling.assumed:
        for host in t.hosts:
            in_use.update(port.switch for port in cabling.ports(host).values())
    leaves = sorted(in_use, key=lambda leaf: numbers[leaf])

    tiers, cables = [], []
    if t.fabric and len(numbers) <= _MOST_DRAWN_SWITCHES:
        for tier in walk_tiers(t.derive(Switches), leaves):
            tiers.append(sorted(numbers[switch] for switch in tier.switches))
        cables = [[numbers[cable.a], numbers[cable.b]] for cable in t.fabric.cables]
    return {"switches": list(numbers), "tiers": tiers, "cables": cables, "leafTable": leaf_table(t, leaves, numbers)}


def _layout(group: summary.Group, domains: DomainTable, routed: bool) -> dict[str, Any]:
    layout = group.layout
    return {
        "title": f"{len(group.hosts):,} x {summary.short_gpus(layout)}",
        "about": summary.describe(group),
        "nodes": list(_nodes(layout)),
        "links": [_link(link) for link in layout.links if link.kind != "smp"],
        "domainLinks": domains.links_of(layout),
        "routes": routes_inside(layout) if routed else None,
    }


def _link(link: Link) -> dict[str, Any]:
    """The page draws all vendors' links alike, as "gpu_link"."""
    kind = "gpu_link" if link_type(link.kind).route_kind else link.kind
    return {"a": link.a, "b": link.b, "kind": kind, "rate": link.bandwidth_gbyte_s, "count": link.count}


def _nodes(layout: Layout) -> Iterator[dict[str, Any]]:
    """The page draws all vendors' switches alike, as "gpu_switch"."""

    def entry(name: str, label: str, detail: str | None, tip: str) -> dict[str, Any]:
        parent = layout.uplinks[name].b if name in layout.uplinks else None
        kind = "gpu_switch" if layout.kinds[name] in switch_types() else layout.kinds[name]
        return {"id": name, "kind": kind, "parent": parent, "label": label, "detail": detail, "tip": tip}

    for node in layout.nodes:
        yield entry(node.id, _label(node), None, listed(node.id, "inferred" if node.inferred else None))
    for gpu in layout.gpus:
        memory = size(gpu.memory_bytes) if gpu.memory_bytes else None
        tip = listed(gpu.model, gpu.pci, memory, "hidden" if gpu.hidden else None)
        yield entry(gpu.id, gpu.id, gpu.product or gpu.arch, tip)
    roles = layout.derive(NicChoice).roles
    for nic in layout.nics:
        detail = "down" if nic.active is False else figure(nic.rate_gbit_s, "Gb/s")
        yield entry(nic.id, nic.id, detail, listed(nic.network, nic.pci, roles[nic.id]))


def _label(node: Node) -> str:
    if node.kind == "cpu":
        name = "CPU" if node.numa is None else f"NUMA node {node.numa}"
        return listed(name, format_ranges(node.cpus)[:_LONGEST_CPU_LIST], separator=": ")
    if node.kind in switch_types():
        return switch_types()[node.kind].label
    return {"pcie_unknown": "place unknown", "pcie_switch": "switch"}.get(node.kind, "")
