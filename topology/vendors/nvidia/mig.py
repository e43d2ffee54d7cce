"""The share of a GPU that a MIG slice has."""

import re

from topology.hardware.datasheets import Product
from topology.model.devices import Gpu, Partition
from topology.vendors.vendor import Share

_MIG_PROFILE = re.compile(r"(?:([0-9])c\.)?([0-9])g\.([0-9]{1,3})gb.*")
_A30_SMS = 56
_HAVE_MIG = ("sm_80", "sm_90", "sm_100", "sm_103", "sm_120")
# By the GPU's SMs, then by a slice's compute and memory slices. From `nvidia-smi mig -lgip` in NVIDIA/mig-parted's
# issue 120. Other GPUs' slices are taken to be equal.
_SLICE_SMS = {132: {(1, 1): 16, (1, 2): 26, (2, 2): 32, (3, 4): 60, (4, 4): 64}}
_MEMORY_SLICES = {1: (1, 2), 2: (2,), 3: (4,), 4: (4,), 7: (8,)}  # by compute slices, as in NVIDIA's MIG guide
_LABEL_TOLERANCE = 0.15  # a profile's name rounds its memory


def partition_share(gpu: Gpu, part: Partition, sm_count: int | None, memory_bytes: int | None) -> Share | None:
    """`sm_count` and `memory_bytes` are the whole GPU's."""
    compute = part.sm_count / sm_count if part.sm_count and sm_count else None
    compute_slices, memory_slices = _slices(gpu.arch, sm_count)
    profile = _MIG_PROFILE.fullmatch(part.profile or "")
    size = part.memory_bytes or (profile and int(profile[3]) << 30)
    if not size or not memory_bytes:
        return None
    memory = min(max(round(size / memory_bytes * memory_slices), 1), memory_slices)
    if profile and sm_count and not compute and (slices := int(profile[2])):
        # A slice has a whole, even number of SMs. Only on Ampere does the largest leave some unused.
        even = slices * (sm_count // compute_slices // 2 * 2)
        whole = slices == compute_slices and gpu.arch != "sm_80"
        sms = sm_count if whole else _SLICE_SMS.get(sm_count, {}).get((slices, memory), even)
        compute = sms * int(profile[1] or slices) / slices / sm_count
    return Share(min(compute, 1), memory / memory_slices) if compute else None


def _slices(arch: str | None, sm_count: int | None) -> tuple[int, int]:
    """NVIDIA's MIG guide: seven compute slices and eight of memory; an A30 and an RTX PRO 6000 have four of each."""
    return (4, 4) if sm_count == _A30_SMS or arch == "sm_120" else (7, 8)


def could_have(model: Product, profile: str) -> bool:
    """Whether a product has MIG, and a slice of this profile."""
    found = _MIG_PROFILE.fullmatch(profile)
    if not found or model.arch not in _HAVE_MIG or model.rate_class == "geforce":
        return False
    compute, memory = _slices(model.arch, model.sm_count)
    slices, share = int(found[2]), int(found[3]) / model.memory_gib * memory
    fits = any(abs(share / allowed - 1) < _LABEL_TOLERANCE for allowed in _MEMORY_SLICES.get(slices, ()))
    return slices <= compute and 0 < int(found[1] or slices) <= slices and fits
