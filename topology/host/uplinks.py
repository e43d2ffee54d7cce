"""Rates for the cables between switches, where a description of the fabric gives none."""

from collections import Counter, defaultdict

from topology.model.cabling import Cabling
from topology.model.document import Topology
from topology.model.fabric import Fabric


def with_uplink_rates(t: Topology, oversubscription: float) -> Fabric:
    """Each leaf passes up 1/`oversubscription` of what its hosts can send, and each higher tier all that it gets.

    The fabric may hold more hosts than the document, which are taken to be like the document's.
    """
    assert t.fabric
    cabling = t.derive(Cabling)
    sent = [
        sum(host.layout.nic_by_id[nic].rate_gbit_s or 0 for nic in cabling.ports(host)) / len(set(ports))
        for host in t.hosts
        if (ports := cabling.ports(host).values())
    ]
    per_port = max(sent, default=0)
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
    if tuple(cables) == t.fabric.cables:
        return t.fabric
    return t.fabric.replace(cables=tuple(cables), assumptions={"oversubscription": f"{oversubscription:g}"})
