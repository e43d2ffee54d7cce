"""Asking a machine about its NVIDIA GPUs: NVML or, without it, at most four runs of nvidia-smi."""

from functools import partial

from topology.model.errors import warn
from topology.sources.facts import Facts, driver_failure
from topology.system import interface
from topology.system.interface import System
from topology.vendors.nvidia import nvml_library
from topology.vendors.nvidia.nvml import read_nvml


def gpu_addresses(system: System) -> list[str]:
    """The PCI addresses of the GPUs that the kernel's driver has taken."""
    return system.entries("/proc/driver/nvidia/gpus")


def probe(system: System, origin: str, on_bus: bool | None) -> list[Facts]:
    """What NVML or nvidia-smi says, or why neither answers.

    `on_bus` is whether the PCI bus shows NVIDIA GPUs, or None where there is no bus to look at.
    """
    if not system.has_drivers:
        return []
    started = nvml_library.ask(system, "init")
    if started.code == interface.OK:
        facts = system.asking(nvml_library.NVML, partial(read_nvml, system))
        nvml_library.ask(system, "shutdown")
        return [facts]
    if started.code == nvml_library.DRIVER_NOT_LOADED and on_bus is False:
        return _no_gpu()
    if started.code != interface.HUNG:  # nvidia-smi calls NVML too, and would hang as well
        from_smi = _ask_smi(system, on_bus)
        if from_smi is not None:
            return from_smi
    if started.code != nvml_library.LIBRARY_NOT_FOUND:
        return [_failure(f"NVML failed to start: {started.value}")]
    if on_bus:
        return [_failure("NVIDIA GPUs are on the PCI bus, but neither NVML nor nvidia-smi is installed")]
    return []


def _no_gpu() -> list[Facts]:
    warn("NVIDIA's tools are installed without a loaded driver, and no NVIDIA GPU is on the PCI bus")
    return []


def _failure(message: str) -> Facts:
    return driver_failure("NVIDIA", message)


def _ask_smi(system: System, on_bus: bool | None) -> list[Facts] | None:
    """What nvidia-smi says, or None where it is not installed."""
    log = system.run("nvidia-smi", "-q", "-x")
    if log is None:
        return None

    # Most machines answer through NVML, and should not pay for importing the parsers.
    from topology.vendors.nvidia import failures, smi_probe

    if failures.NO_DEVICES in log.output:
        return []
    if failures.DRIVER_DOWN in log.output and on_bus is False:
        return _no_gpu()
    found = smi_probe.read_smi(system, log)
    if on_bus is False:  # another maker's tool may have been installed under this name
        for facts in found:
            facts.vendor_is_guessed = not any(gpu.pci for gpu in facts.gpus)
    return found
