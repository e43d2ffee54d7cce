"""Replacing what identifies a site in a capture, while equal values stay equal."""

import hashlib
import re
from collections.abc import Callable
from typing import Any

from topology.model.names import INSTANCE_ID
from topology.model.vendor_table import known_vendors
from topology.system.anonymize_settings import with_plain_settings
from topology.system.capture import Capture
from topology.system.interface import TOPOLOGY_FILE_VARIABLE
from topology.system.vpd import CARD_ID, MANAGES_SWITCHES, vpd_field, vpd_of

_HEX = "0123456789abcdef"
# Each pattern's first group is an identifier in hex digits, with or without separators.
_HEX_IDENTIFIERS = (
    r"\b([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})\b",  # boot ids and cluster UUIDs
    r"\b(?:0000:){5}ffff:([0-9a-f]{4}:[0-9a-f]{4})\b",  # IPv4 addresses in GIDs
    r"\b(?:fe80(?::0000){3}:)?((?:[0-9a-f]{4}:){3}[0-9a-f]{4}(?::[0-9a-f]{4})*)\b",  # GUIDs and GIDs
    r"\b((?:[0-9a-f]{2}:){5,}[0-9a-f]{2})\b",  # MAC addresses
    r"\b(?:enx|wlx|rocex|ibx)([0-9a-f]{12,16})\b",  # names made of a MAC address or a GUID
    r"\b0x([0-9a-f]{16})\b",  # 64-bit ids
    r"\bi-([0-9a-f]{17}|[0-9a-f]{8})\b",  # EC2's instance ids
)
# "unique_id 1234567890123456789"
_KEY_AND_NUMBER = re.compile(r"(?m)^(\w+) ([0-9]+)$")
# "<serial>1320921012345", "Serial Number : 1320921012345" or '"product_serial": "1320921012345'
_SERIAL = re.compile(r"""(?i)(?P<label><\w*serial\w*>|serial[\w ]*"?\s*:\s*"?)(?P<serial>[^<"\n]+)""")
# "<processes>...</processes>", which names the programs that users run
_PROCESSES = re.compile(r"(?s)<((?:accounted_)?processes)>.*?</\1>")
_HOST_ELEMENT = re.compile(r"<hostname>[^<]*</hostname>")
# "(maria@login1)", where a kernel or a driver says who built it
_BUILDER = re.compile(r"\([^()\s]*@[^()\s]*\)")
_OS_RELEASE = "/etc/os-release"
# 'ID=ubuntu' or 'VERSION_ID="22.04"'
_OS_SETTING = re.compile(r"""(?m)^(ID|VERSION_ID)=["']?([\w.-]+)""")
# The names that the kernel, udev and drivers give: "eth0", "enp23s0f1np1", "ibp26s0", "mlx5_bond_0", "rdmap16s27".
_SYSTEM_NAME = re.compile(
    r"lo|bonding_masters|(?:eth|ib|bond|hsn|cxi)[0-9]+(?:\.[0-9]+)?"
    r"|(?:en|wl|ib|roce|rdma|iw|op)(?:[A-Za-z][0-9]+|np[0-9]+|x[0-9a-f]+)+(?:\.[0-9]+)?"
    r"|(?:mlx[45]|hfi1|efa|irdma|ionic|erdma|mana|bnxt_re|qib)(?:_bond)?_?[0-9]+"
)
_NAME_IN_PATH = re.compile(r"(?:(?<=/net/)|(?<=/infiniband/))[^/]+")
# "  NIC0: mlx5_0", below a matrix
_NIC_IN_LEGEND = re.compile(r"(NIC[0-9]+: *)(\S+)")


class _Masks:
    """Stand-ins for identifiers. One key always gives the same stand-in for the same identifier."""

    def __init__(self, key: bytes) -> None:
        self._key = hashlib.sha256(key).digest()
        patterns: list[str] = []
        self._decimal_keys: set[str] = set()
        for vendor in known_vendors():
            patterns += vendor.identifiers.hex_patterns
            self._decimal_keys.update(vendor.identifiers.decimal_keys)
        self._hex_identifier = re.compile("|".join((*patterns, *_HEX_IDENTIFIERS)), re.IGNORECASE)

    def digest(self, text: str) -> bytes:
        """Bytes that depend on the text and the key, and give away neither."""
        return hashlib.blake2b(text.encode(), key=self._key).digest()

    def hex(self, identifier: str) -> str:
        """A stand-in of the same form for an identifier in hex digits.

        Each digit's mask depends on those before it alone, so a prefix still selects its GPU.
        """
        if not identifier.strip("0-:"):
            return identifier  # all zeros means "none"
        digits_before = ""
        masked = ""
        for character in identifier.lower():
            if character in _HEX:
                shift = self.digest(digits_before)[0]
                masked += _HEX[(_HEX.index(character) + shift) % 16]
                digits_before += character
            else:
                masked += character
        return masked

    def _hex_match(self, match: re.Match[str]) -> str:
        """The match with its identifier masked. What stands before it, such as "0x", is kept."""
        group = match.lastindex or 0  # that of whichever pattern matched
        prefix = match.string[match.start() : match.start(group)]
        return prefix + self.hex(match[group])

    def _serial_match(self, match: re.Match[str]) -> str:
        return match["label"] + self.digest(match["serial"]).hex()[:12]

    def _decimal_match(self, match: re.Match[str]) -> str:
        """Masked as its hex spelling is, since other tools print the same identifier that way."""
        key, number = match.groups()
        if key not in self._decimal_keys:
            return match[0]
        masked = self.hex(f"{int(number):016x}")
        return f"{key} {int(masked, 16)}"

    def text(self, text: str) -> str:
        """A text with its identifiers masked, and without its lists of processes and its host name element."""
        text = _PROCESSES.sub("", text)
        text = _HOST_ELEMENT.sub("", text)
        text = _SERIAL.sub(self._serial_match, text)
        text = _KEY_AND_NUMBER.sub(self._decimal_match, text)
        return self._hex_identifier.sub(self._hex_match, text)

    def host(self, name: str) -> str:
        """A stand-in for a host name."""
        return f"host-{self.digest(name).hex()[:8]}"

    def address(self, address: str) -> str:
        """A stand-in for an IP address."""
        first, second, third = self.digest(address)[:3]
        return f"198.{18 + first % 2}.{second}.{third}"  # RFC 2544's range, which no real host has


