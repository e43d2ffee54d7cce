"""Readings that KFD and AMD's tools give alike."""

import re
from typing import NamedTuple

from topology.sources.facts import GpuFacts, Pair
from topology.vendors.amd.links import XGMI

PCI_VENDOR = 0x1002
_ONE_HOP = 15  # KFD's weight for one xGMI hop between whole GPUs

# "1: 1700Mhz *", where the star marks the level in use
_CLOCK_LEVEL = re.compile(r"(?P<mhz>[0-9]{1,5})\s*Mhz[ \t]*(?P<star>\*?)", re.IGNORECASE)


class Clock(NamedTuple):
    """A clock's present and highest frequency."""

    current_mhz: int | None
    max_mhz: int | None


def uuid(unique_id: int | None) -> str | None:
    """A GPU's UUID as rocminfo prints it, and ROCR_VISIBLE_DEVICES takes it."""
    return f"GPU-{unique_id:016x}" if unique_id else None


def clock_levels(listing: str | None) -> Clock:
    """A clock from the list of its levels: the starred one and the highest. Levels are not always in order."""
    levels = list(_CLOCK_LEVEL.finditer(listing or ""))
    all_mhz = [int(level["mhz"]) for level in levels]
    starred_mhz = [int(level["mhz"]) for level in levels if level["star"]]
    current_mhz = starred_mhz[0] if starred_mhz else None
    return Clock(current_mhz or None, max(all_mhz, default=0) or None)


def xgmi_pair(a: GpuFacts, b: GpuFacts, weight: int | None, one_mb_s: int | None, all_mb_s: int | None) -> Pair:
    """Two GPUs that reach each other over xGMI, either directly or routed through others.

    The hop count is 1 for every xGMI pair, so only the weight or a bandwidth tells direct from routed.
    `one_mb_s` is the bandwidth of one link, and `all_mb_s` that of all the pair's links, in MB/s.
    """
    if all_mb_s:
        links = max(1, round(all_mb_s / one_mb_s)) if one_mb_s else None
        return Pair(a, b, XGMI.kind, links, all_mb_s / 1000)
    if weight is not None and weight > _ONE_HOP and weight % _ONE_HOP == 0:
        return Pair(a, b, "ROUTED")
    return Pair(a, b, XGMI.kind)
