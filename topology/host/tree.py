"""The PCIe tree of a layout: CPUs, bridges, switches and the links down to each device."""

from collections.abc import Mapping
from itertools import combinations, count, product

from topology.hardware.links import pcie_gbyte_s
from topology.host.inference import TreeInference
from topology.model.layout import Link, Node
from topology.model.link_types import SMP
from topology.model.names import natural_order
from topology.sources.facts import DeviceFacts, Facts, GpuFacts, Hop, PcieLink
from topology.sources.pci import join_cards
from topology.vendors import vendor_named

UNKNOWN_TREE = "pcie"
"""The id of the node that stands for whatever lies above the devices whose place is unknown."""


def pcie_link(lower: str, upper: str, link: PcieLink) -> Link:
    """The edge from a node up to the one that is nearer the CPU."""
    rate_gbyte_s = pcie_gbyte_s(link.gen, link.width)
    return Link(
        a=lower,
        b=upper,
        kind="pcie",
        bandwidth_gbyte_s=rate_gbyte_s,
        basis="reported" if rate_gbyte_s else None,
        pcie_gen=link.gen,
        pcie_width=link.width,
        max_gen=_unreached(link.max_gen, link.gen),
        max_width=_unreached(link.max_width, link.width),
    )


def _unreached(maximum: int | None, actual: int | None) -> int | None:
    """The maximum, if the link is known to run below it."""
    if maximum and actual and actual < maximum:
        return maximum
    return None


def own_link(device: DeviceFacts) -> PcieLink:
    """The PCIe link of the device itself, as far as it carries data."""
    width = device.pcie_width or device.pcie_max_width
    link = PcieLink(device.pcie_gen, width, device.pcie_max_gen, device.pcie_max_width)
    if not isinstance(device, GpuFacts) or (link.gen, link.width) != (1, 1):
        return link
    # A GPU that reaches its CPU chip to chip answers "generation 1, one lane" for a link that carries no data.
    carries_no_data = device.on_chip_link or vendor_named(device.vendor).has_idle_pcie(device)
    return PcieLink() if carries_no_data else link


def links_between_cpus(nodes: list[Node]) -> list[Link]:
    """The edges by which every CPU reaches every other, and whatever has no known place."""
    cpus = sorted((node.id for node in nodes if node.kind == "cpu"), key=natural_order)
    unknown_trees = [node.id for node in nodes if node.kind == "pcie_unknown"]
    links = [Link(a=a, b=b, kind=SMP.kind, latency_us=SMP.latency_us) for a, b in combinations(cpus, 2)]
    links += [Link(a=tree, b=cpu, kind="internal") for tree, cpu in product(unknown_trees, cpus)]
    return links


