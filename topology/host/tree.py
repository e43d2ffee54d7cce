"""The PCIe tree of a layout: CPUs, bridges, switches and the links down to each device."""

from collections.abc import Mapping
from itertools import combinations, count

from topology.hardware.links import pcie_gbyte_s
from topology.host.inference import TreeInference
from topology.model.layout import Link, Node
from topology.model.names import natural_order
from topology.sources.facts import DeviceFacts, Facts, GpuFacts, PcieLink
from topology.sources.pci import join_cards
from topology.vendors import vendor_named

UNKNOWN_TREE = "pcie"


def pcie_link(lower: str, upper: str, link: PcieLink) -> Link:
    rate = pcie_gbyte_s(link.gen, link.width)
    return Link(
        a=lower,
        b=upper,
        kind="pcie",
        bandwidth_gbyte_s=rate,
        basis="reported" if rate else None,
        pcie_gen=link.gen,
        pcie_width=link.width,
        max_gen=link.max_gen if (link.max_gen or 0) > (link.gen or 99) else None,
        max_width=link.max_width if (link.max_width or 0) > (link.width or 99) else None,
    )


def links_between_cpus(nodes: list[Node]) -> list[Link]:
    """Every CPU reaches every other, and whatever has no known place."""
    cpus = sorted((node.id for node in nodes if node.kind == "cpu"), key=natural_order)
    unknown = [node.id for node in nodes if node.kind == "pcie_unknown"]
    return [
        *(Link(a=a, b=b, kind="smp") for a, b in combinations(cpus, 2)),
        *(Link(a=tree, b=cpu, kind="internal") for tree in unknown for cpu in cpus),
    ]


class Tree:
    def __init__(self, facts: Facts, ids: Mapping[DeviceFacts, str]) -> None:
        self.nodes: dict[str, Node] = {}
        self.uplinks: dict[str, Link] = {}
        self._facts = facts
        self._cpu_of: dict[DeviceFacts, str] = {}
        for node in facts.numa_cpus:
            self._cpu(node)
        devices = list(ids)
        self._infer(devices)
        join_cards([device for device in devices if device not in self._cpu_of and device in facts.nics])
        # Devices that know their NUMA node go first, since they decide where a shared bridge hangs.
        for device in sorted(devices, key=lambda device: device.numa is None):
            self._attach(device, ids[device])

    def _cpu(self, numa: int | None, name: str | None = None) -> str:
        name = name or f"cpu{numa}"
        cpus = self._facts.numa_cpus.get(numa, ()) if numa is not None else ()
        return self.nodes.setdefault(name, Node(id=name, kind="cpu", numa=numa, cpus=cpus)).id

    def _infer(self, devices: list[DeviceFacts]) -> None:
        groups = TreeInference(devices, self._facts.pairs).place()
        homes = [{device.numa[0] for device in group if device.numa} for group in groups]
        reserved = {f"cpu{node}" for nodes in homes for node in nodes} | self.nodes.keys()
        spare = (name for number in count() if (name := f"cpu{number}") not in reserved)
        taken: set[int] = set()
        for group, nodes in zip(groups, homes):
            numa = min(nodes, default=None)
            cpu = self._cpu(numa, next(spare) if numa is None or numa in taken else None)
            taken |= {min(nodes)} if nodes else set()
            self._cpu_of.update(dict.fromkeys(group, cpu))

    def home(self, device: DeviceFacts) -> str | None:
        """The CPU that a device is nearest to. Of several NUMA nodes, Grace lists its own first."""
        if device in self._cpu_of:
            return self._cpu_of[device]
        if device.numa:
            return self._cpu(device.numa[0])
        return self._cpu(min(self._facts.numa_cpus)) if len(self._facts.numa_cpus) == 1 else None

    def _unknown(self) -> str:
        return self.nodes.setdefault(UNKNOWN_TREE, Node(id=UNKNOWN_TREE, kind="pcie_unknown")).id

    def _attach(self, device: DeviceFacts, name: str) -> None:
        upper = (None if device.place is None else self.home(device)) or self._unknown()
        for hop in device.place or ():
            if hop.id not in self.nodes:
                self.nodes[hop.id] = Node(id=hop.id, kind=hop.kind, pci=hop.pci, inferred=device in self._cpu_of)
                inside_cpu = hop.kind == "host_bridge"
                link = Link(a=hop.id, b=upper, kind="internal") if inside_cpu else pcie_link(hop.id, upper, hop.link)
                self.uplinks[hop.id] = link
            upper = hop.id
        if self.nodes[upper].kind == "card":
            self.uplinks[name] = Link(a=name, b=upper, kind="internal")
        else:
            self.uplinks[name] = pcie_link(name, upper, own_link(device))


def own_link(device: DeviceFacts) -> PcieLink:
    width = device.pcie_width or device.pcie_max_width
    link = PcieLink(device.pcie_gen, width, device.pcie_max_gen, device.pcie_max_width)
    if not isinstance(device, GpuFacts) or (link.gen, link.width) != (1, 1):
        return link
    # A GPU that reaches its CPU chip to chip answers "generation 1, one lane" for a link that carries no data.
    carries_no_data = device.on_chip_link or vendor_named(device.vendor).has_idle_pcie(device)
    return PcieLink() if carries_no_data else link
