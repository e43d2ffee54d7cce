"""The summary, the pair matrix and the PCIe tree, for a terminal or a pipe."""

import os
from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text
from rich.tree import Tree

from topology.health.diff import layout_changes
from topology.model.document import Topology
from topology.model.hostlists import compress
from topology.model.layout import Layout, Link
from topology.model.link_types import switch_types
from topology.model.names import natural_order, printable
from topology.model.ranges import format_ranges
from topology.render import summary
from topology.render.plain import counted, figure, listed
from topology.render.readings import describe_readings
from topology.render.switches import describe_sharing
from topology.routing.host_routes import Route, Routes
from topology.routing.route_kinds import distance, link_type_of_route

_MOST_GROUPS = 6
_MOST_DIFFERENCES = 6  # beyond which a group is described on its own
_LONGEST_TITLE = 60
_LONGEST_CPU_LIST = 39
_NARROWEST_COLUMN = 5  # of the matrix


class _Console(Console):
    def on_broken_pipe(self) -> None:
        raise BrokenPipeError  # rich would exit with 1, which means that `check` found an error


def console() -> Console:
    """A console on standard output that reads no markup in what it prints, and honours NO_COLOR."""
    return _Console(
        color_system=None if os.environ.get("NO_COLOR") else "auto", markup=False, emoji=False, highlight=False
    )


def text(value: object, style: str = "") -> Text:
    """A value as styled text, without the control characters that a name from a file could hold."""
    return Text(printable(value), style)


def show(out: Console, renderable: Table | Tree | Text) -> None:
    """Print a table, tree or text without the spaces that rich pads lines with, which spoil a paste or a diff."""
    for segments in out.render_lines(renderable, pad=False):
        pieces = [(segment.text, segment.style or "") for segment in segments]
        line = Text.assemble(*pieces)
        line.rstrip()
        out.print(line, soft_wrap=True)


def print_pairs(out: Console, rows: Iterable[tuple[str, str]], indent: int = 2) -> None:
    """Print labels and values in two columns. A label that repeats on the next rows is printed once."""
    table = Table.grid(padding=(0, 2))
    table.add_column(no_wrap=True)
    table.add_column(overflow="fold")
    previous = None
    for label, value in rows:
        shown = "" if label == previous else label
        table.add_row(text(" " * indent + shown, "dim"), text(value))
        previous = label
    show(out, table)


def print_table(
    out: Console, header: Sequence[str], rows: Iterable[Sequence[object]], right: Iterable[int] = ()
) -> None:
    """Print a table without borders. `right` gives the positions of the columns to align to the right."""
    right_aligned = set(right)
    table = Table(box=None, pad_edge=False, header_style="dim")
    for position, name in enumerate(header):
        table.add_column(text(name), justify="right" if position in right_aligned else "left", overflow="fold")
    for row in rows:
        table.add_row(*map(text, row))
    show(out, table)


def print_summary(out: Console, t: Topology) -> None:
    """Print a headline, the network, and what each of the largest groups of alike hosts is made of."""
    out.print(text(summary.headline(t), "bold"))
    if network := summary.network(t):
        out.print(text(f"Network: {network}"))

    groups = summary.groups_of(t)
    for group in groups[:_MOST_GROUPS]:
        out.print()
        out.print(text(_group_title(group), "bold"))
        print_pairs(out, _group_rows(group, usual=groups[0].layout))
    if rest := groups[_MOST_GROUPS:]:
        hosts = sum(len(group.hosts) for group in rest)
        out.print(text(f"\n... and {counted(hosts, 'more host')} in {counted(len(rest), 'layout')}; see --host"))
    print_sharing(out, t)
    if readings := describe_readings(t):
        out.print()
        out.print(text("Measured", "bold"))
        print_pairs(out, readings)


def print_sharing(out: Console, t: Topology, host: str | None = None) -> None:
    """Print which hosts share a switch, if a fabric says: all of them, or those that share one with this host."""
    if rows := describe_sharing(t, host):
        out.print()
        out.print(text("Hosts by switch", "bold"))
        print_pairs(out, rows)


def _group_title(group: summary.Group) -> str:
    """The names of a group's hosts, as in "node[01-16] (16 hosts)"."""
    title = compress(host.name for host in group.hosts)
    if len(title) > _LONGEST_TITLE:
        title = title[: _LONGEST_TITLE - len("...")] + "..."
    if len(group.hosts) > 1:
        title += f" ({counted(len(group.hosts), 'host')})"
    return title


def _group_rows(group: summary.Group, usual: Layout) -> list[tuple[str, str]]:
    """For hosts with the usual GPUs and a few differences, only those differences. For any others, a description."""
    if summary.short_gpus(group.layout) == summary.short_gpus(usual):
        changes = layout_changes(usual, group.layout)
        if 0 < len(changes) <= _MOST_DIFFERENCES:
            return [("Differs", str(change)) for change in changes]
    return summary.describe(group)


def _routes_to_gpus(layout: Layout) -> dict[str, dict[str, Route]]:
    """For each GPU and NIC, its route to each GPU."""
    routes = layout.derive(Routes)
    by_device = {}
    for device in (*layout.gpu_by_id, *layout.nic_by_id):
        by_device[device] = {gpu: routes.between(device, gpu) for gpu in layout.gpu_by_id}
    return by_device


