"""The inside of an AMD GPU, as `specs` prints it."""

import math
from typing import Any

from topology.hardware.catalogue import architecture, identify
from topology.hardware.datasheets import Architecture
from topology.model.devices import Gpu, Internals

_ENGINES_PER_DIE = 4  # on gfx942 and gfx950
_MAX_BLOCK = 1024  # threads, as every published capture gives


def sheet(gpu: Gpu) -> dict[str, Any]:
    """The fields that only AMD's GPUs have."""
    arch = architecture(gpu.arch)
    inside = gpu.internals or Internals()
    return {
        "cus": gpu.sm_count,
        "simds_per_cu": inside.simds_per_cu,
        "shader_engines": inside.shader_engines,
        "wave_size": inside.wave_size,
        "max_workgroup_size": inside.max_workgroup_size or (_MAX_BLOCK if arch else None),
        "waves_per_cu": inside.waves_per_cu,
        "l1_bytes": inside.l1_bytes,
        **_l2(gpu, inside, arch),
        "lds_banks": arch.shared_banks if arch else None,
        "sqc_count": inside.sqc_count or _sqc_count(gpu, inside, arch),
        "compute_partition": inside.compute_partition,
        "memory_partition": inside.memory_partition,
    }


def _l2(gpu: Gpu, inside: Internals, arch: Architecture | None) -> dict[str, Any]:
    """The whole GPU's L2 cache. Tools give that of one compute die or of all, by their version."""
    if not arch:
        return {"compute_dies": None, "l2_bytes": inside.l2_bytes, "l2_banks": None}
    if not arch.l2_mib_per_die:
        return {"compute_dies": 1, "l2_bytes": inside.l2_bytes, "l2_banks": arch.l2_banks}
    dies = _compute_dies(gpu, inside)
    l2_bytes = None if dies is None else dies * arch.l2_mib_per_die * 2**20
    return {"compute_dies": dies, "l2_bytes": l2_bytes, "l2_banks": arch.l2_banks}


def _compute_dies(gpu: Gpu, inside: Internals) -> int | None:
    """The number of compute dies (XCDs): as reported, or by the shader engines, or from the catalogue."""
    if inside.compute_dies:
        return inside.compute_dies
    by_engines = (inside.shader_engines or 0) // _ENGINES_PER_DIE
    if by_engines:
        return by_engines
    product = identify(gpu.product)
    return product.compute_dies if product else None


def _sqc_count(gpu: Gpu, inside: Internals, arch: Architecture | None) -> int | None:
    """The number of SQC caches, by rocprofiler-compute's formula: two or three CUs of a shader engine share one."""
    if not (gpu.sm_count and inside.shader_engines and arch and arch.cus_per_sqc):
        return None
    cus_per_engine = gpu.sm_count / inside.shader_engines
    return math.ceil(cus_per_engine / arch.cus_per_sqc) * inside.shader_engines
