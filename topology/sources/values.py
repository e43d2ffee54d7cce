"""Single values as tools print them. Whatever stands for "unknown" becomes None."""

import re
from typing import Any

from topology.model.ranges import parse_ranges, set_bits

_ABSENT = re.compile(
    r"|\[.*\]|n/?a|none|unknown( error)?|not supported.*|could not collect|requested functionality.*"
    r"|gpu is lost|insufficient permissions|function not found",
    re.IGNORECASE,
)
_NUMBER = re.compile(r"(?<![\w.])-?[0-9]{1,20}(?:\.[0-9]+)?")
_BYTES = {"b": 1, "k": 1 << 10, "m": 1 << 20, "g": 1 << 30, "t": 1 << 40}


def text(value: Any) -> str | None:
    stripped = "" if value is None else str(value).strip()
    return None if _ABSENT.fullmatch(stripped) else stripped


def number(value: Any) -> float | None:
    """The first number in a value such as "16.0 GT/s" or "16x"."""
    found = _NUMBER.search(text(value) or "")
    return float(found[0]) if found else None


def positive(value: Any) -> float | None:
    """For figures where 0 and -1 mean unknown."""
    found = number(value)
    return found if found and found > 0 else None


def count(value: Any) -> int | None:
    return int(positive(value) or 0) or None


def index(value: Any) -> int | None:
    found = number(value)
    return None if found is None or found < 0 else int(found)


def hexadecimal(value: Any) -> int | None:
    found = re.fullmatch(r"(?:0x)?([0-9a-f]{1,32})", text(value) or "", re.IGNORECASE)
    return int(found[1], 16) if found else None


def size_bytes(value: Any, unit: str) -> int | None:
    """GPU tools and the kernel mean powers of two, however they spell the unit. `unit` is the default."""
    amount = positive(value)
    printed = re.search(r"([kmgt]i?)?b$", str(value).strip().lower())
    return int((amount or 0) * _BYTES[(printed[0] if printed else unit)[0].lower()]) or None


def numa_node(value: Any) -> tuple[int, ...] | None:
    node = index(value)
    return None if node is None else (node,)


def cpu_list(value: str | None) -> tuple[int, ...] | None:
    try:
        return parse_ranges(value or "") or None
    except ValueError:
        return None


def cpu_mask(value: str | None) -> tuple[int, ...] | None:
    """From 32-bit words of hex, highest first. hwloc leaves words of zero empty."""
    words = [hexadecimal(word) or 0 for word in (value or "").split(",")[-2048:]]
    return set_bits(sum(word << 32 * position for position, word in enumerate(reversed(words)))) or None


def guids(*values: str | None) -> tuple[str, ...] | None:
    numbers = (hexadecimal((value or "").replace(":", "")) for value in values)
    return tuple(dict.fromkeys(f"{guid:016x}" for guid in numbers if guid)) or None
