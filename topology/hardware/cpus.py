"""Peak floating-point rates of CPU cores."""

import re
from collections.abc import Collection
from typing import NamedTuple


class ArmCore(NamedTuple):
    """One of Arm's core designs. Its fp64 operations a cycle follow from its 128-bit multiply-add units."""

    name: str
    fp64_per_cycle: int


# By Arm's part number, from util-linux's lscpu-arm.c.
# Only Neoverse V2's rate is confirmed, by NVIDIA's Grace benchmarking guide.
ARM_CORES = {
    0xD0C: ArmCore("Neoverse-N1", 8),
    0xD40: ArmCore("Neoverse-V1", 16),
    0xD49: ArmCore("Neoverse-N2", 8),
    0xD4F: ArmCore("Neoverse-V2", 16),
    0xD84: ArmCore("Neoverse-V3", 16),
    0xD85: ArmCore("Cortex-X925", 24),
    0xD87: ArmCore("Cortex-A725", 8),
}
# CPUID's family and model numbers.
_ZEN_FAMILY = 0x17
_ZEN_2_FIRST_MODEL = 0x30
_ZEN_5_FAMILY = 0x1A
# Skylake and Cascade Lake parts with one AVX-512 unit, which no flag reveals.
_ONE_AVX512_UNIT = re.compile(r"Bronze|Silver 4[12]|Gold 5[12](?!22)")


def fp64_per_cycle(
    name: str, vendor: str | None, family: int | None, model: int | None, flags: Collection[str]
) -> int | None:
    """How many fp64 operations one core completes in a cycle, or None for a core that we do not know.

    That is vector lanes x multiply-add units x 2, and the fp32 rate is twice it. The arguments are as in
    /proc/cpuinfo. Source: peakperf, cpufp.
    """
    for core in ARM_CORES.values():
        if core.name == name:
            return core.fp64_per_cycle
    if name.startswith("POWER9"):
        return 8
    if vendor == "AuthenticAMD" and family and family >= _ZEN_FAMILY:
        return _zen_fp64_per_cycle(family, model or 0)
    if "avx512f" in flags:
        return 16 if _ONE_AVX512_UNIT.search(name) else 32
    if "fma" in flags:
        return 16
    if "avx" in flags:
        return 8
    if "sse2" in flags:
        return 4
    return None


def _zen_fp64_per_cycle(family: int, model: int) -> int:
    """The flags would mislead here: Zen 4 runs AVX-512 on 256-bit units."""
    if family >= _ZEN_5_FAMILY:
        return 32
    if family == _ZEN_FAMILY and model < _ZEN_2_FIRST_MODEL:
        return 8
    return 16
