"""What the search minimises: the time of a mesh's traffic with its ranks in a given order."""

import math
from collections.abc import Iterable, Sequence

from topology.cost.collectives.operations import Operation
from topology.cost.collectives.plans import Plan, plans_of
from topology.model.document import Topology
from topology.model.errors import MissingFigureError
from topology.placement.mesh import groups_along
from topology.placement.traffic import AxisNames, Demand, Sizes


class Objective:
    """The sum of the times of a mesh's collectives, each with all of its groups at work."""

    def __init__(self, t: Topology, sizes: Sizes, demands: Sequence[Demand]) -> None:
        self._t = t
        self.sizes = sizes
        self.demands = demands
        self._plans: dict[tuple[str, frozenset[tuple[int, ...]]], list[Plan]] = {}
        self._places: dict[AxisNames, list[tuple[int, ...]]] = {}

    def plans(self, order: Sequence[int], demand: Demand) -> list[Plan]:
        """The plans of one collective's groups. Many orders give it the same groups, so they are cached."""
        if demand.axes not in self._places:
            self._places[demand.axes] = groups_along(range(len(order)), self.sizes, demand.axes)
        groups = []
        for places in self._places[demand.axes]:
            groups.append(self._canonical(tuple([order[place] for place in places]), demand.operation))
        key = (demand.operation.name, frozenset(groups))
        if key not in self._plans:
            self._plans[key] = plans_of(self._t, demand.operation, groups)
        return self._plans[key]

    def _canonical(self, group: tuple[int, ...], operation: Operation) -> tuple[int, ...]:
        """One spelling for all orders of a group that take the same time."""
        if not operation.order_matters and len({self._t.ranks[index].host for index in group}) == 1:
            return tuple(sorted(group))
        start = 0 if operation.has_root else group.index(min(group))  # a ring has no start
        return group[start:] + group[:start]

    def time_us(self, order: Sequence[int], demands: Iterable[Demand] | None = None) -> float:
        """The time of all collectives, or of some.

        It is infinite where a group cannot be costed, so that any order that can be is better.
        """
        total_us = 0.0
        for demand in self.demands if demands is None else demands:
            if demand.calls and any(self.sizes[name] > 1 for name in demand.axes):
                try:
                    total_us += demand.calls * max(
                        plan.time_us(demand.size_bytes) for plan in self.plans(order, demand)
                    )
                except MissingFigureError:
                    return math.inf
        return total_us

    def best(self, orders: Iterable[Sequence[int]]) -> Sequence[int]:
        """The fastest order, or the first of equally fast ones. Nine digits count, so rounding breaks no tie."""
        return min(orders, key=lambda order: float(f"{self.time_us(order):.9g}"))
