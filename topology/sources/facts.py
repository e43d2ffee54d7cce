"""What a source can say about a host. None means that it does not say."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypeVar

from topology.model.counters import ErrorCounts
from topology.model.devices import LooseLink, Network, NicRole, Partition
from topology.model.disjoint_sets import DisjointSets
from topology.model.host import Problem
from topology.model.vocabulary import NodeKind

PCIE_DISTANCES = ("PIX", "PXB", "PHB", "NODE", "SYS")


class PcieLink(NamedTuple):
    """What a link sustains under load, and what both of its ends allow."""

    gen: int | None = None
    width: int | None = None
    max_gen: int | None = None
    max_width: int | None = None


class Hop(NamedTuple):
    """A bridge on the way from a CPU down to a device, with its own link upwards.

    An `emulated` one exists only in a hypervisor or in a topology file, so its link is no wire.
    """

    id: str
    kind: NodeKind
    pci: str | None = None
    link: PcieLink = PcieLink()
    emulated: bool = False


@dataclass(eq=False, repr=False)
class DeviceFacts:
    """Where a GPU or a NIC sits on the PCI bus.

    Attributes:
        pci: Its address.
        pci_id: Its vendor and device ids, as "10de:2330".
        numa: The NUMA nodes that it is close to.
        place: The bridges above it, from the top. It is empty directly below a CPU.
        pcie_gen: With the next three, its link, as in `PcieLink`.
        errors: Its error counters and fault flags.
    """

    pci: str | None = None
    pci_id: str | None = None
    numa: tuple[int, ...] | None = None
    place: tuple[Hop, ...] | None = None
    pcie_gen: int | None = None
    pcie_width: int | None = None
    pcie_max_gen: int | None = None
    pcie_max_width: int | None = None
    errors: ErrorCounts | None = None

    def set_link(self, link: PcieLink) -> None:
        """Take the four figures of the device's PCIe link."""
        self.pcie_gen = link.gen
        self.pcie_width = link.width
        self.pcie_max_gen = link.max_gen
        self.pcie_max_width = link.max_width


@dataclass(eq=False, repr=False)
class GpuFacts(DeviceFacts):
    """A GPU as one tool lists it. Some vendors' tools list each partition as a device.

    Fields that are not explained here are those of `Gpu`.

    Attributes:
        index: The tool's number for it, which means something only among outputs of the same tool.
        bus: Its PCI address without the domain, from tools that leave that out.
        card: The tool's number for its card, where that has several GPUs behind one PCI address.
        cores: Its fp32 lanes in all, from which the SMs follow.
        active_links: How many of its vendor's links between GPUs are up.
        down_links: How many of them are down.
        link_gbyte_s: The rate of one of them.
        switch_links: How many of them lead to a switch.
        cpu_links: How many of them lead to a CPU.
        remotes: The PCI addresses of their far ends, where it is not known what those are.
        on_chip_link: Whether a chip-to-chip link joins it to its CPU.
        chip_links: How many such links are up.
        chip_link_gbyte_s: Their rate in all.
        partition_number: Which partition of its GPU this device is.
        failure: What the tool printed in place of its readings, if it is listed but does not answer.
        driver_nodes: The driver's numbers for it or its partitions, where the runtime counts in that order.
    """

    index: int | None = None
    bus: str | None = None
    card: int | None = None
    uuid: str | None = None
    vendor: str | None = None
    model: str | None = None
    arch: str | None = None
    vbios: str | None = None
    sm_count: int | None = None
    cores: int | None = None
    memory_bytes: int | None = None
    memory_bus_bits: int | None = None
    max_sm_mhz: int | None = None
    max_memory_mhz: int | None = None
    sm_mhz: int | None = None
    memory_mhz: int | None = None
    cpus: tuple[int, ...] | None = None
    active_links: int | None = None
    down_links: int | None = None
    link_gbyte_s: float | None = None
    switch_links: int | None = None
    cpu_links: int | None = None
    remotes: tuple[str, ...] | None = None
    on_chip_link: bool | None = None
    chip_links: int | None = None
    chip_link_gbyte_s: float | None = None
    peers_known: bool | None = None
    fabric_state: Literal["ready", "starting", "failed"] | None = None
    nvlink_domain: str | None = None
    hive: str | None = None
    partitions: tuple[Partition, ...] | None = None
    partition_number: int | None = None
    driver_nodes: tuple[int, ...] | None = None
    failure: str | None = None
    virtual: bool | None = None
    fabric_faults: tuple[str, ...] | None = None
    loose_links: tuple[LooseLink, ...] | None = None
    internals: dict[str, Any] = field(default_factory=dict)
    hidden: bool = False


