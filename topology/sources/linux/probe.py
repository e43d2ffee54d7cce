"""A Linux host as sysfs and procfs show it."""

import re
from collections.abc import Mapping

from topology.sources import values
from topology.sources.facts import Facts
from topology.sources.linux.bus import Bus
from topology.sources.linux.counters import read_counters
from topology.sources.linux.cpu import read_cpu, read_numa_cpus
from topology.sources.linux.nics import read_nics
from topology.system.interface import System

# "MemTotal:       2113412345 kB"
_MEMORY_TOTAL = re.compile(r"MemTotal:(.*)")
# "Linux version 5.15.0-91-generic (buildd@..."
_KERNEL_VERSION = re.compile(r"version (\S+)")
# 'PRETTY_NAME="Ubuntu 22.04.4 LTS"'
_DISTRIBUTION = re.compile(r'PRETTY_NAME="?([^"\n]+)')


def probe_linux(system: System, origin: str, known_gpus: Mapping[str, str]) -> tuple[Facts, bool]:
    """The host's CPUs, GPUs, NICs and software, and whether it shows a PCI bus at all.

    `known_gpus` gives the vendor for each PCI address that a driver has called a GPU.
    """
    facts = Facts("sysfs", origin, numa_cpus=read_numa_cpus(system))
    identity = system.identity()
    facts.cpu, virtual_machine = read_cpu(system)
    facts.cpu["arch"] = identity.get("arch") or facts.cpu["arch"]
    facts.host = {
        "name": identity.get("name"),
        "address": identity.get("address"),
        "boot_id": system.read("/proc/sys/kernel/random/boot_id") or None,
        "instance_id": values.instance_id(system.read("/sys/class/dmi/id/board_asset_tag")),
        "memory_bytes": values.size_bytes(_find(system, "/proc/meminfo", _MEMORY_TOTAL), "kB"),
        "virtual_machine": virtual_machine,
    }
    facts.software = {
        "kernel": system.read("/proc/sys/kernel/osrelease") or _find(system, "/proc/version", _KERNEL_VERSION),
        "distribution": _find(system, "/etc/os-release", _DISTRIBUTION),
        "bios": _bios(system),
    }
    bus = Bus(system, facts.numa_cpus)
    facts.gpus = bus.gpus(known_gpus)
    facts.other_accelerators = bus.other_accelerators({gpu.pci for gpu in facts.gpus})
    facts.nics = read_nics(system, bus)
    facts.linked_switches = bus.linked_switches()
    read_counters(system, facts)
    return facts, bool(bus.classes)


def _bios(system: System) -> str | None:
    """The BIOS's maker and version, as far as they are known."""
    words = []
    for name in ("bios_vendor", "bios_version"):
        value = values.text(system.read(f"/sys/class/dmi/id/{name}"))
        if value:
            words.append(value)
    return " ".join(words) or None


def _find(system: System, path: str, pattern: re.Pattern[str]) -> str | None:
    """The pattern's group at its first match in a file."""
    found = pattern.search(system.read(path) or "")
    return found[1] if found else None
