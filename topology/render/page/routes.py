"""The routes that the page shows, as tables in which routes.js only has to look them up.

A table for every pair of devices would grow with the square of the cluster. So a route between hosts is stored in
three pieces, each once for all that share it: the sender's way to a NIC, the way between two leaves, and the
receiver's way from a NIC.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from topology.model.cabling import Cabling
from topology.model.document import Topology
from topology.model.host import Host
from topology.model.layout import Layout, Link
from topology.routing.host_routes import Routes
from topology.routing.network import Attachment, Leg, Network, sender_for
from topology.routing.paths import path_in_domain
from topology.routing.switches import Switches

# These bound the table of ways between leaves, in a large fabric where hardly any two leaves are cabled alike.
_MOST_LEAF_PAIRS = 300_000
_MOST_CABLES_SEARCHED = 10_000_000


class _PageLeg(NamedTuple):
    """A device's way to the fabric. `rate` includes the NIC's cable, and is 0 if it is unknown."""

    nic: str
    nodes: tuple[str, ...]
    rate: float


def routes_inside(layout: Layout) -> dict[str, dict[str, list[Any]]]:
    """From each GPU and NIC to each other one: the kind, the GB/s and the nodes passed."""
    routes = layout.derive(Routes)
    devices = [*layout.gpu_by_id, *layout.nic_by_id]
    table: dict[str, dict[str, list[Any]]] = {a: {} for a in devices}
    for a in devices:
        for b in devices:
            if a != b:
                route = routes.between(a, b)
                table[a][b] = [route.kind, route.bandwidth_gbyte_s, route.nodes]
    return table


class DomainTable:
    """The paths inside NVLink domains. They depend only on the two GPUs' links to the switches."""

    def __init__(self) -> None:
        self._numbers: dict[Link, int] = {}

    def links_of(self, layout: Layout) -> dict[str, dict[str, Any]]:
        """For each switched GPU, its switch, and its row and column in `paths()`."""
        found = {}
        for gpu, link in layout.switch_links.items():
            alike = link.replace(a="gpu", b="switch")
            found[gpu] = {"switch": link.b, "link": self._numbers.setdefault(alike, len(self._numbers))}
        return found

    def paths(self) -> list[list[dict[str, Any] | None]]:
        """The kind and GB/s between any two of the links seen so far. None for links that cannot talk."""
        rows = []
        for ours in self._numbers:
            row: list[dict[str, Any] | None] = []
            for theirs in self._numbers:
                found = path_in_domain(ours, theirs)
                row.append({"kind": found.kind, "rate": found.bandwidth_gbyte_s} if found else None)
            rows.append(row)
        return rows


