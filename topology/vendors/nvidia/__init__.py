"""NVIDIA: NVML and nvidia-smi, NVLink and NVSwitch, MIG, and CUDA's visibility rules."""

import os
from typing import TYPE_CHECKING

from topology.model.vendor_table import Identifiers, Toolkit
from topology.vendors.nvidia import cuda, vgpu
from topology.vendors.nvidia.links import C2C, NVLINK
from topology.vendors.vendor import Partitions, Sources, Vendor, deferred

if TYPE_CHECKING:
    from topology.sources.facts import GpuFacts

_FIRST_WITH_NVLS = 90  # compute capability

_SOURCES = Sources(
    by_trust=(
        "nvml",
        "nvidia-smi -q",
        "nvidia-smi --query-gpu",
        "nvidia-smi nvlink",
        "nvidia-smi -L",
        "nvidia-smi table",
        "nvidia-smi topo",
        "nvidia-smi topo -p2p",
        "p2pBandwidthLatencyTest",
    ),
    first_for={
        "pcie_gen": ("nvml", "nvidia-smi -q", "nvidia-smi --query-gpu"),
        "model": ("nvml", "nvidia-smi -q"),
    },
    agree_on_identity=True,
    number_without_gaps=True,
    report_lost_gpus=True,
)


def _is_a_gb10(gpu: "GpuFacts") -> bool:
    """It reaches its CPU over C2C, but does not report that link."""
    return "GB10" in (gpu.model or "").split()


def _has_nvls(arch: str | None) -> bool:
    capability = (arch or "").removeprefix("sm_")
    return capability.isdecimal() and int(capability) >= _FIRST_WITH_NVLS


NVIDIA = Vendor(
    name="nvidia",
    label="NVIDIA",
    format_version=1,
    link_types=(NVLINK, C2C),
    rates_are_published=True,
    matrix_command="nvidia-smi topo -m",
    matrix_shows_nics=True,
    toolkit=Toolkit("cuda", "CUDA"),
    settings=(cuda.ORDER,),
    identifiers=Identifiers(
        hex_patterns=(
            r"(?:GPU|MIG)-(?!GPU-)([0-9a-f][0-9a-f-]*)",  # UUIDs, and their starts that select GPUs
            r"^([0-9a-f]{32})$",  # NVML's cluster UUID
        )
    ),
    pci_vendor=0x10DE,
    pci_classes=(0x0302, 0x0300, 0x0380, 0x1200),  # 3D, VGA, other display, accelerator
    pci_name="(?i)NVIDIA(?: Corporation)?",
    architectures="sm_[0-9]+",
    name_prefixes=("nvidia", "tesla", "geforce"),
    # GeForce parts run these at half rate when they accumulate in FP32, as training does.
    halved_tensor_rates={"geforce": ("tf32", "fp16", "bf16", "fp8")},
    catalogue=os.path.join(os.path.dirname(__file__), "data", "catalogue.json"),
    sources=_SOURCES,
    gpu_addresses=deferred(f"{__name__}.probe:gpu_addresses"),
    probe=deferred(f"{__name__}.probe:probe"),
    gpu_direct=deferred(f"{__name__}.setup:gpu_direct"),
    has_domain_channel=deferred(f"{__name__}.setup:has_imex_channel"),
    wanted=deferred(f"{__name__}.wanted:wanted"),
    topology_file="/var/run/nvidia-topologyd/virtualTopology.xml",
    readers=deferred(f"{__name__}.readers:readers"),
    wiring=deferred(f"{__name__}.wiring:wires"),
    has_idle_pcie=_is_a_gb10,
    runtime=cuda.CUDA,
    partitions=Partitions(
        share=deferred(f"{__name__}.mig:partition_share"),
        renumbered_as="mig",
        keep_links=False,
        profile_word="MIG",
        has_profile=deferred(f"{__name__}.mig:could_have"),
    ),
    guest_profile=vgpu.guest_profile,
    switch_reduces=_has_nvls,
    activity=deferred(f"{__name__}.activity:activity"),
    read_copy_log=deferred(f"{__name__}.copy_logs:read_copy_log"),
    device_types={"torch": "cuda", "paddle": "gpu"},
    health=deferred(f"{__name__}.health:rules"),
    sheet=deferred(f"{__name__}.sheet:sheet"),
)
