"""Lists and sizes as people type them in options."""

import argparse
import math
import re
from contextlib import suppress

_MOST_RANKS = 1 << 20
_SIZE = r"(?i)([0-9]{1,15}(?:\.[0-9]+)?) ?([kmgt]?)(?:i?b)?"
_UNIT_BYTES = {"": 1, "k": 1 << 10, "m": 1 << 20, "g": 1 << 30, "t": 1 << 40}
_SPAN = r"([0-9]{1,7})(?:-([0-9]{1,7})(?::([1-9][0-9]{0,6}))?)?"


def size_bytes(text: str) -> int:
    """As nccl-tests reads one: K, M and G are powers of two."""
    if not (found := re.fullmatch(_SIZE, text.strip())):
        raise argparse.ArgumentTypeError(f"{text!r} is not a size such as 4096, 64K or 1G")
    return int(float(found[1]) * _UNIT_BYTES[found[2].lower()])


def seconds(text: str) -> float:
    """A time limit."""
    with suppress(ValueError):
        if 0 < float(text) < math.inf:
            return float(text)
    raise argparse.ArgumentTypeError(f"must be more than 0 seconds, and a finite number, not {text!r}")


def rank_list(text: str) -> list[int]:
    """In the order given. "0-31:8" is every eighth."""
    ranks: list[int] = []
    for part in text.split(","):
        span = re.fullmatch(_SPAN, part.strip())
        if not span or (span[2] and int(span[2]) < int(span[1])):
            raise argparse.ArgumentTypeError(f"{text!r} is not a list of ranks such as 0-7,16 or 0-31:8")
        first = int(span[1])
        last = int(span[2] or first)
        members = range(first, last + 1, int(span[3] or 1))
        if len(ranks) + len(members) > _MOST_RANKS:
            raise argparse.ArgumentTypeError(f"{text[:60]!r} lists more ranks than the limit of {_MOST_RANKS:,}")
        ranks += members
    return ranks


def whole_numbers(text: str) -> list[int]:
    """Numbers joined by x or by commas, such as "128x256x64,8"."""
    if not re.fullmatch(r"[0-9]{1,12}([x,][0-9]{1,12})*", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a list of numbers such as 128x256x64")
    return [int(part) for part in re.split("[x,]", text)]


def named_sizes(text: str) -> dict[str, int]:
    """Sizes in bytes by name, from a list such as "dp=1G,tp=20G"."""
    pairs = [part.strip().partition("=") for part in text.split(",")]
    named = {name: size_bytes(value) for name, equals, value in pairs if name and equals}
    if len(named) != len(pairs):
        raise argparse.ArgumentTypeError(f"{text!r} is not a list of different names with sizes, such as dp=4,tp=8")
    return named


def named_counts(text: str) -> dict[str, int]:
    """Whole numbers by name, from a list such as "dp=4,tp=8"."""
    if not re.fullmatch(r"([^=,]+= *[0-9]+ *(,|$))+", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a list of names with whole numbers, such as dp=4,tp=8")
    return named_sizes(text)
