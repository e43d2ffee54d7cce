"""A GPU's error counters and fault flags, from NVML. What a GPU or its driver does not support is unknown."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from topology.model.counters import ErrorCounts, error_counts, total
from topology.vendors.nvidia.slowdown import Reasons, slowdown_flags

Ask = Callable[..., Any]
"""Makes one of the calls of `nvml_calls` about the GPU. A failure gives None."""

# Field ids and enumerations from nvml.h.
_CORRECTED, _UNCORRECTED = 0, 1
_VOLATILE, _AGGREGATE = 0, 1
_RETIRED_PAGES = (29, 30)  # for single-bit errors, and for double-bit errors
_RECOVERY_ACTION = 230
_RESETS_AND_REBOOTS = (1, 2, 3, 4, 6, 7)  # 0 is no action, and 5 is about the IMEX domain rather than the GPU
_REASON_BITS = {"idle": 0x1, "hardware": 0x8, "software_heat": 0x20, "hardware_heat": 0x40, "power_brake": 0x80}


class _LinkCounter(NamedTuple):
    """Where each generation of NVLink keeps a count: in one of these fields, or in the older call's counters."""

    fields: tuple[int, ...]
    counters: tuple[int, ...]


_LINK_COUNTERS = {
    "link_replays": _LinkCounter(fields=(161,), counters=(0,)),
    "link_recoveries": _LinkCounter(fields=(162, 215), counters=(1,)),
    "link_errors": _LinkCounter(fields=(163, 208), counters=(2, 3)),  # packets that arrived damaged
}


def read_errors(ask: Ask, active_links: Sequence[int]) -> ErrorCounts | None:
    """All that NVML counts of one GPU. The links' counters are summed over those that are up."""
    counts = _of_memory(ask)
    counts["pcie_replays"] = ask("pcie_replays")
    action = ask("field", _RECOVERY_ACTION, 0)
    if action is not None:
        counts["reset_required"] = action in _RESETS_AND_REBOOTS
    mask = ask("clock_reasons")
    if mask is not None:
        counts |= slowdown_flags(Reasons(**{reason: bool(mask & bit) for reason, bit in _REASON_BITS.items()}))
    if active_links:
        for name, counter in _LINK_COUNTERS.items():
            counts[name] = _of_links(ask, counter, active_links)
    return error_counts(counts)


def _of_memory(ask: Ask) -> dict[str, int | None]:
    counts = {
        "ecc_uncorrectable": ask("ecc_errors", _UNCORRECTED, _VOLATILE),
        "ecc_correctable": ask("ecc_errors", _CORRECTED, _VOLATILE),
        "ecc_uncorrectable_lifetime": ask("ecc_errors", _UNCORRECTED, _AGGREGATE),
        "sram_worn": ask("sram_worn"),
        "repair_pending": ask("repair_pending"),
    }
    rows = ask("remapped_rows")
    if rows:
        _, uncorrectable, pending, failed = rows
        counts.update(rows_remapped=uncorrectable, remap_pending=bool(pending), remap_failed=bool(failed))
    else:  # GPUs before Ampere retire pages instead
        counts["retirement_pending"] = ask("retirement_pending")
        counts["pages_retired"] = total(ask("field", field, 0) for field in _RETIRED_PAGES)
    return counts


def _of_links(ask: Ask, counter: _LinkCounter, links: Sequence[int]) -> int | None:
    for field in counter.fields:
        counts = ask("link_fields", field, *links)
        if counts:
            return total(counts)
    return total(total(ask("link_counters", number, *links) or ()) for number in counter.counters)
