"""Traffic as loads on shared resources. The busiest resource sets the pace of everything that uses it."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple


class Resource(NamedTuple):
    """One direction of a link, or anything else with a capacity. Equal resources are the same one."""

    name: str
    gbyte_s: float


class Limit(NamedTuple):
    """The rate at which a pattern of traffic runs, and the resource that holds it there."""

    gbyte_s: float
    link: str | None

    def on(self, host: str) -> "Limit":
        """The same limit, with the name of the host that its link is in."""
        return Limit(self.gbyte_s, f"{host}: {self.link}") if self.link else self

    def shared_by(self, senders: float) -> "Limit":
        """What each of so many senders gets of it."""
        return Limit(self.gbyte_s / senders, self.link)


UNLIMITED = Limit(math.inf, None)
Loads = dict[Resource, float]
"""The bytes that cross each resource, for one byte of the pattern."""


def add(loads: Loads, resources: Iterable[Resource], share: float = 1.0) -> None:
    """Put `share` more bytes on each of these resources."""
    for resource in resources:
        loads[resource] = loads.get(resource, 0.0) + share


def together(patterns: Sequence[Mapping[Resource, float]]) -> list[Limit]:
    """The limit of each pattern, when all of them run at once."""
    total: Loads = {}
    for loads in patterns:
        for resource, load in loads.items():
            total[resource] = total.get(resource, 0.0) + load
    limits = []
    for loads in patterns:
        # Rounding lets equal limits tie, so that the link's name decides and not the order of a sum.
        candidates = (Limit(round(resource.gbyte_s / total[resource], 9), resource.name) for resource in loads)
        limits.append(min(candidates, default=UNLIMITED))
    return limits


def slowest(limits: Iterable[Limit]) -> Limit:
    """The lowest of these limits; of equal ones, the first."""
    return min(limits, key=lambda limit: limit.gbyte_s, default=UNLIMITED)
