"""The one search for routes, inside a host and between switches: the fewest hops and, of those, the widest."""

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple


class Reached(NamedTuple):
    """How a search came to a node: from which `previous` node, and the rate of the slowest edge on the way."""

    previous: str
    gbyte_s: float


def search(start: str, edges_from: Callable[[str], Iterable[tuple[str, float]]]) -> dict[str, Reached]:
    """The best route from `start` to every node that it can reach. Of equal routes, the first found stays.

    Args:
        start: Where all routes begin.
        edges_from: Gives each neighbour of a node with the GB/s to it. An unknown rate is 0, so that a known one
            wins. A node that routes may end at, but not cross, has no edges.
    """
    reached = {start: Reached(start, math.inf)}
    frontier = dict(reached)
    while frontier:
        following: dict[str, Reached] = {}
        for node, so_far in frontier.items():
            for neighbour, edge_gbyte_s in edges_from(node):
                if neighbour in reached:
                    continue
                gbyte_s = min(so_far.gbyte_s, edge_gbyte_s)
                if neighbour not in following or gbyte_s > following[neighbour].gbyte_s:
                    following[neighbour] = Reached(node, gbyte_s)
        reached.update(following)
        frontier = following
    return reached


def nodes_to(end: str, reached: dict[str, Reached]) -> tuple[str, ...]:
    """The nodes of the route that a search found to `end`, with both ends."""
    nodes = [end]
    while reached[nodes[-1]].previous != nodes[-1]:
        nodes.append(reached[nodes[-1]].previous)
    return tuple(reversed(nodes))
