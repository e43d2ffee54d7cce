"""Correcting the model with benchmark logs of the cluster itself."""

import os
import statistics
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from topology.cost.collectives.copy_logs import Comparison, copy_log_in, host_of_log, with_copy_log
from topology.cost.collectives.corrections import neutral_calibration
from topology.cost.collectives.groups import labels_alone, profiles_of
from topology.cost.collectives.log_matching import Ratio, check_hardware, check_rate, ranks_of_log
from topology.cost.collectives.operations import OPERATIONS, op_by_program
from topology.cost.collectives.plans import plans_of
from topology.cost.collectives.queries import checked_group
from topology.cost.collectives.sweeps import TimedCorrections
from topology.model.calibration import Calibration
from topology.model.document import Topology
from topology.model.errors import TopologyError, warn
from topology.model.files import FilePath
from topology.model.measurements import COPIES
from topology.sources.copy_logs import CopyLog
from topology.sources.nccl_tests import Sweep, read_log, sweeps_in
from topology.sources.text import Text


class Report(NamedTuple):
    """How well one run is predicted, before and after calibration.

    Attributes:
        origin: The log's file.
        op: Its operation, or "copies".
        ranks: How many ranks it ran on.
        hosts: How many hosts it ran on.
        rows: How many sizes it timed, or how many copies.
        before: The model's median error, in percent. None for copies.
        after: The same with the correction. Each size is predicted from the other sizes alone.
        measured_gbyte_s: The bus bandwidth of its best large size, or the rate of its median copy between GPUs.
        predicted_gbyte_s: The same by the links' labels, where they give it.
    """

    origin: str
    op: str
    ranks: int
    hosts: int
    rows: int
    before: float | None
    after: float | None
    measured_gbyte_s: float | None
    predicted_gbyte_s: float | None


def calibrate(t: Topology, *logs: FilePath, op: str | None = None, ranks: Sequence[int] | None = None) -> Topology:
    """Correct the collective model with logs of nccl-tests or rccl-tests that ran on this cluster.

    A correction applies to its operation on groups with the same GPU, kinds of link and count of GPUs a host. A cost
    is "measured" only on as many hosts as the log ran on. The links' rates stay.
    The output of nvbandwidth or p2pBandwidthLatencyTest becomes a measurement of the one host that it ran on.

    Args:
        t: The cluster.
        *logs: The logs' paths.
        op: The logs' operation, where they do not show it themselves.
        ranks: The indices of the ranks that they ran on, where they do not show them. For a benchmark of copies,
            any one rank of its host will do.

    Returns:
        A copy of the document with the corrections. They replace earlier ones of the same kind of run.

    Raises:
        TopologyError: A log cannot be read, is of a run that failed, or is of other hardware; or none is of an
            operation that is predicted.

    Example:
        >>> import topology
        >>> hosts = [topology.read(f"examples/cluster/{name}.xml", hostname=name) for name in ("node1", "node2")]
        >>> calibrated = topology.calibrate(topology.merge(hosts), "examples/all_reduce.log")
        >>> [(run.op, run.basis) for run in calibrated.calibrations]
        [('all_reduce', 'measured')]
    """
    if not all(isinstance(log, str | os.PathLike) for log in logs):
        raise TopologyError("give each log's path as an argument of its own")
    if not isinstance(ranks, Iterable | None):
        raise TopologyError(f"`ranks` lists the ranks that a log ran on, and cannot be {ranks!r}")
    calibrated, _ = fit_logs(t, logs, op, ranks)
    return calibrated


