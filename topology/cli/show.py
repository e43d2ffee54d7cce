"""`show`: the summary, the pair matrix and the PCIe tree."""

import argparse

from topology.cli import arguments, inputs
from topology.model.document import Topology
from topology.model.errors import TopologyError
from topology.model.host import Host
from topology.render import summary, terminal
from topology.render.switches import shared_switches


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    arguments.add_file(parser)
    add = parser.add_argument
    add("--host", metavar="NAME", help="this host alone (default: the matrix is of the commonest layout)")
    add("--bandwidth", action="store_true", help="print the matrix as GB/s, not as kinds")
    add("--tree", action="store_true", help="add the PCIe tree")
    add("--html", metavar="F", help="write one self-contained page instead")
    add("--svg", metavar="F", help="write a diagram instead: of --host, or else of the fabric or the commonest layout")
    arguments.add_json(parser)


def run(args: argparse.Namespace) -> int:
    """Show the document as text, JSON, a page or a diagram, and return the exit status."""
    whole = inputs.subject(args)
    t = inputs.one_host(whole, args.host) if args.host else whole
    example = summary.groups_of(t)[0].hosts[0]
    if args.html or args.svg:
        _draw(whole, args)
    elif args.json:
        inputs.emit_json(_as_json(t, whole))
    else:
        _print(t, whole, example, args)
    return inputs.status_of(t)


def _draw(whole: Topology, args: argparse.Namespace) -> None:
    """Both take the whole cluster even for one host, since its leaves and many findings come from the others."""
    from topology.render import page
    from topology.render.diagram import file

    if args.html == args.svg:
        raise TopologyError(f"--html and --svg cannot both write to {args.html}")
    if args.html:
        inputs.emit(page.chunks(whole, args.host or None), args.html)
    if args.svg:
        inputs.emit(file.chunks(whole, args.host or None), args.svg)


def _print(t: Topology, whole: Topology, example: Host, args: argparse.Namespace) -> None:
    out = terminal.console()
    terminal.print_summary(out, t)
    if args.host:
        terminal.print_sharing(out, whole, example.name)
    if len(t.layouts) > 1 and (example.layout.gpus or args.tree):
        out.print()
        out.print(terminal.text(f"Inside {example.name}", "bold"))
    if example.layout.gpus:
        terminal.print_matrix(out, example.layout, args.bandwidth)
    if args.tree:
        terminal.print_tree(out, example.layout)


def _as_json(t: Topology, whole: Topology) -> dict[str, object]:
    shown = {host.name for host in t.hosts}
    groups = [
        {
            "hosts": [host.name for host in group.hosts],
            "gpus": summary.short_gpus(group.layout),
            "kinds": terminal.matrix_cells(group.layout, rates=False),
            "bandwidth_gbyte_s": terminal.matrix_cells(group.layout, rates=True),
        }
        for group in summary.groups_of(t)
    ]
    return {
        "summary": summary.headline(t),
        "network": summary.network(t),
        "switches": [group._asdict() for group in shared_switches(whole) if not shown.isdisjoint(group.hosts)],
        "groups": groups,
        "ranks": [rank._asdict() for rank in t.ranks],
        "problems": [str(problem) for problem in t.problems],
    }
