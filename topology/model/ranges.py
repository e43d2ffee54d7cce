"""Sets of small integers as Linux writes them ("0-3,8")."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import groupby

_LARGEST = 1 << 16  # far above any CPU or NUMA number; keeps "0-9999999999" from filling the memory
_SPAN = re.compile(r"([0-9]{1,9})(?:-([0-9]{1,9}))?")


@lru_cache(maxsize=1024)
def parse_ranges(text: str) -> tuple[int, ...]:
    """The sorted members of a list such as "0-3,8". Raises ValueError on anything else."""
    members: set[int] = set()
    for part in filter(None, map(str.strip, text.split(","))):
        span = _SPAN.fullmatch(part)
        if not span or not int(span[1]) <= int(span[2] or span[1]) < _LARGEST:
            raise ValueError(f"{text[:60]!r} is not a list such as 0-3,8")
        members.update(range(int(span[1]), int(span[2] or span[1]) + 1))
    return tuple(sorted(members))


def format_ranges(members: Iterable[int], separator: str = ",") -> str:
    runs = groupby(enumerate(sorted(set(members))), lambda pair: pair[1] - pair[0])
    return format_spans(([member for _, member in run] for _, run in runs), separator)


def format_spans(spans: Iterable[Sequence[int]], separator: str) -> str:
    """Of runs of consecutive numbers."""
    return separator.join(f"{span[0]}-{span[-1]}" if span[1:] else str(span[0]) for span in spans)


def set_bits(mask: int) -> tuple[int, ...]:
    return tuple(bit for bit in range(min(mask.bit_length(), _LARGEST)) if mask >> bit & 1)
