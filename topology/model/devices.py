"""The records of a host's devices: CPUs, GPUs and NICs.

Hosts that are built alike share one layout. What differs between them, such as UUIDs and firmware, is kept apart
in `GpuState` and `NicState`. In every record, a figure that is unknown is None.
"""

from typing import Annotated, Any, Literal

from topology.model.counters import StoredCounts
from topology.model.record import Basis, Count, CpuSet, Index, Name, Positive, Record
from topology.model.versions import Since
from topology.model.vocabulary import LinkKind, VendorName

Network = Literal["infiniband", "roce", "efa", "slingshot", "tcp"]
NicRole = Literal["compute", "storage", "management"]


class Cpu(Record):
    """All of a host's processors together. A figure that is unknown is None.

    Attributes:
        model: The model's name, as the processor gives it.
        arch: The instruction set, such as "x86_64".
        vendor: The maker's id, such as "GenuineIntel".
        family: The family number from CPUID.
        model_number: The model number from CPUID.
        sockets: The number of processor packages.
        cores: The number of physical cores, over all sockets.
        threads: The number of hardware threads, over all sockets.
        numa_nodes: The number of NUMA nodes that have CPUs.
        max_mhz: The highest clock of any core.
        fp64_gflops: The peak rate of all cores in double precision, in 10^9 operations a second.
        fp32_gflops: The same in single precision.
        basis: How the peak rates are known.

    Example:
        >>> import topology
        >>> cpu = topology.read("examples/cluster/node1.xml").hosts[0].cpu
        >>> cpu.arch, cpu.vendor
        ('x86_64', 'GenuineIntel')
    """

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


class Datasheet(Record):
    """What the matmul models need of a GPU beyond its peaks, stored where a site's own catalogue supplied it.

    Attributes:
        sm_count: The number of SMs or CUs behind the peaks.
        mhz: The clock behind them.
        memory_bytes: The size of the memory on the product's label.
        rate_class: How far its tensor cores are cut down from the architecture's.
        architecture: The architecture's entry, as a catalogue holds it.
    """

    sm_count: Count | None = None
    mhz: Positive | None = None
    memory_bytes: Count | None = None
    rate_class: str = "full"
    architecture: dict[str, Any] | None = None


class Peaks(Record):
    """A GPU's peak rates. All are dense, without sparsity.

    Attributes:
        basis: How the rates are known.
        tensor_tflops: 10^12 operations a second on tensor cores, by dtype.
        vector_tflops: 10^12 operations a second without tensor cores, by dtype.
        memory_gbyte_s: The memory's bandwidth, in 10^9 bytes a second.
        datasheet: The figures behind them, if those are not the ones that gputopo ships.
    """

    basis: Basis
    tensor_tflops: dict[str, Positive] = {}
    vector_tflops: dict[str, Positive] = {}
    memory_gbyte_s: Positive | None = None
    datasheet: Annotated[Datasheet | None, Since(2)] = None


class Partition(Record):
    """A part of a GPU that a process sees as a device of its own: a MIG slice, or an AMD compute partition.

    Attributes:
        id: Its name on its GPU, such as "mig1".
        profile: The name of its size, such as "1g.10gb".
        instance: A MIG slice's two instance ids, written "GPU instance/compute instance".
        uuid: The driver's UUID for it.
        sm_count: The number of its SMs or CUs.
        memory_bytes: The size of its memory.

    Example:
        >>> import topology
        >>> gpu = topology.synthesize("A100-SXM-80GB").hosts[0].gpus[0]
        >>> sliced = gpu.replace(partitions=(topology.Partition(id="mig0", profile="1g.10gb"),))
        >>> topology.limits(sliced, "mig0").sm_count
        14
    """

    id: Name
    profile: str | None = None
    instance: str | None = None
    uuid: str | None = None
    sm_count: Count | None = None
    memory_bytes: Count | None = None


class Internals(Record):
    """The inside of a GPU, as its driver reports it.

    Attributes:
        l1_bytes: The size of one compute unit's L1 data cache.
        l2_bytes: The size of the L2 cache.
        simds_per_cu: The number of SIMD units in a compute unit.
        shader_engines: The number of shader engines.
        compute_dies: The number of dies that hold compute units.
        wave_size: The number of threads in a wavefront or warp.
        max_workgroup_size: The most threads that a workgroup or block may have.
        waves_per_cu: The most wavefronts that a compute unit holds at once.
        sqc_count: The number of L1 instruction caches, which AMD calls sequencer caches.
        compute_partition: The mode that divides its compute units, such as "SPX" or "CPX".
        memory_partition: The mode that divides its memory, such as "NPS1".
    """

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


