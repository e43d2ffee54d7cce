"""Names and figures as plain text."""

import re

_CONTROL = re.compile("[\0-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_UNITS = ("B", "KiB", "MiB", "GiB", "TiB")


def printable(text: object) -> str:
    """Names come from the input, and must not move a terminal's cursor or start a line of their own."""
    return _CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), str(text))


def figure(value: float | None, unit: str = "") -> str:
    if value is None:
        return "?"
    digits = f"{value:,.0f}" if value >= 1000 else f"{value:.4g}"
    return f"{digits} {unit}".rstrip()


def size(count_bytes: float | None) -> str:
    if count_bytes is None:
        return "?"
    power = min(max(int(count_bytes).bit_length() - 1, 0) // 10, len(_UNITS) - 1)
    return f"{count_bytes / 1024**power:.4g} {_UNITS[power]}"


def listed(*parts: object, separator: str = ", ") -> str:
    """The parts that are there."""
    return separator.join(str(part) for part in parts if part)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 'es' if noun.endswith('ch') else 's'}"
