"""The collectives that `measure` timed, as corrections of the model for the groups that they ran on."""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from topology.cost.collectives.algorithms import curves, parameters_of
from topology.cost.collectives.groups import GroupProfile, figures_of_profile, profiles_of
from topology.cost.collectives.operations import OPERATIONS, Operation
from topology.model.calibration import Calibration
from topology.model.document import Topology
from topology.model.errors import MissingFigureError
from topology.model.measurements import GLOO, Measurement, Sweep, not_replaced
from topology.routing.measured import stands_for_network

# A reduce-scatter sends what an all-gather does, around the same ring.
_STAND_INS = {"reduce_scatter": "all_gather"}
_SHOWS_BANDWIDTH = 3  # times the smallest size's time
_FADES_OVER = 64


class TimedGroups(NamedTuple):
    """A sweep that stands for some of the document's ranks, and those ranks' groups."""

    sweep: Sweep
    groups: list[list[int]]


class Correction(NamedTuple):
    """A sweep's times over the model's, and the profiles of the groups that it ran on."""

    calibration: Calibration
    profiles: list[GroupProfile]


def neutral_calibration(operation: Operation, profile: GroupProfile) -> Calibration:
    """A calibration of this kind of run that corrects nothing yet."""
    return Calibration(
        op=operation.name,
        gpu=profile.gpu,
        medium=profile.medium,
        networked=profile.islands > 1,
        network=profile.network,
        ranks=profile.ranks,
        hosts=profile.hosts,
        basis="measured",
        factors=((1, 1.0),),
    )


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
            if groups and sweep.op in OPERATIONS:
                yield TimedGroups(sweep, groups)


def _stands(t: Topology, measurement: Measurement, members: tuple[int, ...]) -> bool:
    """gloo stands only for a group that crosses a TCP network at every step."""
    if measurement.backend != GLOO:
        return True
    ends = [measurement.ends[member] for member in members]
    hosts = [t.host(end.host) for end in ends]
    islands = {host.nvlink_domain or host.name for host in hosts}
    return len(islands) == len(ends) and all(stands_for_network(t, measurement, end) for end in ends)


class Corrections:
    """The corrections that a document's sweeps give. Get it with `t.derive(Corrections)`."""

    def __init__(self, t: Topology) -> None:
        self._by_op: dict[str, list[Correction]] = {}
        known: dict[object, list[GroupProfile]] = {}  # each operation was timed on the same groups
        for sweep, groups in standing_sweeps(t):
            try:
                if sweep.groups not in known:
                    known[sweep.groups] = profiles_of(t, groups)
            except MissingFigureError:
                continue  # then these groups have no cost to correct
            self._by_op.setdefault(sweep.op, []).append(_correction(sweep, known[sweep.groups]))

    def of_these_groups(self, operation: Operation, profile: GroupProfile) -> Calibration | None:
        """The correction of a sweep that ran on this group, or on one that the model cannot tell from it."""
        wanted = figures_of_profile(profile)
        for correction in self._by_op.get(operation.name, ()):
            if wanted in map(figures_of_profile, correction.profiles):
                return correction.calibration
        return None

    def nearest(self, operation: Operation, profile: GroupProfile) -> Calibration | None:
        """Of the sweeps over the same kinds of link, the correction of that which is nearest in ranks and hosts."""
        op = _STAND_INS.get(operation.name, operation.name)
        corrections = self._by_op.get(op, [])
        # Where the uplinks set the pace, a sweep says little of groups that stay below them, and the other way round.
        as_high = [found for found in corrections if any(own.tiers == profile.tiers for own in found.profiles)]
        for candidates in (as_high, corrections):
            if nearest := nearest_calibration([found.calibration for found in candidates], op, profile):
                return nearest
        return None


def nearest_calibration(runs: Iterable[Calibration], op: str, profile: GroupProfile) -> Calibration | None:
    """Of the runs of this operation over the same kinds of link, the one nearest in ranks and hosts."""

    def distance(run: Calibration) -> float:
        return abs(math.log(run.ranks / profile.ranks)) + abs(math.log(run.hosts / profile.hosts))

    wanted = (op, profile.gpu, profile.medium, profile.islands > 1, profile.network)
    alike = [run for run in runs if (run.op, run.gpu, run.medium, run.networked, run.network) == wanted]
    return min(alike, key=distance, default=None)


def _correction(sweep: Sweep, profiles: list[GroupProfile]) -> Correction:
    """A sweep's time is that of its slowest group, and so is the model's that it is set against."""
    operation = OPERATIONS[sweep.op]
    distinct = list({figures_of_profile(profile): profile for profile in profiles}.values())
    curves_of = {profile: curves(profile, operation, *parameters_of(profile)) for profile in distinct}

    def modelled_us(profile: GroupProfile, size_bytes: int) -> float:
        return min(curve.time_us(size_bytes) for curve in curves_of[profile])

    factors = []
    for size_bytes, time_us in sweep.times:
        factors.append((size_bytes, time_us / max(modelled_us(profile, size_bytes) for profile in distinct)))
    (_, latency_us), (largest_bytes, longest_us) = sweep.times[0], sweep.times[-1]
    if longest_us < _SHOWS_BANDWIDTH * latency_us:  # a sweep that was cut so short says nothing of large sizes
        factors.append((_FADES_OVER * largest_bytes, 1.0))
    slowest = max(distinct, key=lambda profile: modelled_us(profile, largest_bytes))
    return Correction(neutral_calibration(operation, slowest).replace(factors=tuple(factors)), distinct)
