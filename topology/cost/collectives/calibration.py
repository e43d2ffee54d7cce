"""Correcting the model with nccl-tests logs of the cluster itself."""

import math
import os
import statistics
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from topology.cost.collectives import Plan, checked_group, plans_of
from topology.cost.collectives.algorithms import OPERATIONS, bus_factor
from topology.cost.collectives.groups import profiles_of
from topology.hardware.catalogue import identify
from topology.model.cabling import match_names
from topology.model.calibration import Calibration
from topology.model.document import Topology
from topology.model.errors import TopologyError, warn
from topology.model.files import FilePath
from topology.sources.nccl_tests import Sweep, read_sweeps

_FAR_BELOW = 1 / 3  # of the predicted bandwidth; the slowest healthy published runs reach over half
_FAR_ABOVE = 2.5
_LARGE_BYTES = 16 << 20
_REACH = "It is stored as measured, and slows this operation on all groups with the same kinds of link"
_NAMELESS = "Graphics Device"  # what drivers call a GPU that is newer than they are


class Report(NamedTuple):
    """Median errors in percent. `after` is honest: each size is predicted from the other sizes alone."""

    origin: str
    op: str
    ranks: int
    hosts: int
    rows: int
    before: float
    after: float


def calibrate(t: Topology, *logs: FilePath, op: str | None = None, ranks: Sequence[int] | None = None) -> Topology:
    """The document with corrections fitted to nccl-tests or rccl-tests logs.

    `op` and `ranks` say what a log was of, where it does not show that itself.
    """
    if not all(isinstance(log, str | os.PathLike) for log in logs):
        raise TopologyError("give each log's path as an argument of its own")
    if not isinstance(ranks, Iterable | None):
        raise TopologyError(f"`ranks` lists the ranks that a log ran on, and cannot be {ranks!r}")
    return fit_logs(t, logs, op, ranks)[0]


def fit_logs(
    t: Topology, logs: Iterable[FilePath], op: str | None, ranks: Sequence[int] | None
) -> tuple[Topology, list[Report]]:
    physical = t.replace(calibrations=())
    runs: dict[Calibration, list[tuple[int, float]]] = {}
    reports = []
    for sweep in (sweep for log in logs for sweep in read_sweeps(log, op)):
        if sweep.op not in OPERATIONS:
            warn(f"{sweep.origin}: skipped, since {sweep.op} is not an operation that is predicted")
            continue
        group = checked_group(t, ranks) if ranks is not None else _group(t, sweep)
        (plan,) = plans_of(physical, sweep.op, profiles_of(physical, [group]))
        _check_hardware(sweep, plan)
        ratios = [(size, time_us / plan.time_us(size)) for size, time_us in sweep.rows]
        _check_rate(sweep, plan, ratios)
        blank = _blank(sweep.op, plan)
        runs.setdefault(blank, []).extend(ratios)
        reports.append(_report(sweep, blank, ratios))
    if not runs:
        raise TopologyError(f"no log is of an operation that is predicted: {', '.join(OPERATIONS)}")
    fresh = [_fitted(blank, ratios) for blank, ratios in runs.items()]
    kept = [old for old in t.calibrations if old.subject not in {new.subject for new in fresh}]
    return t.replace(calibrations=tuple(sorted((*kept, *fresh), key=lambda c: repr(c.subject)))), reports


def _group(t: Topology, sweep: Sweep) -> list[int]:
    """The ranks that a log ran on: the hosts of its names if the document has them all, or else the first ones."""
    by_host: dict[str, list[int]] = {}
    for rank in t.ranks:
        by_host.setdefault(rank.host, []).append(rank.index)
    count = sweep.ranks or len(t.ranks)
    if sum(map(len, sweep.devices.values())) == count:
        names = match_names(sweep.devices, by_host)
        hosts = [names[name] for name in sweep.devices] if len(names) == len(sweep.devices) else list(by_host)
        group = []
        for host, devices in zip(hosts, sweep.devices.values()):
            own = by_host[host]
            distinct = len(set(devices)) == len(devices) and max(devices) < len(own)  # a cgroup makes them all 0
            group += [own[device] for device in devices] if distinct else own[: len(devices)]
    else:
        group = list(range(min(count, len(t.ranks))))
    if len(group) != count or count < 2:
        ran_on = f"{count} ranks" + (f" on {len(sweep.devices)} hosts" if len(sweep.devices) > 1 else "")
        ours = f"the document has {len(t.ranks)} on {len(by_host)}; calibrate a document of the hosts that it ran on"
        raise TopologyError(f"{sweep.origin}: is of other hardware, or of one GPU: it ran on {ran_on}, and {ours}")
    return group


