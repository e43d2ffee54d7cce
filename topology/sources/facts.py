"""What a source can say about a host. None means that it does not say."""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from topology.model.devices import Network, Partition
from topology.model.host import Problem
from topology.model.vocabulary import NodeKind

PCIE_DISTANCES = ("PIX", "PXB", "PHB", "NODE", "SYS")

Source = Literal[
    "nvml",
    "nvidia-smi -q",
    "nvidia-smi --query-gpu",
    "nvidia-smi nvlink",
    "nvidia-smi -L",
    "nvidia-smi table",
    "nvidia-smi topo",
    "nvidia-smi topo -p2p",
    "kfd",
    "amd-smi xgmi",
    "amd-smi",
    "rocminfo",
    "rocm-smi",
    "sysfs",
    "ibstat",
    "lscpu",
    "hwloc",
    "nccl",
    "report",
    "error",
    "combined",
]


class PcieLink(NamedTuple):
    """What a link sustains under load, and what both of its ends allow."""

    gen: int | None = None
    width: int | None = None
    max_gen: int | None = None
    max_width: int | None = None


class Hop(NamedTuple):
    """A bridge on the way from a CPU down to a device, with its own link upwards."""

    id: str
    kind: NodeKind
    pci: str | None = None
    link: PcieLink = PcieLink()


@dataclass(eq=False, repr=False)
class DeviceFacts:
    """`place` lists the bridges above the device, from the top; it is empty directly below a CPU."""

    pci: str | None = None
    pci_id: str | None = None
    numa: tuple[int, ...] | None = None
    place: tuple[Hop, ...] | None = None
    pcie_gen: int | None = None
    pcie_width: int | None = None
    pcie_max_gen: int | None = None
    pcie_max_width: int | None = None

    def set_link(self, link: PcieLink) -> None:
        self.pcie_gen, self.pcie_width, self.pcie_max_gen, self.pcie_max_width = link


@dataclass(eq=False, repr=False)
class GpuFacts(DeviceFacts):
    """A device as one tool lists it. AMD's tools list each partition as a device.

    `index` means something only among outputs of the same tool. `bus` is a PCI address without its domain.
    `link_gbyte_s` is the rate of one NVLink or xGMI link. `remotes` are far ends of unknown type.
    """

    index: int | None = None
    bus: str | None = None
    uuid: str | None = None
    vendor: str | None = None
    model: str | None = None
    arch: str | None = None
    vbios: str | None = None
    sm_count: int | None = None
    cuda_cores: int | None = None
    memory_bytes: int | None = None
    memory_bus_bits: int | None = None
    max_sm_mhz: int | None = None
    max_memory_mhz: int | None = None
    sm_mhz: int | None = None
    memory_mhz: int | None = None
    cpus: tuple[int, ...] | None = None
    nvlinks: int | None = None
    nvlinks_down: int | None = None
    xgmi_links: int | None = None
    link_gbyte_s: float | None = None
    switch_links: int | None = None
    cpu_links: int | None = None
    remotes: tuple[str, ...] | None = None
    c2c: bool | None = None
    c2c_links: int | None = None
    c2c_gbyte_s: float | None = None
    peers_known: bool | None = None
    fabric_state: Literal["ready", "starting", "failed"] | None = None
    nvlink_domain: str | None = None
    hive: str | None = None
    partitions: tuple[Partition, ...] | None = None
    partition_number: int | None = None
    kfd_nodes: tuple[int, ...] | None = None
    internals: dict[str, Any] = field(default_factory=dict)
    hidden: bool = False


@dataclass(eq=False, repr=False)
class NicFacts(DeviceFacts):
    """`name` is the RDMA device's; `label` is a matrix's column, where no legend names it."""

    name: str | None = None
    interface: str | None = None
    label: str | None = None
    rdma: bool | None = None
    network: Network | None = None
    rate_gbit_s: float | None = None
    active: bool | None = None
    guids: tuple[str, ...] | None = None
    firmware: str | None = None

    @property
    def id(self) -> str:
        return self.name or self.interface or self.pci or self.label or "nic"


class Pair(NamedTuple):
    """How two devices relate.

    `kind` is one of PCIE_DISTANCES, or PCIE (no more is known), NV (`count` NVLinks, direct or switched),
    NVLINK or XGMI (direct links), ROUTED (xGMI through another GPU) or NO_PEER (no peer access).
    """

    a: DeviceFacts
    b: DeviceFacts
    kind: str
    count: int | None = None  # type: ignore[assignment]  # hides tuple.count
    gbyte_s: float | None = None


@dataclass(eq=False, repr=False)
class Facts:
    """One output of one source. `origin` names it in messages.

    `host`, `cpu` and `software` hold fields of the records of those names, and `host` also says whether
    it is a `virtual_machine`. `lists_all` says that `gpus` is all that the tool saw.
    """

    source: Source
    origin: str
    gpus: list[GpuFacts] = field(default_factory=list)
    nics: list[NicFacts] = field(default_factory=list)
    pairs: list[Pair] = field(default_factory=list)
    host: dict[str, Any] = field(default_factory=dict)
    cpu: dict[str, Any] = field(default_factory=dict)
    software: dict[str, Any] = field(default_factory=dict)
    numa_cpus: dict[int, tuple[int, ...]] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)
    lists_all: bool = True
