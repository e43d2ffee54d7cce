"""Replacing what identifies a site in a capture, while equal values stay equal."""

import hashlib
import re
from collections.abc import Callable
from typing import Any

from topology.model.vendor_table import known_vendors
from topology.system.capture import Capture

_HEX = "0123456789abcdef"
# Each pattern's first group is an identifier in hex digits, with or without separators.
_HEX_IDENTIFIERS = (
    r"\b([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})\b",  # boot ids and cluster UUIDs
    r"\b(?:fe80(?::0000){3}:)?((?:[0-9a-f]{4}:){3}[0-9a-f]{4}(?::[0-9a-f]{4})*)\b",  # GUIDs and GIDs
    r"\b((?:[0-9a-f]{2}:){5,}[0-9a-f]{2})\b",  # MAC addresses
    r"\b(?:enx|wlx|rocex|ibx)([0-9a-f]{12,16})\b",  # names made of a MAC address or a GUID
    r"\b0x([0-9a-f]{16})\b",
)
_KEY_AND_NUMBER = re.compile(r"(?m)^(\w+) ([0-9]+)$")
_SERIAL = re.compile(r"""(?i)(<\w*serial\w*>|serial[\w ]*"?\s*:\s*"?)([^<"\n]+)""")
_PROCESSES = re.compile(r"(?s)<((?:accounted_)?processes)>.*?</\1>")
_HOST_ELEMENT = re.compile(r"<hostname>[^<]*</hostname>")


class _Masks:
    def __init__(self, key: bytes) -> None:
        self._key = hashlib.sha256(key).digest()
        patterns: list[str] = []
        self._decimal_keys: set[str] = set()
        for vendor in known_vendors():
            patterns += vendor.identifiers.hex_patterns
            self._decimal_keys.update(vendor.identifiers.decimal_keys)
        self._hex_identifier = re.compile("|".join((*patterns, *_HEX_IDENTIFIERS)), re.IGNORECASE)

    def digest(self, text: str) -> bytes:
        return hashlib.blake2b(text.encode(), key=self._key).digest()

    def hex(self, identifier: str) -> str:
        """Each digit's mask depends on those before it alone, so a prefix still selects its GPU."""
        if not identifier.strip("0-:"):
            return identifier  # all zeros means "none"
        seen, masked = "", ""
        for character in identifier.lower():
            if character in _HEX:
                masked += _HEX[(_HEX.index(character) + self.digest(seen)[0]) % 16]
                seen += character
            else:
                masked += character
        return masked

    def _hex_match(self, match: re.Match[str]) -> str:
        group = match.lastindex or 0
        return match.string[match.start() : match.start(group)] + self.hex(match[group])

    def _decimal_match(self, match: re.Match[str]) -> str:
        """Masked as its hex spelling is, since other tools print the same identifier that way."""
        key, number = match.groups()
        if key not in self._decimal_keys:
            return match[0]
        masked = self.hex(f"{int(number):016x}")
        return f"{key} {int(masked, 16)}"

    def text(self, text: str) -> str:
        text = _HOST_ELEMENT.sub("", _PROCESSES.sub("", text))
        text = _SERIAL.sub(lambda m: m[1] + self.digest(m[2]).hex()[:12], text)
        text = _KEY_AND_NUMBER.sub(self._decimal_match, text)
        return self._hex_identifier.sub(self._hex_match, text)

    def host(self, name: str) -> str:
        return f"host-{self.digest(name).hex()[:8]}"

    def address(self, address: str) -> str:
        first, second, third = self.digest(address)[:3]
        return f"198.{18 + first % 2}.{second}.{third}"  # RFC 2544's range, which no real host has


def _everywhere(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {change(key): _everywhere(member, change) for key, member in value.items()}
    if isinstance(value, list):
        return [_everywhere(member, change) for member in value]
    return change(value) if isinstance(value, str) else value


def _usual_folders(environment: dict[str, str]) -> dict[str, str]:
    """For each folder that the site has moved, and whose path may hold a user's name, the usual one."""
    folders = {}
    for vendor in known_vendors():
        for variable, usual in vendor.identifiers.folders.items():
            if own := environment.get(variable, "").rstrip("/"):
                folders[own] = usual
    return folders


def anonymize(capture: Capture, key: bytes) -> Capture:
    """Captures made with one key agree, so that hosts stay apart and an NVLink domain stays one."""
    masks = _Masks(key)
    folders = _usual_folders(capture.environment)

    def change(text: str) -> str:
        for own, usual in folders.items():
            if f"{text}/".startswith(f"{own}/"):
                return masks.text(usual + text.removeprefix(own))
        return masks.text(text)

    data = _everywhere(capture.model_dump(mode="json"), change)
    for section, field, mask in (
        ("identity", "name", masks.host),
        ("identity", "address", masks.address),
        ("environment", "GPUTOPO_HOSTNAME", masks.host),
    ):
        if data[section].get(field):
            data[section][field] = mask(getattr(capture, section)[field])
    return Capture.model_validate(data)
