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
    rails_by_layout: dict[str, dict[str, str]] = {}
    for key, layout in t.layouts.items():
        rails_by_layout[key] = {nic: names[key][nic] for nic in layout.derive(NicChoice).carriers}
    all_rails = list(max(rails_by_layout.values(), key=len).values())

    numbers = {}
    for key, rails in rails_by_layout.items():
        if all(rail in all_rails for rail in rails.values()):
            numbers[key] = {nic: all_rails.index(rail) for nic, rail in rails.items()}
        else:
            numbers[key] = {nic: number for number, nic in enumerate(rails)}
    return numbers
