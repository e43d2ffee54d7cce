"""GPUs that were slower than others of their model when they were timed."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from statistics import median
from typing import NamedTuple

from topology.cost.matmul import matmul_time_us
from topology.hardware.fits import constant
from topology.model.devices import Gpu, GpuReadings
from topology.model.document import Topology
from topology.model.errors import TopologyError
from topology.model.finding import Finding, loss
from topology.model.host import Host
from topology.routing.flow_rates import PASSING_SHARE, usual_of

_FAR_BELOW = 0.6  # of the prediction, which is itself off by 41% on one matmul in ten
_CLOCK_ADVICE = "look at its clocks, power limit and temperature under load; then measure again"


class _Figure(NamedTuple):
    """One thing that is timed on each GPU."""

    what: str
    unit: str
    read: Callable[[GpuReadings], float | None]
    advice: str
    depends_on_slot: bool = False


_SLOT_ADVICE = "check its PCIe link's speed and width, and that its NUMA node has memory"
FIGURES = (
    _Figure("matmuls", "TFLOPS", lambda found: found.tflops, _CLOCK_ADVICE),
    _Figure("memory", "GB/s", lambda found: found.memory_gbyte_s, _CLOCK_ADVICE),
    _Figure("copies from the host", "GB/s", lambda found: found.from_host_gbyte_s, _SLOT_ADVICE, depends_on_slot=True),
    _Figure("copies to the host", "GB/s", lambda found: found.to_host_gbyte_s, _SLOT_ADVICE, depends_on_slot=True),
)


def timed_gpus(t: Topology) -> Iterator[tuple[Host, Gpu, GpuReadings]]:
    """Each GPU that was timed, with its host and its readings."""
    for host in t.hosts:
        if any(state.readings for state in host.gpu_states.values()):
            yield from ((host, gpu, gpu.readings) for gpu in host.gpus if gpu.readings)


def slow_gpus(t: Topology) -> Iterator[Finding]:
    """Report each GPU whose matmuls, memory or copies are well below those of its peers."""
    for figure in FIGURES:
        peers: dict[object, list[tuple[Host, Gpu, float]]] = defaultdict(list)
        for host, gpu, readings in timed_gpus(t):
            slot = (gpu.pcie_gen, gpu.pcie_width) if figure.depends_on_slot else None
            if value := figure.read(readings):
                peers[gpu.product or gpu.model, readings.tool, slot].append((host, gpu, value))
        for alike in peers.values():
            values = [value for _, _, value in alike]
            usual, noise = usual_of(values) if len(values) > 2 else (max(values), 0)
            for host, gpu, value in alike:
                if value < min(PASSING_SHARE, 1 - noise) * usual:
                    evidence = f"{figure.what}: measured {value:.4g} {figure.unit} where its peers reach {usual:.4g}"
                    effect = loss(value, usual, "the pace of a job that waits for it")
                    yield Finding("error", "measured-gpu", gpu.id, evidence, effect, figure.advice, host.name)


def all_gpus_slow(t: Topology) -> Iterator[Finding]:
    """Warn of a model of GPU whose usual matmul is far slower than predicted."""
    by_model: dict[str, list[tuple[Gpu, GpuReadings]]] = defaultdict(list)
    for _, gpu, readings in timed_gpus(t):
        if gpu.product and readings.matmuls:
            by_model[gpu.product].append((gpu, readings))
    for model, timed in by_model.items():
        gpu, readings = timed[0]
        assert readings.largest_matmul
        m, n, k, _ = readings.largest_matmul
        try:
            predicted = 2 * m * n * k / matmul_time_us(gpu.replace(readings=None), m, n, k, readings.dtype) / 1e6
        except TopologyError:
            continue
        measured = median(readings.tflops or 0 for _, readings in timed)
        if measured < _FAR_BELOW * predicted:
            evidence = f"matmuls on the {model} GPUs: measured {measured:.4g} TFLOPS, predicted {predicted:.4g}"
            effect = loss(measured, predicted, "their rate")
            yield Finding("warning", "measured-low", None, evidence, effect, _CLOCK_ADVICE)


def all_copies_slow(t: Topology) -> Iterator[Finding]:
    """Warn where the usual copy between a GPU and its host is far slower than their PCIe link allows."""
    by_label: dict[float, list[float]] = defaultdict(list)
    for host, gpu, readings in timed_gpus(t):
        slot = host.layout.slot(gpu.id)
        if slot and slot.bandwidth_gbyte_s:
            by_label[slot.bandwidth_gbyte_s] += filter(None, (readings.from_host_gbyte_s, readings.to_host_gbyte_s))
    for predicted, rates in by_label.items():
        if rates and (measured := median(rates)) < constant("measured_far_below") * predicted:
            evidence = f"the usual copy with the host: measured {measured:.3g} GB/s, predicted {predicted:.3g}"
            yield Finding(
                "warning", "measured-low", None, evidence, loss(measured, predicted, "the rate"), _SLOT_ADVICE
            )
