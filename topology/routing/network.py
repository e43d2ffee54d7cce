"""How devices on different hosts get on to the network and off it: by which NICs, and by which way to them.

Each GPU uses its own NIC where the fabric joins the two. Where it does not, as on rails without spines, the sender
moves to the receiver's rail: over the GPUs' own links to the GPU beside the right NIC, as NCCL's PXN does, or else
over PCIe. NCCL relays only what it sends. So a receiver leaves its own NIC only if the sender has none that reaches
it, and then receives over PCIe.
"""

from collections.abc import Hashable
from typing import NamedTuple

from topology.model.cabling import Cabling, cable_gbyte_s
from topology.model.document import Topology
from topology.model.host import Host
from topology.model.layout import Layout
from topology.routing.host_routes import Route, Routes
from topology.routing.nics import NicAssignment, NicChoice, assigned_nics
from topology.routing.rails import rail_numbers
from topology.routing.route_kinds import over_gpu_links
from topology.routing.switches import Switches
from topology.vendors import vendor_named


class Attachment(NamedTuple):
    """Where a NIC meets the fabric, as far as the choice of NICs depends on it. Only compute NICs have a `rail`."""

    subnet: str
    rail: int | None


class NicOptions(NamedTuple):
    """The NICs that a device can use, from its own to the farthest, and the attachment of each."""

    nics: tuple[str, ...]
    attachments: tuple[Attachment, ...]


class NicPair(NamedTuple):
    """The NICs of a transfer, as positions in the sender's and the receiver's options."""

    sender: int
    receiver: int


class Leg(NamedTuple):
    """The way between a device and a NIC of its host, from the device.

    Attributes:
        to_relay: The route to the GPU that passes the data on, if one does.
        to_nic: The route to the NIC, from that GPU or else from the device.
    """

    to_relay: Route | None
    to_nic: Route

    @property
    def routes(self) -> tuple[Route, ...]:
        """The one or two routes that it consists of."""
        return (self.to_relay, self.to_nic) if self.to_relay else (self.to_nic,)

    @property
    def nodes(self) -> tuple[str, ...]:
        """The nodes passed, the device and the NIC included."""
        if self.to_relay:
            return self.to_relay.nodes + self.to_nic.nodes[1:]
        return self.to_nic.nodes

    @property
    def floor_gbyte_s(self) -> float:
        """The slowest known rate on the way. Infinite if none is known."""
        return min(route.floor_gbyte_s for route in self.routes)

    @property
    def latency_us(self) -> float:
        """The sum of the links' latencies."""
        return sum(route.latency_us for route in self.routes)

    @property
    def needs(self) -> tuple[str, ...]:
        """The assumptions that would supply the unknown rates."""
        if self.to_relay:
            return self.to_relay.needs + self.to_nic.needs
        return self.to_nic.needs


def choose_nics(senders: tuple[Attachment, ...], receivers: tuple[Attachment, ...]) -> NicPair | None:
    """The NICs that join two devices with these options. None if the fabric has no way between any of them."""
    for position, target in enumerate(receivers):
        sender = sender_for(senders, target)
        if sender is not None:
            return NicPair(sender, position)
    return None


def sender_for(senders: tuple[Attachment, ...], target: Attachment) -> int | None:
    """The position of the NIC that sends to a target: the own one, else that on its rail, else the nearest."""
    joined = [position for position, sender in enumerate(senders) if sender.subnet == target.subnet]
    if not joined:
        return None
    if joined[0] != 0 and target in senders:
        return senders.index(target)
    return joined[0]


