"""Names from the input, made fit to sort, to list and to print."""

import re
from collections.abc import Sequence
from functools import lru_cache

INSTANCE_ID = re.compile(r"i-(?:[0-9a-f]{17}|[0-9a-f]{8})")
"""The id of an EC2 instance, in its present form or the older and shorter one."""

_DIGITS = re.compile(r"([0-9]{1,18})")
_IP_ADDRESS = re.compile(r"[0-9.]+|.*:.*")
# Control characters, the marks that reverse the direction of writing, lone surrogates, and two codes that XML bans.
_CONTROL = "[\0-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"


@lru_cache(maxsize=4096)  # the few names of devices are sorted again for every host
def natural_order(name: str) -> tuple[tuple[str | int, ...], str]:
    """A sort key that puts node9 before node10."""
    parts = _DIGITS.split(name)  # text at the even positions, and numbers at the odd ones
    return tuple(int(part) if position % 2 else part for position, part in enumerate(parts)), name


def short_name(name: str) -> str:
    """A host name without its domain, in lower case."""
    if _IP_ADDRESS.fullmatch(name):  # Kubernetes may name a node by its address, which has no short form
        return name
    return name.partition(".")[0].lower()


def has_digit(name: str) -> bool:
    """Whether a name has a number in it, as nearly every host of a cluster has."""
    return _DIGITS.search(name) is not None


def name_some(names: Sequence[str], most: int = 5) -> str:
    """The first few names and a count of the rest, short enough for a message."""
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def printable(text: object) -> str:
    """The text with its control characters escaped.

    Names come from the input, and must not move a terminal's cursor or start a line of their own.
    """
    if str(text).isprintable():
        return str(text)
    return re.sub(_CONTROL, lambda found: found[0].encode("unicode_escape").decode(), str(text))
