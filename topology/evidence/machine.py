"""Everything that one machine says of itself, whether live, recorded or copied."""

from topology.sources.facts import Facts
from topology.sources.linux.probe import probe_linux
from topology.system.interface import System
from topology.vendors.amd.kfd import read_kfd
from topology.vendors.amd.probe import probe_amd
from topology.vendors.nvidia.probe import probe_nvidia


def probe(system: System, origin: str) -> list[Facts]:
    kfd = read_kfd(system, origin)
    linux, has_bus = probe_linux(system, origin, {gpu.pci or "" for gpu in kfd.gpus} if kfd else set())
    vendors = {gpu.vendor for gpu in linux.gpus}
    found = [linux, *([kfd] if kfd else []), *probe_amd(system, kfd, "amd" in vendors)]
    if system.has_drivers:
        found += probe_nvidia(system, "nvidia" in vendors if has_bus else None)
    return found