def matrix_cells(layout: Layout, rates: bool) -> dict[str, dict[str, str | float | None]]:
    """The pair matrix as data: for each GPU and NIC, the kind of its route to each GPU, or with `rates` its GB/s."""
    cells: dict[str, dict[str, str | float | None]] = {}
    for device, routes in _routes_to_gpus(layout).items():
        if rates:
            cells[device] = {gpu: route.bandwidth_gbyte_s for gpu, route in routes.items()}
        else:
            cells[device] = {gpu: route.kind for gpu, route in routes.items()}
    return cells


def print_matrix(out: Console, layout: Layout, rates: bool) -> None:
    """Print the pair matrix, as `nvidia-smi topo -m` does. Columns that do not fit continue in another block."""
    routes_by_device = _routes_to_gpus(layout)
    gpus = list(layout.gpu_by_id)
    label_width = max(len(printable(device)) for device in routes_by_device) + 2
    column_width = max(_NARROWEST_COLUMN, max(len(gpu) for gpu in gpus) + 1)
    if rates:
        column_width += 1
    for routes in routes_by_device.values():
        for route in routes.values():
            column_width = max(column_width, len(_cell(route, rates)) + 1)
    columns_per_block = max(1, (out.width - label_width) // column_width)
    corner = "  GB/s" if rates else ""

    for start in range(0, len(gpus), columns_per_block):
        columns = gpus[start : start + columns_per_block]
        header = corner.ljust(label_width) + "".join(gpu.rjust(column_width) for gpu in columns)
        out.print()
        out.print(text(header, "dim"), soft_wrap=True)
        for device, routes in routes_by_device.items():
            line = text(f"  {printable(device)}".ljust(label_width))
            for gpu in columns:
                cell = "X" if device == gpu else _cell(routes[gpu], rates)
                line.append(cell.rjust(column_width), _route_style(routes[gpu].kind))
            out.print(line, soft_wrap=True)


def _cell(route: Route, rates: bool) -> str:
    if rates:
        return figure(route.bandwidth_gbyte_s)
    return route.kind or "?"


def _route_style(kind: str | None) -> str:
    """The colour of a route: green on a vendor's own links, cyan below PCIe switches, yellow within one CPU."""
    if kind == "X":
        return "dim"
    if link_type_of_route(kind):
        return "green"
    if distance(kind) <= distance("PXB"):
        return "cyan"
    if distance(kind) <= distance("NODE"):
        return "yellow"
    return ""


def link_label(link: Link) -> str:
    """What is known of a link, as in "5.0 x16, 63.02 GB/s, assumed"."""
    parts = []
    if link.pcie_gen and link.pcie_width:
        parts.append(f"{link.pcie_gen}.0 x{link.pcie_width}")
    if link.bandwidth_gbyte_s:
        parts.append(figure(link.bandwidth_gbyte_s, "GB/s"))
    if link.basis == "assumed":
        parts.append("assumed")
    return listed(*parts)


def node_label(layout: Layout, name: str) -> str:
    """A node of the PCIe tree in a few words, as in "gpu0 H100-SXM" or "mlx5_0 400 Gbit/s down"."""
    if gpu := layout.gpu_by_id.get(name):
        return f"{name} {summary.gpu_name(gpu)}"

    label = name
    if nic := layout.nic_by_id.get(name):
        if nic.rate_gbit_s:
            label += f" {figure(nic.rate_gbit_s, 'Gbit/s')}"
        if nic.active is False:  # None is unknown
            label += " down"
        return label

    node = next(node for node in layout.nodes if node.id == name)
    if node.kind == "pcie_unknown":
        return "place unknown"
    cpus = format_ranges(node.cpus)
    if cpus and len(cpus) <= _LONGEST_CPU_LIST:
        label += f" (CPUs {cpus})"
    if node.inferred:
        label += " (inferred)"
    return label


def children_of(layout: Layout) -> dict[str | None, list[str]]:
    """The PCIe tree from the top: each node's children. The roots are the children of None."""
    gpu_switches = switch_types()  # which are not on PCIe
    children: dict[str | None, list[str]] = {None: []}
    for name in sorted(layout.kinds, key=natural_order):
        if layout.kinds[name] in gpu_switches:
            continue
        uplink = layout.uplinks.get(name)
        parent = uplink.b if uplink else None
        children.setdefault(parent, []).append(name)
    return children


def print_tree(out: Console, layout: Layout) -> None:
    """Print a host's PCIe tree, with each node's link to its parent beside it."""
    children = children_of(layout)

    def add_descendants(tree: Tree, name: str) -> None:
        for child in children.get(name, ()):
            branch = tree.add(_tree_line(layout, child))
            add_descendants(branch, child)

    out.print()
    for root in children[None]:
        tree = Tree(_tree_line(layout, root), guide_style="dim")
        add_descendants(tree, root)
        show(out, tree)


def _tree_line(layout: Layout, name: str) -> Text:
    style = "bold" if layout.kinds[name] in ("gpu", "cpu") else ""
    line = text(node_label(layout, name), style)
    if name in layout.uplinks and (label := link_label(layout.uplinks[name])):
        line.append(f"  {label}", "dim")
    return line
