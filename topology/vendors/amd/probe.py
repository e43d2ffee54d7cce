"""Asking a machine about its AMD GPUs: KFD, ROCm's version, and ROCm's tools where KFD leaves gaps."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from topology.hardware.catalogue import identify
from topology.model.errors import TopologyError, warn
from topology.model.host import Problem
from topology.sources.facts import Facts, GpuFacts
from topology.system.interface import System
from topology.vendors.amd import KFD_NODES

_VERSION_FILES = ("", "-dev", "-hip-libraries", "-hiprt", "-hiprt-devel", "-hip-sdk", "-libs", "-utils")


class _Fallback(NamedTuple):
    """Something that KFD may leave out, and the commands that can supply it, best first."""

    is_needed: Callable[[GpuFacts], bool]
    commands: tuple[str, ...]


def _lacks_identity(gpu: GpuFacts) -> bool:
    if not gpu.arch or not gpu.memory_bytes:
        return True
    return not gpu.model and not identify(None, gpu.pci_id)


def _lacks_clocks(gpu: GpuFacts) -> bool:
    return not gpu.max_memory_mhz or not gpu.sm_mhz


# Each tool takes up to seconds, so it runs only for a gap.
_FALLBACKS = (
    _Fallback(_lacks_identity, ("rocminfo",)),
    _Fallback(_lacks_clocks, ("amd-smi static --json", "rocm-smi --showbus --showvbios --showclocks --showclkfrq")),
)


def gpu_addresses(system: System) -> list[str]:
    """The PCI addresses of the GPUs that KFD shows. On the bus, some look like a mere display."""
    if not system.entries(KFD_NODES):  # most hosts have no KFD, and should not pay for importing its reader
        return []
    from topology.vendors.amd import kfd

    return kfd.amd_addresses(system)


def probe(system: System, origin: str, on_bus: bool | None) -> list[Facts]:
    """What KFD says, and what ROCm adds to it."""
    if not on_bus and not system.entries(KFD_NODES):
        return []
    from topology.vendors.amd.kfd import read_kfd

    kfd = read_kfd(system, origin)
    if kfd:
        _add_errors(system, kfd.gpus)
    from_rocm = _probe_rocm(system, kfd, bool(on_bus))
    return [kfd, *from_rocm] if kfd else from_rocm


def _add_errors(system: System, gpus: Sequence[GpuFacts]) -> None:
    """Each physical GPU is asked once. Its partitions have no PCI folder, and differ in the function of the address."""
    from topology.vendors.amd.ras import read_ras

    by_address: dict[str, list[GpuFacts]] = {}
    for gpu in gpus:
        by_address.setdefault((gpu.pci or "")[:-1] + "0", []).append(gpu)
    for address, partitions in by_address.items():
        errors = read_ras(system, address)
        for partition in partitions:
            partition.errors = errors


def _probe_rocm(system: System, kfd: Facts | None, on_bus: bool) -> list[Facts]:
    gpus = kfd.gpus if kfd else []
    if not gpus and not on_bus:
        return []
    software = {"rocm": _rocm_version(system), "driver": system.read("/sys/module/amdgpu/version")}
    found = [Facts("kfd", "ROCm", software=software, lists_all=False)]
    all_hidden_by_cgroup = kfd is not None and not gpus
    if not system.has_drivers or all_hidden_by_cgroup:
        return found
    for fallback in _FALLBACKS:
        if not gpus or any(fallback.is_needed(gpu) for gpu in gpus):
            found += _run_first_that_answers(system, fallback.commands)
    if not gpus:
        found += _run(system, "amd-smi topology")
        if not any(facts.gpus or facts.problems for facts in found):
            found.append(_failure("AMD GPUs are on the PCI bus, but the amdgpu driver shows no KFD topology"))
    return found


def _failure(message: str) -> Facts:
    return Facts("error", "the AMD driver", problems=[Problem(kind="driver", message=message)])


def _rocm_version(system: System) -> str | None:
    """ROCm's version, from the first of its packages' version files, or else from ROCM_VER."""
    environment = system.environment()
    root = environment.get("ROCM_PATH", "").rstrip("/") or "/opt/rocm"
    for suffix in _VERSION_FILES:
        version = system.read(f"{root}/.info/version{suffix}")
        if version:
            return version
    return environment.get("ROCM_VER") or None


def _run_first_that_answers(system: System, commands: Sequence[str]) -> list[Facts]:
    for command in commands:
        found = _run(system, command)
        if found:
            return found
    return []


def _run(system: System, command: str) -> list[Facts]:
    """The facts in a tool's output. A tool that is not installed gives none, and one that hangs gives a problem."""
    result = system.run(*command.split())
    if result is None:
        return []
    if result.status is None:
        return [_failure(f"`{command}` did not answer in time")]

    from topology.sources.text import texts
    from topology.vendors.amd import amd_smi, rocm_smi, rocminfo

    readers = (amd_smi.read_amd_smi, rocm_smi.read_rocm_smi, rocminfo.read_rocminfo)
    found: list[Facts] = []
    try:
        for text in texts(result.output, command):
            for read in readers:
                found += read(text)
    except TopologyError as error:
        warn(f"{error}; its output is not used")
        return []
    return found
