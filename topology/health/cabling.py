"""How the NICs are plugged into the fabric."""

from collections import Counter
from collections.abc import Iterator

from topology.health.nics import CABLE_ADVICE
from topology.model.cabling import Cabling
from topology.model.document import Topology
from topology.model.fabric import Port
from topology.model.finding import Finding, loss
from topology.model.host import Host
from topology.routing.nics import NicChoice
from topology.routing.rails import rail_names


def _compute_ports(t: Topology) -> Iterator[tuple[Host, dict[str, Port]]]:
    """Each host with the switch ports of its compute NICs, where a fabric shows them."""
    cabling = t.derive(Cabling)
    if cabling.assumed:
        return
    for host in t.hosts:
        roles = host.layout.derive(NicChoice).roles
        yield host, {nic: port for nic, port in cabling.ports(host).items() if roles[nic] == "compute"}


def wrong_rail(t: Topology) -> Iterator[Finding]:
    """Report NICs on another rail's leaf. A leaf's rail is that of the NIC which most hosts plug into it."""
    on_rails = []
    rails_on_leaf: dict[str, Counter[str]] = {}
    for host, ports in _compute_ports(t):
        if len({port.switch for port in ports.values()}) <= 1:
            continue  # a host on a single leaf has no rails
        rail_of = t.derive(rail_names)[host.layout.id]
        nic_by_rail = {rail_of[nic]: nic for nic in ports}
        on_rails.append((host, ports, nic_by_rail))
        for rail, nic in nic_by_rail.items():
            rails_on_leaf.setdefault(ports[nic].switch, Counter())[rail] += 1

    for host, ports, nic_by_rail in on_rails:
        for rail, nic in nic_by_rail.items():
            leaf = ports[nic].switch
            usual_rail, usual_count = rails_on_leaf[leaf].most_common(1)[0]
            if rails_on_leaf[leaf][rail] <= usual_count / 2 and usual_rail in nic_by_rail:
                usual_nic = nic_by_rail[usual_rail]
                yield Finding(
                    severity="warning",
                    rule="wrong-rail",
                    host=host.name,
                    device=nic,
                    evidence=f"it is plugged into {leaf}, where {usual_count} other hosts have their {usual_nic}",
                    effect="its traffic leaves its rail, and takes the spines' bandwidth",
                    advice="compare the cables with a neighbour's, and swap them back",
                )


def slow_cables(t: Topology) -> Iterator[Finding]:
    """Report switch ports that are slower than their peers, where the host's own reading does not show that.

    The fabric's description may be newer than that reading, or the only one.
    """
    plugged = [(host, ports) for host, ports in _compute_ports(t) if ports]
    rates_by_layout: dict[str, Counter[float]] = {}
    for host, ports in plugged:
        rates_by_layout.setdefault(host.layout.id, Counter()).update(port.rate_gbit_s or 0 for port in ports.values())
    for host, ports in plugged:
        usual_rate, _ = rates_by_layout[host.layout.id].most_common(1)[0]
        expected = max(usual_rate, *(port.rate_gbit_s or 0 for port in ports.values()))
        for nic, port in ports.items():
            rate = port.rate_gbit_s
            own_reading = host.layout.nic_by_id[nic].rate_gbit_s or expected
            if rate and rate < min(own_reading, expected):
                yield Finding(
                    severity="error",
                    rule="nic-slow",
                    host=host.name,
                    device=nic,
                    evidence=f"its port on {port.switch} runs at {rate:g} Gbit/s where its peers' run at {expected:g}",
                    effect=loss(rate, expected, "its rate"),
                    advice=CABLE_ADVICE,
                )
