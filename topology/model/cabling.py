"""Which switch each NIC is plugged into: the join of a document's hosts with its fabric."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable

from topology.model.document import Topology
from topology.model.fabric import Fabric, Port
from topology.model.host import Host
from topology.model.names import natural_order

ASSUMED_NETWORK = "network"
"""The one non-blocking switch that stands in where no fabric is given."""

_ASSUMED_PORT = Port(switch=ASSUMED_NETWORK)
_IP_ADDRESS = re.compile(r"[0-9.]+|.*:.*")


def short_name(name: str) -> str:
    """A host name without its domain. Kubernetes may name a node by its address, which has no short form."""
    return name if _IP_ADDRESS.fullmatch(name) else name.partition(".")[0].lower()


def match_names(ours: Iterable[str], theirs: Iterable[str]) -> dict[str, str]:
    """Pair names that are equal, or else have a short form that no other name on either side has."""
    ours, theirs = set(ours), set(theirs)
    matched = {name: name for name in ours & theirs}
    left, right = ours - theirs, theirs - ours
    uses = Counter(map(short_name, (*left, *right)))
    by_short = {short_name(name): name for name in right}
    for name in left:
        other = by_short.get(short_name(name))
        if other and uses[short_name(name)] == 2 and not ("." in name and "." in other):
            matched[name] = other
    return matched


class Cabling:
    """NICs join ports by GUID; failing that by host and adapter name, or by host name alone."""

    def __init__(self, t: Topology) -> None:
        fabric = t.fabric or Fabric()
        self.assumed = not fabric.switches
        self.fabric_names = match_names((host.name for host in t.hosts), fabric.hosts)
        self._by_guid = {port.guid: port for port in fabric.ports if port.guid}
        self._by_host: dict[str | None, list[Port]] = defaultdict(list)
        for port in fabric.ports:
            self._by_host[port.host].append(port)
        self._t, self._fabric = t, fabric
        self._plugged: dict[str, dict[str, Port]] = {}

    def ports(self, host: Host) -> dict[str, Port]:
        """The port of each of a host's NICs, by NIC id. A NIC that the fabric does not show has none."""
        if self.assumed:
            return dict.fromkeys(host.layout.nic_by_id, _ASSUMED_PORT)
        if host.name not in self._plugged:
            self._plugged[host.name] = self._by_identity(host) or self._by_name(host)
        return self._plugged[host.name]

    def _by_identity(self, host: Host) -> dict[str, Port]:
        guids = ((nic, guid) for nic, state in host.nic_states.items() for guid in state.guids)
        return {nic: self._by_guid[guid] for nic, guid in guids if guid in self._by_guid}

    def _by_name(self, host: Host) -> dict[str, Port]:
        ports = self._by_host.get(self.fabric_names.get(host.name, ""), [])
        nics = host.layout.nic_by_id
        if named := {port.adapter: port for port in ports if port.adapter and port.adapter in nics}:
            return named
        # With a host on several leaves, nothing says which adapter is on which, unless the fabric
        # does not speak of adapters at all (Slurm then uses the first leaf too).
        if ports and (len({port.switch for port in ports}) == 1 or not ports[0].guid):
            return dict.fromkeys(nics, ports[0])
        return {}

    def leaves_by_name(self, host: Host) -> list[str]:
        """Where the fabric has the host, even if the document knows none of its NICs."""
        return [port.switch for port in self._by_host.get(self.fabric_names.get(host.name, ""), [])]

    def only_in_document(self) -> list[str]:
        """The hosts whose place the fabric does not give."""
        if self.assumed:
            return [h.name for h in self._t.hosts if self._fabric.hosts and h.name not in self.fabric_names]
        return [host.name for host in self._t.hosts if not (self.ports(host) or self.leaves_by_name(host))]

    def only_in_fabric(self) -> list[str]:
        plugged = {port.host for host in self._t.hosts for port in self.ports(host).values()}
        return sorted(set(self._fabric.hosts) - plugged - set(self.fabric_names.values()), key=natural_order)


def cable_gbyte_s(nic_gbit_s: float | None, port: Port) -> float | None:
    """The rate between a NIC and its switch: the lower of what the two ends report."""
    rates = [rate for rate in (nic_gbit_s, port.rate_gbit_s) if rate]
    return min(rates) / 8 if rates else None
