"""The one walk over a fabric's tiers: the leaves, the switches one cable above them, and so on."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from topology.routing.switches import Switches


class Hop(NamedTuple):
    """The cables from one switch to another. `gbyte_s` is 0 if their rate is unknown."""

    start: str
    end: str
    gbyte_s: float


class Tier(NamedTuple):
    """The switches that are equally far from their nearest leaf.

    Attributes:
        switches: Their ids.
        rising: Their cables to the next tier.
        sideways: Their cables to each other, once from each end. A tree of uneven depth has such cables.
    """

    switches: list[str]
    rising: list[Hop]
    sideways: list[Hop]


def walk_tiers(switches: Switches, leaves: Iterable[str]) -> Iterator[Tier]:
    """The tiers from these leaves upwards. Switches that no leaf reaches are in none."""
    current = set(leaves)
    below: set[str] = set()
    while current:
        tier = Tier(sorted(current), rising=[], sideways=[])
        for switch in tier.switches:
            for neighbour, gbyte_s in switches.neighbours[switch].items():
                if neighbour in current:
                    tier.sideways.append(Hop(switch, neighbour, gbyte_s))
                elif neighbour not in below:
                    tier.rising.append(Hop(switch, neighbour, gbyte_s))
        yield tier
        below |= current
        current = {hop.end for hop in tier.rising}
