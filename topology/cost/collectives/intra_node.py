"""What the members of a group on one host can send to each other, and to the network."""

from collections.abc import Iterator, Sequence
from itertools import combinations, permutations
from typing import NamedTuple

from topology.cost.collectives.loads import Limit, Loads, Resource, add, together
from topology.model.layout import Layout, Link
from topology.model.names import natural_order
from topology.model.remedies import missing_figure
from topology.routing.host_routes import Route, Routes, needs_of
from topology.routing.nics import NicChoice
from topology.routing.paths import Path, require_bandwidth, warn_of_hidden_links

# A root complex forwards about this many PCIe links' worth between its ports: in aiconfigurator's sweeps of
# RTX PRO 6000s, four GPUs on one socket each get two thirds of what two GPUs get.
_LINKS_THROUGH_A_CPU = 2.6
# What is left of a PCIe link for traffic that is copied through host memory: GPUs without peer access, or a NIC
# beyond the GPU's host bridge, where NCCL turns GPUDirect off. An estimate; no published sweep isolates it.
_STAGED_SHARE = 0.6
_FIRST_WITH_NVLS = 90  # compute capability


class HostMembers(NamedTuple):
    """A group's members on one host, in the group's order.

    `in_domain` says that NVLink joins them to members on other hosts. `border` are those whose neighbour in
    the group is across the network, in a group that is `networked`.
    """

    gpus: tuple[str, ...]
    in_domain: bool = False
    networked: bool = False
    border: tuple[str, ...] = ()


class IntraNodeRates(NamedTuple):
    """Rates for each GPU: around a `ring`, `spread` over all peers, and to its `next` alone.

    `egress` is what the part as a whole can send through `nics`, and `border` what each border GPU can.
    """

    medium: str
    nvls: bool
    nics: tuple[str, ...]
    ring: Limit
    spread: Limit
    next: Limit
    egress: Limit
    border: Limit


