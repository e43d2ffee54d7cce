"""The vendors' own links in a layout: between GPUs, through their switches, and to CPUs."""

from collections.abc import Mapping

from topology.host.tree import Tree
from topology.model.layout import Link, Node
from topology.sources.facts import DeviceFacts, Facts, GpuFacts
from topology.vendors import VENDORS
from topology.vendors.vendor import Vendor
from topology.vendors.wiring import GpuSwitch, Wire, reported_wires


class Wiring:
    """The `nodes` and `links` that the vendors' wires add to a host's PCIe tree.

    Rates that no source reported are left open here, for the catalogue to fill.
    """

    def __init__(self, facts: Facts, ids: Mapping[DeviceFacts, str], tree: Tree) -> None:
        self.nodes: list[Node] = []
        self.links: list[Link] = []
        self._ids, self._tree = ids, tree
        self._switch_ids: dict[GpuSwitch, str] = {}
        for vendor in VENDORS.values():
            for wire in _wires_of(vendor, facts):
                self._add(wire)

    def _add(self, wire: Wire) -> None:
        far_end = self._far_end(wire)
        if far_end is None:
            return
        if isinstance(wire.far_end, GpuSwitch) and isinstance(wire.gpu, GpuFacts):
            wire.gpu.peers_known = True  # all its peers are behind the switch
        link = Link(
            a=self._ids[wire.gpu],
            b=far_end,
            kind=wire.link_type.kind,
            count=wire.links,
            bandwidth_gbyte_s=wire.gbyte_s,
            basis="reported" if wire.gbyte_s else None,
        )
        self.links.append(link)

    def _far_end(self, wire: Wire) -> str | None:
        """The id of the node where a wire ends. None for a link to a CPU, where it is not known which."""
        if wire.far_end is None:
            return self._tree.home(wire.gpu)
        if not isinstance(wire.far_end, GpuSwitch):
            return self._ids[wire.far_end]
        if wire.far_end not in self._switch_ids:
            assert wire.link_type.switch
            kind = wire.link_type.switch.kind
            self.nodes.append(Node(id=f"{kind}{len(self.nodes)}", kind=kind, inferred=wire.far_end.inferred))
            self._switch_ids[wire.far_end] = self.nodes[-1].id
        return self._switch_ids[wire.far_end]


def _wires_of(vendor: Vendor, facts: Facts) -> list[Wire]:
    gpus = [gpu for gpu in facts.gpus if gpu.vendor == vendor.name]
    if not gpus:
        return []
    own: set[DeviceFacts] = set(gpus)
    pairs = [pair for pair in facts.pairs if pair.a in own and pair.b in own]
    if vendor.wiring:
        return vendor.wiring(gpus, pairs)
    return reported_wires(vendor.link_types, gpus, pairs)
