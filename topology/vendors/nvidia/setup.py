"""How NVIDIA's kernel driver is set up for GPUDirect RDMA, and for NVLink between hosts."""

import re
from typing import Literal

from topology.system.interface import System
from topology.system.process import ask_process

IMEX_CHANNELS = "/dev/nvidia-caps-imex-channels"
# The modules that NCCL's gdr.cc looks for.
PEER_MEMORY = (
    "/sys/module/nvidia_peermem",
    "/sys/kernel/mm/memory_peers/nv_mem",
    "/sys/kernel/mm/memory_peers/nv_mem_nc",
)
_FIRST_WITH_DMA_BUF = (5, 12)


def gpu_direct(system: System) -> Literal["peer-memory", "dma-buf", "none"] | None:
    """How a NIC can reach the GPUs' memory. "none" takes a view of /sys/module that shows the driver itself."""
    if any(system.read(f"{folder}/version") for folder in PEER_MEMORY):
        return "peer-memory"
    driver = system.read("/proc/driver/nvidia/version")
    if not driver:
        return None
    if "Open Kernel Module" in driver:
        kernel = system.read("/proc/sys/kernel/osrelease") or ""
        release = re.match(r"([0-9]{1,4})\.([0-9]{1,4})", kernel)
        if release and (int(release[1]), int(release[2])) >= _FIRST_WITH_DMA_BUF:
            return "dma-buf"
        if not release or ".el" in kernel:  # Red Hat's kernels have much that is newer than their number
            return None
    return "none" if system.read("/sys/module/nvidia/version") else None


def has_imex_channel(system: System) -> bool | None:
    """Whether this process can open an IMEX channel. None if the system does not show its /dev."""
    closed = ask_process(system, "closed", IMEX_CHANNELS)
    if closed is None:
        return None
    return bool(set(system.entries(IMEX_CHANNELS)) - set(closed.split()))
