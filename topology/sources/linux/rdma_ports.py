"""What the tools that list RDMA devices port by port have in common."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from topology.model.devices import Network
from topology.sources.facts import Facts, NicFacts
from topology.sources.text import Line, Text

DEVICE_NAME = r"[A-Za-z][\w.-]{0,63}"
LINK_LAYERS: dict[str, Network] = {"InfiniBand": "infiniband", "IB": "infiniband", "Ethernet": "roce"}
# Soft-RoCE and Soft-iWARP, by the names that people give them: rxe0, siw_eth0, eno1_rxe.
_IN_SOFTWARE = re.compile(r"(?<![a-z])(?:rxe|siw)(?![a-z])")
# The kernel's states of a port, by whether it carries traffic.
_IS_ACTIVE = {"DOWN": False, "INIT": False, "ARMED": False, "ACTIVE": True, "ACTIVE_DEFER": True}
_STATE = re.compile(rf"(?:PORT_|\b)({'|'.join(_IS_ACTIVE)})\b")
_READINGS = {"guids": "GUID", "pci": "address", "active": "state", "rate_gbit_s": "rate", "rdma_mtu_bytes": "MTU"}


class Port(NamedTuple):
    """One port of an RDMA device: where it is listed, its number, and the device as that port shows it."""

    line: Line
    number: int
    nic: NicFacts


def is_active(state: str | None) -> bool | None:
    """Whether a state such as "PORT_ACTIVE (4)" or "1: DOWN" is that of a port that carries traffic."""
    found = _STATE.search(state or "")
    return _IS_ACTIVE[found[1]] if found else None


def facts_of_ports(source: str, text: Text, ports: Iterable[Port]) -> Iterator[Facts]:
    """The facts of each device. With several ports, the best one speaks for it, as in sysfs."""
    by_device: dict[str, list[Port]] = {}
    for port in ports:
        if not _IN_SOFTWARE.search(port.nic.id):
            by_device.setdefault(port.nic.id, []).append(port)
    for own in by_device.values():
        _check_one_reading(text, own)
        best = max(own, key=lambda port: (bool(port.nic.active), port.nic.rate_gbit_s or 0))
        # An output with -v and one without may each know something.
        accounts = [port for port in own if (port.number, port.nic.interface) == (best.number, best.nic.interface)]
        distinct = {tuple(vars(port.nic).values()): port for port in accounts}
        for port in distinct.values():
            yield Facts(source, text.at(port.line), nics=[port.nic])


def _check_one_reading(text: Text, ports: list[Port]) -> None:
    """Refuse a port that is listed twice with different readings. It may well be listed with several interfaces."""
    first_seen: dict[tuple[int, str | None], Port] = {}
    for port in ports:
        first = first_seen.setdefault((port.number, port.nic.interface), port)
        for field, words in _READINGS.items():
            both = getattr(first.nic, field), getattr(port.nic, field)
            if None not in both and both[0] != both[1]:
                cause = f"{port.nic.id} has another {words} in line {first.line.number}"
                raise text.error(port.line, f"{cause}: is this output of two hosts, or of before and after a change?")
