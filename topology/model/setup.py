"""How a host is set up for a job's traffic: what its kernel, its drivers and a process's limits allow."""

from typing import Literal

from topology.model.record import Count, Index, Record


class ProcessSetup(Record):
    """What a process that described a host was allowed, and how NCCL would be set in it. What is unknown is None.

    It holds for a job only if that starts the same way: by the same launcher, as the same user and in the same image.

    Attributes:
        collector: Whether the process was the collector, which usually runs in a login and not in a job.
        memlock_bytes: How much memory it may lock. It is "unlimited" too with the capability CAP_IPC_LOCK.
        shm_bytes: The size of its /dev/shm.
        has_verbs: Whether its loader finds libibverbs. It is looked for only on a host with RDMA NICs.
        has_net_plugin: Likewise for a network plugin of NCCL or RCCL.
        has_domain_channel: In an NVLink domain, whether it can open a channel through which other hosts reach its GPUs.
        settings: Those NCCL settings of an allow-list that are set, by name.
        set_in: For each of them that is not from the environment, the file that sets it.
        socket_match: What NCCL_SOCKET_IFNAME selects: "nothing", the "loopback" interface among any others, or
            only "others".
        gid_kinds: What NCCL_IB_GID_INDEX selects on each RoCE device, by its name: "empty", or such as "RoCE v2 IPv4".
    """

    collector: bool = False
    memlock_bytes: Index | Literal["unlimited"] | None = None
    shm_bytes: Count | None = None
    has_verbs: bool | None = None
    has_net_plugin: bool | None = None
    has_domain_channel: bool | None = None
    settings: dict[str, str] = {}
    set_in: dict[str, str] = {}
    socket_match: Literal["nothing", "loopback", "others"] | None = None
    gid_kinds: dict[str, str] = {}


class Setup(Record):
    """The settings that decide whether a job can use a host's hardware. What is unknown is None, or left out.

    Attributes:
        acs: For each PCIe bridge whose access control is known, by its address: whether it sends traffic between
            the devices below it up to the CPU.
        below_acs: For each bridge that does, the addresses of the GPUs and NICs below it.
        ats: The addresses of the NICs that have addresses translated beforehand, which lets them pass such a bridge.
        iommu_translates: The addresses of the GPUs and NICs whose DMA the IOMMU translates.
        gpu_direct: How the GPUs' driver lets a NIC reach their memory: by a "peer-memory" module, by "dma-buf"
            alone, or "none".
        processes: The set-ups of the processes that described the host, each different one once.
    """

    acs: dict[str, bool] = {}
    below_acs: dict[str, tuple[str, ...]] = {}
    ats: tuple[str, ...] = ()
    iommu_translates: tuple[str, ...] | None = None
    gpu_direct: Literal["peer-memory", "dma-buf", "none"] | None = None
    processes: tuple[ProcessSetup, ...] = ()
