"""Routes inside a host, worked out once for each layout."""

import math
from collections import defaultdict
from typing import NamedTuple

from topology.model.layout import Layout, Link

KINDS = ("X", "NV", "XGMI", "C2C", "PIX", "PXB", "PHB", "NODE", "SYS", "PCIE", "NET")
"""From the nearest to the farthest. PCIE, which could be any of five, counts as the worst of them."""

_PCIE = frozenset(("pcie", "internal"))
_BELOW_CPU = frozenset(("card", "pcie_switch"))
# A route takes the first of these that reaches its end: the links it may use, and the nodes it may cross.
_TIERS: tuple[tuple[frozenset[str], frozenset[str]], ...] = (
    (frozenset(("nvlink",)), frozenset(("nvswitch",))),
    (frozenset(("xgmi",)), frozenset(("gpu",))),
    (frozenset(("c2c",)), frozenset()),
    (_PCIE, _BELOW_CPU),
    (_PCIE, _BELOW_CPU | {"host_bridge"}),
    (_PCIE | {"smp", "c2c", "nvlink", "xgmi"}, _BELOW_CPU | {"host_bridge", "cpu"}),
    (_PCIE | {"smp", "c2c", "nvlink", "xgmi"}, _BELOW_CPU | {"host_bridge", "cpu", "pcie_unknown"}),
)


class Route(NamedTuple):
    """`nodes` includes both ends. `floor_gbyte_s` is the slowest known rate, and infinite with none."""

    kind: str | None
    nodes: tuple[str, ...]
    links: tuple[Link, ...]
    floor_gbyte_s: float
    latency_us: float
    needs: tuple[str, ...]

    @property
    def bandwidth_gbyte_s(self) -> float | None:
        return None if self.needs or self.floor_gbyte_s == math.inf else self.floor_gbyte_s


NO_ROUTE = Route(None, (), (), math.inf, 0.0, ())


def distance(kind: str | None) -> int:
    """Lower is nearer."""
    return len(KINDS) if kind is None else KINDS.index(kind.rstrip("0123456789"))


def needs_of(link: Link) -> list[str]:
    """The assumptions that would give a link its rate."""
    if not link.unrated:
        return []
    if link.kind == "pcie":
        return [key for key in ("pcie_gen", "pcie_width") if getattr(link, key) is None] or ["pcie_gen"]
    return ["gpu"] if link.kind == "c2c" else [f"{link.kind}_gbyte_s"]


class Routes:
    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._neighbours: dict[str, list[tuple[str, Link]]] = defaultdict(list)
        for link in layout.links:
            # A link to the CPU whose rate is unknown (AMD's xGMI) would only hide PCIe's known one.
            if not (link.unrated and link.kind in ("xgmi", "c2c") and self._beside_rated_pcie(link)):
                self._neighbours[link.a].append((link.b, link))
                self._neighbours[link.b].append((link.a, link))
        self._searched: dict[tuple[str, int, bool], dict[str, tuple[Link, ...]]] = {}
        self._found: dict[tuple[str, str, bool], Route] = {}

    def _beside_rated_pcie(self, link: Link) -> bool:
        uplink = self._layout.uplinks.get(link.a)
        return self._layout.kinds[link.b] == "cpu" and uplink is not None and not uplink.unrated

    def between(self, a: str, b: str, relay: bool = False) -> Route:
        if (a, b, relay) not in self._found:
            self._found[a, b, relay] = self._route(a, b, relay)
        return self._found[a, b, relay]

    def _route(self, a: str, b: str, relay: bool) -> Route:
        for tier in range(len(_TIERS)):
            if (a, tier, relay) not in self._searched:
                self._searched[a, tier, relay] = self._search(a, tier, relay)
            if (links := self._searched[a, tier, relay].get(b)) is not None:
                return self.describe(a, links)
        return NO_ROUTE

    def _search(self, start: str, tier: int, relay: bool) -> dict[str, tuple[Link, ...]]:
        """Breadth first, so by fewest hops; of equally short routes, the widest."""
        usable, crossable = _TIERS[tier]
        if relay:
            usable, crossable = usable | {"nvlink"}, crossable | {"gpu", "nvswitch"}
        reached: dict[str, tuple[Link, ...]] = {start: ()}
        frontier = {start: math.inf}
        while frontier:
            following: dict[str, float] = {}
            for node, width in frontier.items():
                for neighbour, link in self._neighbours[node]:
                    narrowed = 0 if link.unrated else min(width, link.bandwidth_gbyte_s or math.inf)
                    if link.kind in usable and (
                        neighbour not in reached or narrowed > following.get(neighbour, math.inf)
                    ):
                        reached[neighbour], following[neighbour] = (*reached[node], link), narrowed
            frontier = {node: width for node, width in following.items() if self._layout.kinds[node] in crossable}
        return reached

    def describe(self, start: str, links: tuple[Link, ...]) -> Route:
        nodes = [start]
        for link in links:
            nodes.append(link.b if link.a == nodes[-1] else link.a)
        kind = self._kind(nodes, links)
        if kind is None:
            return NO_ROUTE
        return Route(
            kind,
            tuple(nodes),
            links,
            min((link.bandwidth_gbyte_s or math.inf for link in links), default=math.inf),
            round(sum(link.latency_us or 0 for link in links), 3),
            tuple(dict.fromkeys(key for link in links for key in needs_of(link))),
        )

    def _kind(self, nodes: list[str], links: tuple[Link, ...]) -> str | None:
        """What nvidia-smi would print."""
        used = {link.kind for link in links}
        kinds = [self._layout.kinds[node] for node in nodes]
        crossed = kinds[1:-1]
        if not links:
            return "X"
        if used == {"nvlink"} and "cpu" not in crossed:
            return f"NV{min(link.count or 1 for link in links)}"
        if used in ({"xgmi"}, {"c2c"}) and "cpu" not in crossed:
            return links[0].kind.upper()
        if "pcie_unknown" in crossed:
            ends = (self._layout.gpu_by_id.get(end) for end in (nodes[0], nodes[-1]))
            return None if all(gpu and not gpu.peers_known for gpu in ends) else "PCIE"
        if "smp" in used:
            return "SYS"
        if "cpu" in crossed:
            # Where the evidence shows no host bridges, it cannot tell PHB from NODE.
            at = kinds.index("cpu", 1)
            return "PCIE" if "pcie" in (links[at - 1].kind, links[at].kind) else "NODE"
        if "host_bridge" in kinds or "cpu" in kinds:
            return "PHB"
        return "PXB" if crossed.count("pcie_switch") > 1 else "PIX"
