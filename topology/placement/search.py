"""Ordering the ranks of a mesh so that the busiest axis gets the best links."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, combinations, pairwise, permutations, product
from numbers import Integral
from typing import Any, NamedTuple

from topology.cost.collectives import Plan, cost_of, plans_of
from topology.cost.collectives.groups import profiles_of
from topology.model.document import Topology
from topology.model.errors import MissingFigureError, TopologyError
from topology.model.ranks import Rank
from topology.model.storage import collector_paused
from topology.placement.axes import BUSIEST_BYTES, Axis, axes_of
from topology.placement.packing import subsets

_EXHAUSTIVE_RANKS = 8
_MOST_SUBSETS = 20_000


class AxisCost(NamedTuple):
    """With all of the axis's groups at work, `op` takes about alpha_us + size x beta_us_per_byte.

    `time_us` is for the axis's `size_bytes`, and `launcher_time_us` the same in the launcher's order, which is
    infinite if that has a group with no known way between its ranks.
    """

    name: str
    size: int
    op: str
    size_bytes: float
    alpha_us: float
    beta_us_per_byte: float
    bus_gbyte_s: float
    link: str | None
    time_us: float
    launcher_time_us: float


@dataclass(frozen=True)
class Placement:
    """`ranks` fill the mesh in row-major order: the last axis varies fastest."""

    axes: tuple[AxisCost, ...]
    ranks: tuple[Rank, ...]

    @property
    def order(self) -> list[int]:
        return [rank.index for rank in self.ranks]

    @property
    def mesh(self) -> list[Any]:
        """The indices as nested lists, as torch's `DeviceMesh` and Paddle's `ProcessMesh` take them."""
        return _nested(self.order, [axis.size for axis in self.axes])

    @property
    def gain(self) -> float:
        """How many times faster the axes' traffic is than in the launcher's order; at least 1."""
        total = sum(axis.time_us for axis in self.axes)
        return sum(axis.launcher_time_us for axis in self.axes) / total if total else 1.0

    def groups(self, axis: str) -> list[tuple[int, ...]]:
        names = [known.name for known in self.axes]
        if axis not in names:
            raise TopologyError(f"the mesh has no axis {axis!r}; it has {', '.join(names)}")
        return _groups(self.order, [known.size for known in self.axes], names.index(axis))


def _nested(flat: list[Any], sizes: Sequence[int]) -> list[Any]:
    for size in reversed(sizes[1:]):
        flat = [flat[start : start + size] for start in range(0, len(flat), size)]
    return flat


def _groups(order: Sequence[int], sizes: Sequence[int], axis: int) -> list[tuple[int, ...]]:
    stride = math.prod(sizes[axis + 1 :])
    span = stride * sizes[axis]
    starts = (block + offset for block in range(0, len(order), span) for offset in range(stride))
    return [tuple(order[start : start + span : stride]) for start in starts]


class _Objective:
    """The sum over the axes of the time of each one's traffic, with all of its groups at work."""

    def __init__(self, t: Topology, axes: Sequence[Axis]) -> None:
        self._t, self.axes = t, axes
        self._known: dict[object, list[Plan]] = {}

    def plans(self, order: Sequence[int], position: int) -> list[Plan]:
        op = self.axes[position].op
        groups = _groups(order, [axis.size for axis in self.axes], position)
        key = op, frozenset(groups := [self._canonical(group, op) for group in groups])
        if key not in self._known:
            self._known[key] = plans_of(self._t, op, profiles_of(self._t, groups))
        return self._known[key]

    def _canonical(self, group: tuple[int, ...], op: str) -> tuple[int, ...]:
        """A ring has no start. Inside a host NCCL finds its own rings, so there only sendrecv minds the order."""
        if op != "sendrecv" and len({self._t.ranks[index].host for index in group}) == 1:
            return tuple(sorted(group))
        start = group.index(min(group))
        return group[start:] + group[:start]

    def time_us(self, order: Sequence[int], position: int) -> float:
        """Infinite where a group cannot be costed, so that any order that can be is better."""
        try:
            return max(plan.time_us(self.axes[position].size_bytes) for plan in self.plans(order, position))
        except MissingFigureError:
            return math.inf

    def __call__(self, order: Sequence[int]) -> float:
        return sum(self.time_us(order, position) for position, axis in enumerate(self.axes) if axis.size > 1)

    def best(self, orders: Iterator[Sequence[int]]) -> Sequence[int]:
        """Of equally good orders, the first."""
        return min(orders, key=lambda order: float(f"{self(order):.9g}"))


def place(
    t: Topology, mesh: Mapping[str, int], traffic: Mapping[str, float] | None = None, *, subset: bool = False
) -> Placement:
    """Fill a mesh such as {"pp": 2, "dp": 4, "tp": 8} with all the ranks, or with `subset` the best of them.

    `traffic` gives the bytes that each axis moves in a step. Without it, the usual names decide which is busiest.
    """
    axes = axes_of(mesh, traffic)
    count = math.prod(axis.size for axis in axes)
    if count > len(t.ranks) or (count < len(t.ranks) and not subset):
        remedy = "change an axis's size" + ", or leave the rest idle with --subset" * (count < len(t.ranks))
        raise TopologyError(f"the mesh has {count} places, but the document has {len(t.ranks)} GPUs in use; {remedy}")
    objective, launchers = _Objective(t, axes), range(count)
    with collector_paused():
        order = objective.best(chain([launchers], _searches(t, axes, count)))
        costs = [_axis_cost(objective, position, order, launchers) for position in range(len(axes))]
    return Placement(tuple(costs), tuple(t.ranks[index] for index in order))


