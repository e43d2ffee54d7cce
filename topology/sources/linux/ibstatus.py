"""`ibstatus`, which prints what sysfs says of each port.

Infiniband device 'mlx5_0' port 1 status:
    default gid:  fe80:0000:0000:0000:a088:c203:0000:0001
    state:        4: ACTIVE
    rate:         400 Gb/sec (4X NDR)
"""

import re
from collections.abc import Iterator

from topology.sources import values
from topology.sources.facts import Facts, NicFacts
from topology.sources.linux.rdma_ports import DEVICE_NAME, LINK_LAYERS, Port, facts_of_ports, is_active
from topology.sources.text import Text, first_values

OWN_LINES = r"^\s*(?:Infiniband device |(?:default gid|base lid|sm lid|state|phys state|rate|link_layer):)"

# Editors may have curled the quotes.
_TITLE = rf"Infiniband device\s+['‘]({DEVICE_NAME})['’]\s+port\s+([0-9]{{1,3}})\s+status"  # noqa: RUF001
_GUID_IN_GID = re.compile(r"(?:[0-9a-f]{4}:){4}((?:[0-9a-f]{4}:){3}[0-9a-f]{4})")
_RATE = re.compile(r"([0-9.]{1,6})\s+Gb/sec")


def read_ibstatus(text: Text) -> Iterator[Facts]:
    """The facts of each device that is listed."""
    if "Infiniband device" in text.whole:
        yield from facts_of_ports("ibstatus", text, _ports(text))


def _ports(text: Text) -> Iterator[Port]:
    for lines in text.sections(_TITLE):
        name, number = re.findall(_TITLE, lines[0].text)[0]
        keys = first_values(lines)
        network = LINK_LAYERS.get(keys.get("link_layer", ""))
        gid = _GUID_IN_GID.fullmatch(keys.get("default gid", ""))
        rate = _RATE.match(keys.get("rate", ""))
        nic = NicFacts(
            name=name,
            rdma=True,
            network=network,
            active=is_active(keys.get("state")),
            rate_gbit_s=values.positive(rate[1]) if rate else None,
            guids=values.guids(gid[1]) if gid and network == "infiniband" else None,  # RoCE's GID holds an address
        )
        yield Port(lines[0], int(number), nic)
