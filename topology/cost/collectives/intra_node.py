"""What the members of a group on one host can send to each other, and to the network."""

from collections.abc import Sequence
from itertools import combinations, permutations
from typing import NamedTuple

from topology.cost.collectives.host_resources import link_resource, resources_between_gpus, resources_to_network
from topology.cost.collectives.loads import Limit, Loads, Resource, add, together
from topology.model.layout import Layout, Link
from topology.model.link_types import link_type
from topology.model.names import natural_order
from topology.model.remedies import missing_figure
from topology.routing.host_routes import Route, Routes
from topology.routing.measured import Reading
from topology.routing.network import Leg
from topology.routing.nics import NicChoice
from topology.routing.paths import no_known_route, warn_of_hidden_links
from topology.routing.route_kinds import link_type_of_route, over_gpu_links
from topology.vendors import vendor_named

_MOST_REMEMBERED_LOADS = 200_000  # about 40 MB


class HostMembers(NamedTuple):
    """A group's members on one host.

    Attributes:
        gpus: Their GPUs, in the group's order. A GPU appears once for each of its partitions in the group.
        in_domain: Whether an NVLink domain joins them to members on other hosts.
        networked: Whether the group has members that only the network reaches.
        border: The GPUs whose next member in the group is across the network.
    """

    gpus: tuple[str, ...]
    in_domain: bool = False
    networked: bool = False
    border: tuple[str, ...] = ()


class NicRate(NamedTuple):
    """A NIC in use, and the rate of its cable if that is known."""

    nic: str
    gbyte_s: float | None


class IntraNodeRates(NamedTuple):
    """How fast a group's members on one host can send, in each pattern of traffic.

    Attributes:
        medium: What joins them: "alone", "switch", "direct" (the GPUs' own links) or "pcie".
        nvls: Whether their switch can add up their data.
        nics: The NICs that belong to them.
        ring: Each GPU's rate around a ring, in the order that suits the links.
        spread: Each GPU's rate when it sends to all the others.
        next: Each GPU's rate to the next member in the group's order.
        egress: The rate of all of them together to the network.
        border: Each border GPU's rate to the network.
        timed: Whether `ring`, `spread` and `next` follow from measurements.
        network_reading: Where `egress` and `border` do, the reading of the slowest outlet.
    """

    medium: str
    nvls: bool
    nics: tuple[str, ...]
    ring: Limit
    spread: Limit
    next: Limit
    egress: Limit
    border: Limit
    timed: bool = False
    network_reading: Reading | None = None


class _PeerLoads(NamedTuple):
    """The loads of the traffic among a host's members. The fields are those of `IntraNodeRates`."""

    medium: str
    ring: Loads
    spread: Loads
    next: Loads


class _NetworkLoads(NamedTuple):
    """The loads of the traffic that leaves a host. The fields are those of `IntraNodeRates`."""

    nics: tuple[str, ...]
    egress: Loads
    border: Loads