def _axis_cost(objective: _Objective, position: int, order: Sequence[int], launchers: Sequence[int]) -> AxisCost:
    axis, plans = objective.axes[position], objective.plans(order, position)
    alpha, large = cost_of(plans, axis.op, 0).time_us, cost_of(plans, axis.op, BUSIEST_BYTES)
    times = objective.time_us(order, position), objective.time_us(launchers, position)
    return AxisCost(*axis, alpha, (large.time_us - alpha) / BUSIEST_BYTES, large.bus_gbyte_s, large.link, *times)


def _searches(t: Topology, axes: list[Axis], count: int) -> Iterator[Sequence[int]]:
    """Work with the busiest axis innermost, so that neighbours in the order are the busiest partners."""
    inward = sorted(axes, key=lambda axis: axis.size_bytes)
    strides = {axis.name: math.prod(inner.size for inner in inward[n + 1 :]) for n, axis in enumerate(inward)}
    offsets = [[strides[axis.name] * step for step in range(axis.size)] for axis in axes]
    objective = _Objective(t, inward)
    for ranks in _choices(t, [axis.size for axis in reversed(inward)], count):
        if count <= _EXHAUSTIVE_RANKS and len({t.ranks[index].host for index in ranks}) > 1:
            order = _arranged(objective, ranks, on_one_host=False)
        else:
            order = _arranged_in_hosts(t, inward, ranks)
        yield [order[sum(steps)] for steps in product(*offsets)]


def _choices(t: Topology, sizes: list[int], count: int) -> Iterator[Sequence[int]]:
    """The sets of ranks worth arranging."""
    if count < len(t.ranks) <= _EXHAUSTIVE_RANKS:
        yield from combinations(range(len(t.ranks)), count)
        return
    for ranks in subsets(t, sizes, count):
        host, *others = {t.ranks[index].host for index in ranks}
        if others:
            yield ranks
        elif len(own := [rank.index for rank in t.ranks if rank.host == host]) <= _EXHAUSTIVE_RANKS:
            yield from combinations(own, count)
        else:
            yield best_gpus(t, count, host)


def _arranged(objective: _Objective, ranks: Sequence[int], on_one_host: bool = True) -> Sequence[int]:
    """A mesh looks the same from each of its places, so the first rank can stay where it is."""
    if len(ranks) <= _EXHAUSTIVE_RANKS:
        orders = ((ranks[0], *rest) for rest in permutations(ranks[1:]))
        # On one host, the places along an axis are interchangeable too, so one order of them will do.
        sizes, place_of = [axis.size for axis in objective.axes], {rank: n for n, rank in enumerate(ranks)}
        free = (n for n, axis in enumerate(objective.axes) if on_one_host and axis.op != "sendrecv")
        steps = [step for n in free for step in pairwise(_groups(range(len(ranks)), sizes, n)[0])]
        return objective.best(
            order for order in orders if all(place_of[order[a]] < place_of[order[b]] for a, b in steps)
        )
    order = tuple(ranks)
    while (better := objective.best(_swaps(order))) != order:
        order = tuple(better)
    return order


def _swaps(order: tuple[int, ...]) -> Iterator[tuple[int, ...]]:
    yield order
    for a, b in combinations(range(len(order)), 2):
        yield (*order[:a], order[b], *order[a + 1 : b], order[a], *order[b + 1 :])


def _arranged_in_hosts(t: Topology, inward: list[Axis], order: Sequence[int]) -> list[int]:
    """Search each kind of host once, and give all its twins the same order, which keeps traffic on its rail."""
    places: dict[str, list[int]] = {}
    for position, index in enumerate(order):
        places.setdefault(t.ranks[index].host, []).append(position)
    result = list(order)
    found: dict[object, list[int]] = {}
    for name, positions in places.items():
        ranks, layout = [order[position] for position in positions], t.host(name).layout
        kind = layout.id, tuple(t.ranks[index].gpu for index in ranks)
        if kind not in found:
            uniform = len({link.bandwidth_gbyte_s for link in layout.switch_links.values()}) == 1
            inside = [] if uniform and len(layout.switch_links) == len(layout.gpus) else _within(inward, len(ranks))
            best = _arranged(_Objective(t, inside), ranks) if inside and len(ranks) <= 2 * _EXHAUSTIVE_RANKS else ranks
            found[kind] = [ranks.index(index) for index in best]
        for position, source in zip(positions, found[kind]):
            result[position] = ranks[source]
    return result


def _within(inward: list[Axis], ranks: int) -> list[Axis]:
    """The part of the mesh that a host of this many ranks holds. An axis of no traffic takes up the rest."""
    inside: list[Axis] = []
    for axis in reversed(inward):
        size = math.gcd(axis.size, ranks)
        inside.insert(0, axis._replace(size=size))
        ranks //= size
        if size < axis.size:
            break
    return [Axis("", ranks, "all_reduce", 0), *inside]


def best_gpus(t: Topology, count: int, host: str | None = None) -> list[int]:
    """The ranks of one host, by default the first, among which an all-reduce of `count` GPUs is fastest."""
    name = t.host(host or t.hosts[0].name).name
    ranks = [rank.index for rank in t.ranks if rank.host == name]
    if not isinstance(count, Integral) or not 0 < count <= len(ranks):
        raise TopologyError(f"cannot pick {count!r} of the {len(ranks)} GPUs in use on {name}")
    picks: Iterator[Sequence[int]] = combinations(ranks, count)
    if math.comb(len(ranks), count) > _MOST_SUBSETS:  # dozens of partitions, whose neighbours are the best
        picks = (ranks[start : start + count] for start in range(len(ranks) - count + 1))
    objective = _Objective(t, [Axis("", count, "all_reduce", BUSIEST_BYTES)])
    best = objective.best(picks)
    objective.plans(best, 0)  # if none could be costed, this says why
    return list(best)
