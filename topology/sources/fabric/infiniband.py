"""`ibnetdiscover`, as records and as a port list (`-p`). Both list each cable from both of its ends."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from topology.hardware.links import INFINIBAND_LANE_GBIT_S
from topology.model.errors import warn
from topology.model.fabric import Cable, Fabric, Port, Switch
from topology.model.names import name_some
from topology.sources.text import Text

_NODE = r'"([SHR])-([0-9a-fA-F]{1,16})"'
_RECORD = re.compile(rf'\s*(?:Switch|Ca|Hca|Rt)\s+[0-9]+\s+{_NODE}\s*(?:#\s*"(.*)")?')
_RECORD_PORT = re.compile(
    rf"\s*\[([0-9]+)\](?:\[ext [0-9]+\])?(?:\(([0-9a-fA-F]+)\))?\s*{_NODE}\[([0-9]+)\](?:\[ext [0-9]+\])?"
    r'(?:\(([0-9a-fA-F]+)\))?[^"]*(?:"(.*)")?(.*)'
)
_END = r"(CA|SW|RT)\s+[0-9]+\s+([0-9]+)\s+0x([0-9a-fA-F]{1,16})"
_LISTED_PORT = re.compile(rf"\s*{_END}\s+(\S+\s+\S+)\s+(?:-\s+{_END}\s+\(\s*'(.*)'\s+-\s+'(.*)'\s*\)|'(.*)')")
_RATE = re.compile(r"\b([0-9]{1,2})x\s*([A-Z]DR(?:10)?)\b")
_ADAPTER = re.compile(r"(?:mlx|nic|hfi|qib|mthca|ib|roce|rdma|bnxt|ipath)\w*|HCA-[0-9]+")
_NO_HOST = re.compile(
    r"(?:mlx|nic|hfi|qib|mthca|ib|roce|rdma|bnxt_re|ipath)[0-9_]+|HCA-[0-9]+|(?:ConnectX|BlueField).*|MT[0-9]{4,5}"
)
_HOST = re.compile(r"[A-Za-z0-9][\w.-]*")
_SHARP = "Aggregation Node"  # part of its switch, though it shows as an adapter
_NOBODY = ("localhost", "ubuntu")


class _End(NamedTuple):
    is_switch: bool
    guid: str
    port: int
    description: str


class _Link(NamedTuple):
    near: _End
    far: _End | None
    rate_gbit_s: float | None


def _guid(digits: str) -> str:
    return f"{int(digits, 16):016x}"


def _rate(printed: str) -> float | None:
    found = _RATE.search(printed)
    return int(found[1]) * INFINIBAND_LANE_GBIT_S.get(found[2], 0) or None if found else None


def _links(text: Text) -> Iterator[_Link]:
    record = None
    for line in text.lines:
        if found := _RECORD_PORT.match(line.text):
            if record is None:
                raise text.error(line, "a port of no switch or adapter: the start is cut off")
            port, own_guid, kind, guid, far_port, port_guid, description, rest = found.groups()
            if text.ends_with(line) and not _RATE.search(rest) and "???" not in rest:
                raise text.error(line, "the line is cut off")
            near = record._replace(port=int(port), guid=_guid(own_guid or record.guid))
            yield _Link(
                near, _End(kind == "S", _guid(port_guid or guid), int(far_port), description or ""), _rate(rest)
            )
        elif found := _RECORD.match(line.text):
            record = _End(found[1] == "S", _guid(found[2]), 0, found[3] or "")
            if record.is_switch:
                yield _Link(record, None, None)
        elif found := _LISTED_PORT.match(line.text):
            near = _End(found[1] == "SW", _guid(found[3]), int(found[2]), found[8] or found[10] or "")
            far = _End(found[5] == "SW", _guid(found[7]), int(found[6]), found[9]) if found[5] else None
            yield _Link(near, far, _rate(found[4]))
        elif re.match(rf'\s*(?:\[[0-9]+\]\S*\s+"[SH]|{_END})', line.text):
            raise text.error(line, "the line is cut off")


def _host_and_adapter(description: str) -> tuple[str | None, str | None]:
    """Descriptions are free text. "HOST ADAPTER" and a bare name say whose it is; a model's name does not."""
    words = description.split()
    adapter = words[1] if len(words) == 2 and _ADAPTER.fullmatch(words[1]) else None
    named = (adapter or len(words) == 1) and _HOST.fullmatch(words[0]) and (adapter or not _NO_HOST.fullmatch(words[0]))
    return words[0] if named and words[0].lower().partition(".")[0] not in _NOBODY else None, adapter


def read_ibnetdiscover(text: Text) -> Fabric | None:
    descriptions: dict[str, str] = {}
    described: set[str] = set()
    # A switch port has one cable, so it identifies the cable from whichever end that is listed.
    cables: dict[tuple[str, int], _Link] = {}
    for link in _links(text):
        if link.near.is_switch:
            described.add(link.near.guid)
        ends = sorted(filter(None, link[:2]), key=lambda end: (not end.is_switch, end.guid, end.port))
        descriptions.update(
            (end.guid, end.description) for end in ends if end.is_switch and end.guid not in descriptions
        )
        if link.far and ends[0].is_switch:
            cables.setdefault((ends[0].guid, ends[0].port), _Link(ends[0], ends[1], link.rate_gbit_s))
    if not descriptions:
        return None
    uses = Counter(descriptions.values())
    ids = {guid: name if name and uses[name] == 1 else f"S-{guid}" for guid, name in descriptions.items()}
    if cut := sorted(ids[guid] for guid in descriptions.keys() - described):
        warn(f"{text.origin}: may be cut off, since it lacks the ports of {name_some(cut)}")
    sharp = {near.guid for near, far, _ in cables.values() if far and _SHARP in far.description}
    switches = [
        Switch(id=ids[guid], description=name if name not in ("", ids[guid]) else None, sharp=guid in sharp)
        for guid, name in descriptions.items()
    ]
    ports = []
    trunks: dict[tuple[str, str], list[float | None]] = defaultdict(list)
    for _, (near, far, rate) in sorted(cables.items()):
        if far and far.is_switch and far.guid != near.guid:
            trunks[ids[near.guid], ids[far.guid]].append(rate)
        elif far and not far.is_switch and _SHARP not in far.description:
            host, adapter = _host_and_adapter(far.description)
            ports.append(Port(switch=ids[near.guid], host=host, adapter=adapter, guid=far.guid, rate_gbit_s=rate))
    return Fabric(
        switches=tuple(sorted(switches, key=lambda switch: switch.id)),
        cables=tuple(_trunk(a, b, rates) for (a, b), rates in trunks.items()),
        ports=tuple(ports),
    )


def _trunk(a: str, b: str, rates: list[float | None]) -> Cable:
    total = sum(filter(None, rates)) or None  # a cable of unknown rate beside known ones adds nothing
    return Cable(a=a, b=b, count=len(rates), rate_gbit_s=total, basis="reported" if total else None)
