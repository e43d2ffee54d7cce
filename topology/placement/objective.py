"""What the search minimises: the time of a mesh's traffic with its ranks in a given order."""

import math
from collections.abc import Iterable, Sequence

from topology.cost.collectives.groups import profiles_of
from topology.cost.collectives.operations import Operation
from topology.cost.collectives.plans import Plan, plans_of
from topology.model.document import Topology
from topology.model.errors import MissingFigureError
from topology.placement.axes import Axis
from topology.placement.mesh import groups_along


class Objective:
    """The sum over the axes of the time of each one's traffic, with all of its groups at work."""

    def __init__(self, t: Topology, axes: Sequence[Axis]) -> None:
        self._t = t
        self.axes = axes
        self.sizes = [axis.size for axis in axes]
        self._plans: dict[tuple[str, frozenset[tuple[int, ...]]], list[Plan]] = {}

    def plans(self, order: Sequence[int], position: int) -> list[Plan]:
        """The plans of one axis's groups. Many orders give an axis the same groups, so they are cached."""
        operation = self.axes[position].operation
        groups = [self._canonical(group, operation) for group in groups_along(order, self.sizes, position)]
        key = (operation.name, frozenset(groups))
        if key not in self._plans:
            self._plans[key] = plans_of(self._t, operation, profiles_of(self._t, groups))
        return self._plans[key]

    def _canonical(self, group: tuple[int, ...], operation: Operation) -> tuple[int, ...]:
        """One spelling for all orders of a group that take the same time."""
        if not operation.order_matters and len({self._t.ranks[index].host for index in group}) == 1:
            return tuple(sorted(group))
        start = group.index(min(group))  # a ring has no start
        return group[start:] + group[:start]

    def axis_time_us(self, order: Sequence[int], position: int) -> float:
        """One axis's time. It is infinite where a group cannot be costed, so that any order that can be is better."""
        try:
            return max(plan.time_us(self.axes[position].size_bytes) for plan in self.plans(order, position))
        except MissingFigureError:
            return math.inf

    def time_us(self, order: Sequence[int]) -> float:
        """The time of all axes together."""
        return sum(self.axis_time_us(order, position) for position, size in enumerate(self.sizes) if size > 1)

    def best(self, orders: Iterable[Sequence[int]]) -> Sequence[int]:
        """The fastest order, or the first of equally fast ones. Nine digits count, so rounding breaks no tie."""
        return min(orders, key=lambda order: float(f"{self.time_us(order):.9g}"))
