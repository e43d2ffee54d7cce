"""A processor's clock and peak rates, which sysfs and `lscpu` give the makings of."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from topology.hardware.cpus import fp64_per_cycle
from topology.sources import values


class CoreKind(NamedTuple):
    """The cores of one model in a host. A processor may have two kinds. `cores` is 0 where it is unknown."""

    name: str
    cores: int
    mhz: float | None


def peak_rates(cpu: Mapping[str, Any], kinds: Sequence[CoreKind], flags: list[str]) -> dict[str, Any]:
    """The clock and peak fields of `Cpu`, given its other fields. A peak needs the figures of every kind of core."""
    clocks_mhz = [kind.mhz for kind in kinds if kind.mhz]
    found: dict[str, Any] = {"max_mhz": max(clocks_mhz, default=None)}
    rates_gflops = []
    for kind in kinds:
        per_cycle = fp64_per_cycle(kind.name, cpu["vendor"], cpu["family"], cpu["model_number"], flags)
        if not (kind.cores and kind.mhz and per_cycle):
            return found
        rates_gflops.append(kind.cores * kind.mhz * per_cycle / 1000)
    if rates_gflops:
        found["fp64_gflops"] = round(sum(rates_gflops), 1)
        found["fp32_gflops"] = round(2 * sum(rates_gflops), 1)
        found["basis"] = "derived"
    return found


def nominal_mhz(name: str, x86_bogomips: str | None) -> float | None:
    """The clock of a host without cpufreq, from a model name such as "... @ 2.20GHz", or from BogoMIPS.

    On x86, BogoMIPS is twice the nominal clock. "cpu MHz" is of no use, since it changes from moment to moment.
    """
    if printed := re.search(r"@ *([0-9]\.[0-9]+) *GHz", name):
        return float(printed[1]) * 1000
    bogomips = values.positive(x86_bogomips)
    if bogomips is None:
        return None
    return round(bogomips / 2, -1) or None


def model_name(core_names: Iterable[str]) -> str | None:
    """The processor's name, from those of its kinds of core."""
    return " + ".join(sorted(name for name in core_names if name)) or None
