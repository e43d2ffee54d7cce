"""A plan: the curves of one operation on one group, with the calibration that corrects them."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from topology.cost.collectives.algorithms import Curve, curves, parameters_of
from topology.cost.collectives.groups import GroupProfile, figures_of_profile
from topology.cost.collectives.operations import Operation
from topology.cost.collectives.sweeps import Corrections, nearest_calibration
from topology.model.calibration import Calibration
from topology.model.document import Topology


class CollectiveCost(NamedTuple):
    """The predicted time of a collective, with its algorithm, its bottleneck and its bandwidths.

    Attributes:
        time_us: The time, in microseconds.
        algorithm: The fastest one: "ring", "tree", "nvls", "nvls-tree" or "direct"; "none" for a single rank.
        link: What bounds the bandwidth, in words, or None if no link is used.
        algorithm_gbyte_s: The size over the time, in GB/s: nccl-tests' algbw.
        bus_gbyte_s: nccl-tests' busbw, in GB/s, which compares with the rate of a link.
        basis: "measured" where such groups were timed, or a log corrected the model, and otherwise "derived".

    Example:
        >>> import topology
        >>> cost = topology.collective_cost(topology.synthesize("A100-SXM-80GB"), "all_reduce", 1 << 30)
        >>> cost.algorithm, cost.basis
        ('ring', 'derived')
        >>> round(cost.bus_gbyte_s / cost.algorithm_gbyte_s, 2)
        1.75
    """

    time_us: float
    algorithm: str
    link: str | None
    algorithm_gbyte_s: float
    bus_gbyte_s: float
    basis: str


class Plan(NamedTuple):
    """All that a group's time for one operation takes, whatever the size."""

    operation: Operation
    profile: GroupProfile
    curves: tuple[Curve, ...]
    calibration: Calibration | None
    basis: str = "derived"

    def time_us(self, size_bytes: float) -> float:
        """The time of the fastest algorithm, corrected by the calibration if there is one."""
        modelled_us = min([curve.time_us(size_bytes) for curve in self.curves])
        if not self.calibration:
            return modelled_us
        smallest_bytes, factor = self.calibration.factors[0]
        if size_bytes >= smallest_bytes or not modelled_us:
            return modelled_us * self.calibration.factor(size_bytes)

        # A run of large sizes says little of latency, so its correction fades as latency's share of the time grows.
        latency_us = min(curve.time_us(0) for curve in self.curves)
        smallest_us = min(curve.time_us(smallest_bytes) for curve in self.curves)
        growth_of_share = latency_us / modelled_us - latency_us / smallest_us
        return modelled_us * math.pow(factor, 1 - growth_of_share)


def plans_of(t: Topology, operation: Operation, profiles: Iterable[GroupProfile]) -> list[Plan]:
    """A plan for each group that differs from the others in more than the names of its links."""
    distinct = {figures_of_profile(profile): profile for profile in profiles}
    return [_plan(t, operation, profile) for profile in distinct.values()]


def _plan(t: Topology, operation: Operation, profile: GroupProfile) -> Plan:
    """The correction is a sweep's of this very group, or else the nearest sweep's, or else a log's."""

    def plan(of: GroupProfile, calibration: Calibration | None, basis: str) -> Plan:
        return Plan(operation, of, tuple(curves(of, operation, *parameters_of(of))), calibration, basis)

    if t.measurements:
        corrections = t.derive(Corrections)
        if correction := corrections.of_these_groups(operation, profile):
            return plan(profile, correction, "measured")
        if correction := corrections.nearest(operation, profile):
            return plan(profile, correction, "derived")
    by_labels = profile.by_labels if t.measurements else profile
    if by_labels and (calibration := nearest_calibration(t.calibrations, operation.name, by_labels)):
        return plan(by_labels, calibration, "measured")
    return plan(profile, None, "derived")


def cost_of(plans: Sequence[Plan], size_bytes: float) -> CollectiveCost:
    """The cost of groups that run at once, which is that of the slowest."""
    slowest = max(plans, key=lambda plan: plan.time_us(size_bytes))
    curve = min(slowest.curves, key=lambda curve: curve.time_us(size_bytes))
    time_us = slowest.time_us(size_bytes)
    algorithm_gbyte_s = size_bytes / time_us / 1000 if time_us else 0.0
    bus_gbyte_s = algorithm_gbyte_s * slowest.operation.bus_factor(slowest.profile.ranks)
    return CollectiveCost(time_us, curve.algorithm, curve.link, algorithm_gbyte_s, bus_gbyte_s, slowest.basis)
