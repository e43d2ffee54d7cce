"""A Linux host as sysfs and procfs show it."""

import re
from collections.abc import Mapping

from topology.sources import values
from topology.sources.facts import Facts
from topology.sources.linux.bus import Bus
from topology.sources.linux.cpu import read_cpu, read_numa_cpus
from topology.sources.linux.nics import read_nics
from topology.system.interface import System


def probe_linux(system: System, origin: str, known_gpus: Mapping[str, str]) -> tuple[Facts, bool]:
    """The facts, and whether there is a PCI bus to look at. `known_gpus` are drivers' addresses, with the vendor."""
    facts = Facts("sysfs", origin, numa_cpus=read_numa_cpus(system))
    identity = system.identity()
    facts.cpu, virtual_machine = read_cpu(system)
    facts.cpu["arch"] = identity.get("arch") or facts.cpu["arch"]
    facts.host = {
        "name": identity.get("name"),
        "address": identity.get("address"),
        "boot_id": system.read("/proc/sys/kernel/random/boot_id") or None,
        "memory_bytes": values.size_bytes(_find(system, "/proc/meminfo", r"MemTotal:(.*)"), "kB"),
        "virtual_machine": virtual_machine,
    }
    bios = (values.text(system.read(f"/sys/class/dmi/id/bios_{part}")) for part in ("vendor", "version"))
    facts.software = {
        "kernel": system.read("/proc/sys/kernel/osrelease") or _find(system, "/proc/version", r"version (\S+)"),
        "distribution": _find(system, "/etc/os-release", r'PRETTY_NAME="?([^"\n]+)'),
        "bios": " ".join(filter(None, bios)) or None,
    }
    bus = Bus(system, facts.numa_cpus)
    facts.gpus = bus.gpus(known_gpus)
    facts.nics = read_nics(system, bus)
    return facts, bool(bus.classes)


def _find(system: System, path: str, pattern: str) -> str | None:
    found = re.search(pattern, system.read(path) or "")
    return found[1] if found else None
