"""Which source wins where two give the same field."""

from collections.abc import Iterable, Mapping
from typing import Any, get_args

from topology.sources.facts import Source

# `Source` lists the sources from the most trusted to the least. These fields have exceptions, which go first.
_FIRST: dict[str, tuple[Source, ...]] = {
    # Drivers clip affinities to the job's cpuset, and KFD says node 0 where it does not know.
    "numa": ("sysfs", "hwloc"),
    "cpus": ("sysfs", "hwloc"),
    "place": ("sysfs", "hwloc", "nccl"),
    # AMD's tools give the best mode of a PCIe link, not the one it runs in.
    "pcie_gen": ("nvml", "nvidia-smi -q", "nvidia-smi --query-gpu", "sysfs"),
    "pcie_max_width": ("sysfs",),
    # On an APU the SMI tools give only the BIOS's carve-out, and a board's EEPROM has a clumsy name.
    "memory_bytes": ("kfd", "rocminfo"),
    "model": ("nvml", "nvidia-smi -q", "sysfs", "lscpu", "hwloc", "rocminfo", "amd-smi"),
}
_USUAL: tuple[Source, ...] = get_args(Source)


def trust(source: Source, field: str = "") -> int:
    """Lower is better."""
    return (*_FIRST.get(field, ()), *_USUAL).index(source)


def best_values(claims: Iterable[tuple[Source, Mapping[str, Any]]]) -> dict[str, Any]:
    """Each field from the most trusted source that has it. The order of the claims does not matter."""
    offers: dict[str, list[tuple[int, Any]]] = {}
    for source, fields in claims:
        for field, value in fields.items():
            if value is not None:
                offers.setdefault(field, []).append((trust(source, field), value))
    return {field: _best(values) for field, values in offers.items()}


def _best(offers: list[tuple[int, Any]]) -> Any:
    top = min(rank for rank, _ in offers)
    tied = [value for rank, value in offers if rank == top]
    return min(tied, key=repr) if tied[1:] else tied[0]
