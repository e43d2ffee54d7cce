"""The numbers of a host's GPUs: those of the vendor's tool where each GPU has one, or else PCI order."""

from collections.abc import Sequence
from itertools import count

from topology.model.errors import warn
from topology.model.ranges import format_ranges
from topology.sources.facts import GpuFacts
from topology.sources.pci import address_order
from topology.vendors import vendor_named


def in_order(gpus: Sequence[GpuFacts]) -> list[GpuFacts]:
    """The GPUs in the order in which they will be numbered."""
    _number_unlisted(gpus)
    if _have_distinct_indices(gpus):
        return sorted(gpus, key=_index)
    return sorted(gpus, key=lambda gpu: (address_order(gpu.pci or gpu.bus or ""), gpu.driver_nodes or (), _index(gpu)))


def _number_unlisted(gpus: Sequence[GpuFacts]) -> None:
    """Where a tool's order is not the bus's, its numbers must stay. The GPUs that it does not list get those left."""
    listed = [gpu for gpu in gpus if gpu.index is not None]
    if listed and _have_distinct_indices(listed) and vendor_named(listed[0].vendor).sources.needed_for_order:
        taken = {gpu.index for gpu in listed}
        free = (index for index in count() if index not in taken)
        for gpu in sorted(gpus, key=lambda gpu: address_order(gpu.pci or "")):
            if gpu.index is None:
                gpu.index = next(free)


def number_gpus(gpus: list[GpuFacts], renumber: bool) -> None:
    """Give each GPU its final `index`, and sort the list by it.

    The tool's indices stay if they are distinct, unless `renumber` says that they counted partitions.
    """
    if renumber or not _have_distinct_indices(gpus):
        for position, gpu in enumerate(gpus):
            gpu.index = position
    gpus.sort(key=_index)


def warn_of_gaps(gpus: Sequence[GpuFacts]) -> None:
    """Warn if an index is missing from the output of a tool that never skips one."""
    if not gpus or not _have_distinct_indices(gpus):
        return
    if not vendor_named(gpus[0].vendor).sources.number_without_gaps:
        return
    indices = {_index(gpu) for gpu in gpus}
    gaps = set(range(max(indices))) - indices
    if gaps:
        warn(f"the evidence skips GPU {format_ranges(gaps)}, and no error says why")


def _index(gpu: GpuFacts) -> int:
    return gpu.index or 0


def _have_distinct_indices(gpus: Sequence[GpuFacts]) -> bool:
    indices = {gpu.index for gpu in gpus}
    return None not in indices and len(indices) == len(gpus)
