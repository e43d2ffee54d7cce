"""Figures as plain text."""

_UNITS = ("B", "KiB", "MiB", "GiB", "TiB")


def figure(value: float | None, unit: str = "") -> str:
    """A number to four digits, or whole from 1,000 on, and its unit. An unknown one is "?"."""
    if value is None:
        return "?"
    digits = f"{value:,.0f}" if value >= 1000 else f"{value:.4g}"
    return f"{digits} {unit}".rstrip()


def size(count_bytes: float | None) -> str:
    """A size in the largest binary unit that it fills, as in "80 GiB". An unknown one is "?"."""
    if count_bytes is None:
        return "?"
    power = 0
    while power < len(_UNITS) - 1 and abs(count_bytes) >= 1024 ** (power + 1):
        power += 1
    return f"{count_bytes / 1024**power:.4g} {_UNITS[power]}"


def listed(*parts: object, separator: str = ", ") -> str:
    """Join the parts, leaving out those that are None or empty."""
    return separator.join(str(part) for part in parts if part)


def counted(number: int, noun: str) -> str:
    """A number and its noun: "1 host", "1,024 GPUs", "2 switches"."""
    if number == 1:
        return f"1 {noun}"
    ending = "es" if noun.endswith("ch") else "s"
    return f"{number:,} {noun}{ending}"
