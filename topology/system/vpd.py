"""The fields of a PCI device's vital product data (VPD), as a `System` gives it: as text, with odd bytes replaced."""

import re

CARD_ID = "V3"
"""The keyword of an id that all the functions of a ConnectX card share."""
MANAGES_SWITCHES = "SW_MNG"
"""Marks the ports through which a host manages its board's switches."""


def vpd_field(vpd: str, keyword: str) -> str | None:
    """A field's value. It follows its two-letter keyword and one byte that gives its length."""
    for found in re.finditer(rf"{keyword}([\x01-\x7f])", vpd):
        length = ord(found[1])
        value = vpd[found.end() : found.end() + length]
        if len(value) == length and value.isascii() and value.isprintable():
            return value
    return None


def vpd_of(keyword: str, value: str) -> str:
    """VPD that holds this one field."""
    return f"{keyword}{chr(len(value))}{value}"
