"""Rails: the same NIC of every host, whatever each host calls it."""

from collections import Counter

from topology.host.device_matching import names_as_in
from topology.model.document import Topology
from topology.routing.nics import NicChoice


def rail_names(t: Topology) -> dict[str, dict[str, str]]:
    """By layout, each device's name in the commonest layout with GPUs, so that a rail has one name on all hosts."""
    uses = Counter(host.layout.id for host in t.hosts)
    usual = max(t.layouts.values(), key=lambda layout: (bool(layout.gpus), uses[layout.id]))
    return {key: names_as_in(layout, usual) for key, layout in t.layouts.items()}


def rail_numbers(t: Topology) -> dict[str, dict[str, int]]:
    """By layout, the rail of each NIC that carries traffic. Hosts of another kind count their own from 0."""
    names = t.derive(rail_names)
    carriers = {key: layout.derive(NicChoice).carriers for key, layout in t.layouts.items()}
    usual = max(([names[key][nic] for nic in nics] for key, nics in carriers.items()), key=len)
    return {
        key: {nic: usual.index(names[key][nic]) for nic in nics}
        if all(names[key][nic] in usual for nic in nics)
        else {nic: rail for rail, nic in enumerate(nics)}
        for key, nics in carriers.items()
    }
