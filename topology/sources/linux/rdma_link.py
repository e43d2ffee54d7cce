"""`rdma link`, of iproute2.

link mlx5_0/1 state ACTIVE physical_state LINK_UP netdev eth2
link mlx5_1/1 subnet_prefix fe80:0000:0000:0000 lid 37 sm_lid 1 lmc 0 state ACTIVE physical_state LINK_UP
"""

import re
from collections.abc import Iterator

from topology.model.devices import Network
from topology.sources.facts import Facts, NicFacts
from topology.sources.linux.rdma_ports import DEVICE_NAME, Port, facts_of_ports, is_active
from topology.sources.text import Text

OWN_LINES = r"physical_state|subnet_prefix|^\s*caps: <"

# Old releases print "1/1: mlx5_0/1:" in place of "link mlx5_0/1".
_PORT = re.compile(
    rf"\s*(?:link|[0-9]+/[0-9]+:)\s+(?P<name>{DEVICE_NAME})/(?P<number>[0-9]{{1,3}}):?\s+"
    r"(?P<readings>(?:state|subnet_prefix)\s.*)"
)


def read_rdma_link(text: Text) -> Iterator[Facts]:
    """The facts of each device that is listed."""
    if "physical_state" in text.whole:
        yield from facts_of_ports("rdma link", text, _ports(text))


def _ports(text: Text) -> Iterator[Port]:
    for line in text.lines:
        port = _PORT.match(line.text)
        if not port:
            continue
        words = port["readings"].split()
        readings = dict(zip(words[::2], words[1::2]))
        nic = NicFacts(
            name=port["name"],
            interface=readings.get("netdev"),
            rdma=True,
            network=_network(readings),
            active=is_active(readings.get("state")),
        )
        yield Port(line, int(port["number"]), nic)


def _network(readings: dict[str, str]) -> Network | None:
    """Only InfiniBand has a subnet and local ids. An EFA has neither those nor an interface."""
    if "subnet_prefix" in readings:
        return "infiniband"
    return "roce" if "netdev" in readings else None
