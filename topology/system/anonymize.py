"""Replacing what identifies a site in a capture, while equal values stay equal."""

import hashlib
import re
from collections.abc import Callable
from typing import Any

from topology.system.capture import Capture

_HEX = "0123456789abcdef"
# Each pattern's first group is an identifier in hex digits, with or without separators.
_HEX_IDENTIFIERS = (
    r"(?:GPU|MIG)-(?!GPU-)([0-9a-f][0-9a-f-]*)",  # UUIDs, and the prefixes that select GPUs
    r"\b([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})\b",  # boot ids and cluster UUIDs
    r"\b(?:fe80(?::0000){3}:)?((?:[0-9a-f]{4}:){3}[0-9a-f]{4}(?::[0-9a-f]{4})*)\b",  # GUIDs and GIDs
    r"\b((?:[0-9a-f]{2}:){5,}[0-9a-f]{2})\b",  # MAC addresses
    r"\b(?:enx|wlx|rocex|ibx)([0-9a-f]{12,16})\b",  # names made of a MAC address or a GUID
    r"\b0x([0-9a-f]{16})\b",
    r"^([0-9a-f]{32})$",  # NVML's cluster UUID
)
_HEX_IDENTIFIER = re.compile("|".join(_HEX_IDENTIFIERS), re.IGNORECASE)
_DECIMAL_IDENTIFIER = re.compile(r"(?m)^((?:unique_id|hive_id) )([0-9]+)$")
_SERIAL = re.compile(r"""(?i)(<\w*serial\w*>|serial[\w ]*"?\s*:\s*"?)([^<"\n]+)""")
_PROCESSES = re.compile(r"(?s)<((?:accounted_)?processes)>.*?</\1>")
_HOST_ELEMENT = re.compile(r"<hostname>[^<]*</hostname>")


class _Masks:
    def __init__(self, key: bytes) -> None:
        self._key = hashlib.sha256(key).digest()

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

    def text(self, text: str) -> str:
        text = _HOST_ELEMENT.sub("", _PROCESSES.sub("", text))
        text = _SERIAL.sub(lambda m: m[1] + self.digest(m[2]).hex()[:12], text)
        text = _DECIMAL_IDENTIFIER.sub(lambda m: f"{m[1]}{int(self.hex(f'{int(m[2]):016x}'), 16)}", text)
        return _HEX_IDENTIFIER.sub(self._hex_match, text)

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


def anonymize(capture: Capture, key: bytes) -> Capture:
    """Captures made with one key agree, so that hosts stay apart and an NVLink domain stays one."""
    masks = _Masks(key)
    rocm_path = capture.environment.get("ROCM_PATH", "").rstrip("/")  # may hold a user's name

    def change(text: str) -> str:
        moved = rocm_path and (text + "/").startswith(rocm_path + "/")
        return masks.text("/opt/rocm" + text.removeprefix(rocm_path) if moved else text)

    data = _everywhere(capture.model_dump(mode="json"), change)
    for section, field, mask in (
        ("identity", "name", masks.host),
        ("identity", "address", masks.address),
        ("environment", "GPUTOPO_HOSTNAME", masks.host),
    ):
        if data[section].get(field):
            data[section][field] = mask(getattr(capture, section)[field])
    return Capture.model_validate(data)
