"""Single flows, each from one rank to another, as loads on the links that they share."""

from collections.abc import Sequence
from typing import NamedTuple

from topology.cost.collectives.crossing import uplinks_along
from topology.cost.collectives.groups import GroupProfile, labels_alone
from topology.cost.collectives.host_resources import link_resource
from topology.cost.collectives.intra_node import IntraNodeModel
from topology.cost.collectives.islands import island_key
from topology.cost.collectives.loads import Loads, Resource, add, together
from topology.cost.collectives.operations import Algorithm, Operation
from topology.cost.collectives.rail_changes import Transfers
from topology.model.document import Topology
from topology.model.errors import MissingFigureError
from topology.model.host import Host
from topology.model.ranks import Rank
from topology.model.remedies import missing_figure
from topology.routing.flow_rates import Direction
from topology.routing.measured import MeasuredLinks
from topology.routing.network import Network
from topology.routing.pods import Pods


class Flow(NamedTuple):
    """The loads of one byte from one rank to another, and whether it crosses the network."""

    loads: Loads
    networked: bool


class Flows:
    """Follows single flows through one document. Get it with `t.derive(Flows)`."""

    def __init__(self, t: Topology) -> None:
        self._t = t
        self._measured = t.derive(MeasuredLinks) if t.measurements else None

    def between(self, source: int, target: int) -> Flow:
        """The flow from one rank to another. Its resources have their hosts' names, so that no two are confused."""
        a, b = self._t.ranks[source], self._t.ranks[target]
        ours, theirs = self._t.host(a.host), self._t.host(b.host)
        if ours is theirs:
            return Flow(self._inside(ours, a.gpu, b.gpu), networked=False)
        if island_key(ours, [a.gpu]) == island_key(theirs, [b.gpu]):
            return Flow(self._over_domain(a, b), networked=False)
        return Flow(self._through_timed_outlets(a, b) or self._through_nics(a, b), networked=True)

    def _inside(self, host: Host, a: str, b: str) -> Loads:
        reading = self._measured.between(host, a, b) if self._measured else None
        resources = [Resource(f"{a} to {b}, as measured", reading.steady_gbyte_s)] if reading else []
        try:
            resources += host.layout.derive(IntraNodeModel).flow(a, b, (a, b))
        except MissingFigureError as error:
            if not reading:
                raise MissingFigureError(f"{host.name}: {error}") from None
        return {_on(host.name, resource): 1.0 for resource in resources}

    def _over_domain(self, a: Rank, b: Rank) -> Loads:
        up, down = (self._t.host(rank.host).layout.switch_links[rank.gpu] for rank in (a, b))
        return {_on(a.host, link_resource(up, a.gpu)): 1.0, _on(b.host, link_resource(down, down.b)): 1.0}

    def _through_nics(self, a: Rank, b: Rank) -> Loads:
        for rank in (a, b):
            if not self._t.derive(Network).has_nic(self._t.host(rank.host), rank.gpu):
                raise missing_figure(f"the way from {rank.host} to the network", ["nic_gbit_s"])
            if not self._t.derive(Network).options(self._t.host(rank.host), rank.gpu).nics:
                raise MissingFigureError(f"the fabric does not show where {rank.host} is plugged in")
        loads: Loads = {}
        self._t.derive(Transfers).add_flow(loads, a, b)
        return loads

    def _through_timed_outlets(self, a: Rank, b: Rank) -> Loads | None:
        first, last = self._timed_outlet(a, "send"), self._timed_outlet(b, "receive")
        if not first or not last:
            return None
        loads: Loads = {first: 1.0, last: 1.0}
        pods = self._t.derive(Pods)
        start, end = (pods.ancestry(self._t.host(rank.host)) for rank in (a, b))
        if start and end:
            add(loads, uplinks_along(pods.between(start[0], end[0])))
        return loads

    def _timed_outlet(self, rank: Rank, direction: Direction) -> Resource | None:
        if not self._measured:
            return None
        outlet = self._measured.outlet(self._t.host(rank.host), rank.gpu)
        reading = self._measured.through(outlet, direction)
        if not reading:
            return None
        name = f"{'+'.join(outlet.nics) or 'the way to the network'} ({direction}), as measured"
        return _on(rank.host, Resource(name, reading.steady_gbyte_s))


def _on(host: str, resource: Resource) -> Resource:
    return Resource(f"{host}: {resource.name}", resource.gbyte_s)


def with_roots(
    t: Topology, operation: Operation, groups: Sequence[Sequence[int]], profiles: Sequence[GroupProfile]
) -> list[GroupProfile]:
    """The profiles of groups that run at once, with the rates at which their first ranks send or receive."""
    flows = t.derive(Flows)
    inside: list[Loads] = [{} for _ in groups]
    across: list[Loads] = [{} for _ in groups]
    for number, (root, *others) in enumerate(groups):
        for peer in others:
            ends = (peer, root) if Algorithm.TO_ROOT in operation.algorithms else (root, peer)
            flow = flows.between(*ends)
            loads = across[number] if flow.networked else inside[number]
            for resource, load in flow.loads.items():
                add(loads, [resource], load / len(groups[number]))

    limits = together([*inside, *across])  # on PCIe, near and far pieces share the root's slot
    rooted = []
    for profile, near, far in zip(profiles, limits[: len(groups)], limits[len(groups) :]):
        rooted.append(profile._replace(root_inside=near, root_across=far))
    unmeasured = [profile.by_labels for profile in profiles if profile.by_labels]
    if not unmeasured:
        return rooted
    unmeasured = with_roots(t.derive(labels_alone), operation, groups, unmeasured)
    return [profile._replace(by_labels=plain) for profile, plain in zip(rooted, unmeasured)]
