"""Names from the input, made fit to sort, to list and to print."""

import re
from collections.abc import Sequence

_DIGITS = re.compile(r"([0-9]{1,18})")
# Control characters, the marks that reverse the direction of writing, and lone surrogates.
_CONTROL = re.compile("[\0-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def natural_order(name: str) -> tuple[tuple[str | int, ...], str]:
    """A sort key that puts node9 before node10."""
    parts = _DIGITS.split(name)  # text at the even positions, and numbers at the odd ones
    return tuple(int(part) if position % 2 else part for position, part in enumerate(parts)), name


def name_some(names: Sequence[str], most: int = 5) -> str:
    """The first few names and a count of the rest, short enough for a message."""
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def printable(text: object) -> str:
    """The text with its control characters escaped.

    Names come from the input, and must not move a terminal's cursor or start a line of their own.
    """
    return _CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), str(text))
