"""Processors and NUMA nodes, from sysfs and /proc/cpuinfo."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from topology.hardware.cpus import ARM_CORES, fp64_per_cycle
from topology.sources import values
from topology.system.interface import System

_CPUS = "/sys/devices/system/cpu"
_NODES = "/sys/devices/system/node"


def numbered(system: System, folder: str, prefix: str = "") -> list[int]:
    """The numbers N of a folder's entries called prefixN, in order."""
    names = (re.fullmatch(f"{prefix}([0-9]{{1,6}})", name) for name in system.entries(folder))
    return sorted(int(name[1]) for name in names if name)


def read_numa_cpus(system: System) -> dict[int, tuple[int, ...]]:
    """The nodes that have CPUs. Others are memory alone, such as a Grace or POWER9 GPU's."""
    found = {}
    for node in numbered(system, _NODES, "node"):
        folder = f"{_NODES}/node{node}"
        if cpus := values.cpu_list(system.read(f"{folder}/cpulist")) or values.cpu_mask(
            system.read(f"{folder}/cpumap")
        ):
            found[node] = cpus
    return found


def read_cpu(system: System) -> tuple[dict[str, Any], bool | None]:
    """The fields of `Cpu`, and whether this is a virtual machine."""
    info = _cpuinfo(system.read("/proc/cpuinfo") or "")
    first = next(iter(info.values()), {})
    cores, packages, threads = _cores(system)
    if not cores and "core id" in first:  # a sandbox without sysfs
        by_core = {(entry.get("physical id", ""), entry.get("core id")): n for n, entry in info.items()}
        cores, packages = list(by_core.values()), {package for package, _ in by_core}
    names = Counter(_core_name(info.get(core, first)) for core in cores or info)
    example = {_core_name(info.get(core, first)): core for core in reversed(cores or list(info))}
    flags = (first.get("flags") or "").split()
    cpu: dict[str, Any] = {
        "model": " + ".join(sorted(filter(None, names))) or None,
        "arch": "x86_64" if "lm" in flags else "aarch64" if "CPU part" in first else None,
        "vendor": first.get("vendor_id"),
        "family": values.index(first.get("cpu family")),
        "model_number": values.index(first.get("model")) if "cpu family" in first else None,
        "sockets": len(packages) or None,
        "cores": len(cores) or None,
        "threads": threads or len(info) or None,
    }
    kinds = [(name, count, _mhz(system, example[name], first)) for name, count in names.items()]
    return cpu | peak_rates(cpu, kinds if cores else [], flags), "hypervisor" in flags if flags else None


def peak_rates(
    cpu: Mapping[str, Any], kinds: Iterable[tuple[str, int, float | None]], flags: list[str]
) -> dict[str, Any]:
    """The clock and peak fields of `Cpu`, from each kind of core: its name, number and clock."""
    clocks, rates = [], []
    for name, cores, mhz in kinds:
        per_cycle = fp64_per_cycle(name, cpu["vendor"], cpu["family"], cpu["model_number"], flags)
        clocks.append(mhz or 0)
        rates.append(cores * (mhz or 0) * (per_cycle or 0) / 1000)
    found: dict[str, Any] = {"max_mhz": max(clocks, default=0) or None}
    if rates and all(rates):
        found |= {
            "fp64_gflops": round(sum(rates), 1),
            "fp32_gflops": round(2 * sum(rates), 1),
            "basis": "derived",
        }
    return found


def nominal_mhz(name: str, x86_bogomips: str | None) -> float | None:
    """Without cpufreq. On x86, BogoMIPS is twice the nominal clock; "cpu MHz" changes from moment to moment."""
    if printed := re.search(r"@ *([0-9]\.[0-9]+) *GHz", name):
        return float(printed[1]) * 1000
    return round((values.positive(x86_bogomips) or 0) / 2, -1) or None


def _cpuinfo(content: str) -> dict[int, dict[str, str]]:
    info: dict[int, dict[str, str]] = {}
    entry: dict[str, str] = {}
    for line in content.splitlines():
        key, _, value = line.partition(":")
        if key.strip() == "processor":
            entry = info.setdefault(values.index(value) or 0, {})
        entry.setdefault(key.strip(), value.strip())
    return info


def _core_name(entry: dict[str, str]) -> str:
    arm = ARM_CORES.get(values.hexadecimal(entry.get("CPU part")) or 0)
    if arm and entry.get("CPU implementer") == "0x41":
        return arm[0]
    return " ".join((entry.get("model name") or entry.get("cpu") or "").split())


def _cores(system: System) -> tuple[list[int], set[str], int]:
    """One CPU of each core, the packages, and the count of online CPUs. Offline CPUs have no topology."""
    cores, packages = [], set()
    seen: set[int] = set()
    for cpu in numbered(system, _CPUS, "cpu"):
        folder = f"{_CPUS}/cpu{cpu}/topology"
        if cpu not in seen and (package := system.read(f"{folder}/physical_package_id")) is not None:
            cores.append(cpu)
            packages.add(package)
            seen.update(values.cpu_list(system.read(f"{folder}/thread_siblings_list")) or (cpu,))
    return cores, packages, len(seen)


def _mhz(system: System, cpu: int, info: dict[str, str]) -> float | None:
    if khz := values.positive(system.read(f"{_CPUS}/cpu{cpu}/cpufreq/cpuinfo_max_freq")):
        return round(khz / 1000) or None
    nominal = nominal_mhz(info.get("model name", ""), info.get("bogomips") if "flags" in info else None)
    return nominal or values.positive(info.get("clock"))
