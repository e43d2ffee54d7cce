"""Peak floating-point rates of CPU cores."""

import re
from collections.abc import Collection

# Arm's part numbers (util-linux's lscpu-arm.c): the name, and fp64 operations a cycle from the number of
# 128-bit multiply-add units. Only Neoverse V2's rate is confirmed, by NVIDIA's Grace benchmarking guide.
ARM_CORES = {
    0xD0C: ("Neoverse-N1", 8),
    0xD40: ("Neoverse-V1", 16),
    0xD49: ("Neoverse-N2", 8),
    0xD4F: ("Neoverse-V2", 16),
    0xD84: ("Neoverse-V3", 16),
    0xD85: ("Cortex-X925", 24),
    0xD87: ("Cortex-A725", 8),
}
_ZEN = 0x17
_ZEN_2_FIRST_MODEL = 0x30
_ZEN_5 = 0x1A
# Skylake and Cascade Lake parts with one AVX-512 unit, which no flag reveals.
_ONE_AVX512_UNIT = re.compile(r"Bronze|Silver 4[12]|Gold 5[12](?!22)")


def fp64_per_cycle(
    name: str, vendor: str | None, family: int | None, model: int | None, flags: Collection[str]
) -> int | None:
    """Vector lanes x multiply-add units x 2, for one core; fp32 is twice that. Source: peakperf, cpufp."""
    if arm := next((rate for core, rate in ARM_CORES.values() if core == name), None):
        return arm
    if name.startswith("POWER9"):
        return 8
    if vendor == "AuthenticAMD" and family and family >= _ZEN:
        if family == _ZEN and (model or 0) < _ZEN_2_FIRST_MODEL:
            return 8
        return 32 if family >= _ZEN_5 else 16  # Zen 4 runs AVX-512 on 256-bit units
    if "avx512f" in flags:
        return 16 if _ONE_AVX512_UNIT.search(name) else 32
    return next((rate for flag, rate in (("fma", 16), ("avx", 8), ("sse2", 4)) if flag in flags), None)
