"""Single messages of NCCL's, as records. The files that are named are those of NCCL's source."""

import re
from typing import NamedTuple

from topology.model.devices import Network
from topology.sources import pci

_END = r"([0-9]{1,9})\[([0-9a-fA-F]{1,16})\]"
_ARROW = r"-(?:>|&gt;|\\u003e)"  # also as a web page and a container's JSON log spell it
_CHANNEL = re.compile(
    rf"Channel ([0-9]{{1,4}})(?:/([0-9]))? ?: {_END} {_ARROW} {_END} (?:\[(send|receive)\] )?via (P2P|SHM|NET)/(.*)"
)
# "IB/1(2)/GDRDMA(PCI)/Shared": the network, its device, and the rank that forwards to it (PXN).
_OVER_NETWORK = re.compile(r"([^/]{1,40})/([0-9]{1,4})(\([0-9]{1,9}\))?(/GDRDMA)?(/Shared)?(.?)")
_RANK = re.compile(
    r"\brank ([0-9]{1,9}) nranks [0-9]+ [a-z]+Dev [0-9]+ (?:[a-z]+Dev ([0-9]{1,4}) )?busId ([0-9a-f]{1,16}) "
    r"(?:commId (0x[0-9a-f]{1,16}) )?"
)
_LISTED_RDMA = re.compile(r"\[([0-9]{1,4})\](=\{)?(?:\[[0-9]+\])? ?([\w.-]{1,64}):(?:uverbs[0-9]+:)?[0-9]+/(\w+)|(\})")
_LISTED_INTERFACE = re.compile(r"\[([0-9]{1,4})\]([\w.@-]{1,32}):")
_LINK_LAYERS: dict[str, Network] = {"IB": "infiniband", "RoCE": "roce"}
_BUS_BITS = 36  # those above number the partitions of a GPU


class End(NamedTuple):
    """One end of a channel. `label` is the GPU's index in its driver, or before 2.18.3 and in RCCL its bus id."""

    rank: int
    label: str


class Channel(NamedTuple):
    """One connection between two ranks (p2p.cc, shm.cc, net.cc).

    Attributes:
        number: Which of its communicator's channels it is of.
        is_for_collectives: Whether rings and trees use it, as against sends and receives.
        transport: "P2P", "SHM" or "NET".
        own: The end that logged it.
        peer: The other end.
        receives: Whether data comes in by it.
        network: The name of its network, such as "IB", "Socket" or "AWS Libfabric".
        device: The number of its NIC in that network's list.
        is_forwarded: Whether another GPU of the host passes its data to the NIC (PXN).
        gpudirect: Whether the NIC reaches the GPU's memory, or None if the line is cut off before it would say so.
    """

    number: int
    is_for_collectives: bool
    transport: str
    own: End
    peer: End
    receives: bool
    network: str | None = None
    device: int | None = None
    is_forwarded: bool = False
    gpudirect: bool | None = None


class RankLine(NamedTuple):
    """Which GPU a rank of a communicator has (init.cc). Old releases give no index, and a split no `job`."""

    rank: int
    gpu_index: str | None
    pci: str
    job: str | None


class ListedNic(NamedTuple):
    """A NIC by NCCL's name for it: that of its RDMA device, or of its interface if it carries sockets."""

    name: str
    network: Network | None = None


NicList = dict[int, tuple[ListedNic, ...]]
"""The devices of a network by their numbers. NCCL may fuse several NICs into one device."""


def is_sockets(network: str) -> bool:
    """Whether a network's name is that of plain TCP: NCCL's own "Socket", or a plugin's "FastSocket"."""
    return "socket" in network.lower()


def bus_address(bus_id: str) -> str:
    """The PCI address of a bus id, which is hexadecimal without separators or leading zeros: a10c0 is 0000:a1:0c.0."""
    number = int(bus_id, 16) & ((1 << _BUS_BITS) - 1)
    return f"{number >> 20:04x}:{(number >> 12) & 0xFF:02x}:{(number >> 4) & 0xFF:02x}.{number & 0xF:x}"


def channel(text: str, is_cut: bool) -> Channel | None:
    """The connection that a message reports, if it reports one."""
    found = _CHANNEL.match(text)
    if not found:
        return None
    source, target = End(int(found[3]), found[4].lower()), End(int(found[5]), found[6].lower())
    receives = found[7] == "receive"
    own, peer = (target, source) if receives else (source, target)
    plain = Channel(int(found[1]), found[2] in (None, "0"), found[8], own, peer, receives)
    if plain.transport != "NET":
        return plain
    way = _OVER_NETWORK.match(found[9])
    if not way:
        return None
    is_whole = bool(way[5]) or (not is_cut and way[6] in ("", " ", "\t", '"', "\\", "`", "'"))
    gpudirect = True if way[4] else (False if is_whole else None)
    device = None if gpudirect is None else int(way[2])
    return plain._replace(network=way[1], device=device, is_forwarded=bool(way[3]), gpudirect=gpudirect)


def rank_line(text: str) -> RankLine | None:
    """What a message says of a rank's GPU, as those do that end in "Init START" or "Init COMPLETE"."""
    found = _RANK.search(text)
    if not found or not pci.address(bus_address(found[3])):
        return None
    return RankLine(int(found[1]), found[2], bus_address(found[3]), found[4])


def rdma_list(text: str) -> NicList | None:
    """The devices in "NET/IB : Using [0]mlx5_0:1/IB [1]={[1] mlx5_1:1/RoCE, [2] mlx5_2:1/RoCE} [RO]; OOB ...".

    It is None if the list does not reach its end.
    """
    listed, end, _ = text.replace("[RO]", ";").partition(";")
    if not end:
        return None
    devices: NicList = {}
    fused_into = None
    for number, opens, name, link_layer, closes in _LISTED_RDMA.findall(listed):
        if closes:
            fused_into = None
            continue
        if opens:
            fused_into = int(number)
        device = int(number) if fused_into is None else fused_into
        devices[device] = (*devices.get(device, ()), ListedNic(device_name(name), _LINK_LAYERS.get(link_layer)))
    return devices


def socket_list(text: str) -> NicList:
    """The interfaces in "NET/Socket : Using [0]eth0:192.0.2.1<0> [1]eth1:192.0.2.2<0>"."""
    return {int(number): (ListedNic(name, "tcp"),) for number, name in _LISTED_INTERFACE.findall(text)}


def device_name(name: str) -> str:
    """The kernel's name of an RDMA device. NCCL adds "_dma" where it goes through a ConnectX-8's DMA function."""
    return name.removesuffix("_dma")
