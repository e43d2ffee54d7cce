"""The loads that a group puts on the fabric's uplinks, when its members keep to their own NICs."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from topology.cost.collectives.islands import Island
from topology.cost.collectives.loads import Loads, Resource, add
from topology.model.cabling import Cabling
from topology.model.document import Topology
from topology.model.errors import MissingFigureError
from topology.model.remedies import missing_figure
from topology.routing.pairing import IslandNic, pair_nics
from topology.routing.pods import Pod, Pods
from topology.routing.rails import rail_numbers
from topology.routing.switches import Switches

IslandNics = tuple[IslandNic, ...]


class UplinkLoads(NamedTuple):
    """A group's traffic between switches.

    Attributes:
        ring: The loads of one byte from each island to the next.
        spread: The loads of an all-to-all in which the largest island sends one byte.
        tiers: How many tiers above the leaves the ring climbs.
    """

    ring: Loads
    spread: Loads
    tiers: int


def spread_weight(own: int, largest: int, ranks: int) -> float:
    """What an island of `own` ranks sends out in an all-to-all, where the largest island sends 1."""
    return own * (ranks - own) / (largest * (ranks - largest))


def uplink_resource(pod: Pod, direction: str) -> Resource:
    """All the cables of a pod in one direction, which is "up from" or "down to"."""
    where = pod.name if pod.tier == 0 else f"the tier-{pod.tier} pod of {pod.name}"
    if not pod.uplink_gbyte_s:
        raise missing_figure(f"the rate of the uplinks of {where}", ["oversubscription"])
    return Resource(f"the links {direction} {where}", pod.uplink_gbyte_s)


def uplinks_along(crossed: Sequence[tuple[Pod, Pod]]) -> list[Resource]:
    """The uplinks that a flow uses, given the pods that `Pods.between` says it leaves and enters."""
    resources = []
    for left, entered in crossed:
        resources += [uplink_resource(left, "up from"), uplink_resource(entered, "down to")]
    return resources


def uplink_loads(t: Topology, islands: Sequence[Island]) -> UplinkLoads | None:
    """The loads of a group's islands. None if the fabric does not join their own NICs, so that some change rail."""
    if len(islands) < 2 or t.derive(Cabling).assumed:
        return UplinkLoads({}, {}, 0)
    nics = [_nics_of(t, island) for island in islands]

    # Most neighbours are plugged in alike, so each such pair of islands, and of leaves, is worked out once.
    neighbours = Counter(zip(nics, (*nics[1:], nics[0])))
    flows: Counter[tuple[str, str, int]] = Counter()
    for (ours, theirs), count in neighbours.items():
        pairs = pair_nics(ours, theirs)
        for sender, receiver in pairs:
            if ours[sender].subnet != theirs[receiver].subnet:
                return None
            flows[ours[sender].leaf, theirs[receiver].leaf, len(pairs)] += count

    pods = t.derive(Pods)
    ring: Loads = {}
    tiers = 0
    for (start, end, stripes), count in flows.items():
        crossed = pods.between(start, end)
        add(ring, uplinks_along(crossed), count / stripes)
        tiers = max(tiers, len(crossed))
    spread = _spread_loads(pods, nics, [island.ranks for island in islands]) if tiers else {}
    return UplinkLoads(ring, spread, tiers)


def _nics_of(t: Topology, island: Island) -> IslandNics:
    cabling, switches, rails_by_layout = t.derive(Cabling), t.derive(Switches), t.derive(rail_numbers)
    nics = []
    for position, entry in enumerate(island.hosts):
        ports = cabling.ports(entry.host)
        rails = rails_by_layout[entry.host.layout.id]
        by_name = cabling.leaves_by_name(entry.host)
        if not ports and not by_name:
            raise MissingFigureError(f"the fabric does not show where {entry.host.name} is plugged in")
        if not ports:  # its way to the network was timed, though none of its NICs is known
            nics.append(IslandNic(by_name[0], switches.subnet(by_name[0]), (position, 0)))
        for nic in entry.rates.nics if ports else ():
            leaf = ports[nic].switch
            nics.append(IslandNic(leaf, switches.subnet(leaf), (position, rails[nic])))
    return tuple(nics)


def _spread_loads(pods: Pods, nics: Sequence[IslandNics], sizes: Sequence[int]) -> Loads:
    """In an all-to-all each NIC sends along its own rail, and loads a pod's uplinks with what is for ranks outside."""
    alike_islands = Counter(zip(nics, sizes))
    ranks_on_rail: Counter[object] = Counter()
    ranks_in_pod: Counter[tuple[object, Pod]] = Counter()
    for (island, size), count in alike_islands.items():
        for nic in island:
            ranks_on_rail[nic.rail] += count * size
            for pod in pods.above(nic.leaf):
                ranks_in_pod[nic.rail, pod] += count * size

    loads: Loads = {}
    largest, ranks = max(sizes), sum(sizes)
    for (island, size), count in alike_islands.items():
        to_each_rank = count * spread_weight(size, largest, ranks) / len(island) / (ranks - size)
        for nic in island:
            for pod in pods.above(nic.leaf):
                outside = ranks_on_rail[nic.rail] - ranks_in_pod[nic.rail, pod]
                if outside:
                    add(loads, [uplink_resource(pod, "up from")], to_each_rank * outside)
    return loads
