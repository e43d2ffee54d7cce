"""Ordering the ranks of a mesh so that the busiest axis gets the best links."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, combinations, pairwise, permutations, product
from numbers import Real
from typing import Any, NamedTuple

from topology.cost.collectives import Plan, cost_of, plans_of
from topology.cost.collectives.groups import shapes_of
from topology.cost.packing import packed
from topology.model.document import Topology
from topology.model.errors import TopologyError
from topology.model.ranks import Rank
from topology.model.storage import collector_paused

# From the busiest: tensor, expert, context and sequence parallelism, sharded and plain data parallelism, pipeline.
_USUAL_AXES = ("tp", "mp", "ep", "cp", "sp", "fsdp", "sharding", "dp", "pp")
_OPERATIONS = {"ep": "all_to_all", "cp": "all_gather", "sp": "all_gather", "pp": "sendrecv"}
_BUSIEST_BYTES, _NEXT_AXIS_SHARE = 1 << 32, 1 / 8
_EXHAUSTIVE_RANKS = 8
_MOST_SUBSETS = 20_000


class AxisCost(NamedTuple):
    """With all of the axis's groups at work, `op` takes about alpha_us + size x beta_us_per_byte.

    `time_us` is for the axis's `size_bytes`, and `launcher_time_us` the same in the launcher's order.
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


class _Axis(NamedTuple):
    name: str
    size: int
    op: str
    size_bytes: float


class _Objective:
    """The sum over the axes of the time of each one's traffic, with all of its groups at work."""

    def __init__(self, t: Topology, axes: Sequence[_Axis]) -> None:
        self._t, self.axes = t, axes
        self._known: dict[object, list[Plan]] = {}

    def plans(self, order: Sequence[int], position: int) -> list[Plan]:
        op = self.axes[position].op
        groups = _groups(order, [axis.size for axis in self.axes], position)
        key = op, frozenset(groups := [self._canonical(group, op) for group in groups])
        if key not in self._known:
            self._known[key] = plans_of(self._t, op, shapes_of(self._t, groups))
        return self._known[key]

    def _canonical(self, group: tuple[int, ...], op: str) -> tuple[int, ...]:
        """A ring has no start. Inside a host NCCL finds its own rings, so there only sendrecv minds the order."""
        if op != "sendrecv" and len({self._t.ranks[index].host for index in group}) == 1:
            return tuple(sorted(group))
        start = group.index(min(group))
        return group[start:] + group[:start]

    def __call__(self, order: Sequence[int]) -> float:
        return sum(
            max(plan.time_us(axis.size_bytes) for plan in self.plans(order, position))
            for position, axis in enumerate(self.axes)
            if axis.size > 1
        )

    def best(self, orders: Iterator[Sequence[int]]) -> Sequence[int]:
        """Of equally good orders, the first."""
        return min(orders, key=lambda order: float(f"{self(order):.9g}"))


def _axes(mesh: Mapping[str, int], traffic: Mapping[str, float] | None) -> list[_Axis]:
    if (
        not isinstance(mesh, Mapping)
        or not mesh
        or not all(isinstance(size, int) and size > 0 for size in mesh.values())
    ):
        raise TopologyError("a mesh is one or more axes with a size, such as dp=4,tp=8")
    if traffic is None:
        names = list(mesh)[::-1]  # where a name says nothing, inner axes are the busier, as is the custom
        if all(name in _USUAL_AXES for name in names):
            names.sort(key=_USUAL_AXES.index)
        traffic = {name: _BUSIEST_BYTES * _NEXT_AXIS_SHARE**place for place, name in enumerate(names)}
    elif set(traffic) != set(mesh) or not all(isinstance(n, Real) and 0 <= n < math.inf for n in traffic.values()):
        raise TopologyError(f"the traffic must give bytes for each axis: {', '.join(mesh)}")
    return [_Axis(name, size, _OPERATIONS.get(name, "all_reduce"), traffic[name]) for name, size in mesh.items()]


def place(
    t: Topology, mesh: Mapping[str, int], traffic: Mapping[str, float] | None = None, *, subset: bool = False
) -> Placement:
    """Fill a mesh such as {"pp": 2, "dp": 4, "tp": 8} with all the ranks, or with `subset` the best of them.

    `traffic` gives the bytes that each axis moves in a step. Without it, the usual names decide which is busiest.
    """
    axes = _axes(mesh, traffic)
    count = math.prod(mesh.values())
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
    alpha, large = cost_of(plans, axis.op, 0).time_us, cost_of(plans, axis.op, _BUSIEST_BYTES)
    times = (
        cost_of(found, axis.op, axis.size_bytes).time_us for found in (plans, objective.plans(launchers, position))
    )
    return AxisCost(*axis, alpha, (large.time_us - alpha) / _BUSIEST_BYTES, large.bus_gbyte_s, large.link, *times)


def _searches(t: Topology, axes: list[_Axis], count: int) -> Iterator[Sequence[int]]:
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
    """The sets of ranks worth arranging. With GPUs to spare, one set leaves out odd hosts, such as faulty ones."""
    if count < len(t.ranks) <= _EXHAUSTIVE_RANKS:
        yield from combinations(range(len(t.ranks)), count)
        return
    layouts = {host.name: host.layout.id for host in t.hosts}
    usual, alike = Counter(layouts[rank.host] for rank in t.ranks).most_common(1)[0]
    pools = [t.ranks, [r for r in t.ranks if layouts[r.host] == usual]] if count <= alike < len(t.ranks) else [t.ranks]
    for pool in pools:
        ranks = packed(t, pool, sizes)[:count]
        host, *others = {t.ranks[index].host for index in ranks}
        own = [rank.index for rank in pool if rank.host == host]
        if others:
            yield ranks
        elif len(own) <= _EXHAUSTIVE_RANKS:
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


def _arranged_in_hosts(t: Topology, inward: list[_Axis], order: Sequence[int]) -> list[int]:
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


def _within(inward: list[_Axis], ranks: int) -> list[_Axis]:
    """The part of the mesh that a host of this many ranks holds. An axis of no traffic takes up the rest."""
    inside: list[_Axis] = []
    for axis in reversed(inward):
        size = math.gcd(axis.size, ranks)
        inside.insert(0, axis._replace(size=size))
        ranks //= size
        if size < axis.size:
            break
    return [_Axis("", ranks, "all_reduce", 0), *inside]


def best_gpus(t: Topology, count: int, host: str | None = None) -> list[int]:
    """The ranks of one host, by default the first, among which an all-reduce of `count` GPUs is fastest."""
    name = t.host(host or t.hosts[0].name).name
    ranks = [rank.index for rank in t.ranks if rank.host == name]
    if not isinstance(count, int) or not 0 < count <= len(ranks):
        raise TopologyError(f"cannot pick {count!r} of the {len(ranks)} GPUs in use on {name}")
    subsets: Iterator[Sequence[int]] = combinations(ranks, count)
    if math.comb(len(ranks), count) > _MOST_SUBSETS:  # dozens of partitions, whose neighbours are the best
        subsets = (ranks[start : start + count] for start in range(len(ranks) - count + 1))
    return list(_Objective(t, [_Axis("", count, "all_reduce", _BUSIEST_BYTES)]).best(subsets))
