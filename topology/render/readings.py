"""A document's readings in a few lines."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import median

from topology.cluster.measured_fabric import is_of_the_network
from topology.cost.collectives.operations import OPERATIONS
from topology.model.document import Topology
from topology.model.measurements import GLOO, Measurement, Sweep
from topology.render.plain import figure, listed, size
from topology.routing.measured import class_of_pair, pair_readings, side_readings

_MOST_MEASUREMENTS = 3


def describe_readings(t: Topology) -> list[tuple[str, str]]:
    """What was timed, as rows of a label and a line. Where devices differ, the median has their range beside it."""
    rows = list(_gpus(t))
    for measurement in t.measurements[-_MOST_MEASUREMENTS:]:
        versions = listed(*(f"{name} {version}" for name, version in measurement.versions.items()))
        rows.append(("Timed by", listed(versions or measurement.tool, measurement.backend, measurement.taken)))
        rows += _links(t, measurement)
        rows += [(f"{sweep.op} on {sweep.on}", _sweep(sweep)) for sweep in measurement.sweeps]
        rows += [("Note", note) for note in measurement.notes]
    if len(t.measurements) > _MOST_MEASUREMENTS:
        rows.append(("Note", f"the document has {len(t.measurements) - _MOST_MEASUREMENTS} earlier measurements too"))
    return rows


def _spread(values: Sequence[float], unit: str) -> str:
    middle, low, high = (figure(float(f"{value:.3g}")) for value in (median(values), min(values), max(values)))
    return f"{middle} {unit}" if low == high else f"{middle} {unit} ({low} to {high})"


def _gpus(t: Topology) -> Iterator[tuple[str, str]]:
    readings = [state.readings for host in t.hosts for state in host.gpu_states.values() if state.readings]
    figures = (
        ("Matmuls", "TFLOPS", [found.tflops for found in readings]),
        ("GPU memory", "GB/s", [found.memory_gbyte_s for found in readings]),
        ("Host to GPU", "GB/s", [found.from_host_gbyte_s for found in readings]),
        ("GPU to host", "GB/s", [found.to_host_gbyte_s for found in readings]),
    )
    for label, unit, values in figures:
        if known := [value for value in values if value]:
            yield label, _spread(known, unit)


def _links(t: Topology, measurement: Measurement) -> Iterator[tuple[str, str]]:
    by_kind: dict[str | None, list[float]] = defaultdict(list)
    for pair, reading in pair_readings(t, measurement).items():
        by_kind[class_of_pair(t, pair).kind].append(reading.rate.gbyte_s)
    for kind, rates in by_kind.items():
        yield f"GPU pairs, {kind}" if kind else "GPU pairs", _spread(rates, "GB/s")
    if sides := [reading.rate for reading in side_readings(t, measurement).values()]:
        latencies = [rate.latency_us for rate in sides if rate.latency_us]
        line = listed(
            _spread([rate.gbyte_s for rate in sides], "GB/s"), figure(median(latencies), "us") if latencies else None
        )
        if measurement.backend == GLOO and not is_of_the_network(t, measurement):
            line += "; over TCP, so not used for hosts that have, or may have, faster NICs"
        yield "Host to host", line


def _sweep(sweep: Sweep) -> str:
    (smallest_bytes, smallest_us), (largest_bytes, largest_us) = sweep.times[0], sweep.times[-1]
    bus_factor = OPERATIONS[sweep.op].bus_factor(max(map(len, sweep.groups))) if sweep.op in OPERATIONS else 1
    bus_gbyte_s = largest_bytes / largest_us / 1000 * bus_factor
    small = f"{figure(smallest_us, 'us')} at {size(smallest_bytes)}"
    return f"{small}; bus bandwidth {figure(bus_gbyte_s, 'GB/s')} at {size(largest_bytes)}"
