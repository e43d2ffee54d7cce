"""Rates for the cables between switches, where a description of the fabric gives none."""

from collections import Counter, defaultdict
from collections.abc import Mapping

from topology.model.cabling import Cabling
from topology.model.document import Topology
from topology.model.fabric import Cable, Fabric, Port
from topology.model.host import Host
from topology.model.record import Basis
from topology.routing.nics import NicChoice
from topology.routing.switches import Switches
from topology.routing.tiers import walk_tiers


def with_uplink_rates(t: Topology, oversubscription: float) -> Fabric:
    """The document's fabric, with an assumed rate on each cable that has none.

    Each leaf passes up 1/`oversubscription` of what its hosts can send. The fabric may hold more hosts than the
    document, which are taken to be like the document's.
    """
    fabric = with_leaf_rates(t, _leaves_uplink_gbit_s(t, oversubscription), "assumed")
    if fabric == t.fabric:
        return fabric
    return fabric.replace(assumptions={"oversubscription": f"{oversubscription:g}"})


def with_leaf_rates(t: Topology, leaves_gbit_s: Mapping[str, float], basis: Basis) -> Fabric:
    """The document's fabric with a rate on each cable that has none, given what each leaf passes up.

    Each higher tier is taken to pass up all that it gets, so the rates of its cables are assumed.
    """
    assert t.fabric
    cables = list(t.fabric.cables)
    to_pass_up: dict[str, float] = defaultdict(float, leaves_gbit_s)
    positions: dict[frozenset[str], list[int]] = defaultdict(list)
    for position, cable in enumerate(cables):
        positions[frozenset((cable.a, cable.b))].append(position)

    for tier in walk_tiers(t.derive(Switches), leaves=list(leaves_gbit_s)):
        uplinks = []
        for hop in tier.rising:
            uplinks += [(hop, position) for position in positions[frozenset((hop.start, hop.end))]]
        uplink_count = Counter(hop.start for hop, _ in uplinks)
        for hop, position in uplinks:
            gbit_s = to_pass_up[hop.start] / uplink_count[hop.start]
            cables[position] = _with_rate(cables[position], gbit_s, basis if hop.start in leaves_gbit_s else "assumed")
            to_pass_up[hop.end] += cables[position].rate_gbit_s or 0

    # In a tree of uneven depth, some cables join two switches of one tier, and so have no rate yet.
    rated = tuple(_with_rate(cable, to_pass_up[cable.a] or to_pass_up[cable.b], "assumed") for cable in cables)
    return t.fabric.replace(cables=rated)


def _with_rate(cable: Cable, gbit_s: float, basis: Basis) -> Cable:
    """The cable with this rate, unless this is 0 or it has one. Only a measured rate replaces an assumed one."""
    is_open = cable.rate_gbit_s is None or (basis == "measured" and cable.basis in ("assumed", "measured"))
    if is_open and gbit_s:
        return cable.replace(rate_gbit_s=gbit_s, basis=basis)
    return cable


def _leaves_uplink_gbit_s(t: Topology, oversubscription: float) -> dict[str, float]:
    """What each leaf passes up."""
    assert t.fabric
    cabling = t.derive(Cabling)
    usual_port_gbit_s = max(_sent_per_port(host, cabling.ports(host)) for host in t.hosts)
    gbit_s: dict[str, float] = defaultdict(float)
    for port in _sending_ports(t, t.fabric):
        gbit_s[port.switch] += (port.rate_gbit_s or usual_port_gbit_s) / oversubscription
    return gbit_s


def _sending_ports(t: Topology, fabric: Fabric) -> list[Port]:
    """The ports that load the uplinks. LLDP also shows management ports, and each member of a bond."""
    cabling = t.derive(Cabling)
    compute_interfaces: set[str | None] = set()
    for host in t.hosts:
        roles = host.layout.derive(NicChoice).roles
        compute_interfaces.update(
            port.interface for nic, port in cabling.ports(host).items() if roles[nic] == "compute"
        )
    return [port for port in fabric.ports if not port.interface or port.interface in compute_interfaces]


def _sent_per_port(host: Host, ports: dict[str, Port]) -> float:
    """The Gbit/s that a host sends into each of its ports. One port may stand for all of its NICs."""
    compute = [nic for nic in host.layout.derive(NicChoice).of_role("compute") if nic.id in ports]
    if not compute:
        return 0
    distinct_ports = {ports[nic.id] for nic in compute}
    return sum(nic.rate_gbit_s or 0 for nic in compute) / len(distinct_ports)
