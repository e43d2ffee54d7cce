"""Rates for the cables between switches, where a description of the fabric gives none."""

from collections import Counter, defaultdict

from topology.model.cabling import Cabling
from topology.model.document import Topology
from topology.model.fabric import Fabric, Port
from topology.model.host import Host
from topology.routing.nics import NicChoice
from topology.routing.switches import Switches
from topology.routing.tiers import walk_tiers


def with_uplink_rates(t: Topology, oversubscription: float) -> Fabric:
    """The document's fabric, with an assumed rate on each cable that has none.

    Each leaf passes up 1/`oversubscription` of what its hosts can send, and each higher tier all that it gets.
    The fabric may hold more hosts than the document, which are taken to be like the document's.
    """
    assert t.fabric
    cabling = t.derive(Cabling)
    usual_port_gbit_s = max(_sent_per_port(host, cabling.ports(host)) for host in t.hosts)
    to_pass_up: dict[str, float] = defaultdict(float)  # Gbit/s, by switch
    for port in t.fabric.ports:
        to_pass_up[port.switch] += (port.rate_gbit_s or usual_port_gbit_s) / oversubscription

    cables = list(t.fabric.cables)
    positions: dict[frozenset[str], list[int]] = defaultdict(list)
    for position, cable in enumerate(cables):
        positions[frozenset((cable.a, cable.b))].append(position)

    for tier in walk_tiers(t.derive(Switches), leaves=list(to_pass_up)):
        uplink_count: Counter[str] = Counter()
        for hop in tier.rising:
            uplink_count[hop.start] += len(positions[frozenset((hop.start, hop.end))])
        for hop in tier.rising:
            share = to_pass_up[hop.start] / uplink_count[hop.start]
            for position in positions[frozenset((hop.start, hop.end))]:
                if cables[position].rate_gbit_s is None and share:
                    cables[position] = cables[position].replace(rate_gbit_s=share, basis="assumed")
                to_pass_up[hop.end] += cables[position].rate_gbit_s or 0

    # In a tree of uneven depth, some cables join two switches of one tier.
    for position, cable in enumerate(cables):
        rate = to_pass_up[cable.a] or to_pass_up[cable.b]
        if cable.rate_gbit_s is None and rate:
            cables[position] = cable.replace(rate_gbit_s=rate, basis="assumed")

    if tuple(cables) == t.fabric.cables:
        return t.fabric
    return t.fabric.replace(cables=tuple(cables), assumptions={"oversubscription": f"{oversubscription:g}"})


def _sent_per_port(host: Host, ports: dict[str, Port]) -> float:
    """The Gbit/s that a host sends into each of its ports. One port may stand for all of its NICs."""
    compute = [nic for nic in host.layout.derive(NicChoice).of_role("compute") if nic.id in ports]
    if not compute:
        return 0
    distinct_ports = {ports[nic.id] for nic in compute}
    return sum(nic.rate_gbit_s or 0 for nic in compute) / len(distinct_ports)
