"""A plan: the curves of one operation on one group, with the timings that correct them."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from topology.cost.collectives.algorithms import Curve, curves
from topology.cost.collectives.corrections import Correction, correction_by_logs
from topology.cost.collectives.flows import with_roots
from topology.cost.collectives.groups import GroupProfile, figures_of_profile, profiles_of
from topology.cost.collectives.host_resources import is_estimate
from topology.cost.collectives.loads import Limit
from topology.cost.collectives.operations import Operation
from topology.cost.collectives.parameters import parameters_of
from topology.cost.collectives.sweeps import TimedCorrections
from topology.hardware.fits import constant
from topology.model.calibration import CURRENT_FIT, Calibration
from topology.model.document import Topology


class Plan(NamedTuple):
    """All that a group's time for one operation takes, whatever the size.

    `most_of_line_rate` bounds what a log's correction may give, as a multiple of the links' rates. A log may show that
    a limit of the software is higher than we thought, which does not make a slower or a shared link any faster.
    """

    operation: Operation
    profile: GroupProfile
    curves: tuple[Curve, ...]
    correction: Correction | None
    most_of_line_rate: float = math.inf

    @property
    def line_rate(self) -> Limit:
        """The algorithm bandwidth of the best algorithm, if every link ran at its full rate."""
        return max((curve.at_line_rate for curve in self.curves), key=lambda limit: limit.gbyte_s)

    @property
    def fit(self) -> int:
        """Which fit of the model the curves are of."""
        return _fit_for(self.correction)

    def fastest(self, size_bytes: float) -> Curve:
        """The algorithm that wins at this size."""
        return min(self.curves, key=lambda curve: curve.time_us(size_bytes))

    def time_us(self, size_bytes: float) -> float:
        """The time of the fastest algorithm, corrected by timings if there are any."""
        modelled_us = min([curve.time_us(size_bytes) for curve in self.curves])
        if not self.correction:
            return modelled_us
        return max(self._corrected_us(self.correction.calibration, size_bytes, modelled_us), self.least_us(size_bytes))

    def least_us(self, size_bytes: float) -> float:
        """The time that no log's correction goes below; 0 where there is none."""
        return size_bytes / 1000 / (self.line_rate.gbyte_s * self.most_of_line_rate)

    def _corrected_us(self, calibration: Calibration, size_bytes: float, modelled_us: float) -> float:
        smallest_bytes, factor = calibration.factors[0]
        if size_bytes >= smallest_bytes or not modelled_us:
            return modelled_us * calibration.factor(size_bytes)

        # A run of large sizes says little of latency, so its correction fades as latency's share of the time grows.
        latency_us = min(curve.time_us(0) for curve in self.curves)
        smallest_us = min(curve.time_us(smallest_bytes) for curve in self.curves)
        growth_of_share = latency_us / modelled_us - latency_us / smallest_us
        return modelled_us * math.pow(factor, 1 - growth_of_share)


def plans_of(
    t: Topology, operation: Operation, groups: Sequence[Sequence[int]], profiles: Sequence[GroupProfile] | None = None
) -> list[Plan]:
    """For groups that run at once, a plan for each that differs from the others in more than its links' names.

    A caller that has the groups' `profiles` saves working them out again.
    """
    profiles = profiles or profiles_of(t, groups)
    if operation.has_root:
        profiles = with_roots(t, operation, groups, profiles)
    distinct = {figures_of_profile(profile): (group, profile) for group, profile in zip(groups, profiles)}
    return [_plan(t, operation, group, profile, is_alone=len(groups) == 1) for group, profile in distinct.values()]


def room_beyond_line_rate(plan: Plan) -> float:
    """The most that a real run could reach, as a multiple of the line rate, by what the links' labels do not show."""
    profile = plan.profile
    unseen_switch_may_add = profile.generation is None or profile.islands > 2  # NVLS, or SHARP
    if is_estimate(plan.line_rate) or (plan.operation.switches_can_add and unseen_switch_may_add):
        return 2
    return constant("beyond_line_rate") if profile.islands > 1 or profile.medium == "pcie" else 1


def _fit_for(correction: Correction | None) -> int:
    return correction.calibration.fit if correction else CURRENT_FIT


def _plan(t: Topology, operation: Operation, group: Sequence[int], profile: GroupProfile, *, is_alone: bool) -> Plan:
    """What `measure` timed goes before any log. A log corrects the model of the labels, which it was set against."""
    if t.measurements and (timed := t.derive(TimedCorrections).for_group(operation, profile)):
        return _with_correction(operation, profile, timed)
    by_labels = profile.by_labels if t.measurements else profile
    if not by_labels or not (logged := correction_by_logs(t.calibrations, operation, by_labels)):
        return _with_correction(operation, profile, None)

    if logged.timed_bytes and not _runs_as_a_log_does(t, operation, group, profile, is_alone):
        logged = Correction(logged.calibration)
    plan = _with_correction(operation, by_labels, logged)
    if plan.fit != CURRENT_FIT:
        return plan  # a calibration of an earlier release keeps its times
    return plan._replace(most_of_line_rate=room_beyond_line_rate(plan))


def _with_correction(operation: Operation, profile: GroupProfile, correction: Correction | None) -> Plan:
    parameters = parameters_of(profile, _fit_for(correction))
    return Plan(operation, profile, tuple(curves(profile, operation, *parameters)), correction)


def _runs_as_a_log_does(
    t: Topology, operation: Operation, group: Sequence[int], profile: GroupProfile, is_alone: bool
) -> bool:
    """Whether a log with this group's numbers of ranks and hosts can be taken for a timing of the group itself.

    A log has the links to itself, and as many ranks on each host unless it ran on the whole of an uneven cluster.
    """
    ranks_on = Counter(t.ranks[index].host for index in group)
    if len(set(ranks_on.values())) > 1 and len(group) < len(t.ranks):
        return False
    if is_alone:
        return True
    alone = profiles_of(t, [group])
    if operation.has_root:
        alone = with_roots(t, operation, [group], alone)
    return figures_of_profile(alone[0]) == figures_of_profile(profile)
