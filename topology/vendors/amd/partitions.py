"""Compute partitions. AMD's tools list each as a device, and here they become one GPU again."""

from collections.abc import Sequence

from topology.model.counters import highest
from topology.model.devices import Gpu, Partition
from topology.sources.facts import GpuFacts
from topology.vendors.vendor import Share

_PARTITIONS_BY_MODE = {"DPX": 2, "TPX": 3, "QPX": 4}
_SUMMED_INTERNALS = ("shader_engines", "compute_dies", "sqc_count")


def partition_share(gpu: Gpu, part: Partition, sm_count: int | None, memory_bytes: int | None) -> Share:
    """A partition's share of its GPU. Partitions are equal, and share the memory channels evenly."""
    if part.sm_count and sm_count:
        share = part.sm_count / sm_count
    else:
        share = 1 / _PARTITIONS_BY_MODE.get(part.profile or "", len(gpu.partitions))
    return Share(share, share)


def fold_partitions(devices: Sequence[GpuFacts]) -> dict[GpuFacts, GpuFacts]:
    """For each device that is a partition, the device that now stands for its whole GPU."""
    whole_gpus: dict[GpuFacts, GpuFacts] = {}
    for parts in _packages(devices):
        mode = parts[0].internals.get("compute_partition")
        if len(parts) == 1 and mode in (None, "SPX"):
            continue  # not partitioned
        whole_gpu = _fold(parts)
        for part in parts:
            whole_gpus[part] = whole_gpu
    return whole_gpus


def _packages(devices: Sequence[GpuFacts]) -> list[list[GpuFacts]]:
    """The devices of each physical GPU. A partition's number is in the function bits of its address."""
    packages: dict[object, list[GpuFacts]] = {}
    key: object = None
    for device in devices:
        if device.pci:
            key = device.pci[:-2]
        elif device.bus and device.uuid:  # without its domain, an address can be that of several GPUs
            key = device.bus[:-2], device.uuid
        elif device.bus and not device.bus.endswith("0") and packages:
            key = next(reversed(packages))  # a function other than 0 belongs to the latest GPU
        elif device.bus or not device.partition_number:
            key = device
        # What is left is a further partition of the device before it, and keeps that one's key.
        packages.setdefault(key, []).append(device)
    return list(packages.values())


def _total(values: list[int | None]) -> int | None:
    """The sum, or None if any of the values is unknown."""
    return sum(filter(None, values)) if all(values) else None


def _fold(parts: list[GpuFacts]) -> GpuFacts:
    """Turn the first partition into the whole GPU.

    Every partition repeats the package's bus width and clocks, so those are not added up.
    """
    gpu = parts[0]
    usable = [part for part in parts if not part.hidden]
    if not usable:
        usable = parts
    first_usable = usable[0]

    mode = gpu.internals.get("compute_partition")
    partitions = []
    driver_nodes: list[int] = []
    for position, part in enumerate(usable):
        name = f"part{_number(part, position)}"
        partitions.append(Partition(id=name, profile=mode, sm_count=part.sm_count, memory_bytes=part.memory_bytes))
        driver_nodes += part.driver_nodes or ()
    internals = dict(first_usable.internals)
    for field in _SUMMED_INTERNALS:
        internals[field] = _total([part.internals.get(field) for part in usable])

    gpu.partitions = tuple(partitions)
    gpu.internals = internals
    gpu.errors = highest(part.errors for part in parts)
    gpu.driver_nodes = tuple(driver_nodes) or None
    gpu.sm_count = _total([part.sm_count for part in usable])
    gpu.memory_bytes = _total([part.memory_bytes for part in usable])
    # The first partition may be hidden, and then a usable one knows more. An unknown total stays unknown.
    for field, value in vars(first_usable).items():
        if getattr(gpu, field) is None and field not in ("sm_count", "memory_bytes"):
            setattr(gpu, field, value)
    gpu.hidden = first_usable.hidden
    if gpu.pci:
        gpu.pci = gpu.pci[:-1] + "0"
    return gpu


def _number(part: GpuFacts, position: int) -> int:
    """A partition's number: the function in its address, or else its position in the list."""
    address = part.pci or part.bus
    return int(address[-1]) if address else position