class LooseLink(Record):
    """A GPU's links to a peer that was hidden from the process, and is known only by the driver's number for it.

    Attributes:
        peer: That number.
        kind: The link type.
        count: The number of parallel links.
        bandwidth_gbyte_s: The sum of their rates.
    """

    peer: Index
    kind: LinkKind
    count: Count | None = None
    bandwidth_gbyte_s: Positive | None = None


class GpuReadings(Record):
    """What one GPU reached when it was timed. These are bursts: a GPU that has run for minutes may be slower.

    Attributes:
        tool: What took the readings, and its version.
        taken: When their run started, in UTC. A log does not say.
        dtype: The type of the matmuls' elements.
        matmuls: For each matmul y[m,n] = x[m,k] @ w[n,k]^T that was timed: m, n, k and the time in microseconds.
        memory_gbyte_s: The bytes that a copy inside its memory read and wrote, in 10^9 a second.
        from_host_gbyte_s: The rate of a copy from pinned host memory.
        to_host_gbyte_s: The rate of a copy to pinned host memory.
    """

    tool: Name
    taken: str | None = None
    dtype: Literal["bf16", "fp16"] = "bf16"
    matmuls: tuple[tuple[Count, Count, Count, Positive], ...] = ()
    memory_gbyte_s: Positive | None = None
    from_host_gbyte_s: Positive | None = None
    to_host_gbyte_s: Positive | None = None

    @property
    def largest_matmul(self) -> tuple[int, int, int, float] | None:
        """The one with the most arithmetic, which nothing else bounds."""
        return max(self.matmuls, key=lambda timed: timed[0] * timed[1] * timed[2], default=None)

    @property
    def tflops(self) -> float | None:
        """The rate of the largest matmul, in 10^12 operations a second."""
        if not self.largest_matmul:
            return None
        m, n, k, time_us = self.largest_matmul
        return 2 * m * n * k / time_us / 1e6


class GpuState(Record):
    """What differs between a GPU and the one in the same slot of an alike host.

    Attributes:
        uuid: The driver's UUID for the GPU.
        vbios: The version of its firmware.
        hive: The id of its xGMI hive, which is the set of GPUs that xGMI joins.
        cpus: The CPUs near it. They are not part of the layout, because drivers clip them to the job's cpuset.
        sm_mhz: The clock of its SMs or CUs when it was read.
        memory_mhz: The clock of its memory when it was read.
        partition_uuids: The UUIDs of its partitions, in their order.
        fabric_faults: What the driver says is wrong with its NVLink fabric, such as "degraded bandwidth".
        loose_links: Its links to hidden GPUs. `merge` turns them into edges once a view describes those GPUs.
        peer_numbers: The numbers by which other GPUs' loose links name this one.
        readings: What it reached when it was timed.
        errors: Its error counters and fault flags, as a mapping from names such as "ecc_uncorrectable" to counts.
            One that is unknown is left out.
    """

    uuid: str | None = None
    vbios: str | None = None
    hive: str | None = None
    cpus: CpuSet = ()
    sm_mhz: Count | None = None
    memory_mhz: Count | None = None
    partition_uuids: tuple[str | None, ...] = ()
    fabric_faults: Annotated[tuple[str, ...], Since(2)] = ()
    loose_links: Annotated[tuple[LooseLink, ...], Since(2)] = ()
    peer_numbers: Annotated[tuple[Index, ...], Since(2)] = ()
    readings: Annotated[GpuReadings | None, Since(2)] = None
    errors: Annotated[StoredCounts | None, Since(2)] = None


