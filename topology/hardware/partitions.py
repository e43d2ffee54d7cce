"""The share of a GPU that a MIG slice or an AMD partition has."""

import re
from typing import NamedTuple

from topology.model.devices import Gpu, Partition

_MIG_PROFILE = re.compile(r"(?:([0-9])c\.)?([0-9])g\.([0-9]{1,3})gb.*")
_A30_SMS = 56
_AMD_MODES = {"DPX": 2, "TPX": 3, "QPX": 4}


class Share(NamedTuple):
    compute: float
    memory: float


def partition_share(gpu: Gpu, part: Partition, sm_count: int | None, memory_bytes: int | None) -> Share | None:
    """`sm_count` and `memory_bytes` are the whole GPU's."""
    compute = part.sm_count / sm_count if part.sm_count and sm_count else None
    if gpu.vendor == "amd":  # its partitions are equal, and share the memory channels evenly
        compute = compute or 1 / _AMD_MODES.get(part.profile or "", len(gpu.partitions))
        return Share(compute, compute)
    # NVIDIA's MIG guide: seven compute slices and eight of memory; an A30 has four of each.
    compute_slices, memory_slices = (4, 4) if sm_count == _A30_SMS else (7, 8)
    size = part.memory_bytes
    if profile := _MIG_PROFILE.fullmatch(part.profile or ""):
        size = size or int(profile[3]) << 30
        if sm_count and not compute:  # a slice has a whole, even number of SMs
            compute = int(profile[1] or profile[2]) * (sm_count // compute_slices // 2 * 2) / sm_count
    if not compute or not size or not memory_bytes:
        return None
    return Share(min(compute, 1), min(max(round(size / memory_bytes * memory_slices), 1) / memory_slices, 1))
