"""What a caller learns of a collective at one size: its time, what bounds it, and how sure that is."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from topology.cost.collectives.algorithms import PAT, Curve
from topology.cost.collectives.parameters import borrowed_parameters, range_kind
from topology.cost.collectives.plans import Plan
from topology.cost.ranges import ErrorRange, measured_range, predicted_range

_NEAR_A_TIMED_SIZE = 2  # as a factor
_SHOWS_BANDWIDTH = 0.5  # the most of a time that may be latency, if larger sizes are to follow from it
_ALL_LATENCY = 0.99  # the least, if smaller sizes are


class _CostFields(NamedTuple):
    """The items of a `CollectiveCost`. Programs unpack it, so their number cannot change."""

    time_us: float
    algorithm: str
    link: str | None
    algorithm_gbyte_s: float
    bus_gbyte_s: float
    basis: str


class CollectiveCost(_CostFields):
    """The predicted time of a collective, with its range, its algorithm, its bottleneck and its bandwidths.

    Attributes:
        time_us: The time, in microseconds.
        algorithm: The fastest one: "ring", "tree", "nvls", "nvls-tree", "pat" or "direct"; "none" for a single rank.
        link: What bounds the bandwidth, in words, or None if no link is used.
        algorithm_gbyte_s: The size over the time, in GB/s: nccl-tests' algbw.
        bus_gbyte_s: nccl-tests' busbw, in GB/s, which compares with the rate of a link.
        basis: "measured" where this operation was timed on this kind of group, and otherwise "derived".
        low_us: With `high_us`, a range that is meant to hold 80% of real times.
        high_us: See `low_us`.
        borrowed: In words, whatever was taken from other hardware, operations or groups. These last three are not
            items of the tuple.

    Example:
        >>> import topology
        >>> cost = topology.collective_cost(topology.synthesize("A100-SXM-80GB"), "all_reduce", 1 << 30)
        >>> cost.algorithm, cost.basis
        ('ring', 'derived')
        >>> round(cost.bus_gbyte_s / cost.algorithm_gbyte_s, 2)
        1.75
        >>> cost.low_us < cost.time_us < cost.high_us
        True
    """

    low_us: float = 0.0
    high_us: float = math.inf
    borrowed: tuple[str, ...] = ()


def cost_of(plans: Sequence[Plan], size_bytes: float) -> CollectiveCost:
    """The cost of groups that run at once, which is that of the slowest."""
    slowest = max(plans, key=lambda plan: plan.time_us(size_bytes))
    curve = slowest.fastest(size_bytes)
    time_us = slowest.time_us(size_bytes)
    algorithm_gbyte_s = size_bytes / time_us / 1000 if time_us else 0.0
    bus_gbyte_s = algorithm_gbyte_s * slowest.operation.bus_factor(slowest.profile.ranks)
    basis = "measured" if slowest.correction and slowest.correction.timed_bytes else "derived"
    cost = CollectiveCost(time_us, curve.algorithm, curve.link, algorithm_gbyte_s, bus_gbyte_s, basis)
    cost.low_us, cost.high_us, cost.borrowed = time_us, time_us, ()
    if not time_us:
        return cost

    borrowed = [] if _was_timed(slowest, size_bytes) else _borrowed(slowest, curve)
    found = _range(slowest, size_bytes, borrowed=bool(borrowed))
    cost.low_us, cost.high_us = max(time_us * found.low, slowest.least_us(size_bytes)), time_us * found.high
    if not slowest.correction and not slowest.profile.timed and not slowest.profile.backend:
        cost.low_us = max(cost.low_us, size_bytes / 1000 / slowest.line_rate.gbyte_s)
    cost.borrowed = (*borrowed, *_borrowed_timings(slowest))
    return cost


def overhead_share(curve: Curve, size_bytes: float) -> float:
    """The share of a time that the bytes themselves do not account for."""
    return 1 - size_bytes * curve.us_per_byte / curve.time_us(size_bytes)


def _was_timed(plan: Plan, size_bytes: float) -> bool:
    """Whether this size is among those that were timed, or above them where they already show the bandwidth."""
    if not plan.correction or not plan.correction.timed_bytes:
        return False
    smallest, largest = plan.correction.timed_bytes
    if size_bytes > largest * _NEAR_A_TIMED_SIZE:
        return overhead_share(plan.fastest(largest), largest) < _SHOWS_BANDWIDTH
    share_at_smallest = overhead_share(plan.fastest(smallest), smallest)
    return size_bytes * _NEAR_A_TIMED_SIZE >= smallest or share_at_smallest > _ALL_LATENCY


def _range(plan: Plan, size_bytes: float, *, borrowed: bool) -> ErrorRange:
    model = range_kind(plan.profile)
    if _was_timed(plan, size_bytes):
        return measured_range("collectives", model)
    return predicted_range(
        "collectives", model, overhead_share(plan.fastest(size_bytes), size_bytes), borrowed=borrowed
    )


def _borrowed(plan: Plan, curve: Curve) -> list[str]:
    """The parts of the model that no published timing of such hardware, or of such an operation, checks."""
    borrowed = borrowed_parameters(plan.profile)
    if plan.operation.takes_parameters_of:
        borrowed.append(f"{plan.operation.name} takes the parameters of {plan.operation.takes_parameters_of}")
    if curve.algorithm == PAT:
        borrowed.append("PAT, which needs NCCL 2.23, takes the parameters of the ring")
    return borrowed


def _borrowed_timings(plan: Plan) -> list[str]:
    """A run on another group, or of another operation, makes the time better and leaves its range as it is."""
    if not plan.correction or plan.correction.timed_bytes:
        return []
    run = plan.correction.calibration
    return [f"its correction is that of {run.op}, as timed on {run.ranks} ranks"]
