"""Routes inside a host, worked out once for each layout."""

import math
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from topology.model.layout import Layout, Link
from topology.model.link_types import gpu_link_types, link_type, switch_types, vendor_link_types
from topology.model.vendor_table import known_vendors
from topology.routing.route_kinds import vendor_route_kind
from topology.routing.search import Reached, nodes_to, search

_RECENT_WIRINGS = 32


class Route(NamedTuple):
    """The way between two nodes of one host.

    Attributes:
        kind: One of `route_kinds()`, or None where the evidence shows no way.
        nodes: The nodes passed, both ends included.
        links: The links between those nodes.
        floor_gbyte_s: The slowest known rate on the way. Infinite if none is known.
        latency_us: The sum of the links' latencies.
        needs: The assumptions that would supply the unknown rates.
    """

    kind: str | None
    nodes: tuple[str, ...]
    links: tuple[Link, ...]
    floor_gbyte_s: float
    latency_us: float
    needs: tuple[str, ...]

    @property
    def bandwidth_gbyte_s(self) -> float | None:
        """The rate of the slowest link, or None if a rate that could be lower is unknown."""
        if self.needs or self.floor_gbyte_s == math.inf:
            return None
        return self.floor_gbyte_s

    def backwards(self) -> "Route":
        """The same route from its other end."""
        return self._replace(nodes=self.nodes[::-1], links=self.links[::-1])


NO_ROUTE = Route(None, (), (), math.inf, 0.0, ())


class _Scope(NamedTuple):
    """The part of a host's graph that one search keeps to: the kinds of link it uses, and of node it crosses."""

    links: frozenset[str]
    crosses: frozenset[str]


def _scopes(relay: bool) -> list[_Scope]:
    """From the best to the worst. A route keeps to the first scope in which it reaches its end."""
    scopes = []
    for own in vendor_link_types():
        crosses = set()
        if own.switch:
            crosses.add(own.switch.kind)
        if own.relays:
            crosses.add("gpu")
        scopes.append(_Scope(frozenset({own.kind}), frozenset(crosses)))

    pcie = frozenset({"pcie", "internal"})
    any_link = pcie | {"smp"} | {own.kind for own in vendor_link_types()}
    below_bridges = frozenset({"card", "pcie_switch"})
    scopes += [
        _Scope(pcie, below_bridges),
        _Scope(pcie, below_bridges | {"host_bridge"}),
        _Scope(any_link, below_bridges | {"host_bridge", "cpu"}),
        _Scope(any_link, below_bridges | {"host_bridge", "cpu", "pcie_unknown"}),
    ]
    if not relay:
        return scopes
    relayed_by_software = {own.kind for own in gpu_link_types() if not own.relays}
    relays = {"gpu", *switch_types()}
    return [_Scope(scope.links | relayed_by_software, scope.crosses | relays) for scope in scopes]


@lru_cache(maxsize=64)
def _scopes_with(link_kinds: frozenset[str], relay: bool, _vendors: object) -> list[_Scope]:
    """The scopes that have one of these kinds of link. Most are of other vendors' links than a host's."""
    return [scope for scope in _scopes(relay) if scope.links & link_kinds]


@lru_cache(maxsize=_RECENT_WIRINGS)
def _routes_of_wiring(*_wiring: object) -> dict[tuple[str, str, bool], Route]:
    """The routes found so far. Layouts often differ in nothing that bears on them, such as their CPU or memory."""
    return {}


def needs_of(link: Link) -> list[str]:
    """The assumptions that would give a link its rate."""
    if not link.unrated:
        return []
    if link.kind == "pcie":
        unknown = [key for key in ("pcie_gen", "pcie_width") if getattr(link, key) is None]
        return unknown or ["pcie_gen"]
    if link.kind == "net":
        return ["nic_gbit_s"]
    return [link_type(link.kind).assumption]


def _width_gbyte_s(link: Link) -> float:
    """A link's rate as a search compares it: 0 if it is unknown, and infinite if it never bounds a route."""
    if link.unrated:
        return 0
    return link.bandwidth_gbyte_s or math.inf