@dataclass(eq=False, repr=False)
class NicFacts(DeviceFacts):
    """A NIC as one tool lists it. Fields that are not explained here are those of `Nic`.

    Attributes:
        name: The name of its RDMA device, such as "mlx5_0".
        interface: The name of its network interface, such as "eth0".
        label: Its column in a matrix, such as "nic0", for where no legend names it.
    """

    name: str | None = None
    interface: str | None = None
    label: str | None = None
    rdma: bool | None = None
    network: Network | None = None
    rate_gbit_s: float | None = None
    active: bool | None = None
    guids: tuple[str, ...] | None = None
    firmware: str | None = None
    rdma_mtu_bytes: int | None = None
    lacks: Literal["rdma_device", "device_node", "permission"] | None = None
    role: NicRole | None = None
    bond_members: tuple[str, ...] | None = None
    dead_members: tuple[str, ...] | None = None
    port_of: str | None = None
    dma_pci: str | None = None

    @property
    def id(self) -> str:
        """The best name that is known for it."""
        return self.name or self.interface or self.pci or self.label or "nic"


class Pair(NamedTuple):
    """How two devices relate.

    `kind` is one of PCIE_DISTANCES, PCIE (no more is known), NO_PEER (no peer access), or the kind of a link type
    for `count` direct links of `gbyte_s` in all. A vendor may use further kinds, which only its own wiring reads.
    """

    a: DeviceFacts
    b: DeviceFacts
    kind: str
    count: int | None = None  # type: ignore[assignment]  # hides tuple.count
    gbyte_s: float | None = None


@dataclass(eq=False, repr=False)
class Facts:
    """What one output of one source says about a host.

    Attributes:
        source: The kind of output, such as "sysfs", by which it is decided which source wins.
        origin: Where it came from, for messages.
        pairs: How the devices relate to each other.
        host: Fields of the `Host` record; whether it is a `virtual_machine`; and whether it `shares_gpu_memory`,
            that is, has the driver's channel through which GPUs of other hosts reach its own.
        cpu: Fields of the `Cpu` record.
        software: Fields of the `Software` record.
        setup: Fields of the `Setup` record.
        numa_cpus: The CPUs of each NUMA node.
        other_accelerators: The PCI id at each address that has an accelerator of a maker that is not known.
        linked_switches: The addresses of each two PCIe switches that have a direct link.
        buses_below: The first and the last bus below each PCIe bridge, as "0000:17", by the bridge's address.
        lists_all: Whether `gpus` is all that the tool saw.
        is_excerpt: Whether its GPUs, which it knows by address, may be more or fewer than other tools see. It is then
            left out where it cannot be matched with those, rather than refused.
        tool: The tool whose GPU indices it uses, where that is not the first word of `source`.
        shows_best_links: Whether it is a matrix with one cell for each pair, in which a link between GPUs hides
            their PCIe distance.
        vendor_is_guessed: Whether several vendors' tools could have printed it, so that other sources know better.
    """

    source: str
    origin: str
    gpus: list[GpuFacts] = field(default_factory=list)
    nics: list[NicFacts] = field(default_factory=list)
    pairs: list[Pair] = field(default_factory=list)
    host: dict[str, Any] = field(default_factory=dict)
    cpu: dict[str, Any] = field(default_factory=dict)
    software: dict[str, Any] = field(default_factory=dict)
    setup: dict[str, Any] = field(default_factory=dict)
    numa_cpus: dict[int, tuple[int, ...]] = field(default_factory=dict)
    other_accelerators: dict[str, str] = field(default_factory=dict)
    linked_switches: set[tuple[str, str]] = field(default_factory=set)
    buses_below: dict[str, tuple[str, str]] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)
    lists_all: bool = True
    is_excerpt: bool = False
    tool: str | None = None
    shows_best_links: bool = False
    vendor_is_guessed: bool = False


def driver_failure(vendor_label: str, message: str) -> Facts:
    """The facts of a probe that could not ask a vendor's driver: no devices, and one problem."""
    return Facts("error", f"the {vendor_label} driver", problems=[Problem(kind="driver", message=message)])


_Device = TypeVar("_Device", bound=DeviceFacts)


def connected_groups(devices: Sequence[_Device], pairs: Iterable[Pair]) -> list[list[_Device]]:
    """The groups of these devices that the pairs connect, each in the given order."""
    members = set(devices)
    connected: DisjointSets[DeviceFacts] = DisjointSets()
    for pair in pairs:
        if pair.a in members and pair.b in members:
            connected.join(pair.a, pair.b)
    groups: dict[DeviceFacts, list[_Device]] = {}
    for device in devices:
        groups.setdefault(connected.find(device), []).append(device)
    return list(groups.values())
