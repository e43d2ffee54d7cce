"""The lines of `ibnetdiscover`, as records and as a port list (`-p`). Both list each cable from both of its ends."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from topology.hardware.links import INFINIBAND_LANE_GBIT_S
from topology.sources.text import Text

# A record's heading:  Switch 65 "S-0c42a10300000001"  # "leaf1" ...
_NODE = r'"(?P<kind>[SHR])-(?P<guid>[0-9a-fA-F]{1,16})"'
_RECORD = re.compile(rf'\s*(?:Switch|Ca|Hca|Rt)\s+[0-9]+\s+{_NODE}\s*(?:#\s*"(?P<description>.*)")?')
# One of its ports, with the far end:  [1] "H-0c42a10300000002"[1](c42a10300000002)  # "node1 mlx5_0" ... 4xNDR
_RECORD_PORT = re.compile(
    r"\s*\[(?P<near_port>[0-9]+)\](?:\[ext [0-9]+\])?(?:\((?P<near_port_guid>[0-9a-fA-F]+)\))?"
    rf"\s*{_NODE}\[(?P<port>[0-9]+)\](?:\[ext [0-9]+\])?(?:\((?P<port_guid>[0-9a-fA-F]+)\))?"
    r'[^"]*(?:"(?P<description>.*)")?(?P<rest>.*)'
)


def _listed_end(side: str) -> str:
    """The pattern of one end in a port list: its kind, LID, port and GUID."""
    return rf"(?P<{side}_kind>CA|SW|RT)\s+[0-9]+\s+(?P<{side}_port>[0-9]+)\s+0x(?P<{side}_guid>[0-9a-fA-F]{{1,16}})"


# A port without a cable has no far end, and only its own description.
_LISTED_PORT = re.compile(
    rf"\s*{_listed_end('near')}\s+(?P<rate>\S+\s+\S+)\s+"
    rf"(?:-\s+{_listed_end('far')}\s+\(\s*'(?P<near_description>.*)'\s+-\s+'(?P<far_description>.*)'\s*\)"
    r"|'(?P<only_description>.*)')"
)
_START_OF_PORT = re.compile(rf'\s*(?:\[[0-9]+\]\S*\s+"[SH]|{_listed_end("near")})')
_RATE = re.compile(r"\b(?P<lanes>[0-9]{1,2})x\s*(?P<generation>[A-Z]DR(?:10)?)\b")
_UNKNOWN_RATE = "???"


class End(NamedTuple):
    """A port of a switch or an adapter. `description` is the free text that the device gives as its name.

    Where a tool does not print the GUID, an adapter's is empty, and a switch has some other unique word for it.
    """

    is_switch: bool
    guid: str
    port: int
    description: str


class Link(NamedTuple):
    """A cable as one of its ends lists it. Without `far`, it only says that `near` exists."""

    near: End
    far: End | None
    rate_gbit_s: float | None


def read_links(text: Text) -> Iterator[Link]:
    """Every link that the text lists, in either form. Other lines are passed over."""
    record = None
    for line in text.lines:
        if found := _RECORD_PORT.match(line.text):
            if record is None:
                raise text.error(line, "a port of no switch or adapter: the start is cut off")
            if text.ends_with(line) and not _RATE.search(found["rest"]) and _UNKNOWN_RATE not in found["rest"]:
                raise text.error(line, "the line is cut off")
            yield _link_of_record(record, found)
        elif found := _RECORD.match(line.text):
            record = End(found["kind"] == "S", full_guid(found["guid"]), 0, found["description"] or "")
            if record.is_switch:
                yield Link(record, None, None)
        elif found := _LISTED_PORT.match(line.text):
            yield _listed_link(found)
        elif _START_OF_PORT.match(line.text):
            raise text.error(line, "the line is cut off")


def _link_of_record(record: End, found: re.Match[str]) -> Link:
    """An adapter's ports have GUIDs of their own, where a switch's share the switch's."""
    near = record._replace(port=int(found["near_port"]), guid=full_guid(found["near_port_guid"] or record.guid))
    far = End(
        is_switch=found["kind"] == "S",
        guid=full_guid(found["port_guid"] or found["guid"]),
        port=int(found["port"]),
        description=found["description"] or "",
    )
    return Link(near, far, _rate_gbit_s(found["rest"]))


def _listed_link(found: re.Match[str]) -> Link:
    def end(side: str) -> End:
        return End(
            is_switch=found[f"{side}_kind"] == "SW",
            guid=full_guid(found[f"{side}_guid"]),
            port=int(found[f"{side}_port"]),
            description=found[f"{side}_description"] or found["only_description"] or "",
        )

    return Link(end("near"), end("far") if found["far_kind"] else None, _rate_gbit_s(found["rate"]))


def full_guid(digits: str) -> str:
    """A GUID as 16 hexadecimal digits, however many were printed."""
    return f"{int(digits, 16):016x}"


def _rate_gbit_s(printed: str) -> float | None:
    """From a width and a generation, such as "4xNDR"."""
    found = _RATE.search(printed)
    if not found or found["generation"] not in INFINIBAND_LANE_GBIT_S:
        return None
    return int(found["lanes"]) * INFINIBAND_LANE_GBIT_S[found["generation"]] or None
