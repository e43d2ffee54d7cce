"""How much a GPU is in use."""

import re

from topology.model.devices import Gpu
from topology.system.interface import System
from topology.vendors.vendor import Activity


def activity(system: System, gpu: Gpu) -> Activity | None:
    """Ask nvidia-smi, which opens no context on the GPU. A figure that it gives as "[N/A]" counts as idle."""
    fields = "--query-gpu=utilization.gpu,memory.used"
    result = system.run("nvidia-smi", fields, "--format=csv,noheader,nounits", f"--id={gpu.uuid or gpu.pci}")
    found = re.fullmatch(r"(?:(\d+)|\[.*\]), *(?:(\d+)|\[.*\])", result.output.strip()) if result else None
    if not found:
        return None
    percent, mebibytes = (int(figure or 0) for figure in found.groups())
    return Activity(percent, mebibytes << 20)
