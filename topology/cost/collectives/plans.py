"""A plan: the curves of one operation on one group, with the calibration that corrects them."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from topology.cost.collectives.algorithms import Curve, curves, parameters_of
from topology.cost.collectives.groups import GroupProfile
from topology.cost.collectives.loads import Limit
from topology.cost.collectives.operations import Operation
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
        basis: "measured" where a calibration corrected the model, and otherwise "derived".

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
    distinct = {_without_link_names(profile): profile for profile in profiles}
    plans = []
    for profile in distinct.values():
        local, network = parameters_of(profile)
        found = tuple(curves(profile, operation, local, network))
        plans.append(Plan(operation, profile, found, _nearest_calibration(t, operation, profile)))
    return plans


def _without_link_names(profile: GroupProfile) -> tuple[object, ...]:
    return tuple([value.gbyte_s if isinstance(value, Limit) else value for value in profile])


def _nearest_calibration(t: Topology, operation: Operation, profile: GroupProfile) -> Calibration | None:
    """Of the runs of this operation over the same kinds of link, the one nearest in ranks and hosts."""

    def distance(run: Calibration) -> float:
        return abs(math.log(run.ranks / profile.ranks)) + abs(math.log(run.hosts / profile.hosts))

    wanted = (operation.name, profile.gpu, profile.medium, profile.islands > 1, profile.network)
    alike = [run for run in t.calibrations if (run.op, run.gpu, run.medium, run.networked, run.network) == wanted]
    return min(alike, key=distance, default=None)


def cost_of(plans: Sequence[Plan], size_bytes: float) -> CollectiveCost:
    """The cost of groups that run at once, which is that of the slowest."""
    slowest = max(plans, key=lambda plan: plan.time_us(size_bytes))
    curve = min(slowest.curves, key=lambda curve: curve.time_us(size_bytes))
    time_us = slowest.time_us(size_bytes)
    algorithm_gbyte_s = size_bytes / time_us / 1000 if time_us else 0.0
    bus_gbyte_s = algorithm_gbyte_s * slowest.operation.bus_factor(slowest.profile.ranks)
    basis = "measured" if slowest.calibration else "derived"
    return CollectiveCost(time_us, curve.algorithm, curve.link, algorithm_gbyte_s, bus_gbyte_s, basis)
