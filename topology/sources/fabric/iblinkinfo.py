"""The lines of `iblinkinfo`: under a heading for each device, or each complete in itself (`-l`).

Neither form says all that `ibnetdiscover` does. The first names a cable's far end by LID and not by GUID, and the
second does not say which devices are switches. Both are worked out from the other lines.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from topology.hardware.links import INFINIBAND_LANE_GBIT_S
from topology.sources.fabric.ibnetdiscover import End, Link, full_guid
from topology.sources.text import Line, Text

# "Switch: 0x0c42a10300000001 leaf1:" or "CA: node1 mlx5_0:". Old releases have no colon after "Switch".
_HEADING = re.compile(r"\s*(?:Switch:? +0x(?P<guid>[0-9a-fA-F]{1,16})|(?:CA|Router):)(?P<description>.*):")
# 0x0c42a10300000002   4   1[  ] ==( 4X   106.25 Gbps Active/  LinkUp)==>   2   17[  ] "leaf1" ( )
_NEAR = re.compile(
    r'\s*(?:0x(?P<guid>[0-9a-fA-F]{1,16})\s+)?(?:"(?P<description>.*)"\s+)?'
    r"(?P<lid>[0-9]{1,5})\s+(?P<port>[0-9]{1,3})\[[ 0-9]*\]\s*==\("
)
_FAR = re.compile(
    r"\s*(?:0x(?P<guid>[0-9a-fA-F]{1,16})\s+)?"
    r'(?P<lid>[0-9]{1,5})\s+(?P<port>[0-9]{1,3})\[[ 0-9]*\]\s*"(?P<description>.*)"'
)
_NO_FAR_END = re.compile(r'\s*(?:\[ *\]|"Port not available")')
_ARROW = ")==>"
_RATE = re.compile(r"\s*(?P<lanes>[0-9]{1,2})X\s+(?P<signalling>[0-9]{1,4}(?:\.[0-9]+)?) Gbps")
_DOWN = re.compile(r"\bDown\s*/")
_MOST_CODING_OVERHEAD = 1.1  # from FDR on, a lane signals a little faster than its nominal rate: 106.25 for NDR's 100

# What switches call themselves until they are named: a managed one "MF0;NAME:MODEL/U1", and others their chip.
_SWITCH_DESCRIPTION = re.compile(r"MF[0-9]+;|(?:Quantum|SwitchX|SwitchIB)\S* .*Mellanox|.*Infiniscale", re.IGNORECASE)
_MOST_ADAPTER_PORTS = 4


class _Sighting(NamedTuple):
    """One end of a cable as a line prints it. `guid` is empty and `is_switch` None where the line does not say."""

    lid: int
    port: int
    description: str
    guid: str
    is_switch: bool | None

    @property
    def address(self) -> tuple[int, int, str]:
        """What a line prints of an end, whether that is its near or its far one."""
        return self.lid, self.port, self.description

    @property
    def device(self) -> str:
        """What tells its device from others. Until a subnet manager has run, every LID is 0."""
        return self.guid or (f"lid{self.lid}" if self.lid else self.description)


class _Row(NamedTuple):
    """The line of one port. `far` is None where it has no link."""

    line: Line
    near: _Sighting
    far: _Sighting | None
    rate_gbit_s: float | None


def read_links(text: Text) -> Iterator[Link]:
    """Every link that the text lists, in either form. Other lines are passed over."""
    if "==(" not in text.whole:
        return
    rows = _with_far_guids(list(_rows(text)), text)
    switches = _switches(rows)

    def end(sighting: _Sighting) -> End:
        if sighting.device in switches:
            return End(True, sighting.device, sighting.port, sighting.description)
        return End(False, sighting.guid, sighting.port, sighting.description)

    for row in rows:
        yield Link(end(row.near), end(row.far) if row.far else None, row.rate_gbit_s)


def _rows(text: Text) -> Iterator[_Row]:
    heading = None
    for line in text.lines:
        if near := _NEAR.match(line.text):
            state, arrow, rest = line.text[near.end() :].partition(_ARROW)
            far = _FAR.match(rest)
            if not arrow or not (far or _NO_FAR_END.match(rest)):
                raise text.error(line, "the line is cut off, or wrapped")
            far_end = _sighting(far) if far and not _DOWN.search(state) else None
            yield _Row(line, _near_end(near, heading, line, text), far_end, _rate_gbit_s(state))
        elif found := _HEADING.fullmatch(line.text):
            heading = found
        elif _ARROW in line.text:
            raise text.error(line, "not a whole line of `iblinkinfo`")


def _sighting(found: re.Match[str]) -> _Sighting:
    guid = full_guid(found["guid"]) if found["guid"] else ""
    return _Sighting(int(found["lid"]), int(found["port"]), (found["description"] or "").strip(), guid, None)


def _near_end(found: re.Match[str], heading: re.Match[str] | None, line: Line, text: Text) -> _Sighting:
    """An adapter's line starts with its port's GUID. A switch's GUID is in its heading."""
    near = _sighting(found)
    if near.guid and found["description"] is not None:
        return near
    if heading is None or bool(heading["guid"]) == bool(near.guid):
        raise text.error(line, "a port without the heading of its switch or adapter; save all of the output")
    guid = near.guid or full_guid(heading["guid"])
    return near._replace(guid=guid, description=heading["description"].strip(), is_switch=bool(heading["guid"]))


