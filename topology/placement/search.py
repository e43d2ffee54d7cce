"""Ordering the ranks of a mesh so that the busiest axis gets the best links."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations, permutations

from topology.hardware.fits import constant
from topology.model.document import Topology
from topology.model.errors import TopologyError
from topology.model.storage import collector_paused
from topology.placement.arranging import EXHAUSTIVE_RANKS, arranged, arranged_in_hosts
from topology.placement.axis_costs import axis_cost
from topology.placement.compute import ComputeTimes
from topology.placement.mesh import Placement, places_along
from topology.placement.objective import Objective
from topology.placement.packing import subsets
from topology.placement.picking import best_gpus
from topology.placement.traffic import AxisNames, StatedTraffic, checked_sizes, demands_of, states_operations

Order = Sequence[int]


def place(
    t: Topology, mesh: Mapping[str, int], traffic: StatedTraffic | None = None, *, subset: bool = False
) -> Placement:
    """Fill a mesh with ranks so that its traffic takes the least time. It is never worse than the launcher's order.

    Args:
        t: The cluster.
        mesh: Each axis's name and size, outermost first, such as {"pp": 2, "dp": 4, "tp": 8}.
        traffic: What runs in a step: by an axis's name, a `Traffic` or a list of them. A tuple of names stands for
            the groups that span those axes, and an axis that is not mentioned is idle. Bare bytes will do too, if each
            axis has them; the name then decides the operation. Without it, the names also decide which is busiest.
        subset: Whether the mesh may be smaller than the cluster. It then takes the best ranks, by their links and by
            how fast they compute.

    Returns:
        The filled mesh, with the cost of each axis.

    Raises:
        TopologyError: The mesh or the traffic is not valid, or the mesh's size does not suit the cluster.
        MissingFigureError: No order can be costed, since the rate of a link is unknown.

    Example:
        >>> import topology
        >>> t = topology.synthesize("H100-SXM", hosts=2, nics_per_host=1)
        >>> topology.place(t, {"tp": 8, "dp": 2}).groups("tp")
        [(0, 1, 2, 3, 4, 5, 6, 7), (8, 9, 10, 11, 12, 13, 14, 15)]
    """
    sizes = checked_sizes(mesh)
    objective = Objective(t, sizes, demands_of(sizes, traffic))
    count = math.prod(sizes.values())
    mismatch = f"the mesh has {count} places, but the document has {len(t.ranks)} GPUs in use"
    if count > len(t.ranks):
        raise TopologyError(f"{mismatch}; change an axis's size")
    if count < len(t.ranks) and not subset:
        raise TopologyError(f"{mismatch}; change an axis's size, or leave the rest idle with --subset")

    with collector_paused():
        launcher_order: Order = range(count)
        # Bytes alone order the axes well enough. With operations and counts, latency may call for another order.
        try_nestings = states_operations(traffic) and count > EXHAUSTIVE_RANKS
        order = _best(t, objective, [launcher_order, _best_order(t, objective, try_nestings)])
        if objective.time_us(launcher_order) < objective.time_us(order):
            launcher_order = sorted(order)  # the first ranks lost by their compute, so they are no fair baseline
            order = objective.best([launcher_order, order])

        spans = dict.fromkeys(demand.axes for demand in objective.demands if len(demand.axes) > 1)
        return Placement(
            axes=tuple(axis_cost(objective, (name,), order, launcher_order) for name in sizes),
            ranks=tuple(t.ranks[index] for index in order),
            spans=tuple(axis_cost(objective, axes, order, launcher_order) for axes in spans),
        )


def _best(t: Topology, objective: Objective, orders: Sequence[Order]) -> Order:
    """The order with the shortest step, or the first of equal ones.

    Nobody has said how long a step computes. So that is a fixed share of it on the fastest ranks with the fastest
    traffic, and each part grows from there.
    """
    if len(orders[0]) == len(t.ranks):
        return objective.best(orders)
    compute_us = [t.derive(ComputeTimes).slowest_us(order) for order in orders]
    traffic_us = [objective.time_us(order) for order in orders]
    least_compute_us, least_traffic_us = min(compute_us), min(traffic_us)
    share = constant("compute_share_of_a_step")

    def step(number: int) -> float:
        slower_traffic = traffic_us[number] / least_traffic_us if 0 < least_traffic_us < math.inf else 1
        return float(f"{share * compute_us[number] / least_compute_us + (1 - share) * slower_traffic:.9g}")

    return orders[min(range(len(orders)), key=step)]


def _best_order(t: Topology, objective: Objective, try_nestings: bool) -> Order:
    """The best order with the busiest axis innermost; or, if asked, with a nesting that no move of an axis improves."""

    def total_bytes(name: str) -> float:
        return sum(demand.total_bytes for demand in objective.demands if name in demand.axes)

    nesting = tuple(sorted(objective.sizes, key=total_bytes))
    orders = {nesting: _best_nested(t, objective, nesting)}
    while try_nestings:
        for other in _with_one_axis_moved(nesting, objective):
            if other not in orders:
                orders[other] = _best_nested(t, objective, other)
        best = _best(t, objective, list(orders.values()))
        if best is orders[nesting]:
            break
        nesting = next(found for found, order in orders.items() if order is best)
    return orders[nesting]


def _with_one_axis_moved(nesting: AxisNames, objective: Objective) -> Iterator[AxisNames]:
    """An axis of one rank is the same wherever it stands."""
    movable = [position for position, name in enumerate(nesting) if objective.sizes[name] > 1]
    for source, target in permutations(movable, 2):
        moved = list(nesting)
        moved.insert(target, moved.pop(source))
        yield tuple(moved)


def _best_nested(t: Topology, objective: Objective, nesting: AxisNames) -> Order:
    """The best of the sets of ranks that are worth trying, each in a good order.

    The search works on a mesh whose axes are in the order of `nesting`, so that neighbours in its order are partners
    on the last axis. Each result is then transposed to the caller's axes.
    """
    nested = Objective(t, {name: objective.sizes[name] for name in nesting}, objective.demands)
    places = places_along(nested.sizes, list(objective.sizes))
    count = len(places)
    orders = []
    for ranks in _rank_sets(t, [nested.sizes[name] for name in reversed(nesting)], count):
        hosts = {t.ranks[index].host for index in ranks}
        if count <= EXHAUSTIVE_RANKS and len(hosts) > 1:
            order = arranged(nested, ranks, on_one_host=False)
        else:
            order = arranged_in_hosts(t, nested, ranks)
        orders.append([order[place] for place in places])
    return _best(t, objective, orders)


def _rank_sets(t: Topology, sizes: list[int], count: int) -> Iterator[Sequence[int]]:
    """The sets of `count` ranks that are worth arranging. `sizes` are the axes', the busiest first."""
    if count < len(t.ranks) <= EXHAUSTIVE_RANKS:
        yield from combinations(range(len(t.ranks)), count)
        return
    for ranks in subsets(t, sizes, count):
        hosts = {t.ranks[index].host for index in ranks}
        if len(hosts) > 1:
            yield ranks
            continue
        # The mesh fits one host, so other GPUs of that host may be better joined.
        (host,) = hosts
        host_ranks = [rank.index for rank in t.ranks if rank.host == host]
        if len(host_ranks) <= EXHAUSTIVE_RANKS:
            yield from combinations(host_ranks, count)
        else:
            yield best_gpus(t, count, host)
