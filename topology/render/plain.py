"""Figures as plain text."""

_UNITS = ("B", "KiB", "MiB", "GiB", "TiB")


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