def fit_logs(
    t: Topology, logs: Iterable[FilePath], op: str | None, ranks: Sequence[int] | None
) -> tuple[Topology, list[Report]]:
    """As `calibrate`, with a report on each run in the logs."""
    uncalibrated = labels_alone(t)
    runs: dict[Calibration, list[Ratio]] = {}  # runs of one kind are pooled
    reports = []
    for sweep in _runs_in(logs, op):
        if isinstance(sweep, _Copies):
            host = host_of_log(t, sweep.text, None if ranks is None else checked_group(t, ranks))
            t, comparison = with_copy_log(t, host, sweep.log)
            reports.append(_report_of_copies(sweep.log, comparison))
            continue
        group = ranks_of_log(t, sweep) if ranks is None else checked_group(t, ranks)
        (plan,) = plans_of(uncalibrated, OPERATIONS[sweep.op], [group])
        check_hardware(sweep, plan)
        ratios = [Ratio(size, time_us / plan.time_us(size)) for size, time_us in sweep.rows]
        rates = Comparison(*check_rate(sweep, plan, ratios))
        if t.measurements and t.derive(TimedCorrections).for_group(plan.operation, *profiles_of(t, [group])):
            warn(f"{sweep.origin}: `detect --measure` has timed such groups too, and costs keep to its readings")
        neutral = neutral_calibration(plan.operation, plan.profile)
        runs.setdefault(neutral, []).extend(ratios)
        reports.append(_report(sweep, neutral, ratios, rates))
    if not reports:
        raise TopologyError(f"no log is of an operation that is predicted: {', '.join(OPERATIONS)}")

    fresh = [_fitted(neutral, ratios) for neutral, ratios in runs.items()]
    replaced = {calibration.subject for calibration in fresh}
    kept = [calibration for calibration in t.calibrations if calibration.subject not in replaced]
    calibrations = sorted(kept + fresh, key=lambda calibration: repr(calibration.subject))
    return t.replace(calibrations=tuple(calibrations)), reports


class _Copies(NamedTuple):
    text: Text
    log: CopyLog


def _runs_in(logs: Iterable[FilePath], op: str | None) -> Iterator[Sweep | _Copies]:
    for path in logs:
        log = read_log(path)
        copies = [_Copies(text, found) for text in log if (found := copy_log_in(text))]
        sweeps = sweeps_in(log, op_by_program(), op)
        if not copies and not sweeps:
            raise TopologyError(
                f"{path}: holds no result rows of nccl-tests or rccl-tests, nor of a benchmark of copies"
            )
        yield from copies
        for sweep in sweeps:
            if sweep.op in OPERATIONS:
                yield sweep
            else:
                warn(f"{sweep.origin}: skipped, since {sweep.op} is not an operation that is predicted")


def _fitted(neutral: Calibration, ratios: Iterable[Ratio]) -> Calibration:
    """Each size gets the median of its ratios, to four digits."""
    by_size: dict[int, list[float]] = {}
    for ratio in ratios:
        by_size.setdefault(ratio.size_bytes, []).append(ratio.factor)
    factors = []
    for size_bytes in sorted(by_size):
        median = statistics.median(by_size[size_bytes])
        factors.append((size_bytes, float(f"{median:.4g}")))
    return neutral.replace(factors=tuple(factors))


def _report(sweep: Sweep, neutral: Calibration, ratios: list[Ratio], rates: Comparison) -> Report:
    errors_before = []
    errors_after = []
    for ratio in ratios:
        others = [other for other in ratios if other.size_bytes != ratio.size_bytes]
        from_others = _fitted(neutral, others) if others else neutral
        errors_before.append(abs(1 / ratio.factor - 1))
        errors_after.append(abs(from_others.factor(ratio.size_bytes) / ratio.factor - 1))
    return Report(
        origin=sweep.origin,
        op=sweep.op,
        ranks=neutral.ranks,
        hosts=neutral.hosts,
        rows=len(ratios),
        before=100 * statistics.median(errors_before),
        after=100 * statistics.median(errors_after),
        measured_gbyte_s=rates.measured_gbyte_s,
        predicted_gbyte_s=rates.predicted_gbyte_s,
    )


def _report_of_copies(log: CopyLog, rates: Comparison) -> Report:
    copies = len(log.pairs) + len(log.from_host) + len(log.to_host)
    return Report(log.origin, COPIES, len(log.timed_gpus), 1, copies, None, None, *rates)