class Network:
    """The hosts of a document as its network sees them. Get it with `t.derive(Network)`."""

    def __init__(self, t: Topology) -> None:
        self._t = t
        self._cabling = t.derive(Cabling)
        self._switches = t.derive(Switches)
        self._assignments: dict[str, NicAssignment] = {}
        self._options: dict[tuple[str, str, str | None], NicOptions] = {}
        self._alike_options: dict[NicOptions, NicOptions] = {}
        self._legs: dict[tuple[NicAssignment, str, str], Leg] = {}

    def assignment(self, host: Host) -> NicAssignment:
        """The NICs of a host's GPUs."""
        if host.name not in self._assignments:
            self._assignments[host.name] = assigned_nics(self._t, host)
        return self._assignments[host.name]

    def place_of(self, host: Host) -> Hashable:
        """A key that is equal for hosts whose ways to any third host have the same kinds, rates and latencies."""
        cables = sorted((nic, port.switch, port.rate_gbit_s or 0) for nic, port in self._cabling.ports(host).items())
        return host.layout.id, host.nvlink_domain, tuple(self.assignment(host).nics), tuple(cables)

    def has_nic(self, host: Host, node: str) -> bool:
        """Whether a node is a NIC, or its host has one that works. The fabric need not show it."""
        return node in host.layout.nic_by_id or bool(self.assignment(host).nics)

    def options(self, host: Host, node: str, first: str | None = None) -> NicOptions:
        """The plugged-in NICs that a node can use. A GPU with several of its own may name one to come `first`."""
        key = (host.name, node, first)
        if key not in self._options:
            nics = self._candidates(host, node)
            if first:
                nics = [first, *(nic for nic in nics if nic != first)]
            ports = self._cabling.ports(host)
            plugged_in = tuple(nic for nic in nics if nic in ports)
            options = NicOptions(plugged_in, tuple(self.attachment(host, nic) for nic in plugged_in))
            self._options[key] = self._alike_options.setdefault(options, options)  # alike hosts share one
        return self._options[key]

    def _candidates(self, host: Host, node: str) -> list[str]:
        layout = host.layout
        if node in layout.nic_by_id:
            return [] if layout.nic_by_id[node].active is False else [node]
        if node in layout.gpu_by_id:
            return self.assignment(host).by_preference(node)
        return list(self.assignment(host).nics)

    def attachment(self, host: Host, nic: str) -> Attachment:
        """The subnet and the rail of a NIC that is plugged in."""
        if self._cabling.assumed:
            return Attachment(self.leaf(host, nic), None)  # one switch joins all, so rails do not matter
        rails = self._t.derive(rail_numbers)[host.layout.id]
        return Attachment(self._switches.subnet(self.leaf(host, nic)), rails.get(nic))

    def leaf(self, host: Host, nic: str) -> str:
        """The switch that a NIC is plugged into."""
        return self._cabling.ports(host)[nic].switch

    def cable_gbyte_s(self, host: Host, nic: str) -> float | None:
        """The rate between a NIC and its switch, if it is known."""
        return cable_gbyte_s(host.layout.nic_by_id[nic].rate_gbit_s, self._cabling.ports(host)[nic])

    def receiving_leg(self, host: Host, node: str, nic: str) -> Leg:
        """The way on which a node gets what arrives at a NIC. No GPU relays it."""
        return Leg(None, host.layout.derive(Routes).between(node, nic))

    def sending_leg(self, host: Host, node: str, nic: str) -> Leg:
        """The way on which a node sends through a NIC."""
        assignment = self.assignment(host)
        key = (assignment, node, nic)
        if key not in self._legs:
            routes = host.layout.derive(Routes)
            relay = _relay(host.layout, assignment, node, nic)
            if relay:
                self._legs[key] = Leg(routes.between(node, relay), routes.between(relay, nic))
            else:
                self._legs[key] = Leg(None, routes.between(node, nic))
        return self._legs[key]


def _relay(layout: Layout, assignment: NicAssignment, node: str, nic: str) -> str | None:
    """The GPU through which another one sends to a NIC that is not its own, if that shortens the way over PCIe."""
    if node not in layout.gpu_by_id or nic in assignment.by_gpu[node] or not _has_peer_access(layout, node):
        return None
    choice = layout.derive(NicChoice)
    least = min(choice.remoteness(gpu, nic) for gpu in layout.gpu_by_id)
    if choice.is_near(node, nic) or choice.remoteness(node, nic) == least:
        return None
    relays = []
    for gpu in layout.gpu_by_id:
        linked = over_gpu_links(layout.derive(Routes).between(node, gpu).kind)
        if linked and choice.remoteness(gpu, nic) == least and _has_peer_access(layout, gpu):
            relays.append(gpu)
    owners = [gpu for gpu in relays if nic in assignment.by_gpu[gpu]]
    return next(iter(owners or relays), None)


def _has_peer_access(layout: Layout, gpu_id: str) -> bool:
    """A GPU that is split into MIG slices has none."""
    gpu = layout.gpu_by_id[gpu_id]
    return not gpu.partitions or vendor_named(gpu.vendor).partitions_have_peer_access
