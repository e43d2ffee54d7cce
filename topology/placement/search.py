"""Ordering the ranks of a mesh so that the busiest axis gets the best links."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, combinations, product

from topology.cost.collectives.plans import cost_of
from topology.model.document import Topology
from topology.model.errors import TopologyError
from topology.model.storage import collector_paused
from topology.placement.arranging import EXHAUSTIVE_RANKS, arranged, arranged_in_hosts
from topology.placement.axes import BUSIEST_BYTES, Axis, axes_of
from topology.placement.mesh import AxisCost, Placement
from topology.placement.objective import Objective
from topology.placement.packing import subsets
from topology.placement.picking import best_gpus


def place(
    t: Topology, mesh: Mapping[str, int], traffic: Mapping[str, float] | None = None, *, subset: bool = False
) -> Placement:
    """Fill a mesh with ranks so that its traffic takes the least time. It is never worse than the launcher's order.

    Args:
        t: The cluster.
        mesh: Each axis's name and size, outermost first, such as {"pp": 2, "dp": 4, "tp": 8}. The name decides the
            operation: all-to-all for ep, all-gather for cp and sp, sendrecv for pp, and otherwise all-reduce.
        traffic: The bytes that each axis moves in a step. Without it, the usual names decide which is busiest.
        subset: Whether the mesh may be smaller than the cluster, and then takes the best of its ranks.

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
    axes = axes_of(mesh, traffic)
    count = math.prod(axis.size for axis in axes)
    mismatch = f"the mesh has {count} places, but the document has {len(t.ranks)} GPUs in use"
    if count > len(t.ranks):
        raise TopologyError(f"{mismatch}; change an axis's size")
    if count < len(t.ranks) and not subset:
        raise TopologyError(f"{mismatch}; change an axis's size, or leave the rest idle with --subset")

    objective = Objective(t, axes)
    launcher_order = range(count)
    with collector_paused():
        order = objective.best(chain([launcher_order], _candidate_orders(t, axes, count)))
        costs = [_axis_cost(objective, position, order, launcher_order) for position in range(len(axes))]
    return Placement(tuple(costs), tuple(t.ranks[index] for index in order))


def _axis_cost(objective: Objective, position: int, order: Sequence[int], launcher_order: Sequence[int]) -> AxisCost:
    axis = objective.axes[position]
    plans = objective.plans(order, position)
    alpha_us = cost_of(plans, 0).time_us
    large = cost_of(plans, BUSIEST_BYTES)
    return AxisCost(
        name=axis.name,
        size=axis.size,
        op=axis.operation.name,
        size_bytes=axis.size_bytes,
        alpha_us=alpha_us,
        beta_us_per_byte=(large.time_us - alpha_us) / BUSIEST_BYTES,
        bus_gbyte_s=large.bus_gbyte_s,
        link=large.link,
        time_us=objective.axis_time_us(order, position),
        launcher_time_us=objective.axis_time_us(launcher_order, position),
    )


def _candidate_orders(t: Topology, axes: list[Axis], count: int) -> Iterator[Sequence[int]]:
    """A good order for each set of ranks that is worth trying.

    The search works on a mesh with the busiest axis innermost, so that neighbours in its order are the busiest
    partners. Each result is then transposed to the caller's axes.
    """
    busiest_last = sorted(axes, key=lambda axis: axis.size_bytes)
    objective = Objective(t, busiest_last)
    places = _transposed_places(busiest_last, axes)
    for ranks in _rank_sets(t, [axis.size for axis in reversed(busiest_last)], count):
        hosts = {t.ranks[index].host for index in ranks}
        if count <= EXHAUSTIVE_RANKS and len(hosts) > 1:
            order = arranged(objective, ranks, on_one_host=False)
        else:
            order = arranged_in_hosts(t, busiest_last, ranks)
        yield [order[place] for place in places]


def _transposed_places(source: list[Axis], target: list[Axis]) -> list[int]:
    """For each place of a mesh with the `target` order of axes, its place with the `source` order."""
    offsets = {}
    stride = 1
    for axis in reversed(source):
        offsets[axis.name] = range(0, stride * axis.size, stride)
        stride *= axis.size
    along_target = [offsets[axis.name] for axis in target]
    return [sum(steps) for steps in product(*along_target)]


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
