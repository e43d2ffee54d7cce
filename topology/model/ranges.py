"""Sets of small integers as Linux writes them ("0-3,8")."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache

_LARGEST = 1 << 16  # far above any CPU or NUMA number; keeps "0-9999999999" from filling the memory
_SPAN = re.compile(r"([0-9]{1,9})(?:-([0-9]{1,9}))?")


@lru_cache(maxsize=1024)
def parse_ranges(text: str) -> tuple[int, ...]:
    """The sorted members of a list such as "0-3,8". Raises ValueError on anything else."""
    members: set[int] = set()
    for part in text.split(","):
        if not part.strip():
            continue
        span = _parse_span(part.strip())
        if not span:
            raise ValueError(f"{text[:60]!r} is not a list such as 0-3,8")
        members.update(span)
    return tuple(sorted(members))


def _parse_span(text: str) -> range | None:
    found = _SPAN.fullmatch(text)
    if not found:
        return None
    first = int(found[1])
    last = int(found[2]) if found[2] else first
    return range(first, last + 1) if first <= last < _LARGEST else None


def format_ranges(members: Iterable[int], separator: str = ",") -> str:
    """A list such as "0-3,8" of these numbers, in whatever order they come."""
    spans: list[list[int]] = []
    for member in sorted(set(members)):
        if spans and member == spans[-1][-1] + 1:
            spans[-1].append(member)
        else:
            spans.append([member])
    return format_spans(spans, separator)


def format_spans(spans: Iterable[Sequence[int]], separator: str) -> str:
    """A list such as "0-3,8" of numbers that are already grouped into consecutive runs."""
    return separator.join(f"{span[0]}-{span[-1]}" if len(span) > 1 else str(span[0]) for span in spans)


def set_bits(mask: int) -> tuple[int, ...]:
    """The positions of the ones in a bit mask, lowest first."""
    width = min(mask.bit_length(), _LARGEST)
    return tuple(bit for bit in range(width) if (mask >> bit) & 1)
