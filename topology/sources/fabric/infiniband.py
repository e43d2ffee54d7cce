"""An InfiniBand fabric, from the links that `ibnetdiscover` or `iblinkinfo` lists."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from topology.model.errors import warn
from topology.model.fabric import Cable, Fabric, Port, Switch
from topology.model.names import name_some
from topology.sources.fabric import iblinkinfo, ibnetdiscover
from topology.sources.fabric.ibnetdiscover import End, Link
from topology.sources.text import Text

_ADAPTER = re.compile(r"(?:mlx|nic|hfi|qib|mthca|ib|roce|rdma|bnxt|ipath)\w*|HCA-[0-9]+")
# An adapter's name or model, which is all that it says of itself until its host sets a description.
_NO_HOST = re.compile(
    r"(?:mlx|nic|hfi|qib|mthca|ib|roce|rdma|bnxt_re|ipath)[0-9_]+|HCA-[0-9]+|(?:ConnectX|BlueField).*|MT[0-9]{4,5}"
)
_HOST = re.compile(r"[A-Za-z0-9][\w.-]*")
_DEFAULT_HOST_NAMES = ("localhost", "ubuntu")
_SHARP = "Aggregation Node"  # part of its switch, though it shows as an adapter


class _SwitchCable(NamedTuple):
    """A cable from a switch's port, to another switch or to an adapter."""

    switch: End
    far: End
    rate_gbit_s: float | None


class _Survey:
    """What the links show, with each switch and each cable once."""

    def __init__(self) -> None:
        self.descriptions: dict[str, str] = {}  # of every switch, by its GUID
        self.listed: set[str] = set()  # the switches that have their own entry, and are not only some cable's far end
        # A switch port has one cable, so its GUID and number identify the cable from whichever end that is listed.
        self.cables: dict[tuple[str, int], _SwitchCable] = {}

    def add(self, link: Link) -> None:
        """Take in a link, unless its other end has already listed it."""
        if link.near.is_switch:
            self.listed.add(link.near.guid)
        ends = [link.near, link.far] if link.far else [link.near]
        ends.sort(key=lambda end: (not end.is_switch, end.guid, end.port))
        for end in ends:
            if end.is_switch:
                self.descriptions.setdefault(end.guid, end.description)
        first = ends[0]
        if link.far and first.is_switch:
            self.cables.setdefault((first.guid, first.port), _SwitchCable(first, ends[1], link.rate_gbit_s))


def read_ibnetdiscover(text: Text) -> Fabric | None:
    """The fabric that `ibnetdiscover` found; None if the text lists no switch."""
    return _fabric(ibnetdiscover.read_links(text), text)


def read_iblinkinfo(text: Text) -> Fabric | None:
    """The fabric that `iblinkinfo` found; None if the text lists no switch."""
    return _fabric(iblinkinfo.read_links(text), text)


def _fabric(links: Iterable[Link], text: Text) -> Fabric | None:
    survey = _Survey()
    for link in links:
        survey.add(link)
    if not survey.descriptions:
        return None
    ids = _switch_ids(survey.descriptions)
    if unlisted := sorted(ids[guid] for guid in survey.descriptions.keys() - survey.listed):
        warn(f"{text.origin}: may be cut off, since it lacks the ports of {name_some(unlisted)}")
    cables = [cable for _, cable in sorted(survey.cables.items())]
    return Fabric(switches=_switches(survey, ids), cables=_trunks(cables, ids), ports=_host_ports(cables, ids))


def _switch_ids(descriptions: dict[str, str]) -> dict[str, str]:
    """The id for each GUID: the switch's description where no other has the same, or else the GUID itself."""
    uses = Counter(descriptions.values())
    return {guid: name if name and uses[name] == 1 else f"S-{guid}" for guid, name in descriptions.items()}


def _switches(survey: _Survey, ids: dict[str, str]) -> tuple[Switch, ...]:
    with_sharp = {cable.switch.guid for cable in survey.cables.values() if _SHARP in cable.far.description}
    switches = []
    for guid, description in survey.descriptions.items():
        adds_to_id = description not in ("", ids[guid])
        switches.append(Switch(id=ids[guid], description=description if adds_to_id else None, sharp=guid in with_sharp))
    return tuple(sorted(switches, key=lambda switch: switch.id))


def _trunks(cables: list[_SwitchCable], ids: dict[str, str]) -> tuple[Cable, ...]:
    """One record for all the cables between each two switches."""
    rates_between: dict[tuple[str, str], list[float | None]] = defaultdict(list)
    for switch, far, rate in cables:
        if far.is_switch and far.guid != switch.guid:
            rates_between[ids[switch.guid], ids[far.guid]].append(rate)
    trunks = []
    for (a, b), rates in rates_between.items():
        total = sum(rate for rate in rates if rate) or None  # a cable of unknown rate beside known ones adds nothing
        trunks.append(Cable(a=a, b=b, count=len(rates), rate_gbit_s=total, basis="reported" if total else None))
    return tuple(trunks)


def _host_ports(cables: list[_SwitchCable], ids: dict[str, str]) -> tuple[Port, ...]:
    ports = []
    for switch, far, rate in cables:
        if not far.is_switch and _SHARP not in far.description:
            host, adapter = _host_and_adapter(far.description)
            port = Port(
                switch=ids[switch.guid],
                switch_port=str(switch.port),
                host=host,
                adapter=adapter,
                guid=far.guid or None,
                rate_gbit_s=rate,
            )
            ports.append(port)
    return tuple(ports)


def _host_and_adapter(description: str) -> tuple[str | None, str | None]:
    """Descriptions are free text. "HOST ADAPTER" and a bare name say whose it is; a model's name does not."""
    words = description.split()
    if len(words) == 2 and _ADAPTER.fullmatch(words[1]):
        return _host_name(words[0]), words[1]
    if len(words) == 1 and not _NO_HOST.fullmatch(words[0]):
        return _host_name(words[0]), None
    return None, None


def _host_name(word: str) -> str | None:
    short_name = word.lower().partition(".")[0]
    return word if _HOST.fullmatch(word) and short_name not in _DEFAULT_HOST_NAMES else None
