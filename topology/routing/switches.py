"""Routes between the switches of a fabric."""

import math
from collections import OrderedDict, defaultdict
from typing import NamedTuple

from topology.model.document import Topology

_MOST_SEARCHES = 512  # kept at once, so that memory stays linear in the fabric


class SwitchPath(NamedTuple):
    """The switches passed, both leaves included, and the slowest cable's rate: 0 if one is unknown."""

    switches: tuple[str, ...]
    gbyte_s: float


class Switches:
    def __init__(self, t: Topology) -> None:
        self.neighbours: dict[str, dict[str, float]] = defaultdict(dict)
        for cable in t.fabric.cables if t.fabric else ():
            rate = (cable.rate_gbit_s or 0) / 8
            self.neighbours[cable.a][cable.b] = self.neighbours[cable.b][cable.a] = rate
        self._searched: OrderedDict[str, dict[str, tuple[str, float]]] = OrderedDict()

    def cross(self, start: str, end: str) -> SwitchPath | None:
        """By the fewest hops and, of equally short routes, the widest."""
        if start == end:
            return SwitchPath((start,), math.inf)
        reached = self.reach(start)
        if end not in reached:
            return None
        switches = [end]
        while switches[-1] != start:
            switches.append(reached[switches[-1]][0])
        return SwitchPath(tuple(reversed(switches)), reached[end][1])

    def reach(self, start: str) -> dict[str, tuple[str, float]]:
        """For each switch that can be reached, the one before it and the width of the route."""
        if start not in self._searched:
            if len(self._searched) >= _MOST_SEARCHES:
                self._searched.popitem(last=False)
            reached = frontier = {start: (start, math.inf)}
            while frontier:
                following: dict[str, tuple[str, float]] = {}
                for switch, (_, width) in frontier.items():
                    for neighbour, rate in self.neighbours[switch].items():
                        if neighbour not in reached and min(width, rate) > following.get(neighbour, ("", -1))[1]:
                            following[neighbour] = switch, min(width, rate)
                reached, frontier = reached | following, following
            self._searched[start] = reached
        return self._searched[start]
