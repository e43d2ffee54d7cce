"""Readings that KFD and AMD's tools give alike."""

import re

from topology.sources.facts import GpuFacts, Pair
from topology.vendors.amd.links import XGMI

_ONE_HOP = 15  # KFD's weight for one xGMI hop between whole GPUs


def uuid(unique_id: int | None) -> str | None:
    """As rocminfo prints it, and ROCR_VISIBLE_DEVICES takes it."""
    return f"GPU-{unique_id:016x}" if unique_id else None


def clock_levels(listing: str | None) -> tuple[int | None, int | None]:
    """The starred level and the highest. Levels are not always in order."""
    levels = re.findall(r"(?i)([0-9]{1,5})\s*Mhz[ \t]*(\*?)", listing or "")
    current = next((int(mhz) for mhz, star in levels if star), 0)
    return current or None, max((int(mhz) for mhz, _ in levels), default=0) or None


def xgmi_pair(a: GpuFacts, b: GpuFacts, weight: int | None, one_mb_s: int | None, all_mb_s: int | None) -> Pair:
    """The hop count is 1 for every xGMI pair, so only the weight or a bandwidth tells direct from routed."""
    if all_mb_s:
        return Pair(a, b, XGMI.kind, max(1, round(all_mb_s / one_mb_s)) if one_mb_s else None, all_mb_s / 1000)
    routed = weight is not None and weight > _ONE_HOP and weight % _ONE_HOP == 0
    return Pair(a, b, "ROUTED" if routed else XGMI.kind)
