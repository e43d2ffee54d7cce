"""All that NVIDIA's probe may ask without NVML, for the collector to fetch."""

from topology.system.wanted import Command, Listings, Wanted

# Other users' command lines, and the table of clocks that is most of the log. Each has its lines to itself.
_UNWANTED_XML = "^[ \t]*<(process_name|supported_graphics_clock)>[^<]*<[^<]*$"


def wanted() -> tuple[Wanted, ...]:
    """NVIDIA's rows of the collector's table."""
    return (
        Listings("/proc/driver/nvidia/gpus"),
        Command("nvidia-smi -q -x", without=_UNWANTED_XML),
        Command("nvidia-smi topo -m"),
        Command("nvidia-smi nvlink -s"),
        Command("nvidia-smi -L"),
        Command("nvidia-smi topo -p2p r"),
    )
