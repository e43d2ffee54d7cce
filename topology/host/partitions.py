"""AMD's tools list each compute partition as a device. Here they become one GPU again."""

from topology.model.devices import Partition
from topology.sources.facts import DeviceFacts, GpuFacts

_SUMMED = ("shader_engines", "compute_dies", "sqc_count")


def fold_partitions(devices: list[GpuFacts]) -> tuple[list[GpuFacts], dict[DeviceFacts, GpuFacts]]:
    """The GPUs, and the GPU of each device that was a partition."""
    packages: dict[object, list[GpuFacts]] = {}
    key: object = None
    for device in devices:
        if device.vendor != "amd":
            key = device
        elif device.pci:
            key = device.pci[:-2]  # the function bits hold the partition's number
        elif device.bus:
            key = device.bus[:-2], device.uuid or (device if device.bus.endswith("0") else None)
            if not device.uuid and not device.bus.endswith("0") and packages:
                key = next(reversed(packages))
        elif not device.partition_number:
            key = device
        packages.setdefault(key, []).append(device)
    owners: dict[DeviceFacts, GpuFacts] = {}
    for parts in packages.values():
        if parts[1:] or parts[0].internals.get("compute_partition") not in (None, "SPX"):
            owners.update(dict.fromkeys(parts, _fold(parts)))
    return [parts[0] for parts in packages.values()], owners


def _total(values: list[int | None]) -> int | None:
    return sum(filter(None, values)) if all(values) else None


def _fold(parts: list[GpuFacts]) -> GpuFacts:
    """Every partition repeats the package's bus width and clocks, so those are not added up."""
    gpu = parts[0]
    usable = [part for part in parts if not part.hidden] or parts
    gpu.partitions = tuple(
        Partition(
            id=f"part{_number(part, position)}",
            profile=gpu.internals.get("compute_partition"),
            sm_count=part.sm_count,
            memory_bytes=part.memory_bytes,
        )
        for position, part in enumerate(usable)
    )
    gpu.internals = {
        **usable[0].internals,
        **{f: _total([p.internals.get(f) for p in usable]) for f in _SUMMED},
    }
    gpu.kfd_nodes = tuple(node for part in usable for node in part.kfd_nodes or ()) or None
    gpu.sm_count = _total([part.sm_count for part in usable])
    gpu.memory_bytes = _total([part.memory_bytes for part in usable])
    for field, value in vars(usable[0]).items():
        if getattr(gpu, field) is None and field not in ("sm_count", "memory_bytes"):
            setattr(gpu, field, value)
    gpu.hidden, gpu.pci = usable[0].hidden, gpu.pci and gpu.pci[:-1] + "0"
    return gpu


def _number(part: GpuFacts, position: int) -> int:
    address = part.pci or part.bus
    return int(address[-1]) if address else position
