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
from topology.routing.host_routes import Routes
from topology.routing.route_kinds import distance

_MOST_GROUPS = 6
_MOST_DIFFERENCES = 6  # beyond which a group is described on its own
_COLOURS = ((distance("X"), "dim"), (distance("C2C"), "green"), (distance("PXB"), "cyan"), (distance("NODE"), "yellow"))


class _Console(Console):
    def on_broken_pipe(self) -> None:
        raise BrokenPipeError  # rich would exit with 1, which means that `check` found an error


def console() -> Console:
    return _Console(
        color_system=None if os.environ.get("NO_COLOR") else "auto", markup=False, emoji=False, highlight=False
    )


def text(value: object, style: str = "") -> Text:
    return Text(printable(value), style)


def show(out: Console, renderable: Table | Tree | Text) -> None:
    """Without the spaces that rich pads lines with, which get in the way of a paste or a diff."""
    for segments in out.render_lines(renderable, pad=False):
        line = Text.assemble(*((segment.text, segment.style or "") for segment in segments))
        line.rstrip()
        out.print(line, soft_wrap=True)


def print_pairs(out: Console, rows: Iterable[tuple[str, str]], indent: int = 2) -> None:
    """A label that repeats is printed once."""
    table, last = Table.grid(padding=(0, 2)), None
    table.add_column(no_wrap=True)
    table.add_column(overflow="fold")
    for label, value in rows:
        table.add_row(text(" " * indent + (label if label != last else ""), "dim"), text(value))
        last = label
    show(out, table)


def print_table(
    out: Console, header: Sequence[str], rows: Iterable[Sequence[object]], right: Iterable[int] = ()
) -> None:
    table, numeric = Table(box=None, pad_edge=False, header_style="dim"), set(right)
    for position, name in enumerate(header):
        table.add_column(text(name), justify="right" if position in numeric else "left", overflow="fold")
    for row in rows:
        table.add_row(*map(text, row))
    show(out, table)


def print_summary(out: Console, t: Topology) -> None:
    out.print(text(summary.headline(t), "bold"))
    if network := summary.network(t):
        out.print(text(f"Network: {network}"))
    groups = summary.groups_of(t)
    for group in groups[:_MOST_GROUPS]:
        names = compress(host.name for host in group.hosts)
        title = names if len(names) <= 60 else f"{names[:57]}..."
        out.print()
        out.print(text(title + (f" ({counted(len(group.hosts), 'host')})" if group.hosts[1:] else ""), "bold"))
        usual = groups[0].layout
        changes = (
            layout_changes(usual, group.layout) if summary.short_gpus(usual) == summary.short_gpus(group.layout) else []
        )
        differences = [("Differs", str(change)) for change in changes]
        print_pairs(out, differences if 0 < len(changes) <= _MOST_DIFFERENCES else summary.describe(group))
    if rest := groups[_MOST_GROUPS:]:
        hosts = sum(len(group.hosts) for group in rest)
        out.print(text(f"\n... and {counted(hosts, 'more host')} in {counted(len(rest), 'layout')}; see --host"))


def matrix_cells(layout: Layout, rates: bool) -> dict[str, dict[str, str | float | None]]:
    """For each GPU and NIC, its route to each GPU: the kind, or the GB/s."""
    routes = layout.derive(Routes)
    devices = [*layout.gpu_by_id, *layout.nic_by_id]
    found = {row: {gpu: routes.between(row, gpu) for gpu in layout.gpu_by_id} for row in devices}
    return {
        row: {gpu: r.bandwidth_gbyte_s if rates else r.kind for gpu, r in cells.items()} for row, cells in found.items()
    }


def print_matrix(out: Console, layout: Layout, rates: bool) -> None:
    """Columns that do not fit continue in another block."""
    cells, kinds = matrix_cells(layout, rates), matrix_cells(layout, False)
    label = max(len(printable(row)) for row in cells) + 2
    width = max(5, *(len(gpu) + 1 for gpu in layout.gpu_by_id)) + rates
    gpus, across = list(layout.gpu_by_id), max(1, (out.width - label) // width)
    for start in range(0, len(gpus), across):
        columns = gpus[start : start + across]
        out.print()
        out.print(
            text(("  GB/s" if rates else "").ljust(label) + "".join(gpu.rjust(width) for gpu in columns), "dim"),
            soft_wrap=True,
        )
        for row in cells:
            line = text(f"  {printable(row)}".ljust(label))
            for gpu in columns:
                value, kind = cells[row][gpu], kinds[row][gpu]
                shown = "X" if row == gpu else value if isinstance(value, str) else figure(value)
                nearness = distance(kind if isinstance(kind, str) else None)
                line.append(shown.rjust(width), next((colour for most, colour in _COLOURS if nearness <= most), ""))
            out.print(line, soft_wrap=True)


def link_label(link: Link) -> str:
    mode = f"{link.pcie_gen}.0 x{link.pcie_width}" if link.pcie_gen and link.pcie_width else None
    rate = link.bandwidth_gbyte_s and figure(link.bandwidth_gbyte_s, "GB/s")
    return listed(mode, rate, link.basis == "assumed" and "assumed")


def node_label(layout: Layout, name: str) -> str:
    if gpu := layout.gpu_by_id.get(name):
        return f"{name} {summary.gpu_name(gpu)}"
    if nic := layout.nic_by_id.get(name):
        rate = nic.rate_gbit_s and figure(nic.rate_gbit_s, "Gbit/s")
        return listed(name, rate, nic.active is False and "down", separator=" ")
    node = next(node for node in layout.nodes if node.id == name)
    if node.kind == "pcie_unknown":
        return "place unknown"
    cpus = format_ranges(node.cpus)
    return name + (f" (CPUs {cpus})" if 0 < len(cpus) < 40 else "") + " (inferred)" * node.inferred


def children_of(layout: Layout) -> dict[str | None, list[str]]:
    """The PCIe tree from the top. Its roots are the children of None."""
    children: dict[str | None, list[str]] = {None: []}
    for name in sorted(layout.kinds, key=natural_order):
        if layout.kinds[name] not in switch_types():
            children.setdefault(layout.uplinks[name].b if name in layout.uplinks else None, []).append(name)
    return children


def print_tree(out: Console, layout: Layout) -> None:
    children = children_of(layout)

    def label(name: str) -> Text:
        line = text(node_label(layout, name), "bold" if layout.kinds[name] in ("gpu", "cpu") else "")
        if name in layout.uplinks and (link := link_label(layout.uplinks[name])):
            line.append(f"  {link}", "dim")
        return line

    def grow(tree: Tree, name: str) -> Tree:
        for child in children.get(name, ()):
            grow(tree.add(label(child)), child)
        return tree

    out.print()
    for root in children[None]:
        show(out, grow(Tree(label(root), guide_style="dim"), root))