class IntraNodeModel:
    """One layout's answers, which all of its hosts share."""

    def __init__(self, layout: Layout) -> None:
        self._layout, self._routes, self._choice = layout, layout.derive(Routes), layout.derive(NicChoice)
        self._direct = {
            frozenset((link.a, link.b)): link
            for link in layout.links
            if link.kind in ("nvlink", "xgmi") and layout.kinds[link.b] == "gpu"
        }
        self._refused = set(map(frozenset, layout.no_peer_access))
        self._patterns: dict[HostMembers, tuple[str, Loads, Loads, Loads]] = {}
        self._flows: dict[tuple[str, ...], list[Resource]] = {}
        self._known: dict[object, list[IntraNodeRates]] = {}

    def at_once(
        self, parts: tuple[HostMembers, ...], nics: tuple[tuple[str, float | None], ...]
    ) -> list[IntraNodeRates]:
        """`nics` are the working NICs that are plugged in, each with the rate of its cable."""
        if (parts, nics) not in self._known:
            traffic = [self._traffic(part, dict(nics)) for part in parts]
            limits = zip(*(together(patterns) for patterns in zip(*(loads for _, loads in traffic))))
            self._known[parts, nics] = [IntraNodeRates(*about, *found) for (about, _), found in zip(traffic, limits)]
        return self._known[parts, nics]

    def _traffic(
        self, part: HostMembers, cables: dict[str, float | None]
    ) -> tuple[tuple[str, bool, tuple[str, ...]], tuple[Loads, ...]]:
        if part not in self._patterns:
            self._patterns[part] = self._among(part)
        medium, *among = self._patterns[part]
        gpus = (self._layout.gpu_by_id[gpu] for gpu in part.gpus)
        nvls = medium == "switch" and all(int((gpu.arch or "sm_0")[3:]) >= _FIRST_WITH_NVLS for gpu in gpus)
        egress: Loads = {}
        border: Loads = {}
        nics = self._send_out(egress, part.gpus, cables) if part.networked else ()
        for gpu in part.border:
            self._send_out(border, (gpu,), cables)
        return (medium, nvls, nics), (*among, egress, border)

    def _among(self, part: HostMembers) -> tuple[str, Loads, Loads, Loads]:
        gpus, switched = part.gpus, self._layout.switch_links
        ring: Loads = {}
        if len(gpus) == 1 and not part.in_domain:
            return "alone", ring, ring, ring
        switches = {switched[gpu].b if gpu in switched else None for gpu in gpus}
        if len(switches) == 1 and None not in switches and len(set(gpus)) == len(gpus):
            add(ring, (self._resource(switched[gpu], gpu) for gpu in gpus))
            return "switch", ring, ring, ring
        spread: Loads = {}
        following: Loads = {}
        for a, b in permutations(gpus, 2):
            add(spread, self._flow(a, b, gpus), 1 / (len(gpus) - 1))
        for a, b in list(_around(gpus))[: len(gpus) - part.networked]:
            add(following, self._flow(a, b, gpus))
        warn_of_hidden_links(self._layout, gpus)
        islands = self._islands(gpus)
        if len(islands) == 1 and len(set(gpus)) > 1:
            return "direct", self._rings_over_mesh(islands[0]), spread, following
        order = [gpu for island in islands for gpu in island for _ in range(gpus.count(gpu))]
        for a, b in _around(order):
            add(ring, self._flow(a, b, gpus))
        all_fast = all(self._is_fast(self._route(a, b, gpus)) for a, b in _around(order) if a != b)
        return (
            "direct" if all_fast and self._layout.gpu_by_id[gpus[0]].vendor == "amd" else "pcie",
            ring,
            spread,
            following,
        )

    def _islands(self, gpus: Sequence[str]) -> list[list[str]]:
        """The members that their own links connect, in the order of the PCIe tree."""

        def place(gpu: str) -> list[object]:
            return [natural_order(node) for node in (*reversed(self._layout.ancestors(gpu)), gpu)]

        islands: list[list[str]] = []
        for gpu in sorted(set(gpus), key=place):
            linked = [island for island in islands if any(frozenset((gpu, other)) in self._direct for other in island)]
            if not linked:
                islands.append([])
            for island in linked[1:]:
                linked[0] += island
                islands.remove(island)
            (linked or islands[-1:])[0].append(gpu)
        return islands

    def _rings_over_mesh(self, gpus: list[str]) -> Loads:
        """NCCL runs many rings side by side. Each crosses every cut, so together they get the narrowest one."""
        links = [self._direct[pair] for pair in map(frozenset, combinations(gpus, 2)) if pair in self._direct]
        resources = [self._resource(link, end) for link in links for end in (link.a, link.b)]
        cut = _narrowest_cut(gpus, links)
        return {resource: resource.gbyte_s / cut for resource in resources}

    def _resource(self, link: Link, start: str) -> Resource:
        if link.bandwidth_gbyte_s is None:
            raise missing_figure(f"the rate of the {link.kind} link from {link.a} to {link.b}", needs_of(link))
        return Resource(f"{link.kind} {start} -> {link.b if start == link.a else link.a}", link.bandwidth_gbyte_s)

    def _along(self, route: Route) -> list[Resource]:
        bounding = (step for step in zip(route.links, route.nodes) if step[0].bandwidth_gbyte_s or step[0].unrated)
        return [self._resource(link, start) for link, start in bounding]

    @staticmethod
    def _is_fast(route: Route) -> bool:
        return (route.kind or "").startswith(("NV", "XGMI"))

    def _route(self, a: str, b: str, members: Sequence[str]) -> Route:
        """Only a member of the group relays over NVLink."""
        route = self._routes.between(a, b)
        if route.kind is None:
            require_bandwidth(Path(None, None, None), a, b)
        relayed = route if self._is_fast(route) else self._routes.between(a, b, relay=True)
        return relayed if self._is_fast(relayed) and set(relayed.nodes) <= set(members) else route

    def _flow(self, a: str, b: str, members: Sequence[str]) -> list[Resource]:
        route = self._route(a, b, members)
        if route.nodes not in self._flows:
            self._flows[route.nodes] = self._resources_of(a, b, route)
        return self._flows[route.nodes]

    def _resources_of(self, a: str, b: str, route: Route) -> list[Resource]:
        gpu = self._layout.gpu_by_id[a]
        if a == b and gpu.vendor == "amd":
            if not (gpu.peaks and gpu.peaks.memory_gbyte_s):
                raise missing_figure(f"the memory bandwidth of {a}", ["gpu"])
            return [Resource(f"the memory of {a}", gpu.peaks.memory_gbyte_s / 2)]  # read once, written once
        if self._is_fast(route):
            return self._along(route)
        staged = a == b or frozenset((a, b)) in self._refused  # MIG slices never have peer access
        if staged and route.kind in ("X", "PIX", "PXB", "PHB"):
            top = self._layout.ancestors(a)[-1]
            resources = self._along(self._routes.between(a, top)) + self._along(self._routes.between(top, b))
            cpus = [top]
        else:
            resources = self._along(route)
            cpus = [node for node in route.nodes if self._layout.kinds[node] == "cpu"][:1]
        slot = min(resource.gbyte_s for resource in resources)
        widest = max(uplink.bandwidth_gbyte_s or 0 for uplink in self._layout.uplinks.values())
        resources += (Resource(f"the root complex of {cpu}", _LINKS_THROUGH_A_CPU * max(widest, slot)) for cpu in cpus)
        return resources + [Resource(f"the copy of {a}'s data through host memory", _STAGED_SHARE * slot)] * staged

    def _send_out(self, loads: Loads, gpus: Sequence[str], cables: dict[str, float | None]) -> tuple[str, ...]:
        """NCCL spreads its channels evenly over the members' NICs, each fed by the member nearest to it."""
        if not cables:
            raise missing_figure("the way from this host to the network", ["nic_gbit_s"])
        owned = self._choice.shares(tuple(cables))
        nics = tuple(sorted({nic for gpu in gpus for nic in owned[gpu]}, key=natural_order))
        for nic in nics:
            gpu = min((gpu for gpu in gpus if nic in owned[gpu]), key=lambda gpu: self._choice.remoteness(gpu, nic))
            route, rate = self._routes.between(gpu, nic), cables[nic]
            if rate is None:
                raise missing_figure(f"the rate of {nic}", ["nic_gbit_s"])
            resources = [*self._along(route), Resource(f"the NIC {nic}", rate)]
            if route.kind in ("NODE", "SYS") and route.links[0].kind == "pcie":
                resources.append(
                    Resource(f"the copy to {nic} through host memory", _STAGED_SHARE * route.floor_gbyte_s)
                )
            add(loads, resources, 1 / len(nics))
        return nics


def _around(members: Sequence[str]) -> Iterator[tuple[str, str]]:
    return zip(members, (*members[1:], members[0]))


def _narrowest_cut(gpus: list[str], links: list[Link]) -> float:
    import networkx

    graph: networkx.Graph[str] = networkx.Graph()
    graph.add_nodes_from(gpus)
    graph.add_weighted_edges_from((link.a, link.b, link.bandwidth_gbyte_s or 0) for link in links)
    return float(networkx.stoer_wagner(graph)[0])