class Tree:
    """The PCIe tree above a host's devices. Where only a matrix shows their distances, it is inferred from that.

    Attributes:
        nodes: The CPUs, bridges, switches and cards, by id.
        uplinks: The link of each node and device towards its CPU, by the id of its lower end.
        sideways: The direct links between switches.
    """

    def __init__(self, facts: Facts, ids: Mapping[DeviceFacts, str]) -> None:
        self.nodes: dict[str, Node] = {}
        self.uplinks: dict[str, Link] = {}
        self._facts = facts
        self._emulated: list[str] = []  # each after those above it
        self._inferred_cpu: dict[DeviceFacts, str] = {}  # only of the devices that the matrix placed
        for numa in facts.numa_cpus:
            self._add_cpu(numa)
        devices = list(ids)
        self._infer_places(devices)
        join_cards([device for device in devices if device in facts.nics and device not in self._inferred_cpu])
        # Devices that know their NUMA node go first, since they decide where a shared bridge hangs.
        for device in sorted(devices, key=lambda device: device.numa is None):
            self._attach(device, ids[device])
        for switch in reversed(self._emulated):
            self._rate_by_what_is_below(switch)
        self.sideways = self._links_between_switches()

    def home(self, device: DeviceFacts) -> str | None:
        """The id of the CPU that a device is nearest to, if that is known. A CPU that the tree lacks is added."""
        if device in self._inferred_cpu:
            return self._inferred_cpu[device]
        if device.numa:
            return self._add_cpu(device.numa[0])  # of several NUMA nodes, Grace lists its own first
        if len(self._facts.numa_cpus) == 1:
            [only_node] = self._facts.numa_cpus
            return self._add_cpu(only_node)
        return None

    def _add_cpu(self, numa: int | None, name: str | None = None) -> str:
        """Add a CPU unless it is there, and return its id. By default it is named after its NUMA node."""
        name = name or f"cpu{numa}"
        if name not in self.nodes:
            cpus = () if numa is None else self._facts.numa_cpus.get(numa, ())
            self.nodes[name] = Node(id=name, kind="cpu", numa=numa, cpus=cpus)
        return name

    def _add_unknown_tree(self) -> str:
        self.nodes.setdefault(UNKNOWN_TREE, Node(id=UNKNOWN_TREE, kind="pcie_unknown"))
        return UNKNOWN_TREE

    def _infer_places(self, devices: list[DeviceFacts]) -> None:
        """Place the matrix's devices, and give each group of them a CPU.

        The CPU is named after the group's lowest NUMA node. If the group has none, or an earlier group has the
        same, it takes a number that no NUMA node has.
        """
        groups = TreeInference(devices, self._facts.pairs).place()
        reserved_names = set(self.nodes)
        for group in groups:
            reserved_names.update(f"cpu{numa}" for numa in _numa_nodes(group))
        spare_names = (f"cpu{number}" for number in count() if f"cpu{number}" not in reserved_names)

        taken: set[int] = set()
        for group in groups:
            numa = min(_numa_nodes(group), default=None)
            if numa is None or numa in taken:
                cpu = self._add_cpu(numa, next(spare_names))
            else:
                cpu = self._add_cpu(numa)
                taken.add(numa)
            self._inferred_cpu.update(dict.fromkeys(group, cpu))

    def _attach(self, device: DeviceFacts, name: str) -> None:
        """Add the bridges from the device's CPU down to it, and then its own link."""
        cpu = None if device.place is None else self.home(device)
        upper = cpu or self._add_unknown_tree()
        for hop in device.place or ():
            if hop.id not in self.nodes:
                self._add_hop(hop, upper, inferred=device in self._inferred_cpu)
            upper = hop.id
        if self.nodes[upper].kind == "card":  # the PCIe link is the card's
            self.uplinks[name] = Link(a=name, b=upper, kind="internal")
        else:
            self.uplinks[name] = pcie_link(name, upper, own_link(device))

    def _add_hop(self, hop: Hop, upper: str, inferred: bool) -> None:
        self.nodes[hop.id] = Node(id=hop.id, kind=hop.kind, pci=hop.pci, inferred=inferred)
        if hop.emulated:
            self._emulated.append(hop.id)
        if hop.kind == "host_bridge":  # a part of the CPU
            self.uplinks[hop.id] = Link(a=hop.id, b=upper, kind="internal")
        else:
            self.uplinks[hop.id] = pcie_link(hop.id, upper, hop.link)

    def _rate_by_what_is_below(self, switch: str) -> None:
        """An emulated switch stands for a real one, whose uplink is taken to match the fastest link below it."""
        below = [link for link in self.uplinks.values() if link.b == switch and link.bandwidth_gbyte_s]
        if below:
            fastest = max(below, key=lambda link: link.bandwidth_gbyte_s or 0)
            uplink = pcie_link(switch, self.uplinks[switch].b, PcieLink(fastest.pcie_gen, fastest.pcie_width))
            self.uplinks[switch] = uplink.replace(basis="derived")

    def _links_between_switches(self) -> list[Link]:
        """Such switches are parts of one chip, so the link between them bounds no route."""
        switch_at = {node.pci: node.id for node in self.nodes.values() if node.kind == "pcie_switch"}
        pairs = set()
        for a, b in self._facts.linked_switches:
            if a in switch_at and b in switch_at and a != b:
                pairs.add((switch_at[min(a, b)], switch_at[max(a, b)]))
        return [Link(a=a, b=b, kind="internal", sideways=True) for a, b in sorted(pairs)]


def _numa_nodes(devices: list[DeviceFacts]) -> set[int]:
    """The nearest NUMA node of each device that knows it."""
    return {device.numa[0] for device in devices if device.numa}
