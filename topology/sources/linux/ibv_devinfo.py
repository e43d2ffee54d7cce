"""`ibv_devinfo`, which gives a port's rate only with `-v`.

hca_id: mlx5_0
    fw_ver:         28.39.2048
        port:   1
            state:      PORT_ACTIVE (4)
            active_mtu: 4096 (5)
"""

import re
from collections.abc import Iterator

from topology.sources import pci, values
from topology.sources.facts import Facts, NicFacts
from topology.sources.linux.rdma_ports import DEVICE_NAME, LINK_LAYERS, Port, facts_of_ports, is_active
from topology.sources.text import Line, Text, first_values

OWN_LINES = r"^\s*(?:[a-z][\w ]{1,40}:|GID\[|[A-Z][A-Z0-9_ ]+$|Unknown flags)|offload$|not supported$|Delay drop"

_DEVICE = rf"hca_id:\s*{DEVICE_NAME}$"
_PORT = r"port:\s*[0-9]{1,3}$"
_MTU = re.compile(r"(256|512|1024|2048|4096)\s+\([1-5]\)")
_LANES = re.compile(r"([0-9]{1,2})X")
_LANE_RATE = re.compile(r"([0-9.]{1,6})\s+Gbps")
_MELLANOX_OUI, _MELLANOX = 0x02C9, 0x15B3  # its devices give the first, where others give their maker's PCI id
_HIGHEST_ID = 0xFFFF


def read_ibv_devinfo(text: Text) -> Iterator[Facts]:
    """The facts of each device that is listed."""
    if "hca_id:" in text.whole:
        yield from facts_of_ports("ibv_devinfo", text, _ports(text))


def _ports(text: Text) -> Iterator[Port]:
    for lines in text.sections(_DEVICE):
        keys = first_values(lines)
        sections = list(Text(text.origin, lines).sections(_PORT)) or [lines]  # a grep may have left "port:" out
        for section in sections:
            port_keys = first_values(section)
            yield Port(lines[0], values.count(port_keys.get("port")) or 1, _nic(lines[0], keys, port_keys))


def _nic(title: Line, keys: dict[str, str], port: dict[str, str]) -> NicFacts:
    """`transport` says InfiniBand of RoCE too, so the link layer decides."""
    pci_id = _pci_id(keys)
    network = pci.network(None, pci_id) or LINK_LAYERS.get(port.get("link_layer", ""))
    mtu = _MTU.match(port.get("active_mtu", ""))
    lanes = _LANES.match(port.get("active_width", ""))
    lane_rate = _LANE_RATE.match(port.get("active_speed", ""))
    lane_gbit_s = values.positive(lane_rate[1]) if lane_rate else None
    return NicFacts(
        name=title.text.partition(":")[2].strip(),
        pci_id=pci_id,
        rdma=True,
        network=network,
        active=is_active(port.get("state")),
        rate_gbit_s=(int(lanes[1]) * lane_gbit_s or None) if lanes and lane_gbit_s else None,
        rdma_mtu_bytes=int(mtu[1]) if mtu and network == "roce" else None,
        guids=values.guids(keys.get("node_guid")),
        firmware=values.text(keys.get("fw_ver")),
    )


def _pci_id(keys: dict[str, str]) -> str | None:
    vendor = values.hexadecimal(keys.get("vendor_id")) or 0
    device = values.count(keys.get("vendor_part_id")) or 0
    if max(vendor, device) > _HIGHEST_ID:
        return None
    return pci.device_id(_MELLANOX if vendor == _MELLANOX_OUI else vendor, device)
