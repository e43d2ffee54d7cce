"""Slurm's lists of names, such as "node[001-016,020],login"."""

import re
from collections.abc import Iterable
from itertools import groupby, product
from math import prod
from typing import NamedTuple

from topology.model.names import natural_order

MAX_NAMES = 1_000_000
_ITEM = re.compile(r"(?:[^,\[\]\s]|\[[0-9,-]+\])+")  # up to a comma that is outside brackets
_BRACKET = re.compile(r"[\[\]]")
_SPAN = re.compile(r"([0-9]{1,9})(?:-([0-9]{1,9}))?")
_NUMBERED = re.compile(r"(.*?)([0-9]{1,9})")


def expand(hostlist: str) -> list[str]:
    """The names in a list: "node[01-02],login" gives node01, node02 and login.

    Raises:
        ValueError: The list is malformed, or has more than `MAX_NAMES` names.
    """
    if _ITEM.sub("", hostlist).strip(", "):
        raise ValueError(f"{hostlist[:60]!r} is not a list such as node[01-16]")
    names: list[str] = []
    for item in _ITEM.findall(hostlist):
        # An item may have several brackets, as "rack[1-2]node[1-4]" has, and stands for every combination.
        choices = []
        for position, part in enumerate(_BRACKET.split(item)):
            is_in_brackets = position % 2 == 1
            choices.append(_expand_numbers(part) if is_in_brackets else [part])
        check_count(len(names) + prod(len(choice) for choice in choices))
        names.extend("".join(parts) for parts in product(*choices))
    return names


def check_count(count: int) -> None:
    """Raise ValueError for more names than any cluster has, before they fill the memory."""
    if count > MAX_NAMES:
        raise ValueError(f"more names than the limit of {MAX_NAMES:,}")


def _expand_numbers(spans: str) -> list[str]:
    """The numbers in "01-03,7", each padded with zeros to the width of its span's first."""
    numbers: list[str] = []
    for text in spans.split(","):
        span = _SPAN.fullmatch(text)
        members = range(int(span[1]), int(span[2] or span[1]) + 1) if span else range(0)
        if not span or not members:
            raise ValueError(f"{text!r} is not a range such as 01-16")
        check_count(len(numbers) + len(members))
        width = len(span[1])
        numbers.extend(str(member).zfill(width) for member in members)
    return numbers


class _Name(NamedTuple):
    stem: str
    digits: str  # empty for a name that ends in no number


def compress(names: Iterable[str]) -> str:
    """The list that `expand` turns into these names, in natural order."""
    split_names = [_split(name) for name in sorted(names, key=natural_order)]
    items = []
    for (stem, is_numbered), group in groupby(split_names, lambda name: (name.stem, bool(name.digits))):
        numbers = [name.digits for name in group]
        if not is_numbered:
            items.append(stem)
        elif len(numbers) == 1:
            items.append(stem + numbers[0])
        else:
            items.append(f"{stem}[{_compress_numbers(numbers)}]")
    return ",".join(items)


def _split(name: str) -> _Name:
    numbered = _NUMBERED.fullmatch(name)
    return _Name(numbered[1], numbered[2]) if numbered else _Name(name, "")


def _compress_numbers(numbers: list[str]) -> str:
    """A number continues a span only if it is also padded as the span's first is."""
    spans = [[numbers[0]]]
    for digits in numbers[1:]:
        span = spans[-1]
        successor = str(int(span[-1]) + 1).zfill(len(span[0]))
        if digits == successor:
            span.append(digits)
        else:
            spans.append([digits])
    return ",".join(f"{span[0]}-{span[-1]}" if len(span) > 1 else span[0] for span in spans)