class Routes:
    """The routes of one layout. Get it with `layout.derive(Routes)`, so that alike hosts share the work."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._neighbours: dict[str, list[tuple[str, Link]]] = defaultdict(list)
        for link in layout.links:
            if not self._hides_rated_pcie(link):
                self._neighbours[link.a].append((link.b, link))
                self._neighbours[link.b].append((link.a, link))
        present = frozenset(link.kind for link in layout.links) | {"pcie"}
        self._scopes = {relay: _scopes_with(present, relay, known_vendors()) for relay in (False, True)}
        self._searched: dict[tuple[str, _Scope], dict[str, Reached]] = {}
        unseen = tuple(gpu.id for gpu in layout.gpus if not gpu.peers_known)
        self._found = _routes_of_wiring(layout.links, tuple(layout.kinds.items()), unseen, known_vendors())

    def between(self, a: str, b: str, relay: bool = False) -> Route:
        """The best route from `a` to `b`. With `relay`, GPUs on the way pass the data on over any of their links."""
        if (a, b, relay) not in self._found:
            self._found[a, b, relay] = self._route(a, b, relay)
        return self._found[a, b, relay]

    def _hides_rated_pcie(self, link: Link) -> bool:
        """Whether this is a link to the CPU of unknown rate (AMD's xGMI), beside a PCIe link of known rate."""
        found = link_type(link.kind)
        if not link.unrated or not found.route_kind or found.same_to_cpu:
            return False
        uplink = self._layout.uplinks.get(link.a)
        return self._layout.kinds[link.b] == "cpu" and uplink is not None and not uplink.unrated

    def _route(self, a: str, b: str, relay: bool) -> Route:
        for scope in self._scopes[relay]:
            reached = self._search(a, scope)
            if b in reached:
                nodes = nodes_to(b, reached)
                links = tuple(self._widest_link(start, end, scope) for start, end in pairwise(nodes))
                return self._describe(nodes, links)
        return NO_ROUTE

    def _search(self, start: str, scope: _Scope) -> dict[str, Reached]:
        def edges_from(node: str) -> Iterator[tuple[str, float]]:
            if node == start or self._layout.kinds[node] in scope.crosses:
                for neighbour, link in self._neighbours[node]:
                    if link.kind in scope.links:
                        yield neighbour, _width_gbyte_s(link)

        if (start, scope) not in self._searched:
            self._searched[start, scope] = search(start, edges_from)
        return self._searched[start, scope]

    def _widest_link(self, start: str, end: str, scope: _Scope) -> Link:
        """Two nodes can have links of two kinds, as a GPU has PCIe and C2C to its CPU."""
        links = [link for neighbour, link in self._neighbours[start] if neighbour == end and link.kind in scope.links]
        return max(links, key=_width_gbyte_s)

    def _describe(self, nodes: tuple[str, ...], links: tuple[Link, ...]) -> Route:
        kind = self._kind(nodes, links)
        if kind is None:
            return NO_ROUTE
        needs = []
        for link in links:
            needs += needs_of(link)
        return Route(
            kind=kind,
            nodes=nodes,
            links=links,
            floor_gbyte_s=min((link.bandwidth_gbyte_s or math.inf for link in links), default=math.inf),
            latency_us=round(sum(link.latency_us or 0 for link in links), 3),
            needs=tuple(dict.fromkeys(needs)),
        )

    def _kind(self, nodes: tuple[str, ...], links: tuple[Link, ...]) -> str | None:
        """What `nvidia-smi topo -m` would print."""
        if not links:
            return "X"
        kinds = [self._layout.kinds[node] for node in nodes]
        crossed = kinds[1:-1]
        vendors_kind = vendor_route_kind(links)
        if vendors_kind and "cpu" not in crossed:
            return vendors_kind
        if "pcie_unknown" in crossed:
            if self._may_have_unseen_links(nodes[0]) and self._may_have_unseen_links(nodes[-1]):
                return None
            return "PCIE"
        if any(link.kind == "smp" for link in links):
            return "SYS"
        if "cpu" in crossed:
            # Where the evidence shows no host bridges, it cannot tell PHB from NODE.
            cpu = kinds.index("cpu", 1)
            return "PCIE" if "pcie" in (links[cpu - 1].kind, links[cpu].kind) else "NODE"
        if "host_bridge" in kinds or "cpu" in kinds:
            return "PHB"
        return "PXB" if crossed.count("pcie_switch") > 1 else "PIX"

    def _may_have_unseen_links(self, node: str) -> bool:
        gpu = self._layout.gpu_by_id.get(node)
        return gpu is not None and not gpu.peers_known