class NicTables:
    """The ways between devices and the fabric, with one table for all hosts that are built and plugged in alike.

    Attributes:
        tables: In each, `receive` lists for a device the attachments that it can receive at, best first, each with
            its leg. `send` gives for a device the leg on which it sends to each attachment that it can reach.
            Attachments and legs are numbers. A device is missing if its host has no NIC.
        table_of: The number of each host's table, by the host's name.
    """

    def __init__(self, t: Topology, hosts: Sequence[Host]) -> None:
        self._cabling = t.derive(Cabling)
        self._network = t.derive(Network)
        self._legs: dict[_PageLeg, int] = {}
        self._attachments: dict[str, dict[Attachment, int]] = defaultdict(dict)  # by subnet
        self._attachment_count = 0

        self.table_of: dict[str, int] = {}
        numbers: dict[object, int] = {}
        examples: list[Host] = []
        for host in hosts:
            key = (host.layout.id, self._plugs(host))
            if key not in numbers:
                numbers[key] = len(examples)
                examples.append(host)
                self._number_attachments(host)
            self.table_of[host.name] = numbers[key]
        self.tables = [self._table(host) for host in examples]

    def legs(self) -> list[dict[str, Any]]:
        """The legs that the tables refer to."""
        return [leg._asdict() for leg in self._legs]

    def _plugs(self, host: Host) -> tuple[object, ...]:
        """All that tells a host's table from that of another with its layout."""
        if self._cabling.assumed:
            return ()
        ports = self._cabling.ports(host)
        return tuple((nic, self._network.attachment(host, nic), port.rate_gbit_s) for nic, port in ports.items())

    def _number_attachments(self, host: Host) -> None:
        for nic in self._cabling.ports(host):
            attachment = self._network.attachment(host, nic)
            if attachment not in self._attachments[attachment.subnet]:
                self._attachments[attachment.subnet][attachment] = self._attachment_count
                self._attachment_count += 1

    def _table(self, host: Host) -> dict[str, Any]:
        send, receive = {}, {}
        for device in (*host.layout.gpu_by_id, *host.layout.nic_by_id):
            if self._network.has_nic(host, device):
                send[device] = self._sending(host, device)
                receive[device] = self._receiving(host, device)
        return {"send": send, "receive": receive}

    def _sending(self, host: Host, device: str) -> dict[int, int]:
        options = self._network.options(host, device)
        legs = {}
        for subnet in dict.fromkeys(attachment.subnet for attachment in options.attachments):
            for target, number in self._attachments[subnet].items():
                position = sender_for(options.attachments, target)
                assert position is not None  # since the device has a NIC in this subnet
                nic = options.nics[position]
                legs[number] = self._leg_number(host, nic, self._network.sending_leg(host, device, nic))
        return legs

    def _receiving(self, host: Host, device: str) -> list[tuple[int, int]]:
        """A sender that reaches one NIC of a subnet reaches them all, so only the best in each can be chosen."""
        options = self._network.options(host, device)
        best: dict[str, tuple[int, int]] = {}
        for nic, attachment in zip(options.nics, options.attachments):
            if attachment.subnet not in best:
                leg = self._leg_number(host, nic, self._network.receiving_leg(host, device, nic))
                best[attachment.subnet] = (self._attachments[attachment.subnet][attachment], leg)
        return list(best.values())

    def _leg_number(self, host: Host, nic: str, leg: Leg) -> int:
        cable_gbyte_s = self._network.cable_gbyte_s(host, nic) or 0
        rate = 0 if leg.needs else min(leg.floor_gbyte_s, cable_gbyte_s)
        return self._legs.setdefault(_PageLeg(nic, leg.nodes, rate), len(self._legs))


def leaf_table(t: Topology, leaves: Sequence[str], numbers: dict[str, int]) -> dict[str, Any]:
    """The ways between leaves, by class. Leaves with the same cables to the same switches are of one class.

    `classOf` gives each leaf's class. `ways[a][b]` holds the GB/s from class a to class b, and then the switches
    between the two leaves. The rarest classes have no row if the table would grow too large.
    """
    switches = t.derive(Switches)
    by_cables: dict[object, list[str]] = defaultdict(list)
    for leaf in leaves:
        if switches.neighbours[leaf]:
            by_cables[tuple(switches.neighbours[leaf].items())].append(leaf)
    classes = sorted(by_cables.values(), key=len, reverse=True)

    class_of = {}
    by_subnet: dict[str, list[int]] = defaultdict(list)
    for number, members in enumerate(classes):
        class_of.update({numbers[leaf]: number for leaf in members})
        by_subnet[switches.subnet(members[0])].append(number)

    cables_per_subnet = len(t.fabric.cables if t.fabric else ()) / max(1, len(by_subnet))
    ways: list[dict[int, list[float]]] = []
    pairs = 0
    for start, *_ in classes:
        if pairs > _MOST_LEAF_PAIRS or len(ways) * cables_per_subnet > _MOST_CABLES_SEARCHED:
            break
        row = {}
        for number in by_subnet[switches.subnet(start)]:
            end = classes[number][-1]
            found = switches.cross(start, end)
            if found.gbyte_s < math.inf:  # or else the class has one leaf, which needs no way to itself
                row[number] = [found.gbyte_s, *(numbers[switch] for switch in found.switches[1:-1])]
        ways.append(row)
        pairs += len(row)
    return {"classOf": class_of, "ways": ways}
