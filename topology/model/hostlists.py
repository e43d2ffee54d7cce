"""Slurm's lists of names, such as "node[001-016,020],login"."""

import re
from collections.abc import Iterable
from itertools import groupby, product
from math import prod

from topology.model.names import natural_order

MAX_NAMES = 1_000_000
_ITEM = re.compile(r"(?:[^,\[\]\s]|\[[0-9,-]+\])+")
_SPAN = re.compile(r"([0-9]{1,9})(?:-([0-9]{1,9}))?")
_NUMBERED = re.compile(r"(.*?)([0-9]{1,9})")


def expand(hostlist: str) -> list[str]:
    """Raises ValueError for a malformed list."""
    if _ITEM.sub("", hostlist).strip(", "):
        raise ValueError(f"{hostlist[:60]!r} is not a list such as node[01-16]")
    names: list[str] = []
    for item in _ITEM.findall(hostlist):
        parts = [_numbers(part) if n % 2 else [part] for n, part in enumerate(re.split(r"[\[\]]", item))]
        _check_count(len(names) + prod(map(len, parts)))
        names += map("".join, product(*parts))
    return names


def _check_count(count: int) -> None:
    if count > MAX_NAMES:
        raise ValueError(f"more names than the limit of {MAX_NAMES:,}")


def _numbers(spans: str) -> list[str]:
    numbers: list[str] = []
    for text in spans.split(","):
        if not (span := _SPAN.fullmatch(text)) or int(span[1]) > int(span[2] or span[1]):
            raise ValueError(f"{text!r} is not a range such as 01-16")
        members = range(int(span[1]), int(span[2] or span[1]) + 1)
        _check_count(len(numbers) + len(members))
        numbers += (str(member).zfill(len(span[1])) for member in members)
    return numbers


def compress(names: Iterable[str]) -> str:
    split = (found.groups() if (found := _NUMBERED.fullmatch(n)) else (n, "") for n in sorted(names, key=natural_order))
    items = []
    for (stem, numbered), group in groupby(split, lambda parts: (parts[0], bool(parts[1]))):
        spans: list[list[str]] = []
        for _, digits in group:
            if spans and numbered and str(int(spans[-1][-1]) + 1).zfill(len(spans[-1][0])) == digits:
                spans[-1][1:] = [digits]
            else:
                spans.append([digits])
        listed = ",".join("-".join(span) for span in spans)
        items.append(f"{stem}[{listed}]" if spans[1:] or spans[0][1:] else stem + listed)
    return ",".join(items)
