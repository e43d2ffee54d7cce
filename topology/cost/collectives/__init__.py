"""The time of a collective on any group of ranks, from the links that the group uses."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from topology.cost.collectives.algorithms import OPERATIONS, Curve, bus_factor, curves, parameters_of
from topology.cost.collectives.groups import GroupProfile, profiles_of
from topology.model.calibration import Calibration
from topology.model.document import Topology
from topology.model.errors import TopologyError
from topology.model.storage import collector_paused
from topology.routing.paths import rank_index

__all__ = ["CollectiveCost", "collective_cost", "collective_time_us"]

_MOST_REMEMBERED_RANKS = 4_000_000
Groups = tuple[tuple[int, ...] | range, ...]


class CollectiveCost(NamedTuple):
    """`link` is what bounds the bandwidth. `basis` is "measured" where a calibration corrected the model."""

    time_us: float
    algorithm: str
    link: str | None
    algorithm_gbyte_s: float
    bus_gbyte_s: float
    basis: str


class Plan(NamedTuple):
    """All that a group's time for one operation takes, whatever the size."""

    shape: GroupProfile
    curves: tuple[Curve, ...]
    calibration: Calibration | None

    def time_us(self, size_bytes: float) -> float:
        best = min([curve.time_us(size_bytes) for curve in self.curves])
        if not self.calibration:
            return best
        smallest, factor = self.calibration.factors[0]
        if size_bytes < smallest and best:
            # A run of large sizes says little of latency, so its correction fades as latency's share of the time grows.
            latency, at_smallest = (min(curve.time_us(size) for curve in self.curves) for size in (0, smallest))
            return best * math.pow(factor, 1 - (latency / best - latency / at_smallest))
        return best * self.calibration.factor(size_bytes)


def plans_of(t: Topology, op: str, shapes: Iterable[GroupProfile]) -> list[Plan]:
    """One for each group that differs from the others in more than the names of its links."""
    distinct = {tuple(value[0] if isinstance(value, tuple) else value for value in shape): shape for shape in shapes}
    return [
        Plan(shape, tuple(curves(shape, op, *parameters_of(shape))), _calibration(t, op, shape))
        for shape in distinct.values()
    ]


def _calibration(t: Topology, op: str, shape: GroupProfile) -> Calibration | None:
    """Of the runs of this operation over the same kinds of link, the one nearest in size."""
    about = op, shape.gpu, shape.medium, shape.islands > 1, shape.network
    alike = (c for c in t.calibrations if (c.op, c.gpu, c.medium, c.networked, c.network) == about)
    return min(
        alike, key=lambda c: abs(math.log(c.ranks / shape.ranks)) + abs(math.log(c.hosts / shape.hosts)), default=None
    )


class _Memory:
    def __init__(self, t: Topology) -> None:
        self._t = t
        self.plans: dict[tuple[str, Groups], list[Plan]] = {}
        self._shapes: dict[Groups, list[GroupProfile]] = {}
        self._ranks = 0

    def learn(self, op: str, groups: Groups) -> list[Plan]:
        if op not in OPERATIONS:
            raise TopologyError(f"there is no operation {op!r}; there are {', '.join(OPERATIONS)}")
        if groups not in self._shapes:
            with collector_paused():
                shapes = profiles_of(self._t, [checked_group(self._t, group) for group in groups])
            if (remembered := self._ranks + sum(map(len, groups))) > _MOST_REMEMBERED_RANKS:
                self.plans, self._shapes, remembered = {}, {}, 0
            self._shapes[groups], self._ranks = shapes, remembered
        plans = self.plans[op, groups] = plans_of(self._t, op, self._shapes[groups])
        return plans


def checked_group(t: Topology, group: Sequence[int]) -> list[int]:
    ranks = [rank_index(t, rank) for rank in group]
    if not ranks:
        raise TopologyError("a group needs at least one GPU")
    if len(set(ranks)) < len(ranks):
        raise TopologyError(f"rank {Counter(ranks).most_common(1)[0][0]} is repeated; a group holds each rank once")
    return ranks


def _plans(
    t: Topology, op: str, size_bytes: float, ranks: Iterable[int] | None, groups: Iterable[Iterable[int]] | None
) -> list[Plan]:
    try:
        if not 0 <= size_bytes < math.inf:
            raise TopologyError(f"a size must be a number of bytes, not {size_bytes!r}")
        if groups is None:
            key: Groups = (
                range(len(t.ranks)) if ranks is None else ranks if isinstance(ranks, range) else tuple(ranks),
            )
        elif ranks is not None or not (key := tuple(map(tuple, groups))):
            raise TopologyError("give either `ranks`, or one or more `groups`")
        memory = t.derive(_Memory)
        known = memory.plans.get((op, key))
    except TypeError as error:
        raise TopologyError(f"expected a size, and rank numbers: {error}") from None
    return known or memory.learn(op, key)


def collective_time_us(
    t: Topology,
    op: str,
    size_bytes: float,
    ranks: Iterable[int] | None = None,
    *,
    groups: Iterable[Iterable[int]] | None = None,
) -> float:
    """The time of `op` on these ranks, or on all. `size_bytes` is nccl-tests' size: one rank's whole buffer.

    With `groups`, they all run it at once and share links; the time is that of the slowest.
    """
    return max([plan.time_us(size_bytes) for plan in _plans(t, op, size_bytes, ranks, groups)])


def collective_cost(
    t: Topology,
    op: str,
    size_bytes: float,
    ranks: Iterable[int] | None = None,
    *,
    groups: Iterable[Iterable[int]] | None = None,
) -> CollectiveCost:
    """As `collective_time_us`, with the algorithm that won, the link that binds, and the bandwidths."""
    return cost_of(_plans(t, op, size_bytes, ranks, groups), op, size_bytes)


def cost_of(plans: Sequence[Plan], op: str, size_bytes: float) -> CollectiveCost:
    plan = max(plans, key=lambda plan: plan.time_us(size_bytes))
    curve, time_us = min(plan.curves, key=lambda curve: curve.time_us(size_bytes)), plan.time_us(size_bytes)
    rate = size_bytes / time_us / 1000 if time_us else 0.0
    basis = "measured" if plan.calibration else "derived"
    return CollectiveCost(time_us, curve.algorithm, curve.link, rate, rate * bus_factor(op, plan.shape.ranks), basis)
