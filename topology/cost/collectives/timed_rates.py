"""The rates of a group's members on one host, with measured ones in place of the labels' wherever there are any."""

from collections.abc import Callable, Sequence
from itertools import permutations

from topology.cost.collectives.intra_node import HostMembers, IntraNodeRates
from topology.cost.collectives.loads import UNLIMITED, Limit, Loads, Resource, add, slowest, together
from topology.model.document import Topology
from topology.model.errors import MissingFigureError
from topology.model.host import Host
from topology.routing.flow_rates import DIRECTIONS, Outlet
from topology.routing.host_routes import Routes
from topology.routing.measured import MeasuredLinks, Reading
from topology.routing.nics import assigned_nics
from topology.routing.route_kinds import over_gpu_links

Groups = tuple[HostMembers, ...]
_ALONE = IntraNodeRates("alone", False, (), UNLIMITED, UNLIMITED, UNLIMITED, UNLIMITED, UNLIMITED)


def with_readings(
    t: Topology, host: Host, groups: Groups, by_labels: Callable[[Groups], list[IntraNodeRates]]
) -> list[IntraNodeRates]:
    """The rates of groups that run at once. `by_labels` is asked only for what was not timed."""
    links = t.derive(MeasuredLinks)
    outlets = _outlet_readings(links, host, groups)
    # Without the way to the network, whose labels may be unknown.
    inside = tuple(members._replace(networked=False, border=()) for members in groups)
    try:
        rates = by_labels(inside if outlets else groups)
    except MissingFigureError:
        if not outlets and any(members.networked for members in groups):
            raise
        alone = [_from_pairs_alone(links, host, members) for members in inside]
        if None in alone:
            raise
        rates = [found for found in alone if found]
    else:
        rates = [_scaled_to_pairs(links, host, members, found) for members, found in zip(groups, rates)]
    return _with_outlets(t, host, groups, rates, outlets) if outlets else rates


def _outlet_readings(links: MeasuredLinks, host: Host, groups: Groups) -> dict[Outlet, Reading]:
    """The slower direction of each outlet that the groups use. Empty unless all of them were timed."""
    readings = {}
    for members in groups:
        for gpu in members.gpus if members.networked else ():
            outlet = links.outlet(host, gpu)
            both = [reading for direction in DIRECTIONS if (reading := links.through(outlet, direction))]
            if not both:
                return {}
            readings[outlet] = min(both, key=lambda reading: reading.steady_gbyte_s)
    return readings


def _with_outlets(
    t: Topology, host: Host, groups: Groups, rates: Sequence[IntraNodeRates], readings: dict[Outlet, Reading]
) -> list[IntraNodeRates]:
    """The rates, with each group's traffic spread evenly over its members' outlets."""
    links = t.derive(MeasuredLinks)

    def resource(gpu: str) -> Resource:
        outlet = links.outlet(host, gpu)
        return Resource(
            f"{'+'.join(outlet.nics) or 'the way to the network'}, as measured", readings[outlet].steady_gbyte_s
        )

    egress: list[Loads] = []
    border: list[Loads] = []
    for members in groups:
        used = {resource(gpu) for gpu in members.gpus} if members.networked else set()
        egress.append({found: 1 / len(used) for found in sorted(used)})
        border.append({})
        add(border[-1], [resource(gpu) for gpu in members.border])

    worst = min(readings.values(), key=lambda reading: reading.steady_gbyte_s)
    timed = []
    for members, found, out, across in zip(groups, rates, together(egress), together(border)):
        if members.networked:
            nics = tuple(assigned_nics(t, host).feeders(members.gpus))
            found = found._replace(nics=nics, egress=out, border=across, network_reading=worst)
        timed.append(found)
    return timed


def _scaled_to_pairs(links: MeasuredLinks, host: Host, members: HostMembers, rates: IntraNodeRates) -> IntraNodeRates:
    """The labels' rates, cut to the share of its label that the members' worst pair reached.

    One pair may use a single link where a ring uses many, so the pair's own rate would not do.
    """
    routes = host.layout.derive(Routes)
    shares = []
    for a, b in permutations(members.gpus, 2):
        reading = links.between(host, a, b)
        label_gbyte_s = routes.between(a, b).bandwidth_gbyte_s
        if not reading or not label_gbyte_s:
            return rates
        if rates.medium != "direct" or over_gpu_links(routes.between(a, b).kind):  # rings avoid the other pairs
            shares.append(reading.steady_gbyte_s / label_gbyte_s)
    if not shares:
        return rates
    if rates.medium == "pcie":
        return _from_pairs_alone(links, host, members, rates) or rates

    def scaled(limit: Limit) -> Limit:
        return Limit(limit.gbyte_s * min(shares), limit.link and f"{limit.link}, as measured")

    return rates._replace(ring=scaled(rates.ring), spread=scaled(rates.spread), next=scaled(rates.next), timed=True)


def _from_pairs_alone(
    links: MeasuredLinks, host: Host, members: HostMembers, by_labels: IntraNodeRates | None = None
) -> IntraNodeRates | None:
    """Rates at the pace of the slowest pair, or of shared links if that is less. None if a pair was not timed."""
    limit = UNLIMITED
    for a, b in permutations(members.gpus, 2):
        reading = links.between(host, a, b)
        if not reading:
            return None
        limit = min(limit, Limit(reading.steady_gbyte_s, f"{a} to {b}, as measured"), key=lambda found: found.gbyte_s)
    if by_labels:
        ring, spread, to_next = (slowest([limit, own]) for own in (by_labels.ring, by_labels.spread, by_labels.next))
        return by_labels._replace(ring=ring, spread=spread, next=to_next, timed=True)
    if len(members.gpus) == 1:
        return None if members.in_domain else _ALONE
    return IntraNodeRates("direct", False, (), limit, limit, limit, UNLIMITED, UNLIMITED, timed=True)
