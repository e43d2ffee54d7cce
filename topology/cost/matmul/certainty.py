"""How sure a matmul's cost is."""

import math
from collections.abc import Sequence

from topology.cost.matmul.problem import Device, GemmShape, Kernel, MatmulCost
from topology.cost.ranges import measured_range, predicted_range


def overhead_share(cost: MatmulCost) -> float:
    """The share of a time that neither the arithmetic nor the memory traffic accounts for."""
    if not 0 < cost.time_us < math.inf:
        return 0.0
    return max(0.0, 1 - max(cost.compute_us, cost.load_us + cost.store_us) / cost.time_us)


def at_peak_us(device: Device, shape: GemmShape, kernel: Kernel) -> float:
    """The time of a matmul's arithmetic at the GPU's peak rate."""
    return 2 * math.prod(shape) * kernel.work_factor(shape) / (device.ops_per_us * device.sm_count)


def with_range(
    cost: MatmulCost, borrowed: Sequence[str], *, was_timed: bool = False, least_us: float = 0.0
) -> MatmulCost:
    """The cost with its range, which does not reach below `least_us` unless the time itself does.

    `was_timed` says that the GPU itself ran such matmuls: the library's, in this arithmetic and one at a time.
    """
    if was_timed:
        found = measured_range("matmul", "library")
    else:
        found = predicted_range("matmul", "library", overhead_share(cost), borrowed=bool(borrowed))
        cost.borrowed = tuple(borrowed)
    cost.low_us = max(cost.time_us * found.low, min(least_us, cost.time_us))
    cost.high_us = cost.time_us * found.high
    return cost
