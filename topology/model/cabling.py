"""Which switch each NIC is plugged into: the join of a document's hosts with its fabric."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from topology.model.devices import Nic
from topology.model.document import Topology
from topology.model.fabric import Fabric, Port
from topology.model.host import Host
from topology.model.names import natural_order, short_name

ASSUMED_NETWORK = "network"
"""The one non-blocking switch that stands in where no fabric is given."""

_ASSUMED_PORT = Port(switch=ASSUMED_NETWORK)


def match_names(ours: Iterable[str], theirs: Iterable[str]) -> dict[str, str]:
    """Find the name that another list, such as a fabric's, has for each of our hosts.

    Equal names match. So do "node1" and "node1.example.org", unless a third unmatched name is also "node1" for
    short. Two names that both have a domain match only if they are equal.

    Returns:
        Their name by ours, for the hosts that have a match.
    """
    our_names = set(ours)
    their_names = set(theirs)
    matched = {name: name for name in our_names & their_names}

    only_ours = our_names - their_names
    only_theirs = their_names - our_names
    uses_of_short_name = Counter(short_name(name) for name in only_ours | only_theirs)
    theirs_by_short_name = {short_name(name): name for name in only_theirs}
    for name in only_ours:
        short = short_name(name)
        their_name = theirs_by_short_name.get(short)
        if not their_name or uses_of_short_name[short] > 2:
            continue
        both_have_domains = "." in name and "." in their_name
        if not both_have_domains:
            matched[name] = their_name
    return matched


def _fabric_names(hosts: Sequence[Host], fabric: Fabric) -> dict[str, str]:
    """The fabric's name for each host that it mentions: the host's instance id, or else a name like its own."""
    theirs = set(fabric.hosts)
    by_id = {host.name: host.instance_id for host in hosts if host.instance_id and host.instance_id in theirs}
    others = (host.name for host in hosts if host.name not in by_id)
    return match_names(others, theirs - set(by_id.values())) | by_id


def _match_by_interface(nics: Sequence[Nic], ports: Sequence[Port]) -> dict[str, Port]:
    """The ports that LLDP found, by NIC. A bond has that of its first member which carries traffic."""
    by_interface = {port.interface: port for port in ports}
    port_by_nic: dict[str, Port] = {}
    for nic in nics:
        live_members = [member for member in nic.bond_members if member not in nic.dead_members]
        for name in (nic.interface, *live_members, nic.id):
            if name in by_interface:
                port_by_nic.setdefault(nic.id, by_interface[name])
    if port_by_nic or any(nic.interface for nic in nics) or len({port.switch for port in ports}) > 1:
        return port_by_nic
    # The evidence names no interfaces, but all of them lead to one switch. InfiniBand has no LLDP.
    return {nic.id: ports[0] for nic in nics if nic.network != "infiniband"}


class Cabling:
    """Which switch port each NIC of a document is plugged into.

    A NIC is matched to a port by its GUID. If none of a host's NICs matches so, they are matched by the host's name
    and the adapter's or interface's, and failing that by the host's name alone. A cloud's name for a host may be
    its instance id.

    Attributes:
        assumed: Whether the document has no switches, so that every NIC is on `ASSUMED_NETWORK`.
        fabric_names: The fabric's name for each host that it mentions, by the document's name.
    """

    def __init__(self, t: Topology) -> None:
        fabric = t.fabric or Fabric()
        self.assumed = not fabric.switches
        self.fabric_names = _fabric_names(t.hosts, fabric)
        self._hosts = t.hosts
        self._fabric = fabric
        self._port_by_guid = {port.guid: port for port in fabric.ports if port.guid}
        self._ports_by_fabric_name: dict[str | None, list[Port]] = defaultdict(list)
        for port in fabric.ports:
            self._ports_by_fabric_name[port.host].append(port)
        self._matched_by_host: dict[str, dict[str, Port]] = {}

    def ports(self, host: Host) -> dict[str, Port]:
        """The port of each of a host's NICs, by NIC id. A NIC that the fabric does not show has none."""
        if self.assumed:
            return dict.fromkeys(host.layout.nic_by_id, _ASSUMED_PORT)
        if host.name not in self._matched_by_host:
            self._matched_by_host[host.name] = self._match_by_guid(host) or self._match_by_name(host)
        return self._matched_by_host[host.name]

    def _match_by_guid(self, host: Host) -> dict[str, Port]:
        port_by_nic = {}
        for nic, state in host.nic_states.items():
            for guid in state.guids:
                if guid in self._port_by_guid:
                    port_by_nic[nic] = self._port_by_guid[guid]
        if port_by_nic:  # a part of iblinkinfo's output can have the GUIDs of only some of a host's adapters
            for port in self._ports_naming(host):
                if not port.guid and port.adapter in host.layout.nic_by_id:
                    port_by_nic.setdefault(port.adapter, port)
        return port_by_nic

    def _match_by_name(self, host: Host) -> dict[str, Port]:
        ports = self._ports_naming(host)
        if not ports:
            return {}
        if ports[0].interface:
            return _match_by_interface(host.layout.nics, ports)
        nics = host.layout.nic_by_id
        port_by_nic = {}
        for port in ports:
            if port.adapter and port.adapter in nics:
                port_by_nic[port.adapter] = port
        if port_by_nic:
            return port_by_nic

        # With a host on several leaves, nothing says which adapter is on which, unless the fabric
        # does not speak of adapters at all (Slurm then uses the first leaf too).
        leaves = {port.switch for port in ports}
        speaks_of_adapters = any(port.guid or port.adapter for port in ports)
        if len(leaves) > 1 and speaks_of_adapters:
            return {}
        return dict.fromkeys(nics, ports[0])

    def _ports_naming(self, host: Host) -> list[Port]:
        """The ports that the fabric lists under this host's name."""
        fabric_name = self.fabric_names.get(host.name, "")
        return self._ports_by_fabric_name.get(fabric_name, [])

    def leaves_by_name(self, host: Host) -> list[str]:
        """The switches on which the fabric has the host, even if the document knows none of its NICs."""
        return [port.switch for port in self._ports_naming(host)]

    def only_in_document(self) -> list[str]:
        """The names of the document's hosts whose place the fabric does not give."""
        if not self.assumed:
            return [host.name for host in self._hosts if not self._is_on_a_switch(host)]
        if self._fabric.hosts:  # a fabric without switches may still list hosts, in blocks
            return [host.name for host in self._hosts if host.name not in self.fabric_names]
        return []

    def _is_on_a_switch(self, host: Host) -> bool:
        return bool(self.ports(host) or self._ports_naming(host))

    def only_in_fabric(self) -> list[str]:
        """The names of the fabric's hosts that match no host of the document, by name or by GUID."""
        matched: set[str | None] = set(self.fabric_names.values())
        for host in self._hosts:
            matched.update(port.host for port in self.ports(host).values())
        return sorted(set(self._fabric.hosts) - matched, key=natural_order)


def cable_gbyte_s(nic_gbit_s: float | None, port: Port) -> float | None:
    """The rate between a NIC and its switch: the lower of what the two ends report."""
    rates = [rate for rate in (nic_gbit_s, port.rate_gbit_s) if rate]
    return min(rates) / 8 if rates else None
