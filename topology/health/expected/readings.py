"""Measured rates against those of the expected hosts, where both were timed in the same way."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from statistics import median
from typing import NamedTuple

from topology.health.expected.expectation import Expectation
from topology.health.measured import LINK_ADVICE, newest_first
from topology.health.measured_gpus import FIGURES, timed_gpus
from topology.health.nics import CABLE_ADVICE
from topology.model.document import Topology
from topology.model.finding import Finding, loss
from topology.routing.flow_rates import PASSING_SHARE
from topology.routing.measured import class_of_pair, pair_readings, side_readings


class _Rate(NamedTuple):
    """One measured rate, and the finding that it gives if it is too low.

    Attributes:
        kind: Equal for the rates that can be compared: what was timed, and how.
        typical: The rate.
        best: The most that it ever reached. Others can slow a flow, but nothing speeds it up.
        unit: The unit of both.
        finding: Its evidence says only what was timed, and it has no effect yet.
    """

    kind: Hashable
    typical: float
    best: float
    unit: str
    finding: Finding


def slower_than_expected(t: Topology, expectation: Expectation) -> Iterator[Finding]:
    """Report each device that never came near the usual rate of the expected hosts."""
    expected_rates = defaultdict(list)
    for rate in _rates(expectation.t):
        expected_rates[rate.kind].append(rate.typical)
    usual = {kind: median(rates) for kind, rates in expected_rates.items()}

    findings = {}  # one for each device and rule
    for rate in _rates(t) if usual else ():
        wanted = usual.get(rate.kind, 0)
        if rate.best < PASSING_SHARE * wanted:
            found = rate.finding
            evidence = f"{found.evidence}: measured {rate.typical:.4g} {rate.unit} where {wanted:.4g} is expected"
            effect = loss(rate.typical, wanted, "the pace of a job that waits for it")
            findings[found.host, found.device, found.rule] = found._replace(evidence=evidence, effect=effect)
    yield from findings.values()


def timed_hosts(t: Topology) -> set[str | None]:
    """The names of the hosts of which anything was timed."""
    return {rate.finding.host for rate in _rates(t)}


def _rates(t: Topology) -> Iterator[_Rate]:
    """Each GPU's own rates, and those of the ways that are no slower than their peers.

    The rules among peers know which end of a slow way is to blame.
    """
    for host, gpu, readings in timed_gpus(t):
        shape = readings.largest_matmul and readings.largest_matmul[:3]
        for figure in FIGURES:
            if value := figure.read(readings):
                how = (readings.dtype, shape) if figure.unit == "TFLOPS" else readings.tool.split()[0]
                finding = Finding("error", "measured-gpu", gpu.id, figure.what, "", figure.advice, host.name)
                yield _Rate((figure.what, gpu.product or gpu.model, how), value, value, figure.unit, finding)

    for measurement, hosts in newest_first(t):
        for side, reading in side_readings(t, measurement).items():
            if side.outlet.host in hosts and not reading.is_slow:
                device = "+".join(side.outlet.nics) or None
                what = f"to other hosts, over {measurement.backend}"
                finding = Finding("error", "measured-nic", device, what, "", CABLE_ADVICE, side.outlet.host)
                yield _Rate(what, reading.rate.gbyte_s, reading.rate.best_gbyte_s, "GB/s", finding)
        for pair, reading in pair_readings(t, measurement).items():
            if pair.host in hosts and not reading.is_slow:
                gpu = t.host(pair.host).layout.gpu_by_id[pair.sender]
                what = f"to another GPU, over {class_of_pair(t, pair).kind}"
                finding = Finding("error", "measured-link", pair.sender, what, "", LINK_ADVICE, pair.host)
                kind = (what, gpu.product or gpu.model, measurement.backend)
                yield _Rate(kind, reading.rate.gbyte_s, reading.rate.best_gbyte_s, "GB/s", finding)
