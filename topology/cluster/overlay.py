"""Laying the graphs of several views of one host over each other."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, TypeVar, get_args

from topology.host.tree import links_between_cpus
from topology.model.disjoint_sets import DisjointSets
from topology.model.layout import Layout, Link, Node
from topology.model.link_types import switch_types
from topology.model.names import natural_order
from topology.model.record import Basis, Record

_R = TypeVar("_R", bound=Record)
Names = dict[str, str]
"""From a view's ids to the united host's."""


def any_known(values: Iterable[Any]) -> Any:
    """An arbitrary one of the known values, but the same one in whatever order they come."""
    return min((value for value in values if value not in (None, ())), key=repr, default=None)


def blend(records: Sequence[_R]) -> _R:
    """Each field from whichever record has it."""
    if all(record == records[0] for record in records):
        return records[0]
    fields = ((name, any_known(getattr(r, name) for r in records)) for name in type(records[0]).model_fields)
    blended = {name: value for name, value in fields if value is not None}
    if "cpus" in blended:  # each process may have seen only its own cpuset
        blended["cpus"] = tuple(sorted({cpu for record in records for cpu in dict(record)["cpus"]}))
    return records[0].replace(**blended)


def overlay(layouts: list[Layout], names: list[Names], devices: set[str]) -> tuple[list[Node], list[Link]]:
    """The nodes and links of all the layouts. `names` has the devices' ids, and gains the nodes'."""
    _name_nodes(layouts, names)
    nodes: dict[str, list[Node]] = defaultdict(list)
    links: dict[tuple[str, ...], list[tuple[object, Link]]] = defaultdict(list)
    for layout, renamed in zip(layouts, names):
        for node in layout.nodes:
            nodes[renamed[node.id]].append(node.replace(id=renamed[node.id]))
        for link in layout.links:
            if link.kind != "smp" and layout.kinds[link.a] != "pcie_unknown":
                a, b = renamed[link.a], renamed[link.b]
                if layout.kinds[link.b] == "gpu":
                    a, b = sorted((a, b), key=natural_order)
                key = (a,) if layout.uplinks.get(link.a) is link else (a, b, link.kind)
                links[key].append((_doubt(layout, link), link.replace(a=a, b=b)))
    best = {key: min(found, key=lambda pair: (pair[0], repr(pair[1])))[1] for key, found in links.items()}
    used = devices | {name for name, found in nodes.items() if found[0].kind in ("cpu", *switch_types())}
    for below in devices:
        while (below,) in best and (below := best[below,].b) not in used:
            used.add(below)
    kept = [blend(found) for name, found in nodes.items() if name in used]
    return kept, [link for link in best.values() if link.a in used] + links_between_cpus(kept)


def _name_nodes(layouts: list[Layout], names: list[Names]) -> None:
    """An inferred bridge's number means nothing in another view.

    Two are one bridge if they are equally deep and above the same device, and it is named after the first.
    """
    same: DisjointSets[object] = DisjointSets()
    above_devices = []
    for view, (layout, renamed) in enumerate(zip(layouts, names)):
        renamed.update((node.id, node.id) for node in layout.nodes)
        inferred = {node.id: node.kind for node in layout.nodes if node.inferred}
        for device in (*layout.gpu_by_id, *layout.nic_by_id):
            for depth, node in enumerate(reversed(layout.ancestors(device))):
                if node in inferred:
                    label = f"{inferred[node].rpartition('_')[2]}{depth}@{renamed[device]}"
                    same.join((view, node), label)
                    above_devices.append((label, view, node))
    chosen: dict[object, str] = {}
    for label, view, node in sorted(above_devices, key=lambda found: natural_order(found[0])):
        names[view][node] = chosen.setdefault(same.find(label), label)


def _doubt(layout: Layout, link: Link) -> tuple[object, ...]:
    """Of two accounts of one link, the one that knows more: a real place, a deeper one, a firmer rate."""
    inferred = any(node.inferred for node in layout.nodes if node.id == link.b)
    vagueness = layout.kinds[link.b] == "pcie_unknown", layout.kinds[link.b] == "cpu", inferred
    return vagueness, -len(layout.ancestors(link.b)), (*get_args(Basis), None).index(link.basis)
