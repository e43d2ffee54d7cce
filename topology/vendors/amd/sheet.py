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
        "lds_banks": arch and arch.shared_banks,
        "sqc_count": inside.sqc_count or _sqc_count(gpu, inside, arch),
        "compute_partition": inside.compute_partition,
        "memory_partition": inside.memory_partition,
    }


def _l2(gpu: Gpu, inside: Internals, arch: Architecture | None) -> dict[str, Any]:
    """Tools give the L2 of one compute die or of all, by their version. The sheet gives the whole GPU's."""
    if not arch or not arch.l2_mib_per_die:
        return {"compute_dies": 1 if arch else None, "l2_bytes": inside.l2_bytes, "l2_banks": arch and arch.l2_banks}
    product = identify(gpu.product)
    dies = inside.compute_dies or (inside.shader_engines or 0) // _ENGINES_PER_DIE or (product and product.compute_dies)
    total = dies * arch.l2_mib_per_die << 20 if isinstance(dies, int) else None
    return {"compute_dies": dies, "l2_bytes": total, "l2_banks": arch.l2_banks}


def _sqc_count(gpu: Gpu, inside: Internals, arch: Architecture | None) -> int | None:
    """rocprofiler-compute's formula: two or three CUs of one shader engine share a cache."""
    if not (gpu.sm_count and inside.shader_engines and arch and arch.cus_per_sqc):
        return None
    return math.ceil(gpu.sm_count / inside.shader_engines / arch.cus_per_sqc) * inside.shader_engines
