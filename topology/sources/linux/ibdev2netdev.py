"""`ibdev2netdev`: the network interface of each RDMA device and, with `-v`, its PCI address.

mlx5_0 port 1 ==> ib0 (Up)
0000:1a:00.0 mlx5_0 (MT4129 - MCX75310AAS) ConnectX-7 fw 28.39.1002 port 1 (ACTIVE) ==> ib0 (Up)
"""

import re
from collections.abc import Iterator

from topology.model.devices import Network
from topology.sources import pci
from topology.sources.facts import Facts, NicFacts
from topology.sources.linux.rdma_ports import DEVICE_NAME, Port, facts_of_ports, is_active
from topology.sources.text import Text

OWN_LINES = r"\s==>\s|vpd: Permission denied"

_DEVICE = re.compile(
    rf"\s*(?:(?P<pci>{pci.ADDRESS})\s+)?(?P<name>{DEVICE_NAME})\s+(?:port|\((?:MT(?P<part>[0-9]{{4,5}})\b)?)"
)
_PORT = re.compile(
    r"(?:\bfw\s+(?P<firmware>[0-9.]{1,20})\s+)?\bport\s+(?P<number>[0-9]{1,3})\s+(?:\((?P<state>[A-Z_ ]{1,20})\)\s+)?"
    r"==>\s+(?P<interface>[\w.@-]{1,32})(?:\s+\((?P<carrier>Up|Down)\))?"
)
_MELLANOX = 0x15B3  # "MT4129" is its device 4129, or 0x1021
_MOST_CHARS = 1000


def read_ibdev2netdev(text: Text) -> Iterator[Facts]:
    """The facts of each device that is listed."""
    if "==>" in text.whole:
        yield from facts_of_ports("ibdev2netdev", text, _ports(text))


def _ports(text: Text) -> Iterator[Port]:
    for line in text.lines:
        device = _DEVICE.match(line.text) if "==>" in line.text else None
        port = _PORT.search(line.text[:_MOST_CHARS]) if device else None
        if not device or not port:
            continue
        if not port["carrier"] and text.ends_with(line):
            raise text.error(line, "ibdev2netdev's last line is cut off")
        network = _network(port["interface"])
        nic = NicFacts(
            name=device["name"],
            interface=port["interface"],
            pci=pci.address(device["pci"]),
            pci_id=pci.device_id(_MELLANOX, int(device["part"] or 0)),
            rdma=True,
            network=network,
            active=is_active(port["state"]) if port["state"] else _by_interface(port["carrier"], network),
            firmware=port["firmware"],
        )
        yield Port(line, int(port["number"]), nic)


def _network(interface: str) -> Network | None:
    """By the names that the kernel and udev give. A site's own name says nothing."""
    if interface.startswith("ib"):
        return "infiniband"
    return "roce" if interface.startswith(("en", "eth")) else None


def _by_interface(carrier: str | None, network: Network | None) -> bool | None:
    """Up and Down are the interface's. InfiniBand works without IP, and many sites leave its interfaces down."""
    if carrier == "Down" and network != "infiniband":
        return False
    return True if carrier == "Up" else None
