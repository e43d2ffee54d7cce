"""A device's error counters and fault flags: which there are, and how a document stores them.

Nearly all are zero, and a large cluster has millions. So a device's are one short text, such as
"ecc aer pcie_replays=9". A bare word names a group whose counters were all read, and are 0 unless the text gives
them. A counter that is neither given nor in such a group is unknown.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Annotated, Literal, NamedTuple

from pydantic import WithJsonSchema

from topology.model.record import written_as_text


class Counter(NamedTuple):
    """One thing that a device counts, or one flag, which is 0 or 1.

    Attributes:
        label: What people call it. "{link}" stands for the name of the vendor's links between GPUs.
        kind: A "volatile" count starts again at a boot or a reset, and a "lifetime" count never. A "flag" stays set
            until its fault is mended, while a "momentary" flag says only how things were when it was read.
        group: The word that stands for it and the counters that are read with it. Stored documents rely on a
            group's members, so a new counter gets a new group, or none.
    """

    label: str
    kind: Literal["volatile", "lifetime", "flag", "momentary"]
    group: str | None = None


COUNTERS = {
    "ecc_uncorrectable": Counter("uncorrectable ECC errors", "volatile", "ecc"),
    "ecc_correctable": Counter("correctable ECC errors", "volatile", "ecc"),
    "ecc_uncorrectable_lifetime": Counter("lifetime uncorrectable ECC errors", "lifetime", "life"),
    "rows_remapped": Counter("rows remapped for uncorrectable errors", "lifetime", "rows"),
    "remap_pending": Counter("row remapping pending", "flag", "rows"),
    "remap_failed": Counter("row remapping failed", "flag", "rows"),
    "pages_retired": Counter("retired pages", "lifetime", "pages"),
    "retirement_pending": Counter("page retirement pending", "flag", "pages"),
    "retirement_failed": Counter("page retirement failed", "flag"),
    "sram_worn": Counter("SRAM error threshold exceeded", "flag", "sram"),
    "repair_pending": Counter("repair pending", "flag", "repair"),
    "reset_required": Counter("reset required", "flag", "reset"),
    "slowdown": Counter("hardware slowdown", "momentary", "clocks"),
    "slowdown_heat": Counter("thermal slowdown", "momentary", "clocks"),
    "slowdown_power_brake": Counter("power brake", "momentary", "clocks"),
    "link_replays": Counter("{link} replays", "volatile", "links"),
    "link_recoveries": Counter("{link} recoveries", "volatile", "links"),
    "link_errors": Counter("{link} errors", "volatile", "links"),
    "pcie_replays": Counter("PCIe replays", "volatile", "replays"),
    "aer_correctable": Counter("correctable PCIe errors", "volatile", "aer"),
    "aer_nonfatal": Counter("non-fatal PCIe errors", "volatile", "aer"),
    "aer_fatal": Counter("fatal PCIe errors", "volatile", "aer"),
    # An RDMA port's go by the kernel's names, which are what people search for.
    "symbol_error": Counter("symbol_error", "volatile", "port"),
    "link_downed": Counter("link_downed", "volatile", "port"),
    "link_error_recovery": Counter("link_error_recovery", "volatile", "port"),
    "port_rcv_errors": Counter("port_rcv_errors", "volatile", "port"),
    "port_xmit_discards": Counter("port_xmit_discards", "volatile", "port"),
    "local_link_integrity_errors": Counter("local_link_integrity_errors", "volatile", "port"),
    "excessive_buffer_overrun_errors": Counter("excessive_buffer_overrun_errors", "volatile", "port"),
    "rnr_nak_retry_err": Counter("rnr_nak_retry_err", "volatile", "rdma"),
    "local_ack_timeout_err": Counter("local_ack_timeout_err", "volatile", "rdma"),
    "roce_slow_restart": Counter("roce_slow_restart", "volatile", "rdma"),
}
GROUPS: dict[str, tuple[str, ...]] = {
    group: tuple(name for name, counter in COUNTERS.items() if counter.group == group)
    for _, _, group in COUNTERS.values()
    if group
}
"""The names of the counters in each group."""

_WORD = r"[a-z][a-z0-9_]*(?:=[0-9]{1,30})?"
_TEXT = re.compile(rf"{_WORD}(?: {_WORD})*")
_EXPECTED = 'expected counters such as "ecc aer pcie_replays=9"'


class ErrorCounts(Mapping[str, int]):
    """What a device's counters and flags read, by their names in `COUNTERS`. One that is unknown is left out."""

    __slots__ = ("text",)

    def __init__(self, text: str) -> None:
        self.text = text

    def __getitem__(self, name: str) -> int:
        return _counts_in(self.text)[name]

    def __iter__(self) -> Iterator[str]:
        return iter(_counts_in(self.text))

    def __len__(self) -> int:
        return len(_counts_in(self.text))

    def __eq__(self, other: object) -> bool:
        return self.text == other.text if isinstance(other, ErrorCounts) else _counts_in(self.text) == other

    def __hash__(self) -> int:
        return hash(self.text)

    def __repr__(self) -> str:
        return f"ErrorCounts({self.text!r})"


@lru_cache(maxsize=1024)
def _counts_in(text: str) -> dict[str, int]:
    """The counts that a text stands for. A group that a later release added is passed over."""
    counts: dict[str, int] = {}
    for word in text.split():
        name, _, count = word.partition("=")
        if count:
            counts[name] = int(count)
        else:
            counts = dict.fromkeys(GROUPS.get(name, ()), 0) | counts
    return counts


def error_counts(readings: Mapping[str, int | None]) -> ErrorCounts | None:
    """The readings that are known, or None if there are none."""
    known = {name: int(count) for name, count in readings.items() if count is not None}
    words = []
    for group, names in GROUPS.items():
        if all(name in known for name in names) and not all(known[name] for name in names):
            words.append(group)
            known = {name: count for name, count in known.items() if count or name not in names}
    words += [f"{name}={count}" for name, count in sorted(known.items())]
    return ErrorCounts(" ".join(words)) if words else None


def highest(accounts: Iterable[ErrorCounts | None]) -> ErrorCounts | None:
    """Several readings of one device as one, in whatever order they come. Counters only rise, so the highest stands."""
    distinct = {account for account in accounts if account is not None}
    if len(distinct) < 2:
        return next(iter(distinct), None)
    counts: dict[str, int] = {}
    for account in distinct:
        for name, count in account.items():
            counts[name] = max(count, counts.get(name, 0))
    return error_counts(counts)


def total(parts: Iterable[int | None]) -> int | None:
    """The sum of a counter over ports or links. It is unknown if any part is, or that part would later seem a rise."""
    counts = list(parts)
    return sum(filter(None, counts)) if counts and None not in counts else None


@lru_cache(maxsize=4096)  # so that alike devices share one object
def _from_text(text: str) -> ErrorCounts:
    if not _TEXT.fullmatch(text):
        raise ValueError(_EXPECTED)
    return ErrorCounts(text)


def _validate(value: object) -> ErrorCounts:
    if isinstance(value, str):
        return _from_text(value)
    if isinstance(value, ErrorCounts):
        return value
    raise ValueError(_EXPECTED)


def _to_text(counts: ErrorCounts) -> str:
    return counts.text


StoredCounts = Annotated[
    ErrorCounts,
    written_as_text(_to_text, read=_validate),
    WithJsonSchema({"type": "string", "pattern": f"^{_TEXT.pattern}$", "examples": ["ecc aer pcie_replays=9"]}),
]
