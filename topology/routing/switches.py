"""Routes between the switches of a fabric."""

import math
from collections import defaultdict
from functools import cached_property
from typing import NamedTuple

from topology.model.document import Topology
from topology.routing.search import Reached, nodes_to, search

_MOST_SEARCHES = 512  # kept at once, so that memory stays linear in the fabric


class SwitchPath(NamedTuple):
    """The switches passed, both leaves included, and the slowest cable's rate: 0 if one is unknown."""

    switches: tuple[str, ...]
    gbyte_s: float


class Switches:
    """A fabric's switches and the cables between them. Get it with `t.derive(Switches)`.

    Attributes:
        neighbours: For each switch, the GB/s to each switch that it is cabled to. An unknown rate is 0.
    """

    def __init__(self, t: Topology) -> None:
        self.neighbours: dict[str, dict[str, float]] = defaultdict(dict)
        for cable in t.fabric.cables if t.fabric else ():
            gbyte_s = (cable.rate_gbit_s or 0) / 8
            self.neighbours[cable.a][cable.b] = gbyte_s
            self.neighbours[cable.b][cable.a] = gbyte_s
        self._searched: dict[str, dict[str, Reached]] = {}

    def subnet(self, switch: str) -> str:
        """A name for all the switches that this one can reach. Rails that no spine joins are separate subnets."""
        return self._subnets.get(switch, switch)

    @cached_property
    def _subnets(self) -> dict[str, str]:
        if not any(self.neighbours.values()):
            return {}  # and networkx, which is slow to import, is not needed
        import networkx

        graph: networkx.Graph[str] = networkx.Graph()
        for switch, neighbours in self.neighbours.items():
            graph.add_edges_from((switch, neighbour) for neighbour in neighbours)
        subnets: dict[str, str] = {}
        for members in networkx.connected_components(graph):
            subnets.update(dict.fromkeys(members, min(members)))
        return subnets

    def cross(self, start: str, end: str) -> SwitchPath:
        """The route between two switches of one subnet."""
        if start == end:
            return SwitchPath((start,), math.inf)
        if start not in self._searched:
            if len(self._searched) >= _MOST_SEARCHES:
                oldest = next(iter(self._searched))
                del self._searched[oldest]
            self._searched[start] = search(start, lambda switch: self.neighbours[switch].items())
        reached = self._searched[start]
        return SwitchPath(nodes_to(end, reached), reached[end].gbyte_s)
