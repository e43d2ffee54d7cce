"""An Ethernet fabric, from what `lldpctl -f json` or `-f json0` printed on each host.

A host sees only the switch at the end of each cable. What joins those switches is not known.
"""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from topology.model.errors import TopologyError, warn
from topology.model.fabric import Fabric, Port
from topology.model.names import name_some, natural_order, short_name
from topology.sources.fabric.tiers import Tiers
from topology.sources.text import Text

_HOW_TO_COLLECT = "save each host's output as HOST.json in one folder, or collect it with pdsh or clush"
_START = re.compile(r'(?m)^[ \t]*\{\s*"lldp" *:')
_FORWARDING = ("Bridge", "Router")


class _Neighbour(NamedTuple):
    """A device that announces itself on one of a host's interfaces.

    Attributes:
        interface: The host's interface.
        chassis: The device's id, which is usually a MAC address.
        name: What it calls itself, if anything.
        port: What it calls its own end of the cable, if anything.
        forwards: Whether it says that it is a bridge or a router.
        by_lldp: Whether it was heard by LLDP, and not by a maker's own protocol such as CDP.
    """

    interface: str
    chassis: str
    name: str | None
    port: str | None
    forwards: bool
    by_lldp: bool


def read_neighbours(texts: Sequence[Text]) -> Fabric | None:
    """The fabric that hosts see, from texts that each name their `host`; None if none holds lldpctl's JSON."""
    heard = _heard_by_host(texts)
    if not heard:
        return None
    switch_at = _switches_by_port(heard)
    if not switch_at:
        cause = "no host has a switch for a neighbour; LLDP must be on at the switches, and InfiniBand has none"
        raise TopologyError(f"{texts[0].origin}: {cause}")
    ids = _switch_ids(list(switch_at.values()))
    tiers = Tiers()
    tiers.switches.update(ids.values())
    tiers.join_unseen(set(ids.values()))
    ports = [
        Port(switch=ids[switch.chassis], host=host, interface=interface, switch_port=switch.port)
        for (host, interface), switch in switch_at.items()
    ]
    unplaced = sorted(heard.keys() - {port.host for port in ports}, key=natural_order)
    return tiers.fabric(blocks_are_nvlink=False).replace(ports=tuple(ports), unplaced=tuple(unplaced))


def _heard_by_host(texts: Sequence[Text]) -> dict[str, list[_Neighbour]]:
    """Each host's neighbours. A host may have several outputs, as of one interface each."""
    heard: dict[str, list[_Neighbour]] = {}
    faults = []
    for text in texts:
        if not _START.search(text.whole):
            continue
        if text.host is None:
            raise TopologyError(f"{text.origin}: lldpctl does not say which host it ran on; {_HOW_TO_COLLECT}")
        try:
            outputs = list(_outputs_in(text))
        except TopologyError as fault:  # one host that was cut short does not spoil the others
            faults.append(fault)
            continue
        for origin, found in outputs:
            earlier = heard.setdefault(text.host, [])
            if again := {one.interface for one in earlier} & {one.interface for one in found}:
                cause = f"a second output about {min(again)} of {text.host}"
                raise TopologyError(f"{origin}: {cause}; if it is another host's, {_HOW_TO_COLLECT}")
            earlier += found
    if faults and not heard:
        raise faults[0]
    if faults:
        warn(f"left out: {name_some([str(fault) for fault in faults], most=2)}")
    return heard


def _outputs_in(text: Text) -> Iterator[tuple[str, list[_Neighbour]]]:
    """Where each of lldpctl's outputs starts, and the neighbours in it."""
    for origin, document in text.json("lldp"):
        try:
            yield origin, list(_neighbours_in(document))
        except (KeyError, IndexError, TypeError, AttributeError, ValueError):
            raise TopologyError(f"{origin}: JSON that is not the list of neighbours that lldpctl prints") from None


def _as_list(value: Any) -> list[Any]:
    """`json0` has a list everywhere. `json` leaves out the brackets around a single item."""
    if value is None:
        return []
    return value if isinstance(value, list) else [value]


def _word(value: Any) -> str:
    """A text, which may be wrapped as {"value": text} and as a list of one."""
    item = _as_list(value)[0]
    word = item["value"] if isinstance(item, dict) else item
    if not isinstance(word, str):
        raise TypeError
    return word.strip()


def _neighbours_in(document: Any) -> Iterator[_Neighbour]:
    for table in _as_list(document["lldp"]):
        for entry in _as_list(table.get("interface")):
            # `json0` gives a name as a field, and `json` as the key of all the rest.
            named = {_word(entry["name"]): entry} if "via" in entry else entry
            for interface, details in named.items():
                for one in _as_list(details):
                    yield _neighbour(interface, one)


def _neighbour(interface: str, details: Any) -> _Neighbour:
    chassis = _as_list(details["chassis"])[0]
    name = _word(chassis["name"]) if "id" in chassis and "name" in chassis else None
    if "id" not in chassis:  # it is under its name, which a device need not have
        [(name, chassis)] = chassis.items()
    enabled = [one["type"] for one in _as_list(chassis.get("capability")) if one.get("enabled") in (True, "on")]
    return _Neighbour(
        interface=interface,
        chassis=_word(chassis["id"]) or name or "",
        name=name or None,
        port=_port_name(details),
        forwards=any(kind in _FORWARDING for kind in enabled),
        by_lldp=_word(details["via"]) == "LLDP",
    )


def _port_name(details: Any) -> str | None:
    """Most switches give a port's name as its id. Some give a MAC address there, and the name as its description."""
    for port in _as_list(details.get("port")):
        for port_id in _as_list(port.get("id")):
            if port_id.get("type") == "mac" and port.get("descr"):
                return _word(port["descr"]) or None
            return _word(port_id) or None
    return None


def _switches_by_port(heard: Mapping[str, list[_Neighbour]]) -> dict[tuple[str, str], _Neighbour]:
    """The switch at each host and interface. Where that cannot be told, the interface is left out with a warning."""
    hosts = {short_name(host) for host in heard}
    switch_at = {}
    unclear = []
    for host in sorted(heard, key=natural_order):
        by_interface: dict[str, list[_Neighbour]] = {}
        for neighbour in heard[host]:
            by_interface.setdefault(neighbour.interface, []).append(neighbour)
        for interface in sorted(by_interface, key=natural_order):
            if switch := _switch_among(by_interface[interface], hosts):
                switch_at[host, interface] = switch
            else:
                unclear.append(f"{host}/{interface}")
    if unclear:
        warn(f"left out, since their LLDP neighbour is another host, or one of several switches: {name_some(unclear)}")
    return switch_at


def _switch_among(neighbours: list[_Neighbour], hosts: set[str]) -> _Neighbour | None:
    """An interface may also hear its own adapter's firmware, other hosts, and its switch by a second protocol."""
    candidates = [one for one in neighbours if short_name(one.name or "") not in hosts]
    candidates = [one for one in candidates if one.forwards] or candidates
    candidates = [one for one in candidates if one.by_lldp] or candidates
    return candidates[0] if len({one.chassis for one in candidates}) == 1 else None


def _switch_ids(switches: list[_Neighbour]) -> dict[str, str]:
    """The id for each chassis: its name, with the chassis id where switches were left with one name, or have none."""
    names: dict[str, str | None] = {}
    for switch in switches:
        names[switch.chassis] = names.get(switch.chassis) or switch.name
    uses = Counter(names.values())
    ids = {}
    for chassis, name in names.items():
        if name is None:
            ids[chassis] = chassis
        else:
            ids[chassis] = name if uses[name] == 1 else f"{name}-{chassis}"
    return ids
