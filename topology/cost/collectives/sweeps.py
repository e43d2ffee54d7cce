"""The collectives that `measure` timed, as corrections of the model for the groups that they ran on."""

from collections.abc import Iterator
from typing import NamedTuple

from topology.cost.collectives.algorithms import curves
from topology.cost.collectives.corrections import Correction, nearest_calibration, neutral_calibration
from topology.cost.collectives.groups import GroupProfile, figures_of_profile, profiles_of
from topology.cost.collectives.operations import OPERATIONS, Operation
from topology.cost.collectives.parameters import parameters_of
from topology.model.document import Topology
from topology.model.errors import MissingFigureError
from topology.model.measurements import GLOO, Measurement, Sweep, not_replaced
from topology.routing.measured import stands_for_network

_SHOWS_BANDWIDTH = 3  # times the smallest size's time
_FADES_OVER = 64


class TimedGroups(NamedTuple):
    """A sweep that stands for some of the document's ranks, and those ranks' groups."""

    sweep: Sweep
    groups: list[list[int]]


class _TimedRun(NamedTuple):
    """A sweep's correction for its own groups, and the profiles of those."""

    correction: Correction
    profiles: list[GroupProfile]


def standing_sweeps(t: Topology) -> Iterator[TimedGroups]:
    """The sweeps that went the way that the ranks' own collectives would, the newest first."""
    index_of = {(rank.host, rank.gpu): rank.index for rank in t.ranks if not rank.partition}
    for measurement in reversed(not_replaced(t.measurements)):
        indices = [index_of.get((end.host, end.gpu or "")) for end in measurement.ends]
        for sweep in measurement.sweeps:
            groups = []
            for members in sweep.groups:
                ranks = [index for member in members if (index := indices[member]) is not None]
                if len(set(ranks)) == len(members) and _stands(t, measurement, members):
                    groups.append(ranks)
            if groups and sweep.op in OPERATIONS and not OPERATIONS[sweep.op].has_root:
                yield TimedGroups(sweep, groups)


def _stands(t: Topology, measurement: Measurement, members: tuple[int, ...]) -> bool:
    """gloo stands only for a group that crosses a TCP network at every step."""
    if measurement.backend != GLOO:
        return True
    ends = [measurement.ends[member] for member in members]
    hosts = [t.host(end.host) for end in ends]
    islands = {host.nvlink_domain or host.name for host in hosts}
    return len(islands) == len(ends) and all(stands_for_network(t, measurement, end) for end in ends)


class TimedCorrections:
    """The corrections that a document's sweeps give. Get it with `t.derive(TimedCorrections)`."""

    def __init__(self, t: Topology) -> None:
        self._runs: list[_TimedRun] = []
        known: dict[object, list[GroupProfile]] = {}  # each operation was timed on the same groups
        for sweep, groups in standing_sweeps(t):
            try:
                if sweep.groups not in known:
                    known[sweep.groups] = profiles_of(t, groups)
            except MissingFigureError:
                continue  # then these groups have no cost to correct
            self._runs.append(_timed_run(sweep, known[sweep.groups]))

    def for_group(self, operation: Operation, profile: GroupProfile) -> Correction | None:
        """The correction of a sweep on this group, or on one that the model cannot tell from it; else the nearest."""
        wanted = figures_of_profile(profile)
        on_this_group = [run for run in self._runs if wanted in map(figures_of_profile, run.profiles)]
        for run in on_this_group:
            if run.correction.calibration.op == operation.name:
                return run.correction
        # Where the uplinks set the pace, a sweep says little of groups that stay below them, and the other way round.
        as_high = [run for run in self._runs if any(own.tiers == profile.tiers for own in run.profiles)]
        for runs in (on_this_group, as_high, self._runs):
            if nearest := nearest_calibration([run.correction.calibration for run in runs], operation, profile):
                return Correction(nearest)
        return None


def _timed_run(sweep: Sweep, profiles: list[GroupProfile]) -> _TimedRun:
    """A sweep's time is that of its slowest group, and so is the model's that it is set against."""
    operation = OPERATIONS[sweep.op]
    distinct = list({figures_of_profile(profile): profile for profile in profiles}.values())
    curves_of = {profile: curves(profile, operation, *parameters_of(profile)) for profile in distinct}

    def modelled_us(profile: GroupProfile, size_bytes: int) -> float:
        return min(curve.time_us(size_bytes) for curve in curves_of[profile])

    factors = []
    for size_bytes, time_us in sweep.times:
        factors.append((size_bytes, time_us / max(modelled_us(profile, size_bytes) for profile in distinct)))
    (smallest_bytes, latency_us), (largest_bytes, longest_us) = sweep.times[0], sweep.times[-1]
    if longest_us < _SHOWS_BANDWIDTH * latency_us:  # a sweep that was cut so short says nothing of large sizes
        factors.append((_FADES_OVER * largest_bytes, 1.0))
    slowest = max(distinct, key=lambda profile: modelled_us(profile, largest_bytes))
    calibration = neutral_calibration(operation, slowest).replace(factors=tuple(factors))
    return _TimedRun(Correction(calibration, (smallest_bytes, largest_bytes)), distinct)
