"""Asking a machine about its NVIDIA GPUs: NVML or, without it, at most four runs of nvidia-smi."""

from collections.abc import Callable, Iterable

from topology.model.errors import TopologyError, warn
from topology.model.host import Problem
from topology.sources.facts import Facts
from topology.system import interface
from topology.system.interface import System
from topology.vendors.nvidia import nvml_library
from topology.vendors.nvidia.nvml import read_nvml


def gpu_addresses(system: System) -> list[str]:
    """The PCI addresses of the GPUs that the kernel's driver has taken."""
    return system.entries("/proc/driver/nvidia/gpus")


def probe(system: System, origin: str, on_bus: bool | None) -> list[Facts]:
    """What NVML or nvidia-smi says, or why neither answers."""
    if not system.has_drivers:
        return []
    started = nvml_library.ask(system, "init")
    if started.code == interface.OK:
        facts = read_nvml(system)
        nvml_library.ask(system, "shutdown")
        return [facts]
    if started.code == nvml_library.DRIVER_NOT_LOADED and on_bus is False:
        return _no_gpu()
    if started.code != interface.HUNG and (found := _run_smi(system, on_bus)) is not None:
        return found
    if started.code != nvml_library.LIBRARY_NOT_FOUND:
        return [_failure(f"NVML failed to start: {started.value}")]
    if on_bus:
        return [_failure("NVIDIA GPUs are on the PCI bus, but neither NVML nor nvidia-smi is installed")]
    return []


def _no_gpu() -> list[Facts]:
    warn("NVIDIA's tools are installed without a loaded driver, and no NVIDIA GPU is on the PCI bus")
    return []


def _failure(message: str) -> Facts:
    return Facts("error", "the NVIDIA driver", problems=[Problem(kind="driver", message=message)])


def _run_smi(system: System, on_bus: bool | None) -> list[Facts] | None:
    """None where nvidia-smi is not installed."""
    first = system.run("nvidia-smi", "-q", "-x")
    if first is None:
        return None

    from topology.sources.text import Text, texts
    from topology.vendors.nvidia import failures, listing, matrix, query

    found: list[Facts] = []

    def take(result: interface.CommandResult | None, options: str, read: Callable[[Text], Iterable[Facts]]) -> bool:
        """Keep what a run says, and tell whether to go on."""
        name = f"nvidia-smi {options}"
        if result and result.status is None:
            found.append(_failure(f"`{name}` did not answer in time"))
            return False
        try:
            for text in texts(result.output if result else "", name):
                found.extend((*failures.read_failures(text), *read(text)))
        except TopologyError as error:
            found.append(_failure(str(error)))
        return not any(problem.kind == "driver" for facts in found for problem in facts.problems)

    def run(options: str, read: Callable[[Text], Iterable[Facts]]) -> bool:
        return take(system.run("nvidia-smi", *options.split()), options, read)

    if failures.NO_DEVICES in first.output:
        return []
    if failures.DRIVER_DOWN in first.output and on_bus is False:
        return _no_gpu()
    if take(first, "-q -x", query.read_xml_logs) and run("topo -m", matrix.read_matrices):
        # One call is left: -L where slices need their UUIDs or GPUs their names, else peer access.
        logged = [gpu for facts in found if facts.source == "nvidia-smi -q" for gpu in facts.gpus]
        needs_list = not logged or any(gpu.partitions for gpu in logged)
        if run("nvlink -s", listing.read_listings):
            run(*(("-L", listing.read_listings) if needs_list else ("topo -p2p r", matrix.read_peer_access)))
    if not any(facts.gpus or facts.problems for facts in found) and (first.status or not found):
        said = first.output.strip().partition("\n")[0][:200]
        found.append(_failure(f"nvidia-smi ended with status {first.status}: {said or 'no output'}"))
    return found
