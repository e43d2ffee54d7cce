"""How sure a matmul's cost is."""

import math
from collections.abc import Sequence

from topology.cost.matmul.problem import MatmulCost
from topology.cost.ranges import measured_range, predicted_range


def overhead_share(cost: MatmulCost) -> float:
    """The share of a time that neither the arithmetic nor the memory traffic accounts for."""
    if not 0 < cost.time_us < math.inf:
        return 0.0
    return max(0.0, 1 - max(cost.compute_us, cost.load_us + cost.store_us) / cost.time_us)


def with_range(cost: MatmulCost, borrowed: Sequence[str], *, was_timed: bool = False) -> MatmulCost:
    """The cost with its range. `was_timed` says that the GPU itself ran the library's matmuls in this arithmetic."""
    if was_timed:
        found = measured_range("matmul", "library")
    else:
        found = predicted_range("matmul", "library", overhead_share(cost), borrowed=bool(borrowed))
        cost.borrowed = tuple(borrowed)
    cost.low_us, cost.high_us = cost.time_us * found.low, cost.time_us * found.high
    return cost
