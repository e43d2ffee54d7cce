"""One self-contained HTML page. The data is embedded as JSON, which `page.js` draws."""

import base64
import hashlib
import json
from collections.abc import Iterator
from importlib.resources import files
from typing import Any

from topology.health import check
from topology.model.cabling import Cabling, cable_gbyte_s
from topology.model.document import Topology
from topology.model.host import Host
from topology.model.layout import Layout
from topology.model.ranges import format_ranges
from topology.render import summary
from topology.render.plain import figure, listed, size
from topology.routing.host_routes import Routes
from topology.routing.nics import NicChoice
from topology.routing.paths import Paths, Place
from topology.routing.pods import Pods

_MOST_ROUTED_LAYOUTS = 200  # each costs tens of kilobytes
_MOST_FINDINGS = 2000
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
    script, style = (files(__package__).joinpath(name).read_text("utf-8") for name in ("page.js", "page.css"))
    digest = "sha256-" + base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    data = json.dumps(_data(t), separators=(",", ":")).replace("<", "\\u003c")
    yield _PAGE.format(digest=digest, style=style, data=data, script=script)


def _data(t: Topology) -> dict[str, Any]:
    groups, findings = summary.groups_of(t), check(t)
    numbers = {group.layout.id: number for number, group in enumerate(groups)}
    switches = {switch.id: number for number, switch in enumerate(t.fabric.switches if t.fabric else ())}
    worst = {finding.host: finding.severity for finding in reversed(findings)}
    cables = t.fabric.cables if t.fabric else ()
    return {
        "headline": summary.headline(t),
        "network": summary.network(t),
        "layouts": [_layout(group, n < _MOST_ROUTED_LAYOUTS) for n, group in enumerate(groups)],
        "hosts": [_host(t, host, numbers[host.layout.id], switches, worst.get(host.name)) for host in t.hosts],
        "switches": list(switches),
        "cables": [[switches[cable.a], switches[cable.b], (cable.rate_gbit_s or 0) / 8] for cable in cables],
        "findings": [[f.severity, f.host, f.device, f.message] for f in findings[:_MOST_FINDINGS]],
        "moreFindings": max(0, len(findings) - _MOST_FINDINGS),
    }


def _host(t: Topology, host: Host, layout: int, switches: dict[str, int], severity: str | None) -> dict[str, Any]:
    """`ports` and `exits` are left out where they are the layout's usual ones."""
    cabling, choice = t.derive(Cabling), host.layout.derive(NicChoice)
    ancestry = () if cabling.assumed else t.derive(Pods).ancestry(host)
    found: dict[str, Any] = {"name": host.name, "layout": layout, "domain": host.nvlink_domain, "severity": severity}
    found["group"] = host.nvlink_domain or (ancestry[0] if ancestry else None)
    if not cabling.assumed:
        nics, ports = host.layout.nic_by_id, cabling.ports(host)
        found["ports"] = {
            nic: [switches[port.switch], cable_gbyte_s(nics[nic].rate_gbit_s, port)] for nic, port in ports.items()
        }
        if not ports.keys() >= set(choice.working):
            exits = t.derive(Paths).exits
            found["exits"] = {gpu: next(exits(Place(host, gpu)), None) for gpu in host.layout.gpu_by_id}
    return {key: value for key, value in found.items() if value is not None}


def _layout(group: summary.Group, routed: bool) -> dict[str, Any]:
    layout = group.layout
    routes, devices = layout.derive(Routes), [*layout.gpu_by_id, *layout.nic_by_id]

    def route(a: str, b: str) -> list[Any]:
        found = routes.between(a, b)
        return [found.kind, found.bandwidth_gbyte_s, found.nodes]

    return {
        "title": f"{len(group.hosts):,} x {summary.short_gpus(layout)}",
        "about": summary.describe(group),
        "nodes": list(_nodes(layout)),
        "links": [[k.a, k.b, k.kind, k.bandwidth_gbyte_s, k.count] for k in layout.links if k.kind != "smp"],
        "exits": layout.derive(NicChoice).exits(),
        "routes": {a: {b: route(a, b) for b in devices if b != a} for a in devices} if routed else None,
    }


def _nodes(layout: Layout) -> Iterator[dict[str, Any]]:
    def entry(name: str, label: str, detail: str | None, tip: str, **more: object) -> dict[str, Any]:
        parent = layout.uplinks[name].b if name in layout.uplinks else None
        return {
            "id": name,
            "kind": layout.kinds[name],
            "parent": parent,
            "label": label,
            "detail": detail,
            "tip": tip,
            **more,
        }

    for node in layout.nodes:
        cpu = listed(
            "CPU" if node.numa is None else f"NUMA node {node.numa}", format_ranges(node.cpus)[:30], separator=": "
        )
        labels = {"cpu": cpu, "pcie_unknown": "place unknown", "nvswitch": "NVSwitch", "pcie_switch": "switch"}
        yield entry(node.id, labels.get(node.kind, ""), None, listed(node.id, node.inferred and "inferred"))
    for gpu in layout.gpus:
        tip = listed(gpu.model, gpu.pci, gpu.memory_bytes and size(gpu.memory_bytes), gpu.hidden and "hidden")
        yield entry(gpu.id, gpu.id, gpu.product or gpu.arch, tip)
    for nic in layout.nics:
        down = nic.active is False
        detail = "down" if down else figure(nic.rate_gbit_s, "Gb/s")
        rate = None if down else nic.rate_gbit_s and nic.rate_gbit_s / 8
        yield entry(
            nic.id, nic.id, detail, listed(nic.network, nic.pci, layout.derive(NicChoice).roles[nic.id]), rate=rate
        )
