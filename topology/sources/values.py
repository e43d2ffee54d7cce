"""Single values as tools print them. Whatever stands for "unknown" becomes None."""

import re
from typing import Any

from topology.model.names import INSTANCE_ID
from topology.model.ranges import parse_ranges, set_bits

_ABSENT = re.compile(
    r"|\[.*\]|n/?a|none|unknown( error)?|not supported.*|could not collect|requested functionality.*"
    r"|err!|gpu is lost|gpu requires reset|insufficient permissions|function not found",
    re.IGNORECASE,
)
_NUMBER = re.compile(r"(?<![\w.])-?[0-9]{1,20}(?:\.[0-9]+)?")
_BYTES = {"b": 1, "k": 1 << 10, "m": 1 << 20, "g": 1 << 30, "t": 1 << 40}
_MAX_MASK_WORDS = 2048  # 65,536 CPUs


def text(value: Any) -> str | None:
    """The value as stripped text, or None where it is empty or a tool's way of saying "unknown"."""
    stripped = "" if value is None else str(value).strip()
    return None if _ABSENT.fullmatch(stripped) else stripped


def number(value: Any) -> float | None:
    """The first number in a value such as "16.0 GT/s" or "16x"."""
    found = _NUMBER.search(text(value) or "")
    return float(found[0]) if found else None


def positive(value: Any) -> float | None:
    """A number above 0, for figures where 0 and -1 mean unknown."""
    found = number(value)
    return found if found is not None and found > 0 else None


def count(value: Any) -> int | None:
    """A whole number of at least 1."""
    found = number(value)
    return int(found) if found is not None and found >= 1 else None


def index(value: Any) -> int | None:
    """A whole number of at least 0, for figures where -1 means unknown."""
    found = number(value)
    return int(found) if found is not None and found >= 0 else None


def tally(value: str | None) -> int | None:
    """A counter's reading, which is digits alone. It may have 64 bits, and so is too long for a float."""
    found = re.fullmatch(r"[0-9]{1,20}", (value or "").strip())
    return int(found[0]) if found else None


def hexadecimal(value: Any) -> int | None:
    """A hexadecimal number, with or without "0x"."""
    found = re.fullmatch(r"(?:0x)?([0-9a-f]{1,32})", text(value) or "", re.IGNORECASE)
    return int(found[1], 16) if found else None


def size_bytes(value: Any, unit: str) -> int | None:
    """The bytes in a size such as "81559 MiB". `unit` applies where the value prints none.

    GPU tools and the kernel mean powers of two, however they spell the unit.
    """
    amount = positive(value)
    if amount is None:
        return None
    printed_unit = re.search(r"([kmgt]i?)?b$", str(value).strip().lower())
    if printed_unit:
        unit = printed_unit[0]
    return int(amount * _BYTES[unit[0].lower()]) or None


def numa_node(value: Any) -> tuple[int, ...] | None:
    """A device's NUMA node, as a set of one."""
    node = index(value)
    return None if node is None else (node,)


def cpu_list(value: str | None) -> tuple[int, ...] | None:
    """The CPUs in a list such as "0-3,8"."""
    try:
        return parse_ranges(value or "") or None
    except ValueError:
        return None


def cpu_mask(value: str | None) -> tuple[int, ...] | None:
    """The CPUs in a mask of 32-bit hexadecimal words, highest first. hwloc leaves words of zero empty."""
    words = (value or "").split(",")[-_MAX_MASK_WORDS:]
    mask = 0
    for word in words:
        mask = (mask << 32) + (hexadecimal(word) or 0)
    return set_bits(mask) or None


def guids(*values: str | None) -> tuple[str, ...] | None:
    """The distinct InfiniBand GUIDs among these, each as 16 hexadecimal digits. A GUID of zeros is none."""
    found = []
    for value in values:
        guid = hexadecimal((value or "").replace(":", ""))
        if guid and guid not in found:
            found.append(guid)
    return tuple(f"{guid:016x}" for guid in found) or None


def instance_id(asset_tag: str | None) -> str | None:
    """A board's asset tag if it is an instance id, as on EC2's Nitro hosts. Any other tag is its site's own affair."""
    tag = (asset_tag or "").strip()
    return tag if INSTANCE_ID.fullmatch(tag) else None
