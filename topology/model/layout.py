"""The graph of one kind of host, stored once for all the hosts that are built alike."""

import hashlib
from collections import Counter
from collections.abc import Iterable
from functools import cached_property

from pydantic import NonNegativeFloat, model_validator

from topology.model.devices import Cpu, Gpu, Nic
from topology.model.link_types import link_type, switch_types
from topology.model.record import Basis, Count, CpuSet, Index, Name, Positive, Record
from topology.model.vocabulary import LinkKind, NodeKind, version_needed


class Node(Record):
    """What joins devices.

    A `cpu` is a NUMA node with its root complex. A `card` holds functions that share one PCIe link.
    `pcie_unknown` stands for whatever lies between the CPUs and the devices whose place is unknown.
    """

    id: Name
    kind: NodeKind
    pci: str | None = None
    numa: Index | None = None
    cpus: CpuSet = ()
    inferred: bool = False


class Link(Record):
    """All the parallel links of one kind between two nodes; the bandwidth is their sum, in one direction.

    In the PCIe tree, `a` is the end farther from the CPU. `max_gen` and `max_width` are what both ends
    allow, and are given only where the link runs below that.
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

    @property
    def unrated(self) -> bool:
        """Whether a route over this link has no known bandwidth. Links within CPUs never bound one."""
        return self.bandwidth_gbyte_s is None and self.kind not in ("internal", "smp")


class Layout(Record):
    """Devices, what joins them, and the assumptions that filled gaps in them."""

    cpu: Cpu
    gpus: tuple[Gpu, ...] = ()
    nics: tuple[Nic, ...] = ()
    nodes: tuple[Node, ...] = ()
    links: tuple[Link, ...] = ()
    no_peer_access: tuple[tuple[Name, Name], ...] = ()
    virtual_machine: bool | None = None
    assumptions: dict[str, str] = {}

    @model_validator(mode="after")
    def _is_a_graph(self) -> "Layout":
        ids = Counter(part.id for parts in (self.gpus, self.nics, self.nodes) for part in parts)
        if repeated := [name for name, uses in ids.items() if uses > 1]:
            raise ValueError(f"two nodes are called {repeated[0]}")
        for pair in (*((link.a, link.b) for link in self.links), *self.no_peer_access):
            if missing := [end for end in pair if end not in ids]:
                raise ValueError(f"a link ends at {missing[0]}, which is no node of the layout")
        for link in self.links:
            if link.count is None and link_type(link.kind).counted:
                raise ValueError(f"an edge of {link_type(link.kind).links_label} needs a count")
        for start in self.uplinks:
            self.ancestors(start)
        return self

    @cached_property
    def id(self) -> str:
        """A digest of the content: equal layouts have equal ids, in any process."""
        return hashlib.sha256(self.model_dump_json(exclude_defaults=True).encode()).hexdigest()[:12]

    @cached_property
    def kinds(self) -> dict[str, str]:
        """Every node's kind, by id; devices are "gpu" and "nic"."""
        devices = {gpu.id: "gpu" for gpu in self.gpus} | {nic.id: "nic" for nic in self.nics}
        return devices | {node.id: node.kind for node in self.nodes}

    @cached_property
    def gpu_by_id(self) -> dict[str, Gpu]:
        return {gpu.id: gpu for gpu in self.gpus}

    @cached_property
    def nic_by_id(self) -> dict[str, Nic]:
        return {nic.id: nic for nic in self.nics}

    @cached_property
    def device_ids(self) -> frozenset[str]:
        """What a process can own: "gpu0", or "gpu0/mig1" for a partition."""
        parts = (f"{gpu.id}/{part.id}" for gpu in self.gpus for part in gpu.partitions)
        return frozenset((*self.gpu_by_id, *parts))

    @cached_property
    def uplinks(self) -> dict[str, Link]:
        """Each node's link towards its CPU."""
        tree = (link for link in self.links if link.kind in ("pcie", "internal"))
        return {link.a: link for link in tree if self.kinds[link.a] != "pcie_unknown"}

    @cached_property
    def switch_links(self) -> dict[str, Link]:
        """For each GPU that is wired through a switch, such as NVSwitch, its link to that switch."""
        switches = switch_types()
        return {link.a: link for link in self.links if self.kinds[link.b] in switches}

    @cached_property
    def format_version(self) -> int:
        """The first version of the document that can hold this layout."""
        return version_needed({gpu.vendor for gpu in self.gpus}, {link.kind for link in self.links})

    def hides_links(self, gpus: Iterable[str]) -> bool:
        """Whether two of these GPUs could have an NVLink or xGMI link that the evidence does not show."""
        return sum(not self.gpu_by_id[gpu].peers_known for gpu in set(gpus)) > 1

    def slot(self, device: str) -> Link | None:
        """The PCIe link that a device uses: its own, or its card's."""
        link = self.uplinks.get(device)
        return self.uplinks.get(link.b) if link and self.kinds[link.b] == "card" else link

    def ancestors(self, node: str) -> list[str]:
        """The nodes above one in the PCIe tree, nearest first."""
        above: list[str] = []
        while node in self.uplinks:
            node = self.uplinks[node].b
            if node in above:
                raise ValueError(f"the PCIe tree has a loop at {node}")
            above.append(node)
        return above
