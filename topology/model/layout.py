"""The graph of one kind of host, stored once for all the hosts that are built alike."""

import hashlib
from collections import Counter
from collections.abc import Iterable
from functools import cached_property
from typing import Annotated

from pydantic import NonNegativeFloat, model_validator

from topology.model.devices import Cpu, Gpu, Nic
from topology.model.link_types import link_type, switch_types
from topology.model.record import Basis, Count, CpuSet, Index, Name, Positive, Record
from topology.model.versions import Since, version_of_fields
from topology.model.vocabulary import LinkKind, NodeKind, version_needed


class Node(Record):
    """A part of a host that joins devices, such as a CPU or a switch.

    Attributes:
        id: Its name on its host, such as "cpu0".
        kind: What it is. A "cpu" is a NUMA node with its root complex. A "card" holds PCI functions that share one
            PCIe link. "pcie_unknown" stands for whatever lies between the CPUs and the devices whose place is
            unknown.
        pci: The PCI address of a bridge or a switch.
        numa: The number of a CPU's NUMA node.
        cpus: The logical CPUs of that NUMA node.
        inferred: Whether it was deduced from the evidence, rather than reported.
    """

    id: Name
    kind: NodeKind
    pci: str | None = None
    numa: Index | None = None
    cpus: CpuSet = ()
    inferred: bool = False


class Link(Record):
    """All the parallel links of one kind between two nodes.

    Attributes:
        a: The id of one end. In the PCIe tree, it is the end farther from the CPU.
        b: The id of the other end.
        kind: The link type, such as "pcie" or "nvlink".
        count: The number of parallel links, or None where that is unknown.
        bandwidth_gbyte_s: The sum of their rates, in 10^9 bytes a second in one direction.
        basis: How the bandwidth is known.
        latency_us: A typical latency for this kind of link, in microseconds.
        pcie_gen: The PCIe generation that it runs at.
        pcie_width: The number of PCIe lanes that it runs with.
        max_gen: The generation that both ends allow, given only where the link runs below it.
        max_width: The lanes that both ends allow, given only where the link has fewer.
        sideways: Whether it joins two PCIe switches directly, and so is no part of the tree.
    """

    a: Name
    b: Name
    kind: LinkKind
    count: Count | None = 1
    bandwidth_gbyte_s: Positive | None = None
    basis: Basis | None = None
    latency_us: NonNegativeFloat | None = None
    pcie_gen: Count | None = None
    pcie_width: Count | None = None
    max_gen: Count | None = None
    max_width: Count | None = None
    sideways: Annotated[bool, Since(2)] = False

    @property
    def unrated(self) -> bool:
        """Whether a route over this link has no known bandwidth. Links within CPUs never bound one."""
        return self.bandwidth_gbyte_s is None and self.kind not in ("internal", "smp")


