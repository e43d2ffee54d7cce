"""All that NVIDIA's probe may ask without NVML, for the collector to fetch."""

from topology.system.process import of_process
from topology.system.wanted import Command, Files, Listings, Wanted
from topology.vendors.nvidia.setup import IMEX_CHANNELS, PEER_MEMORY

# Other users' command lines, and the table of clocks that is most of the log. Each has its lines to itself.
_UNWANTED_XML = "^[ \t]*<(process_name|supported_graphics_clock)>[^<]*<[^<]*$"


def wanted() -> tuple[Wanted, ...]:
    """NVIDIA's rows of the collector's table."""
    return (
        Listings("/proc/driver/nvidia/gpus"),
        *(Files(folder, "version") for folder in ("/proc/driver/nvidia", "/sys/module/nvidia", *PEER_MEMORY)),
        Listings(IMEX_CHANNELS),
        of_process("closed", IMEX_CHANNELS),
        Command("nvidia-smi -q -x", without=_UNWANTED_XML),
        Command("nvidia-smi topo -m"),
        Command("nvidia-smi nvlink -s"),
        Command("nvidia-smi -L"),
        Command("nvidia-smi topo -p2p r"),
    )