def _everywhere(value: Any, change: Callable[[str], str]) -> Any:
    """A copy of JSON data with a change made to every string, keys included."""
    if isinstance(value, dict):
        return {change(key): _everywhere(member, change) for key, member in value.items()}
    if isinstance(value, list):
        return [_everywhere(member, change) for member in value]
    return change(value) if isinstance(value, str) else value


def _usual_folders(environment: dict[str, str]) -> dict[str, str]:
    """For each folder that the site has moved, and whose path may hold a user's name, the usual one."""
    usual_by_variable = {TOPOLOGY_FILE_VARIABLE: "/etc/nccl-topology.xml"}
    for vendor in known_vendors():
        usual_by_variable.update(vendor.identifiers.folders)
    folders = {}
    for variable, usual in usual_by_variable.items():
        if own := environment.get(variable, "").rstrip("/"):
            folders[own] = usual
    return folders


def _with_bare_files(capture: Capture, masks: _Masks) -> Capture:
    """The capture with only what detection needs of the files that say more about their site."""
    files = dict(capture.files)
    for path, content in capture.files.items():
        if path == _OS_RELEASE:
            files[path] = _distribution(content)
        elif path.endswith("/board_asset_tag") and not INSTANCE_ID.fullmatch(content.strip()):
            files[path] = ""
        elif path.startswith("/proc/") and path.endswith("/version"):
            files[path] = _BUILDER.sub("", content)
        elif path.endswith("/vpd"):
            card = vpd_field(content, CARD_ID)
            files[path] = vpd_of(CARD_ID, masks.digest(card).hex()[:16]) if card else ""
            if MANAGES_SWITCHES in content:
                files[path] += MANAGES_SWITCHES
    return capture.replace(files=files)


def _distribution(os_release: str) -> str:
    """A site's image may have its owner's name in any free text, so only the distribution's id and version stay."""
    settings = dict(_OS_SETTING.findall(os_release))
    name = " ".join(settings[key] for key in ("ID", "VERSION_ID") if key in settings)
    return f'PRETTY_NAME="{name}"' if name else ""


def _with_plain_interfaces(capture: Capture) -> Capture:
    """The capture with a new name for each interface or RDMA device that a person, and not the kernel, has named."""
    new_names: dict[str, str] = {}
    for folder, prefix in (("/sys/class/net", "net"), ("/sys/class/infiniband", "rdma")):
        for name in capture.folders.get(folder, ()):
            if not _SYSTEM_NAME.fullmatch(name):
                new_names.setdefault(name, f"{prefix}_renamed{len(new_names)}")

    def rename(text: str) -> str:
        if text in new_names:
            return new_names[text]
        return _NAME_IN_PATH.sub(lambda found: new_names.get(found[0], found[0]), text)

    renamed = {}
    for table in ("files", "folders", "links"):
        renamed[table] = _everywhere(getattr(capture, table), rename)
    commands = {}
    for command, result in capture.commands.items():
        output = _NIC_IN_LEGEND.sub(lambda found: found[1] + new_names.get(found[2], found[2]), result.output)
        commands[command] = result._replace(output=output)
    return with_plain_settings(capture, new_names).replace(**renamed, commands=commands)


def anonymize(capture: Capture, key: bytes) -> Capture:
    """A copy of a capture with its names, address, UUIDs and serial numbers replaced.

    Captures made with one key agree, so that hosts stay apart and a domain of linked GPUs stays one.
    """
    masks = _Masks(key)
    folders = _usual_folders(capture.environment)

    def change(text: str) -> str:
        for own, usual in folders.items():
            if text == own or text.startswith(f"{own}/"):
                return masks.text(usual + text.removeprefix(own))
        return masks.text(text)

    capture = _with_plain_interfaces(_with_bare_files(capture, masks))
    data = _everywhere(capture.model_dump(mode="json"), change)
    identity = data["identity"]
    if identity.get("name"):
        identity["name"] = masks.host(capture.identity["name"])
    if identity.get("address"):
        identity["address"] = masks.address(capture.identity["address"])
    environment = data["environment"]
    if environment.get("GPUTOPO_HOSTNAME"):
        environment["GPUTOPO_HOSTNAME"] = masks.host(capture.environment["GPUTOPO_HOSTNAME"])
    return Capture.model_validate(data)
