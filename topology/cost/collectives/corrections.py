"""Which timed run corrects a group's cost, and whether that makes the cost a measured one.

A run tells much of its own operation on its own kind of group, and a little of the same on more or fewer hosts. It
makes other operations, and groups with another count of GPUs a host, worse.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

from topology.cost.collectives.groups import GroupProfile
from topology.cost.collectives.operations import Operation
from topology.model.calibration import CURRENT_FIT, Calibration


class Correction(NamedTuple):
    """A run's times over the model's, as they apply to one group.

    Attributes:
        calibration: The ratios.
        timed_bytes: If the run was of this operation on this kind of group, its smallest and its largest size.
    """

    calibration: Calibration
    timed_bytes: tuple[int, int] | None = None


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
        fit=CURRENT_FIT,
    )


def nearest_calibration(runs: Iterable[Calibration], operation: Operation, profile: GroupProfile) -> Calibration | None:
    """Of the runs with the same kinds of link and as many GPUs a host, the one nearest in its number of hosts."""
    links = (profile.gpu, profile.medium, profile.islands > 1, profile.network)
    alike = []
    for run in runs:
        as_many_a_host = run.ranks * profile.hosts == profile.ranks * run.hosts
        same_links = (run.gpu, run.medium, run.networked, run.network) == links
        if run.op in (operation.name, operation.corrected_by) and same_links and as_many_a_host:
            alike.append(run)

    def distance(run: Calibration) -> tuple[float, bool]:
        return abs(math.log(run.hosts / profile.hosts)), run.op != operation.name

    return min(alike, key=distance, default=None)


def correction_by_logs(runs: Iterable[Calibration], operation: Operation, profile: GroupProfile) -> Correction | None:
    """The correction of the nearest log, if any is near enough."""
    run = nearest_calibration(runs, operation, profile)
    if run is None:
        return None
    if (run.op, run.hosts) != (operation.name, profile.hosts):
        return Correction(run)
    return Correction(run, timed_bytes=(run.factors[0][0], run.factors[-1][0]))
