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


def _plugged(t: Topology) -> Iterator[tuple[Host, dict[str, Port]]]:
    """Each host's compute NICs, where a fabric shows them."""
    cabling = t.derive(Cabling)
    for host in () if cabling.assumed else t.hosts:
        roles = host.layout.derive(NicChoice).roles
        yield host, {nic: port for nic, port in cabling.ports(host).items() if roles[nic] == "compute"}


def wrong_rail(t: Topology) -> Iterator[Finding]:
    """A leaf's rail is the slot whose NIC most hosts plug into it."""
    railed = [
        (host, {t.derive(rail_names)[host.layout.id][nic]: (nic, port) for nic, port in ports.items()})
        for host, ports in _plugged(t)
        if len({port.switch for port in ports.values()}) > 1
    ]
    on_leaf: dict[str, Counter[str]] = {}
    for _, slots in railed:
        for slot, (_, port) in slots.items():
            on_leaf.setdefault(port.switch, Counter())[slot] += 1
    usual = {leaf: nics.most_common(1)[0] for leaf, nics in on_leaf.items()}
    for host, slots in railed:
        for slot, (nic, port) in slots.items():
            rail, hosts = usual[port.switch]
            if 2 * on_leaf[port.switch][slot] <= hosts and rail in slots:
                yield Finding(
                    "warning",
                    "wrong-rail",
                    nic,
                    f"it is plugged into {port.switch}, where {hosts} other hosts have their {slots[rail][0]}",
                    "its traffic leaves its rail, and takes the spines' bandwidth",
                    "compare the cables with a neighbour's, and swap them back",
                    host.name,
                )


def slow_cables(t: Topology) -> Iterator[Finding]:
    """The fabric may be newer than the host's own reading, or the only one."""
    plugged = list(_plugged(t))
    rates: dict[str, Counter[float]] = {}
    for host, ports in plugged:
        rates.setdefault(host.layout.id, Counter()).update(port.rate_gbit_s or 0 for port in ports.values())
    for host, ports in plugged:
        usual = [rate for rate, _ in rates[host.layout.id].most_common(1)]
        fastest = max((*usual, *(port.rate_gbit_s or 0 for port in ports.values())), default=0)
        for nic, port in ports.items():
            own = host.layout.nic_by_id[nic].rate_gbit_s or fastest
            if port.rate_gbit_s and port.rate_gbit_s < min(own, fastest):
                evidence = (
                    f"its port on {port.switch} runs at {port.rate_gbit_s:g} Gbit/s where its peers' run at {fastest:g}"
                )
                effect = loss(port.rate_gbit_s, fastest, "its rate")
                yield Finding("error", "nic-slow", nic, evidence, effect, CABLE_ADVICE, host.name)
