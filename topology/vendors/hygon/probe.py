"""Asking a machine about its DCUs: KFD for the devices, and two runs of hy-smi for their names and links."""

from typing import TYPE_CHECKING

from topology.model.host import Problem, lost_gpu
from topology.sources.facts import Facts, driver_failure
from topology.sources.linux.bus import Bus
from topology.system.interface import System
from topology.vendors.hygon import HYGON
from topology.vendors.tools import Tool
from topology.vendors.vendor import deferred

if TYPE_CHECKING:
    from topology.system.wanted import Wanted

_COMMANDS = ("hy-smi --showbus --showproductname --showmeminfo vram --json", "hy-smi --showtopotype")
_TOOL = Tool(HYGON.label, _COMMANDS, deferred(f"{__package__}.readers:readers"))
_GIVEN_TO_GUESTS = "/sys/bus/pci/drivers/vfio-pci"


def wanted() -> "list[Wanted]":
    """Hygon's rows of the collector's table. KFD's files are among AMD's."""
    from topology.system.wanted import Listings

    return [Listings(_GIVEN_TO_GUESTS), *_TOOL.wanted()]


def probe(system: System, origin: str, on_bus: bool | None) -> list[Facts]:
    """What KFD and hy-smi say, or why neither does."""
    from_tool = _TOOL.probe(system, origin, on_bus)
    if on_bus is False and not from_tool:
        return []
    from topology.vendors.amd import kfd

    nodes = kfd.read_nodes(system)
    # What KFD's kinds of link mean on this hardware has no source, so its links are not read.
    gpus = list(kfd.gpus_of(system, nodes, HYGON.name).values())
    usable = {gpu.pci for gpu in gpus}
    some_are_withheld = not all(nodes.values())  # a node outside this process's cgroup cannot be read
    if not gpus and not some_are_withheld:
        if from_tool or not on_bus or not system.has_drivers:
            return from_tool
        return [driver_failure(HYGON.label, "DCUs are on the PCI bus, but neither KFD nor hy-smi shows them")]

    listed = [gpu for facts in from_tool for gpu in facts.gpus]
    out_of_reach = {gpu.index for gpu in listed if gpu.pci and gpu.pci not in usable}
    for gpu in listed:
        gpu.hidden = gpu.index in out_of_reach
    problems = [] if some_are_withheld else _lost(system, usable)
    return [Facts("kfd", origin, gpus, problems=problems), *from_tool]


def _lost(system: System, usable: set[str | None]) -> list[Problem]:
    """The DCUs on the bus that the driver has not taken, although no virtual machine has them."""
    taken = usable.union(system.entries(_GIVEN_TO_GUESTS))
    on_bus = [gpu for gpu in Bus(system, {}).gpus({}) if gpu.vendor == HYGON.name]
    return [lost_gpu(None, gpu.pci, "it is on the bus, but not in KFD") for gpu in on_bus if gpu.pci not in taken]
