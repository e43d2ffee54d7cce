"""Processors and NUMA nodes, from sysfs and /proc/cpuinfo."""

import re
from typing import Any, NamedTuple

from topology.hardware.cpus import ARM_CORES
from topology.sources import values
from topology.sources.linux.cpu_rates import CoreKind, model_name, nominal_mhz, peak_rates
from topology.system.interface import System

_CPUS = "/sys/devices/system/cpu"
_NODES = "/sys/devices/system/node"
_ARM_IMPLEMENTER = "0x41"  # part numbers are each implementer's own


_Entry = dict[str, str]  # what /proc/cpuinfo says of one logical CPU


class _Cores(NamedTuple):
    """A host's cores. `cpus` has one logical CPU of each core, and `threads` counts all that are online."""

    cpus: list[int]
    packages: set[str]
    threads: int


def numbered(system: System, folder: str, prefix: str = "") -> list[int]:
    """The numbers N of a folder's entries called prefixN, in order."""
    names = (re.fullmatch(f"{prefix}([0-9]{{1,6}})", name) for name in system.entries(folder))
    return sorted(int(name[1]) for name in names if name)


def read_numa_cpus(system: System) -> dict[int, tuple[int, ...]]:
    """The CPUs of each NUMA node that has any. Other nodes are memory alone, such as a Grace or POWER9 GPU's."""
    found = {}
    for node in numbered(system, _NODES, "node"):
        folder = f"{_NODES}/node{node}"
        cpus = values.cpu_list(system.read(f"{folder}/cpulist"))
        if not cpus:
            cpus = values.cpu_mask(system.read(f"{folder}/cpumap"))
        if cpus:
            found[node] = cpus
    return found


def read_cpu(system: System) -> tuple[dict[str, Any], bool | None]:
    """The fields of `Cpu`, and whether this is a virtual machine."""
    entries = _parse_cpuinfo(system.read("/proc/cpuinfo") or "")
    first = next(iter(entries.values()), {})
    cores = _cores_in_sysfs(system)
    if not cores.cpus and "core id" in first:  # a sandbox without sysfs
        cores = _cores_in_cpuinfo(entries)
    cpus_by_model: dict[str, list[int]] = {}
    for number in cores.cpus or entries:
        cpus_by_model.setdefault(_core_name(entries.get(number, first)), []).append(number)
    flags = first.get("flags", "").split()
    cpu: dict[str, Any] = {
        "model": model_name(cpus_by_model),
        "arch": _architecture(first, flags),
        "vendor": first.get("vendor_id"),
        "family": values.index(first.get("cpu family")),
        "model_number": values.index(first.get("model")) if "cpu family" in first else None,
        "sockets": len(cores.packages) or None,
        "cores": len(cores.cpus) or None,
        "threads": cores.threads or len(entries) or None,
    }
    kinds = [CoreKind(name, len(cpus), _max_mhz(system, cpus[0], first)) for name, cpus in cpus_by_model.items()]
    if not cores.cpus:  # then these count threads, which would overstate the peak
        kinds = []
    is_virtual = "hypervisor" in flags if flags else None
    return cpu | peak_rates(cpu, kinds, flags), is_virtual


def _parse_cpuinfo(content: str) -> dict[int, _Entry]:
    entries: dict[int, _Entry] = {}
    entry: _Entry = {}
    for line in content.splitlines():
        key, _, value = line.partition(":")
        if key.strip() == "processor":
            entry = entries.setdefault(values.index(value) or 0, {})
        entry.setdefault(key.strip(), value.strip())
    return entries


def _architecture(entry: _Entry, flags: list[str]) -> str | None:
    if "lm" in flags:  # long mode
        return "x86_64"
    if "CPU part" in entry:
        return "aarch64"
    return None


def _core_name(entry: _Entry) -> str:
    """Arm's cores give a part number in place of a name, and POWER's call the name "cpu"."""
    arm_core = ARM_CORES.get(values.hexadecimal(entry.get("CPU part")) or 0)
    if arm_core and entry.get("CPU implementer") == _ARM_IMPLEMENTER:
        return arm_core[0]
    name = entry.get("model name") or entry.get("cpu") or ""
    return " ".join(name.split())


def _cores_in_sysfs(system: System) -> _Cores:
    cpus = []
    packages = set()
    online: set[int] = set()
    for cpu in numbered(system, _CPUS, "cpu"):
        if cpu in online:  # another thread of a core that is already counted
            continue
        folder = f"{_CPUS}/cpu{cpu}/topology"
        package = system.read(f"{folder}/physical_package_id")
        if package is None:  # offline CPUs have no topology
            continue
        cpus.append(cpu)
        packages.add(package)
        online.update(values.cpu_list(system.read(f"{folder}/thread_siblings_list")) or (cpu,))
    return _Cores(cpus, packages, len(online))


def _cores_in_cpuinfo(entries: dict[int, _Entry]) -> _Cores:
    cpu_of_core = {}
    for cpu, entry in entries.items():
        cpu_of_core[entry.get("physical id", ""), entry.get("core id")] = cpu
    packages = {package for package, _ in cpu_of_core}
    return _Cores(list(cpu_of_core.values()), packages, len(entries))


def _max_mhz(system: System, cpu: int, entry: _Entry) -> float | None:
    if khz := values.positive(system.read(f"{_CPUS}/cpu{cpu}/cpufreq/cpuinfo_max_freq")):
        return round(khz / 1000) or None
    x86_bogomips = entry.get("bogomips") if "flags" in entry else None
    return nominal_mhz(entry.get("model name", ""), x86_bogomips) or values.positive(entry.get("clock"))
