"""CPUs, GPUs and NICs. A `...State` holds the fields that are one host's own, and so stay out of layouts."""

from typing import Literal

from topology.model.record import Basis, Count, CpuSet, Index, Name, Positive, Record
from topology.model.vocabulary import VendorName

Network = Literal["infiniband", "roce", "efa", "slingshot", "tcp"]
NicRole = Literal["compute", "storage", "management"]


class Cpu(Record):
    """All of a host's processors together. `numa_nodes` counts the nodes that have CPUs."""

    model: str | None = None
    arch: str | None = None
    vendor: str | None = None
    family: Index | None = None
    model_number: Index | None = None
    sockets: Count | None = None
    cores: Count | None = None
    threads: Count | None = None
    numa_nodes: Count | None = None
    max_mhz: Positive | None = None
    fp64_gflops: Positive | None = None
    fp32_gflops: Positive | None = None
    basis: Basis | None = None


class Peaks(Record):
    """Dense TFLOPS by dtype, with and without tensor cores, and the memory bandwidth."""

    basis: Basis
    tensor_tflops: dict[str, Positive] = {}
    vector_tflops: dict[str, Positive] = {}
    memory_gbyte_s: Positive | None = None


class Partition(Record):
    """A MIG slice or an AMD compute partition. A slice's `instance` is "GPU instance/compute instance"."""

    id: Name
    profile: str | None = None
    instance: str | None = None
    uuid: str | None = None
    sm_count: Count | None = None
    memory_bytes: Count | None = None


class Internals(Record):
    """The inside of a GPU, as its driver reports it."""

    l1_bytes: Count | None = None
    l2_bytes: Count | None = None
    simds_per_cu: Count | None = None
    shader_engines: Count | None = None
    compute_dies: Count | None = None
    wave_size: Count | None = None
    max_workgroup_size: Count | None = None
    waves_per_cu: Count | None = None
    sqc_count: Count | None = None
    compute_partition: str | None = None
    memory_partition: str | None = None


class GpuState(Record):
    """What a GPU does not share with its twin in an alike host.

    `cpus` is here because drivers clip it to the job's cpuset; the clocks are momentary readings.
    """

    uuid: str | None = None
    vbios: str | None = None
    hive: str | None = None
    cpus: CpuSet = ()
    sm_mhz: Count | None = None
    memory_mhz: Count | None = None
    partition_uuids: tuple[str | None, ...] = ()


class Gpu(GpuState):
    """A physical device, or one die of an MI250.

    `hidden` marks one that no driver described to the process. `peers_known` is false where the evidence
    does not say which NVLinks or xGMI links the GPU has, so that its PCIe routes may not be its best.
    `nvlinks` and `xgmi_links` count the links that a driver or a tool reports as up.
    """

    id: Name
    vendor: VendorName | None = None
    model: str | None = None
    product: str | None = None
    pci: str | None = None
    pci_id: str | None = None
    arch: str | None = None
    sm_count: Count | None = None
    sm_count_basis: Basis | None = None
    memory_bytes: Count | None = None
    memory_bus_bits: Count | None = None
    max_sm_mhz: Count | None = None
    max_memory_mhz: Count | None = None
    numa: tuple[Index, ...] = ()
    pcie_gen: Count | None = None
    pcie_width: Count | None = None
    nvlinks: Index | None = None
    nvlinks_down: Index | None = None
    xgmi_links: Index | None = None
    nvlink_domain: str | None = None
    fabric_state: Literal["ready", "starting", "failed"] | None = None
    hidden: bool = False
    peers_known: bool = True
    peaks: Peaks | None = None
    internals: Internals | None = None
    partitions: tuple[Partition, ...] = ()


class NicState(Record):
    """What a NIC does not share with its twin in an alike host. GUIDs are 16 hex digits."""

    guids: tuple[str, ...] = ()
    firmware: str | None = None


class Nic(NicState):
    """A network adapter. `basis` is that of its rate; `role` is set only where the user gave it."""

    id: Name
    pci: str | None = None
    pci_id: str | None = None
    interface: str | None = None
    rdma: bool | None = None
    network: Network | None = None
    rate_gbit_s: Positive | None = None
    basis: Basis | None = None
    active: bool | None = None
    numa: tuple[Index, ...] = ()
    role: NicRole | None = None