class Layout(Record):
    """The graph of one kind of host: its devices, the nodes that join them, and the links.

    Attributes:
        cpu: All the processors together.
        gpus: The GPUs, without the state that is one host's own.
        nics: The NICs, likewise.
        nodes: The NUMA nodes, bridges and switches.
        links: The edges between devices and nodes.
        no_peer_access: The pairs of GPUs that are reported as unable to reach each other's memory directly.
        virtual_machine: Whether the host is a virtual machine, or None where that is unknown.
        assumptions: What was assumed to fill gaps in the evidence, by the assumption's name.
        other_accelerators: The PCI id at each address that has an accelerator of a maker that gputopo does not know.
    """

    cpu: Cpu
    gpus: tuple[Gpu, ...] = ()
    nics: tuple[Nic, ...] = ()
    nodes: tuple[Node, ...] = ()
    links: tuple[Link, ...] = ()
    no_peer_access: tuple[tuple[Name, Name], ...] = ()
    virtual_machine: bool | None = None
    assumptions: dict[str, str] = {}
    other_accelerators: Annotated[dict[str, str], Since(2)] = {}

    @model_validator(mode="after")
    def _is_a_graph(self) -> "Layout":
        self.derive(Layout._check_graph)  # once, though pydantic asks again for each host that has this layout
        return self

    def _check_graph(self) -> bool:
        self._check_ids()
        for link in self.links:
            self._check_link(link)
        for node in self.uplinks:
            self.ancestors(node)  # raises where the PCIe tree has a loop
        return True

    def _check_link(self, link: Link) -> None:
        """Check that a link is of a kind that can join its two ends."""
        its_type = link_type(link.kind)
        if link.count is None and its_type.counted:
            raise ValueError(f"an edge of {its_type.links_label} needs a count")
        switches = switch_types()
        near, far = self.kinds[link.a], self.kinds[link.b]
        if its_type.route_kind:  # a vendor's own link
            fits = near == "gpu" and (far in ("gpu", "cpu") or far in switches)
        else:
            climbs_from_cpu = near == "cpu" and link.kind != "smp"
            fits = near not in switches and far not in ("gpu", "nic", *switches) and not climbs_from_cpu
        if not fits:
            raise ValueError(f"{its_type.links_label} cannot run from {link.a} ({near}) to {link.b} ({far})")

    def _check_ids(self) -> None:
        """Check that no id is used twice, and that both ends of every link exist."""
        parts: tuple[Gpu | Nic | Node, ...] = (*self.gpus, *self.nics, *self.nodes)
        uses_by_id = Counter(part.id for part in parts)
        for name, uses in uses_by_id.items():
            if uses > 1:
                raise ValueError(f"two nodes are called {name}")

        pairs = [(link.a, link.b) for link in self.links]
        pairs.extend(self.no_peer_access)
        for pair in pairs:
            for end in pair:
                if end not in uses_by_id:
                    raise ValueError(f"a link ends at {end}, which is no node of the layout")

    @cached_property
    def id(self) -> str:
        """A digest of the content: equal layouts have equal ids, in any process."""
        content = self.model_dump_json(exclude_defaults=True)
        return hashlib.sha256(content.encode()).hexdigest()[:12]

    @cached_property
    def kinds(self) -> dict[str, str]:
        """Every node's kind, by id; devices are "gpu" and "nic"."""
        kinds = {}
        for gpu in self.gpus:
            kinds[gpu.id] = "gpu"
        for nic in self.nics:
            kinds[nic.id] = "nic"
        for node in self.nodes:
            kinds[node.id] = node.kind
        return kinds

    @cached_property
    def gpu_by_id(self) -> dict[str, Gpu]:
        """The GPUs, by their ids."""
        return {gpu.id: gpu for gpu in self.gpus}

    @cached_property
    def nic_by_id(self) -> dict[str, Nic]:
        """The NICs, by their ids."""
        return {nic.id: nic for nic in self.nics}

    @cached_property
    def device_ids(self) -> frozenset[str]:
        """The ids of all that a process can own: "gpu0", or "gpu0/mig1" for a partition."""
        ids = set()
        for gpu in self.gpus:
            ids.add(gpu.id)
            for partition in gpu.partitions:
                ids.add(f"{gpu.id}/{partition.id}")
        return frozenset(ids)

    @cached_property
    def uplinks(self) -> dict[str, Link]:
        """The PCIe tree: each node's link towards its CPU, by the node's id."""
        uplinks = {}
        for link in self.links:
            if link.kind in ("pcie", "internal") and not link.sideways and self.kinds[link.a] != "pcie_unknown":
                uplinks[link.a] = link
        return uplinks

    @cached_property
    def switch_links(self) -> dict[str, Link]:
        """For each GPU that is wired through a switch, such as NVSwitch, its link to that switch."""
        switches = switch_types()
        return {link.a: link for link in self.links if self.kinds[link.b] in switches}

    @cached_property
    def shows_bus(self) -> bool:
        """Whether the evidence had the PCI bus itself, so that a device which is not here is really absent."""
        return any(node.kind == "host_bridge" and not node.inferred for node in self.nodes)

    @cached_property
    def vendors(self) -> frozenset[str | None]:
        """The makers of its GPUs. None stands for those whose evidence names none."""
        return frozenset(gpu.vendor for gpu in self.gpus)

    @cached_property
    def format_version(self) -> int:
        """The first version of the document that can hold this layout."""
        link_kinds = {link.kind for link in self.links}
        return max(version_needed(self.vendors, link_kinds), version_of_fields(self))

    def hides_links(self, gpus: Iterable[str]) -> bool:
        """Whether two of these GPUs could have an NVLink or xGMI link that the evidence does not show."""
        with_unknown_peers = {gpu for gpu in gpus if not self.gpu_by_id[gpu].peers_known}
        return len(with_unknown_peers) > 1

    def name_other_accelerators(self) -> str:
        """Those accelerators in a few words, as in "8 with the PCI id 19e5:d802"."""
        counts = Counter(self.other_accelerators.values())
        return ", ".join(f"{number} with the PCI id {pci_id}" for pci_id, number in counts.items())

    def port(self, nic: str) -> str:
        """A name for a NIC's cable, which NICs that share one have in common. It is usually the NIC's id."""
        return self.nic_by_id[nic].port_of or nic

    def slot(self, device: str) -> Link | None:
        """The PCIe link that a device uses: its own, or its card's."""
        link = self.uplinks.get(device)
        if link and self.kinds[link.b] == "card":
            return self.uplinks.get(link.b)
        return link

    def ancestors(self, node: str) -> list[str]:
        """The nodes above one in the PCIe tree, nearest first."""
        above: list[str] = []
        while node in self.uplinks:
            node = self.uplinks[node].b
            if node in above:
                raise ValueError(f"the PCIe tree has a loop at {node}")
            above.append(node)
        return above
