"""All that the page's scripts know. Hosts, layouts and switches are referred to by their positions in its lists."""

from collections.abc import Sequence
from typing import Any

from topology.model.cabling import Cabling
from topology.model.document import Topology
from topology.model.finding import SEVERITIES
from topology.model.host import Host
from topology.render import summary
from topology.render.diagram.fabric import draw_fabric
from topology.render.diagram.host import draw_host
from topology.render.diagram.switch_groups import SwitchGroups
from topology.render.page.findings import PageFindings
from topology.render.page.hosts import HostEntries, layout_entry
from topology.render.page.measured import cluster_readings, host_readings
from topology.render.page.routes import DomainTable, NicTables, leaf_table, routes_inside
from topology.render.plain import counted

MOST_DRAWN_LAYOUTS = 200
"""A layout's diagram and routes cost tens of kilobytes."""


def page_data(t: Topology, host_name: str | None) -> dict[str, Any]:
    """The data of the whole cluster, or of the host with this name."""
    hosts = t.hosts if host_name is None else (t.host(host_name),)
    findings = PageFindings(t, hosts)
    shown_layouts = {host.layout.id for host in hosts}
    groups = [group for group in summary.groups_of(t) if group.layout.id in shown_layouts]
    layout_numbers = {group.layout.id: number for number, group in enumerate(groups)}
    switch_numbers = {switch.id: number for number, switch in enumerate(t.fabric.switches if t.fabric else ())}

    drawn = _layouts_to_draw(groups, findings)
    domains = DomainTable()
    layouts = []
    for group in groups:
        entry = layout_entry(group)
        if group.layout.id in drawn:
            entry["diagram"] = draw_host(group.layout, marks={})
            entry["routes"] = routes_inside(group.layout)
            entry["domainLinks"] = domains.links_of(group.layout)
        layouts.append(entry)

    nics = NicTables(t, [host for host in hosts if host.layout.id in drawn])
    own = HostEntries(t, switch_numbers)
    host_entries = []
    for host in hosts:
        entry = {
            **own.entry(host),
            **findings.of_host(host),
            "layout": layout_numbers[host.layout.id],
            "nicTable": nics.table_of.get(host.name),
            "measured": host_readings(t, host),
        }
        host_entries.append({key: value for key, value in entry.items() if value is not None})

    return {
        "headline": summary.headline(t) if host_name is None else _headline_of(hosts[0], t),
        "network": summary.network(t),
        "layouts": layouts,
        "mostDrawnLayouts": MOST_DRAWN_LAYOUTS,
        "hosts": host_entries,
        "assignments": own.assignments(),
        "domainPaths": domains.paths(),
        "nicTables": nics.tables,
        "legs": nics.legs(),
        "fabric": _fabric(t, hosts, switch_numbers) if switch_numbers else None,
        "health": findings.of_page(),
        "measured": cluster_readings(t, hosts),
    }


def _headline_of(host: Host, t: Topology) -> str:
    line = f"{host.name}: {summary.short_gpus(host.layout)}"
    return f"{line}, one of {counted(len(t.hosts), 'host')}" if len(t.hosts) > 1 else line


def _layouts_to_draw(groups: list[summary.Group], findings: PageFindings) -> set[str]:
    """The commonest layout, then those of the hosts with the gravest findings, then the commoner ones."""

    def gravity(group: summary.Group) -> int:
        severities = {findings.severity(host) for host in group.hosts}
        return min((SEVERITIES.index(severity) for severity in severities if severity), default=len(SEVERITIES))

    by_urgency = [groups[0], *sorted(groups[1:], key=gravity)]
    return {group.layout.id for group in by_urgency[:MOST_DRAWN_LAYOUTS]}


def _fabric(t: Topology, hosts: Sequence[Host], numbers: dict[str, int]) -> dict[str, Any]:
    """The switches, their diagram, the box in which each lies, and the ways between these hosts' leaves."""
    leaves: set[str] = set()
    for host in hosts:
        leaves.update(port.switch for port in t.derive(Cabling).ports(host).values())
    return {
        "switches": list(numbers),
        "diagram": draw_fabric(t),
        "groupOf": [t.derive(SwitchGroups).name_of[switch] for switch in numbers],
        "leafTable": leaf_table(t, sorted(leaves, key=lambda leaf: numbers[leaf]), numbers),
    }
