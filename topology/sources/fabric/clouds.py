"""What the clouds' descriptions share: each instance with the network nodes above it, from the top down."""

from collections.abc import Iterable
from itertools import pairwise
from typing import NamedTuple

from topology.model.errors import TopologyError, warn
from topology.model.fabric import Fabric
from topology.model.names import name_some, natural_order
from topology.sources.fabric.tiers import Tiers


class Instance(NamedTuple):
    """A virtual machine's place.

    Attributes:
        name: The name or id by which the cloud knows it.
        zone: Its availability zone, or "" if the description leaves that out.
        switches: The names of the network nodes above it, from the top. There are none if the cloud does not say.
        block: The group of instances that may be its NVLink domain.
    """

    name: str
    zone: str
    switches: tuple[str, ...]
    block: str | None = None


def fabric_of(listed: Iterable[tuple[str, Instance]]) -> Fabric:
    """The tree above these instances, each of which comes with the place in a file where it is listed."""
    instances: dict[str, Instance] = {}
    for origin, instance in listed:
        if instances.setdefault(instance.name, instance) != instance:
            raise TopologyError(f"{origin}: {instance.name} is listed again, in another place")

    tiers = Tiers()
    tops_by_zone: dict[str, set[str]] = {}
    for name in sorted(instances, key=natural_order):
        _, zone, switches, block = instances[name]
        tiers.unplaced.add(name)
        if switches:
            tiers.switches.update(switches)
            tiers.cables.update(pairwise(reversed(switches)))
            tiers.ports[switches[-1], name] = None
            tops_by_zone.setdefault(zone, set()).add(switches[0])
        if block:
            tiers.blocks.setdefault(block, []).append(name)

    # The instances of one zone reach each other even if they share no node that the cloud shows.
    for zone, tops in tops_by_zone.items():
        tiers.join_unseen(tops, zone)
    if len(zones := sorted(zone for zone in tops_by_zone if zone)) > 1:
        warn(f"the instances are in {len(zones)} zones, between which the fabric has no route: {name_some(zones)}")
    return tiers.fabric(blocks_are_nvlink=False)
