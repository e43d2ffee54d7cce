"""MIG: the share of a GPU that a slice has, and which slices a product can have."""

import re
from typing import NamedTuple

from topology.hardware.datasheets import Product
from topology.model.devices import Gpu, Partition
from topology.vendors.vendor import Share

# "3g.40gb", "1g.10gb+me", or "1c.3g.40gb" for a compute instance that has a part of its GPU instance
_PROFILE = re.compile(r"(?:(?P<used>[0-9])c\.)?(?P<compute>[0-9])g\.(?P<gib>[0-9]{1,3})gb.*")
_ARCHS_WITH_MIG = ("sm_80", "sm_90", "sm_100", "sm_103", "sm_120")
_A30_SMS = 56
# By the GPU's SMs, then by a slice's compute and memory slices. From `nvidia-smi mig -lgip` in NVIDIA/mig-parted's
# issue 120. Other GPUs' slices are taken to be equal.
_SLICE_SMS = {132: {(1, 1): 16, (1, 2): 26, (2, 2): 32, (3, 4): 60, (4, 4): 64}}
_MEMORY_SLICES = {1: (1, 2), 2: (2,), 3: (4,), 4: (4,), 7: (8,)}  # by compute slices, as in NVIDIA's MIG guide
_LABEL_TOLERANCE = 0.15  # a profile's name rounds its memory


class _Profile(NamedTuple):
    """What a profile's name says: "1c.3g.40gb" uses 1 of the 3 compute slices of a GPU instance with 40 GiB."""

    used_slices: int
    compute_slices: int
    memory_gib: int


class _Slices(NamedTuple):
    """A number of compute slices and of memory slices, the units in which MIG hands out a GPU."""

    compute: int
    memory: int


def _parse_profile(name: str) -> _Profile | None:
    found = _PROFILE.fullmatch(name)
    if not found:
        return None
    return _Profile(int(found["used"] or found["compute"]), int(found["compute"]), int(found["gib"]))


def _slices_of_gpu(arch: str | None, sm_count: int | None) -> _Slices:
    """How a whole GPU is divided, from NVIDIA's MIG guide."""
    if sm_count == _A30_SMS or arch == "sm_120":  # an A30 or an RTX PRO 6000
        return _Slices(compute=4, memory=4)
    return _Slices(compute=7, memory=8)


def partition_share(gpu: Gpu, part: Partition, sm_count: int | None, memory_bytes: int | None) -> Share | None:
    """A slice's share of a GPU that has `sm_count` SMs and `memory_bytes` in all. None where it cannot be told."""
    profile = _parse_profile(part.profile or "")
    slice_bytes = part.memory_bytes
    if not slice_bytes and profile:
        slice_bytes = profile.memory_gib << 30
    if not slice_bytes or not memory_bytes or not sm_count:
        return None
    whole = _slices_of_gpu(gpu.arch, sm_count)
    memory_slices = round(slice_bytes / memory_bytes * whole.memory)
    memory_slices = min(max(memory_slices, 1), whole.memory)

    if part.sm_count:
        compute_share = part.sm_count / sm_count
    elif profile and profile.compute_slices:
        instance_sms = _instance_sms(gpu.arch, sm_count, _Slices(profile.compute_slices, memory_slices))
        compute_share = instance_sms * profile.used_slices / profile.compute_slices / sm_count
    else:
        return None
    if not compute_share:
        return None
    return Share(min(compute_share, 1), memory_slices / whole.memory)


def _instance_sms(arch: str | None, gpu_sms: int, instance: _Slices) -> int:
    """The SMs of a GPU instance that has these slices."""
    whole = _slices_of_gpu(arch, gpu_sms)
    if instance.compute == whole.compute and arch != "sm_80":  # only on Ampere does the largest leave some unused
        return gpu_sms
    published = _SLICE_SMS.get(gpu_sms, {})
    if instance in published:
        return published[instance]
    sms_per_slice = gpu_sms // whole.compute // 2 * 2  # a whole, even number
    return instance.compute * sms_per_slice


def could_have(model: Product, profile: str) -> bool:
    """Whether a product has MIG, and a slice of this profile."""
    wanted = _parse_profile(profile)
    if not wanted or model.arch not in _ARCHS_WITH_MIG or model.rate_class == "geforce":
        return False
    whole = _slices_of_gpu(model.arch, model.sm_count)
    if not 0 < wanted.used_slices <= wanted.compute_slices <= whole.compute:
        return False
    memory_slices = wanted.memory_gib / model.memory_gib * whole.memory
    allowed_counts = _MEMORY_SLICES.get(wanted.compute_slices, ())
    return any(abs(memory_slices / allowed - 1) < _LABEL_TOLERANCE for allowed in allowed_counts)
