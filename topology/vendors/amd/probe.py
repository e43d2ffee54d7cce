"""Asking a machine about its AMD GPUs: KFD, ROCm's version, and ROCm's tools where KFD leaves gaps."""

from collections.abc import Callable

from topology.hardware.catalogue import identify
from topology.model.errors import TopologyError, warn
from topology.model.host import Problem
from topology.sources.facts import Facts, GpuFacts
from topology.system.interface import System
from topology.vendors.amd.kfd import read_kfd

_VERSION_FILES = ("", "-dev", "-hip-libraries", "-hiprt", "-hiprt-devel", "-hip-sdk", "-libs", "-utils")


def _lacks_identity(gpu: GpuFacts) -> bool:
    return not (gpu.arch and gpu.memory_bytes and (gpu.model or identify(None, gpu.pci_id)))


def _lacks_readings(gpu: GpuFacts) -> bool:
    return not (gpu.max_memory_mhz and gpu.sm_mhz)


# Each tool takes up to seconds, so it runs only for a gap. Of the commands for a gap, the first that works.
_FILLERS: tuple[tuple[Callable[[GpuFacts], bool], tuple[str, ...]], ...] = (
    (_lacks_identity, ("rocminfo",)),
    (_lacks_readings, ("amd-smi static --json", "rocm-smi --showbus --showvbios --showclocks --showclkfrq")),
)


def probe(system: System, origin: str, on_bus: bool | None) -> list[Facts]:
    """What KFD says, and what ROCm adds to it."""
    kfd = read_kfd(system, origin)
    from_rocm = _probe_rocm(system, kfd, bool(on_bus))
    return [kfd, *from_rocm] if kfd else from_rocm


def _probe_rocm(system: System, kfd: Facts | None, on_bus: bool) -> list[Facts]:
    gpus = kfd.gpus if kfd else []
    if not gpus and not on_bus:
        return []
    software = {"rocm": _rocm_version(system), "driver": system.read("/sys/module/amdgpu/version")}
    found = [Facts("kfd", "ROCm", software=software, lists_all=False)]
    if not system.has_drivers or (kfd and not gpus):  # the latter: a cgroup hides them all
        return found
    for lacks, commands in _FILLERS:
        if not gpus or any(map(lacks, gpus)):
            found += next(filter(None, (_run(system, command) for command in commands)), [])
    if not gpus:
        found += _run(system, "amd-smi topology")
        if not any(facts.gpus or facts.problems for facts in found):
            found.append(_failure("AMD GPUs are on the PCI bus, but the amdgpu driver shows no KFD topology"))
    return found


def _failure(message: str) -> Facts:
    return Facts("error", "the AMD driver", problems=[Problem(kind="driver", message=message)])


def _rocm_version(system: System) -> str | None:
    environment = system.environment()
    root = environment.get("ROCM_PATH", "").rstrip("/") or "/opt/rocm"
    versions = (system.read(f"{root}/.info/version{suffix}") for suffix in _VERSION_FILES)
    return next(filter(None, versions), environment.get("ROCM_VER") or None)


def _run(system: System, command: str) -> list[Facts]:
    result = system.run(*command.split())
    if result is None:
        return []
    if result.status is None:
        return [_failure(f"`{command}` did not answer in time")]

    from topology.sources.text import texts
    from topology.vendors.amd import amd_smi, rocm_smi, rocminfo

    readers = (amd_smi.read_amd_smi, rocm_smi.read_rocm_smi, rocminfo.read_rocminfo)
    try:
        return [facts for text in texts(result.output, command) for read in readers for facts in read(text)]
    except TopologyError as error:
        warn(f"{error}; its output is not used")
        return []