def _check_hardware(sweep: Sweep, plan: Plan) -> None:
    if sweep.ranks and sweep.ranks != plan.shape.ranks:
        raise TopologyError(f"{sweep.origin}: ran on {sweep.ranks} ranks, not on {plan.shape.ranks}")
    if sum(map(len, sweep.devices.values())) == sweep.ranks and len(sweep.devices) != plan.shape.hosts:
        raise TopologyError(f"{sweep.origin}: ran on {len(sweep.devices)} hosts, not on {plan.shape.hosts}")
    if not sweep.models:
        warn(f"{sweep.origin}: names no GPU, so it is taken on trust to be of this hardware")
    for model in sweep.models:
        product = identify(model)
        if plan.shape.gpu and _NAMELESS not in model and plan.shape.gpu not in (model, product and product.key):
            raise TopologyError(f"{sweep.origin}: is of other hardware: it ran on {model}, not on {plan.shape.gpu}")


def _check_rate(sweep: Sweep, plan: Plan, ratios: list[tuple[int, float]]) -> None:
    size, ratio = min(ratios[-3:], key=lambda row: row[1])
    expected = size / plan.time_us(size) / 1000 * bus_factor(sweep.op, plan.shape.ranks)
    figures = f"{expected / ratio:.3g} GB/s of bus bandwidth, where the links allow about {expected:.3g}"
    if size >= _LARGE_BYTES and 1 / ratio < _FAR_BELOW:
        cause = "Has NCCL fallen back to TCP? " if plan.shape.islands > 1 else ""
        warn(f"{sweep.origin}: far below what the links allow: {figures}. {cause}{_REACH}")
    elif size >= _LARGE_BYTES and (1 / ratio > _FAR_ABOVE or expected / ratio > _most_gbyte_s(sweep.op, plan)):
        raise TopologyError(f"{sweep.origin}: is of other hardware: it reached {figures}")


def _most_gbyte_s(op: str, plan: Plan) -> float:
    """No bus bandwidth exceeds a GPU's own links, unless the switch does the adding, as it may for an unknown GPU."""
    shape = plan.shape
    on_own_links = shape.islands == 1 and shape.medium in ("switch", "direct")
    lacks_nvls = shape.generation is not None and not shape.nvls
    return shape.ring.gbyte_s if op == "all_reduce" and on_own_links and lacks_nvls else math.inf


def _blank(op: str, plan: Plan) -> Calibration:
    shape = plan.shape
    about = {"op": op, "gpu": shape.gpu, "medium": shape.medium, "ranks": shape.ranks, "hosts": shape.hosts}
    about |= {"networked": shape.islands > 1, "network": shape.network}
    return Calibration.model_validate({**about, "basis": "measured", "factors": [(1, 1)]})


def _fitted(blank: Calibration, ratios: Iterable[tuple[int, float]]) -> Calibration:
    by_size: dict[int, list[float]] = {}
    for size, ratio in ratios:
        by_size.setdefault(size, []).append(ratio)
    factors = ((size, float(f"{statistics.median(found):.4g}")) for size, found in sorted(by_size.items()))
    return blank.replace(factors=tuple(factors))


def _report(sweep: Sweep, blank: Calibration, ratios: list[tuple[int, float]]) -> Report:
    before = [abs(1 / ratio - 1) for _, ratio in ratios]
    after = []
    for size, ratio in ratios:
        others = [row for row in ratios if row[0] != size]
        after.append(abs((_fitted(blank, others) if others else blank).factor(size) / ratio - 1))
    medians = (100 * statistics.median(errors) for errors in (before, after))
    return Report(sweep.origin, sweep.op, blank.ranks, blank.hosts, len(ratios), *medians)
