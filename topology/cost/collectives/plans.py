"""A plan: the curves of one operation on one group, with the timings that correct them."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from topology.cost.collectives.algorithms import Curve, curves
from topology.cost.collectives.corrections import Correction, correction_by_logs
from topology.cost.collectives.flows import with_roots
from topology.cost.collectives.groups import GroupProfile, figures_of_profile, profiles_of
from topology.cost.collectives.operations import Operation
from topology.cost.collectives.parameters import parameters_of
from topology.cost.collectives.sweeps import TimedCorrections
from topology.model.calibration import CURRENT_FIT
from topology.model.document import Topology


class Plan(NamedTuple):
    """All that a group's time for one operation takes, whatever the size."""

    operation: Operation
    profile: GroupProfile
    curves: tuple[Curve, ...]
    correction: Correction | None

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
        calibration = self.correction.calibration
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
    distinct = {figures_of_profile(profile): profile for profile in profiles}
    return [_plan(t, operation, profile) for profile in distinct.values()]


def _fit_for(correction: Correction | None) -> int:
    return correction.calibration.fit if correction else CURRENT_FIT


def _plan(t: Topology, operation: Operation, profile: GroupProfile) -> Plan:
    """What `measure` timed goes before any log. A log corrects the model of the labels, which it was set against."""
    correction = t.derive(TimedCorrections).for_group(operation, profile) if t.measurements else None
    by_labels = profile.by_labels if t.measurements else profile
    if not correction and by_labels and (correction := correction_by_logs(t.calibrations, operation, by_labels)):
        profile = by_labels
    parameters = parameters_of(profile, _fit_for(correction))
    return Plan(operation, profile, tuple(curves(profile, operation, *parameters)), correction)
