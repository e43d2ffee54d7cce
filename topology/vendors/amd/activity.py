"""How much a GPU is in use."""

from topology.model.devices import Gpu
from topology.system.interface import System
from topology.vendors.vendor import Activity


def activity(system: System, gpu: Gpu) -> Activity | None:
    """Read amdgpu's files. A figure that is not there counts as idle."""
    figures = [
        system.read(f"/sys/bus/pci/devices/{gpu.pci}/{name}") for name in ("gpu_busy_percent", "mem_info_vram_used")
    ]
    if not any(figures):
        return None
    return Activity(*(int(figure) if figure and figure.isdecimal() else 0 for figure in figures))