class Gpu(GpuState):
    """One physical GPU, or one die of an MI250. A figure that is unknown is None.

    It also has the fields of `GpuState`, such as `uuid`, `vbios`, `cpus` and `sm_mhz`.

    Attributes:
        id: Its name on its host, such as "gpu0".
        vendor: Its maker, such as "nvidia" or "amd".
        model: The driver's name for the model.
        product: The catalogue's key for the model, such as "H100-SXM".
        pci: Its PCI address, such as "0000:13:00.0".
        pci_id: Its PCI vendor and device ids, such as "10de:2330".
        arch: Its architecture, such as "sm_90" or "gfx942".
        sm_count: The number of its SMs or CUs.
        sm_count_basis: How that number is known.
        memory_bytes: The size of its memory.
        memory_bus_bits: The width of its memory bus.
        max_sm_mhz: The highest clock of its SMs or CUs.
        max_memory_mhz: The highest clock of its memory.
        numa: The NUMA nodes that it is near.
        pcie_gen: The PCIe generation of its link.
        pcie_width: The number of lanes of that link.
        nvlinks: The number of NVLinks that a driver or a tool reports as up.
        nvlinks_down: The number of NVLinks reported as down.
        xgmi_links: The number of xGMI links reported as up.
        nvlink_domain: The NVLink domain that its host belongs to, where NVLink reaches beyond one host.
        fabric_state: How far it has got in registering with the NVLink fabric.
        hidden: Whether it is in the host, but no driver described it to the process.
        peers_known: Whether the evidence says which NVLinks or xGMI links it has. If not, its PCIe routes may not
            be its best.
        peaks: Its peak compute rates and memory bandwidth.
        internals: Its caches and units, where the driver reports them.
        partitions: Its MIG slices or compute partitions. There are none if it is used whole.
        virtual: Whether it is a virtual machine's share of a GPU (a vGPU). Its peaks are then those of that share,
            which it can exceed while the other guests are idle.

    Example:
        >>> import topology
        >>> gpu = topology.read("examples/cluster/node1.xml").hosts[0].gpus[0]
        >>> gpu.id, gpu.product, gpu.sm_count, gpu.nvlinks
        ('gpu0', 'H100-SXM', 132, 18)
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
    virtual: Annotated[bool, Since(2)] = False


class NicState(Record):
    """What differs between a NIC and the one in the same slot of an alike host.

    Attributes:
        guids: Its InfiniBand GUIDs, each as 16 hexadecimal digits.
        firmware: The version of its firmware.
        lacks: Why no process that described the host could open it for RDMA. Its card had no "rdma_device" in
            sysfs, that device had no "device_node" in /dev/infiniband, or there was no "permission" to open the node.
        rdma_mtu_bytes: On RoCE, the largest payload of its RDMA packets: a power of two up to 4096.
        errors: The error counters of its ports and its PCIe link, as those of a GPU.
    """

    guids: tuple[str, ...] = ()
    firmware: str | None = None
    lacks: Annotated[Literal["rdma_device", "device_node", "permission"] | None, Since(2)] = None
    rdma_mtu_bytes: Annotated[Count | None, Since(2)] = None
    errors: Annotated[StoredCounts | None, Since(2)] = None


class Nic(NicState):
    """A network adapter. A figure that is unknown is None.

    It also has the fields of `NicState`, such as `guids` and `firmware`.

    Attributes:
        id: Its name on its host, such as "mlx5_0".
        pci: Its PCI address, such as "0000:14:00.0".
        pci_id: Its PCI vendor and device ids.
        interface: The name of its network interface, such as "ib0".
        rdma: Whether it is an RDMA device.
        network: The kind of network that it is on.
        rate_gbit_s: Its rate, in 10^9 bits a second in one direction.
        basis: How the rate is known.
        active: Whether its link is up.
        numa: The NUMA nodes that it is near.
        role: What it is used for. It is set only where the user, or the card itself, says so.
        bond_members: The interfaces that it bonds. Its rate is that of the members which carry traffic.
        dead_members: Those of them that are down, or too slow to join the others.
        port_of: Another NIC whose port and cable it shares, as the two halves of a Socket Direct card do. For a
            virtual function, it is its adapter's PCI address.
        dma_pci: The address of a second PCI function through which it reaches GPUs, as a ConnectX-8 can have.
            The NIC's place in the graph is then that function's.

    Example:
        >>> import topology
        >>> nic = topology.read("examples/cluster/node1.xml").hosts[0].nics[0]
        >>> nic.id, nic.network, nic.rate_gbit_s
        ('mlx5_0', 'infiniband', 400.0)
    """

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
    bond_members: Annotated[tuple[str, ...], Since(2)] = ()
    dead_members: Annotated[tuple[str, ...], Since(2)] = ()
    port_of: Annotated[str | None, Since(2)] = None
    dma_pci: Annotated[str | None, Since(2)] = None
