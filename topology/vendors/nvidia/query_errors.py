"""A GPU's error counters and fault flags in `nvidia-smi -q`, as text or XML, in the wordings of old and new drivers."""

import re
from collections.abc import Callable
from typing import NamedTuple

from topology.model.counters import ErrorCounts, error_counts, total
from topology.sources import values
from topology.vendors.nvidia.slowdown import Reasons, slowdown_flags


class Place(NamedTuple):
    """Where a log prints one value: its key in the text, and its path in the XML, as in `query_readings.Names`."""

    text: str
    xml: str


LookUp = Callable[[Place], str | None]
"""What a GPU's part of a log prints in a place, if it has that place."""

_TRUTH = {"Yes": True, "No": False, "Active": True, "Not Active": False}
# A flag is set if it is set in any of its places.
_FLAGS = {
    "remap_pending": (Place("Remapped Rows/Pending", "remapped_rows/remapped_row_pending"),),
    "remap_failed": (Place("Remapping Failure Occurred", "remapped_rows/remapped_row_failure"),),
    "retirement_pending": (
        Place("Pending Page Blacklist", "retired_pages/pending_blacklist"),
        Place("Retired Pages/Pending", "retired_pages/pending_retirement"),
    ),
    "sram_worn": (Place("SRAM Threshold Exceeded", "ecc_errors/aggregate/sram_threshold_exceeded"),),
    "repair_pending": (
        Place("Channel Repair Pending", "ecc_errors/channel_repair_pending"),
        Place("TPC Repair Pending", "ecc_errors/tpc_repair_pending"),
    ),
    "reset_required": (
        Place("Reset Required", "gpu_reset_status/reset_required"),
        Place("Drain and Reset Recommended", "gpu_reset_status/drain_and_reset_recommended"),
    ),
}
# A count is the sum of its places.
_COUNTS = {
    "rows_remapped": (Place("Remapped Rows/Uncorrectable Error", "remapped_rows/remapped_row_unc"),),
    "pages_retired": (
        Place("Retired Pages/Single Bit ECC", "retired_pages/multiple_single_bit_retirement/retired_count"),
        Place("Retired Pages/Double Bit ECC", "retired_pages/double_bit_retirement/retired_count"),
    ),
    "pcie_replays": (Place("Replays Since Reset", "pci/replay_counter"),),
}
_OLD_REPLAYS = Place("Replays since reset", "pci/replay_counter")
_RECOVERY_ACTION = Place("GPU Recovery Action", "gpu_recovery_action")  # which took the place of the reset flags
_RESET_OR_REBOOT = re.compile("reset|reboot|drain", re.IGNORECASE)
# Each reason's key, and the end of its tag.
_REASONS = {
    "idle": Place("Idle", "gpu_idle"),
    "hardware": Place("HW Slowdown", "hw_slowdown"),
    "hardware_heat": Place("HW Thermal Slowdown", "hw_thermal_slowdown"),
    "power_brake": Place("HW Power Brake Slowdown", "hw_power_brake_slowdown"),
    "software_heat": Place("SW Thermal Slowdown", "sw_thermal_slowdown"),
}
# Below "Volatile" or "Aggregate": the total of older GPUs, DRAM, and SRAM whole or in its two kinds.
_CORRECTABLE = (
    Place("Single Bit/Total", "single_bit/total"),
    Place("DRAM Correctable", "dram_correctable"),
    Place("SRAM Correctable", "sram_correctable"),
)
_UNCORRECTABLE = (
    Place("Double Bit/Total", "double_bit/total"),
    Place("DRAM Uncorrectable", "dram_uncorrectable"),
    Place("SRAM Uncorrectable", "sram_uncorrectable"),
    Place("SRAM Uncorrectable Parity", "sram_uncorrectable_parity"),
    Place("SRAM Uncorrectable SEC-DED", "sram_uncorrectable_secded"),
)


def errors_in(printed: LookUp) -> ErrorCounts | None:
    """All that one GPU's part of a log counts. `-d` may have left any section out."""
    counts: dict[str, int | None] = {
        "ecc_uncorrectable": _ecc_errors(printed, "Volatile", _UNCORRECTABLE),
        "ecc_correctable": _ecc_errors(printed, "Volatile", _CORRECTABLE),
        "ecc_uncorrectable_lifetime": _ecc_errors(printed, "Aggregate", _UNCORRECTABLE),
    }
    for name, places in _FLAGS.items():
        counts[name] = _flag(printed, *places)
    for name, places in _COUNTS.items():
        counts[name] = total(values.tally(printed(place)) for place in places)
    if counts["pcie_replays"] is None:
        counts["pcie_replays"] = values.tally(printed(_OLD_REPLAYS))

    action = (printed(_RECOVERY_ACTION) or "").strip()
    if not counts["reset_required"] and (action == "None" or values.text(action)):
        counts["reset_required"] = bool(_RESET_OR_REBOOT.search(action))
    reasons = Reasons(**{reason: _reason(printed, place) for reason, place in _REASONS.items()})
    return error_counts(counts | slowdown_flags(reasons))


def _flag(printed: LookUp, *places: Place) -> bool | None:
    said = [_TRUTH.get((printed(place) or "").strip()) for place in places]
    return max((flag for flag in said if flag is not None), default=None)


def _reason(printed: LookUp, place: Place) -> bool | None:
    """Newer drivers say "event" in the tags where older ones say "throttle"."""
    paths = [f"clocks_{word}_reasons/clocks_{word}_reason_{place.xml}" for word in ("event", "throttle")]
    return _flag(printed, *(Place(place.text, path) for path in paths))


def _ecc_errors(printed: LookUp, period: str, parts: tuple[Place, ...]) -> int | None:
    """The sum of the parts that have a figure. It is 0 only if the main memory's is among them."""
    places = [Place(f"{period}/{part.text}", f"ecc_errors/{period.lower()}/{part.xml}") for part in parts]
    old_total, dram, *sram = (values.tally(printed(place)) for place in places)
    if old_total is not None:
        return old_total
    return sum(filter(None, (dram, *sram))) or dram