def _with_far_guids(rows: list[_Row], text: Text) -> list[_Row]:
    """The rows with the GUID of each far end that has lines of its own."""
    by_cable: dict[object, set[str]] = defaultdict(set)
    by_device: dict[object, set[str]] = defaultdict(set)
    for row in rows:
        if row.far:
            by_cable[row.near.address, row.far.address].add(row.near.guid)
        if row.near.is_switch:
            by_device[row.near.lid, row.near.description].add(row.near.guid)

    completed = []
    for row in rows:
        far = row.far
        if far and not far.guid:
            # The line that lists this cable from its other end, or else any line of that switch.
            guids = by_cable.get((far.address, row.near.address)) or by_device.get((far.lid, far.description), {""})
            if len(guids) > 1:
                cause = f"several devices have LID {far.lid} and the name {far.description!r}"
                raise text.error(row.line, f"{cause}; use `iblinkinfo -l`, which prints their GUIDs")
            far = far._replace(guid=min(guids))
        completed.append(row._replace(far=far))
    return completed


def _switches(rows: list[_Row]) -> set[str]:
    """The devices that are switches: by their headings, and failing those by what only a switch can show."""
    stated = {row.near.device: row.near.is_switch for row in rows if row.near.is_switch is not None}
    switches = set()
    first_port: dict[str, int] = {}
    for row in rows:
        for end in (row.near, row.far) if row.far else (row.near,):
            # Each port of an adapter has a GUID and a LID of its own, where a switch's ports share theirs.
            has_many_ports = first_port.setdefault(end.device, end.port) != end.port
            if has_many_ports or end.port > _MOST_ADAPTER_PORTS or _SWITCH_DESCRIPTION.match(end.description):
                switches.add(end.device)
        if row.far and row.near.is_switch is False:
            switches.add(row.far.device)
    return {device for device in switches | stated.keys() if stated.get(device, True)}


def _rate_gbit_s(state: str) -> float | None:
    """From a width and a lane's signalling rate: "4X 106.25 Gbps" is 400 Gbit/s, as the adapter itself reports."""
    found = _RATE.match(state)
    if not found:
        return None
    for nominal in INFINIBAND_LANE_GBIT_S.values():
        if nominal <= float(found["signalling"]) <= nominal * _MOST_CODING_OVERHEAD:
            return int(found["lanes"]) * nominal or None
    return None