class IntraNodeModel:
    """One layout's rates, which all of its hosts share. Get it with `layout.derive(IntraNodeModel)`."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._routes = layout.derive(Routes)
        self._direct_links: dict[frozenset[str], Link] = {}
        for link in layout.links:
            if link_type(link.kind).joins_gpus and layout.kinds[link.b] == "gpu":
                self._direct_links[frozenset((link.a, link.b))] = link
        self._known_peer_loads: dict[HostMembers, _PeerLoads] = {}
        self._known_flows: dict[tuple[str, ...], list[Resource]] = {}
        self._known_rates: dict[object, list[IntraNodeRates]] = {}
        self._known_groups = 0

    def at_once(self, groups: tuple[HostMembers, ...], nics: tuple[NicRate, ...]) -> list[IntraNodeRates]:
        """The rates of each group's members on one host, while all groups run. `nics` are the host's NICs in use."""
        if (groups, nics) not in self._known_rates:
            self._forget_if_full(len(groups))
            self._known_rates[groups, nics] = self._rates(groups, dict(nics))
        return self._known_rates[groups, nics]

    def _forget_if_full(self, new_groups: int) -> None:
        """A search can try millions of orders of one host's GPUs. Each takes a few kB, and more on a large mesh."""
        self._known_groups += new_groups
        if self._known_groups * len(self._layout.links) > _MOST_REMEMBERED_LOADS:
            self._known_rates, self._known_peer_loads, self._known_groups = {}, {}, new_groups

    def _rates(self, groups: Sequence[HostMembers], cables: dict[str, float | None]) -> list[IntraNodeRates]:
        inside: list[_PeerLoads] = []
        outside: list[_NetworkLoads] = []
        for members in groups:
            if members not in self._known_peer_loads:
                self._known_peer_loads[members] = self._peer_loads(members)
            inside.append(self._known_peer_loads[members])
            outside.append(self._network_loads(members, cables))

        ring = together([loads.ring for loads in inside])
        spread = together([loads.spread for loads in inside])
        to_next = together([loads.next for loads in inside])
        egress = together([loads.egress for loads in outside])
        border = together([loads.border for loads in outside])
        return [
            IntraNodeRates(
                medium=inside[n].medium,
                nvls=inside[n].medium == "switch" and self._switch_reduces(members.gpus),
                nics=outside[n].nics,
                ring=ring[n],
                spread=spread[n],
                next=to_next[n],
                egress=egress[n],
                border=border[n],
            )
            for n, members in enumerate(groups)
        ]

    def _switch_reduces(self, gpu_ids: Sequence[str]) -> bool:
        gpus = [self._layout.gpu_by_id[gpu] for gpu in gpu_ids]
        return all(vendor_named(gpu.vendor).switch_reduces(gpu.arch) for gpu in gpus)

    def _peer_loads(self, members: HostMembers) -> _PeerLoads:
        gpus = members.gpus
        if len(gpus) == 1 and not members.in_domain:
            return _PeerLoads("alone", {}, {}, {})
        if self._share_a_switch(gpus):
            # Whatever the pattern, each GPU sends everything up its own links to the switch.
            to_switch: Loads = {}
            add(to_switch, [link_resource(self._layout.switch_links[gpu], gpu) for gpu in gpus])
            return _PeerLoads("switch", to_switch, to_switch, to_switch)

        spread: Loads = {}
        for a, b in permutations(gpus, 2):
            add(spread, self.flow(a, b, gpus), 1 / (len(gpus) - 1))

        neighbours = _around(gpus)
        if members.networked:
            neighbours.pop()  # the last member's next one is on another host
        to_next: Loads = {}
        for a, b in neighbours:
            add(to_next, self.flow(a, b, gpus))

        warn_of_hidden_links(self._layout, gpus)
        medium, ring = self._ring(gpus)
        return _PeerLoads(medium, ring, spread, to_next)

    def _share_a_switch(self, gpus: Sequence[str]) -> bool:
        """Whether these are different GPUs that are all linked to one switch, and not to each other as two dies are."""
        links = self._layout.switch_links
        if len(set(gpus)) < len(gpus) or any(gpu not in links for gpu in gpus):
            return False
        if len(gpus) > 1 and self._direct_links and len(self._meshes(gpus)) == 1:
            return False
        return len({links[gpu].b for gpu in gpus}) == 1

    def _ring(self, gpus: Sequence[str]) -> tuple[str, Loads]:
        """The medium and the loads of a ring through GPUs that share no switch."""
        meshes = self._meshes(gpus)
        if len(meshes) == 1 and len(set(gpus)) > 1:
            return "direct", self._rings_over_mesh(meshes[0])
        order = []
        for mesh in meshes:
            for gpu in mesh:
                order += [gpu] * gpus.count(gpu)
        ring: Loads = {}
        for a, b in _around(order):
            add(ring, self.flow(a, b, gpus))
        return "direct" if self._avoids_pcie(order) else "pcie", ring

    def _avoids_pcie(self, ring: Sequence[str]) -> bool:
        """Whether a ring that is no single mesh still keeps off PCIe.

        Partitions with peer access talk through their GPU's memory, and links that relay reach past other GPUs.
        """
        peer_access = vendor_named(self._layout.gpu_by_id[ring[0]].vendor).partitions_have_peer_access
        for a, b in _around(ring):
            if a == b:
                if not peer_access:
                    return False
                continue
            found = link_type_of_route(self._route(a, b, ring).kind)
            if found is None or not found.joins_gpus or not (found.relays or peer_access):
                return False
        return True

    def _meshes(self, gpus: Sequence[str]) -> list[list[str]]:
        """The sets of these GPUs that their direct links connect, in the order of the PCIe tree."""

        def place_in_tree(gpu: str) -> list[object]:
            from_the_top = [*reversed(self._layout.ancestors(gpu)), gpu]
            return [natural_order(node) for node in from_the_top]

        ordered = sorted(set(gpus), key=place_in_tree)
        links = self._links_among(ordered)
        if not links:
            return [[gpu] for gpu in ordered]  # and networkx, which is slow to import, is not needed
        import networkx

        graph: networkx.Graph[str] = networkx.Graph()
        graph.add_nodes_from(ordered)
        graph.add_edges_from((link.a, link.b) for link in links)
        return [sorted(mesh, key=ordered.index) for mesh in networkx.connected_components(graph)]

    def _links_among(self, gpus: Sequence[str]) -> list[Link]:
        pairs = map(frozenset, combinations(gpus, 2))
        return [self._direct_links[pair] for pair in pairs if pair in self._direct_links]

    def _rings_over_mesh(self, gpus: list[str]) -> Loads:
        """NCCL runs many rings side by side. Each crosses every cut, so together they get the narrowest one."""
        links = self._links_among(gpus)
        resources = []
        for link in links:
            resources += [link_resource(link, link.a), link_resource(link, link.b)]
        cut_gbyte_s = _narrowest_cut(gpus, links)
        return {resource: resource.gbyte_s / cut_gbyte_s for resource in resources}

    def _route(self, a: str, b: str, members: Sequence[str]) -> Route:
        """Where the links do not relay by themselves, only a member of the group can pass data on."""
        route = self._routes.between(a, b)
        if route.kind is None:
            raise no_known_route(a, b, self._layout.vendors)
        if over_gpu_links(route.kind):
            return route
        relayed = self._routes.between(a, b, relay=True)
        if over_gpu_links(relayed.kind) and set(relayed.nodes) <= set(members):
            return relayed
        return route

    def flow(self, a: str, b: str, members: Sequence[str]) -> list[Resource]:
        """What a flow from one GPU to another uses, in a group of these members."""
        route = self._route(a, b, members)
        if route.nodes not in self._known_flows:
            self._known_flows[route.nodes] = resources_between_gpus(self._layout, route)
        return self._known_flows[route.nodes]

    def _network_loads(self, members: HostMembers, cables: dict[str, float | None]) -> _NetworkLoads:
        if not members.networked:
            return _NetworkLoads((), {}, {})
        if not cables:
            raise missing_figure("the way from this host to the network", ["nic_gbit_s"])
        assignment = self._layout.derive(NicChoice).assignment(tuple(cables))
        feeders = assignment.feeders(members.gpus)
        egress: Loads = {}
        self._stripe(egress, feeders, cables)
        border: Loads = {}
        for gpu in members.border:
            self._stripe(border, assignment.feeders([gpu]), cables)
        return _NetworkLoads(tuple(feeders), egress, border)

    def _stripe(self, loads: Loads, feeders: dict[str, str], cables: dict[str, float | None]) -> None:
        """NCCL spreads its channels evenly over the members' NICs, each fed by the member nearest to it."""
        for nic, gpu in feeders.items():
            leg = Leg(None, self._routes.between(gpu, nic))
            add(loads, resources_to_network(leg, self._layout.port(nic), cables[nic]), 1 / len(feeders))


def _around(members: Sequence[str]) -> list[tuple[str, str]]:
    """Each member with the next one, and the last with the first."""
    return list(zip(members, (*members[1:], members[0])))


def _narrowest_cut(gpus: list[str], links: list[Link]) -> float:
    """The least GB/s between any two parts that the GPUs can be split into."""
    import networkx

    graph: networkx.Graph[str] = networkx.Graph()
    graph.add_nodes_from(gpus)
    graph.add_weighted_edges_from((link.a, link.b, link.bandwidth_gbyte_s or 0) for link in links)
    gbyte_s, _ = networkx.stoer_wagner(graph)
    return float(gbyte_s)
