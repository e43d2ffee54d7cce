"""Rates for the cables between switches, where a description of the fabric gives none."""

from collections import Counter, defaultdict

from topology.model.cabling import Cabling
from topology.model.document import Topology
from topology.model.fabric import Fabric, Port
from topology.model.host import Host
from topology.routing.nics import NicChoice


def _sent_per_port(host: Host, ports: dict[str, Port]) -> float:
    compute = [nic for nic in host.layout.derive(NicChoice).of_role("compute") if nic.id in ports]
    return sum(nic.rate_gbit_s or 0 for nic in compute) / len({ports[nic.id] for nic in compute}) if compute else 0


def with_uplink_rates(t: Topology, oversubscription: float) -> Fabric:
    """Each leaf passes up 1/`oversubscription` of what its hosts can send, and each higher tier all that it gets.

    The fabric may hold more hosts than the document, which are taken to be like the document's.
    """
    assert t.fabric
    cabling = t.derive(Cabling)
    per_port = max(_sent_per_port(host, cabling.ports(host)) for host in t.hosts)
    entering: dict[str, float] = defaultdict(float)
    for port in t.fabric.ports:
        entering[port.switch] += (port.rate_gbit_s or per_port) / oversubscription
    cables, done = list(t.fabric.cables), set(entering)
    tier = set(entering)
    while tier:
        rising = [
            (n, *(ends if ends[0] in tier else ends[::-1]))
            for n, c in enumerate(cables)
            if tier & set(ends := (c.a, c.b))
        ]
        rising = [(n, low, high) for n, low, high in rising if high not in done]
        shares = Counter(low for _, low, _ in rising)
        for n, low, high in rising:
            if cables[n].rate_gbit_s is None and entering[low]:
                cables[n] = cables[n].replace(rate_gbit_s=entering[low] / shares[low], basis="assumed")
            entering[high] += cables[n].rate_gbit_s or 0
        tier = {high for *_, high in rising}
        done |= tier
    for n, cable in enumerate(cables):  # in a tree of uneven depth, some join two switches of one tier
        if cable.rate_gbit_s is None and (rate := entering[cable.a] or entering[cable.b]):
            cables[n] = cable.replace(rate_gbit_s=rate, basis="assumed")
    if tuple(cables) == t.fabric.cables:
        return t.fabric
    return t.fabric.replace(cables=tuple(cables), assumptions={"oversubscription": f"{oversubscription:g}"})
