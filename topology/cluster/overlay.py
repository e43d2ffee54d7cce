"""Laying the graphs of several views of one host over each other."""

from collections import defaultdict
from typing import NamedTuple, get_args

from topology.cluster.blending import blend
from topology.host.tree import links_between_cpus
from topology.model.disjoint_sets import DisjointSets
from topology.model.layout import Layout, Link, Node
from topology.model.link_types import switch_types
from topology.model.names import natural_order
from topology.model.record import Basis

Names = dict[str, str]
"""From a view's ids to the united host's."""

_LinkKey = tuple[str, ...]
"""What tells one link from another: an uplink's lower end alone, or another link's two ends and kind."""

_BASES_FIRMEST_FIRST = (*get_args(Basis), None)


class _Doubt(NamedTuple):
    """How little one account of a link knows. The least wins: a real place, then a deeper one, then a firmer rate."""

    leads_to_unknown: bool
    leads_straight_to_cpu: bool
    leads_to_inferred: bool
    shallowness: int
    weakness_of_basis: int


class _Sighting(NamedTuple):
    """An inferred node of one view, with a name that says how deep it is and which device it is above."""

    label: str
    view: int
    node: str


def overlay(layouts: list[Layout], names: list[Names], devices: set[str]) -> tuple[list[Node], list[Link]]:
    """The nodes and links of all the layouts, as one graph above the united host's `devices`.

    `names` has an entry for each layout, which already holds its devices' new ids, and gains those of its nodes.
    """
    _name_nodes(layouts, names)
    accounts: dict[str, list[Node]] = defaultdict(list)
    for layout, new_ids in zip(layouts, names):
        for node in layout.nodes:
            accounts[new_ids[node.id]].append(node.replace(id=new_ids[node.id]))
    links = _best_links(layouts, names)

    in_use = _in_use(devices, accounts, links)
    kept_nodes = [blend(nodes) for name, nodes in accounts.items() if name in in_use]
    kept_links = [link for link in links.values() if link.a in in_use and link.b in in_use]
    return kept_nodes, kept_links + links_between_cpus(kept_nodes)


def _name_nodes(layouts: list[Layout], names: list[Names]) -> None:
    """Give each node its id in the united host. Real nodes keep theirs.

    An inferred bridge's number means nothing in another view. Two are one bridge if they are equally deep and
    above the same device, and it is named after the first such device.
    """
    sightings: list[_Sighting] = []
    for view, (layout, new_ids) in enumerate(zip(layouts, names)):
        new_ids.update((node.id, node.id) for node in layout.nodes)
        sightings += _inferred_nodes(view, layout, new_ids)

    same_node: DisjointSets[object] = DisjointSets()
    for sighting in sightings:
        same_node.join((sighting.view, sighting.node), sighting.label)
    first_labels: dict[object, str] = {}
    for sighting in sorted(sightings, key=lambda sighting: natural_order(sighting.label)):
        label = first_labels.setdefault(same_node.find(sighting.label), sighting.label)
        names[sighting.view][sighting.node] = label


def _inferred_nodes(view: int, layout: Layout, new_ids: Names) -> list[_Sighting]:
    """Each inferred node once for every device below it, labelled like "switch2@gpu0"."""
    inferred_kinds = {node.id: node.kind for node in layout.nodes if node.inferred}
    sightings = []
    for device in (*layout.gpu_by_id, *layout.nic_by_id):
        for depth, node in enumerate(reversed(layout.ancestors(device))):
            if node in inferred_kinds:
                short_kind = inferred_kinds[node].split("_")[-1]
                sightings.append(_Sighting(f"{short_kind}{depth}@{new_ids[device]}", view, node))
    return sightings


def _best_links(layouts: list[Layout], names: list[Names]) -> dict[_LinkKey, Link]:
    """Each link from the view that knows most about it, without those that `links_between_cpus` makes anew."""
    accounts: dict[_LinkKey, list[tuple[_Doubt, Link]]] = defaultdict(list)
    for layout, new_ids in zip(layouts, names):
        for link in layout.links:
            if link.kind == "smp" or layout.kinds[link.a] == "pcie_unknown":
                continue
            a, b = new_ids[link.a], new_ids[link.b]
            if layout.kinds[link.b] == "gpu":  # renumbering may have swapped the two GPUs' order
                a, b = sorted((a, b), key=natural_order)
            is_uplink = layout.uplinks.get(link.a) is link
            key = (a,) if is_uplink else (a, b, link.kind)
            accounts[key].append((_doubt(layout, link), link.replace(a=a, b=b)))
    return {key: _least_doubtful(given) for key, given in accounts.items()}


def _least_doubtful(accounts: list[tuple[_Doubt, Link]]) -> Link:
    """Equally good accounts are chosen between by their text, so that the order of the views does not matter."""
    least = min(doubt for doubt, _ in accounts)
    return min((link for doubt, link in accounts if doubt == least), key=repr)


def _doubt(layout: Layout, link: Link) -> _Doubt:
    return _Doubt(
        leads_to_unknown=layout.kinds[link.b] == "pcie_unknown",
        leads_straight_to_cpu=layout.kinds[link.b] == "cpu",
        leads_to_inferred=any(node.inferred for node in layout.nodes if node.id == link.b),
        shallowness=-len(layout.ancestors(link.b)),
        weakness_of_basis=_BASES_FIRMEST_FIRST.index(link.basis),
    )


def _in_use(devices: set[str], nodes: dict[str, list[Node]], links: dict[_LinkKey, Link]) -> set[str]:
    """The devices, the CPUs, the GPUs' switches, and the bridges that still have a device below them."""
    always_kept = ("cpu", *switch_types())
    in_use = devices | {name for name, accounts in nodes.items() if accounts[0].kind in always_kept}
    for device in devices:
        uplink = links.get((device,))
        while uplink and uplink.b not in in_use:
            in_use.add(uplink.b)
            uplink = links.get((uplink.b,))
    return in_use
