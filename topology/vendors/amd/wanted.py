"""All that AMD's probe may ask, for the collector to fetch."""

from topology.system.wanted import Command, Files, Listings, Wanted
from topology.vendors.amd import KFD_NODES, ras

_VERSIONS = (
    "version version-dev version-hip-libraries version-hiprt version-hiprt-devel version-hip-sdk version-libs "
    "version-utils"
)
_FROM_THE_GPU = "pp_dpm_sclk pp_dpm_mclk current_compute_partition current_memory_partition"


def wanted() -> tuple[Wanted, ...]:
    """AMD's rows of the collector's table."""
    return (
        Listings(KFD_NODES),
        Files(f"{KFD_NODES}/*", "properties"),
        Listings(f"{KFD_NODES}/*/*"),
        Files(f"{KFD_NODES}/*/*/*", "properties", without="^(sibling_map|processor_id_low|cache_line|association)"),
        Files("/sys/bus/pci/devices/*", "product_name vbios_version"),
        Files("/sys/bus/pci/devices/*", _FROM_THE_GPU, asks_device=True),
        Listings("/sys/bus/pci/devices/*/ras"),
        Files("/sys/bus/pci/devices/*/ras", " ".join(ras.FILES), asks_device=True),
        Files("/sys/module/amdgpu", "version"),
        Files("${ROCM_PATH:-/opt/rocm}/.info", _VERSIONS),
        Command("rocminfo"),
        Command("amd-smi static --json"),
        Command("amd-smi topology"),
        Command("rocm-smi --showbus --showvbios --showclocks --showclkfrq"),
    )
