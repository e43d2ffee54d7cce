"""A vendor's benchmark of copies as a measurement: which host and GPUs it ran on, and how it compares with them."""

from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

from topology.cluster.with_readings import with_gpu_readings, with_measurement
from topology.cost.collectives.log_matching import may_be
from topology.hardware.fits import constant
from topology.model.cabling import match_names
from topology.model.devices import Gpu, GpuReadings
from topology.model.document import Topology
from topology.model.errors import TopologyError, warn
from topology.model.host import Host
from topology.model.measurements import COPIES, End, Flow, Measurement, Round
from topology.routing.host_routes import Routes
from topology.sources.copy_logs import CopyLog
from topology.sources.text import Text
from topology.vendors import VENDORS

_MOST_OVER_LABEL = 1.1  # no copy is faster than its link, but labels are rounded


class Comparison(NamedTuple):
    """The rate of the log's median copy between two GPUs, or else with the host: as measured, and by the labels."""

    measured_gbyte_s: float | None = None
    predicted_gbyte_s: float | None = None


def copy_log_in(text: Text) -> CopyLog | None:
    """The readings in a text, if it is the output of any vendor's benchmark of copies."""
    readers = (vendor.read_copy_log for vendor in VENDORS.values() if vendor.read_copy_log)
    return next(filter(None, (read(text) for read in readers)), None)


def host_of_log(t: Topology, text: Text, ranks: Sequence[int] | None) -> Host:
    """The host of the given ranks, or else the only one, or the one that the log names on a line of its own."""
    names = {t.ranks[index].host for index in ranks} if ranks else {host.name for host in t.hosts}
    if len(names) > 1 and not ranks:
        names = set(match_names(names, [text.host or "", *(line.text.strip() for line in text.lines)]))
    if len(names) != 1:
        raise TopologyError(f"{text.origin}: is of one host; say which, by giving one of its ranks with --ranks")
    return t.host(names.pop())


def with_copy_log(t: Topology, host: Host, log: CopyLog) -> tuple[Topology, Comparison]:
    """The document with a log's readings. What `measure` has read of the same GPUs goes before them."""
    gpus = _gpus_of(host, log)
    position = {number: place for place, number in enumerate(gpus)}
    rounds = []
    for (sender, receiver), gbyte_s in log.pairs.items():
        flow = Flow(position[sender], position[receiver], gbyte_s, None, log.latencies_us.get((sender, receiver)))
        rounds.append(Round(purpose="pairs", flows=(flow,)))  # the benchmarks time one pair at a time
    measurement = Measurement(
        tool=log.tool,
        backend=COPIES,
        versions={log.tool: log.version} if log.version else {},
        ends=tuple(End(host=host.name, gpu=gpu.id) for gpu in gpus.values()),
        rounds=tuple(rounds),
    )
    readings = {}
    for number, gpu in gpus.items():
        from_host, to_host = log.from_host.get(number), log.to_host.get(number)
        if (from_host or to_host) and not (gpu.readings and gpu.readings.matmuls):
            readings[host.name, gpu.id] = GpuReadings(
                tool=log.tool, from_host_gbyte_s=from_host, to_host_gbyte_s=to_host
            )
    if any(gpu.readings and gpu.readings.matmuls for gpu in gpus.values()):
        warn(f"{log.origin}: `detect --measure` has timed these GPUs too, and paths and costs keep to its readings")
    comparison = _checked_rate(host, log, gpus)
    return with_measurement(t, measurement, readings) if rounds else with_gpu_readings(t, readings), comparison


def _gpus_of(host: Host, log: CopyLog) -> dict[int, Gpu]:
    """The host's GPU behind each of the log's numbers: by PCI address or, if one side has none, in their order."""
    at_address = {gpu.pci: gpu for gpu in host.gpus if gpu.pci}
    other_hardware = f"{log.origin}: is of other hardware"
    if at_address and all(number in log.gpus and log.gpus[number].pci for number in log.timed_gpus):
        if missing := [pci for number in log.timed_gpus if (pci := log.gpus[number].pci) not in at_address]:
            raise TopologyError(f"{other_hardware}: {host.name} has no GPU at {missing[0]}")
        gpus = {number: at_address[log.gpus[number].pci or ""] for number in log.timed_gpus}
    else:
        count = max([*log.gpus, *log.timed_gpus]) + 1
        if count != len(host.gpus) or len({gpu.model for gpu in host.gpus}) > 1:
            cause = f"no PCI addresses match its {count} GPUs with the {len(host.gpus)} of {host.name}"
            raise TopologyError(f"{log.origin}: {cause}, and their order does so only for all GPUs of one model")
        warn(f"{log.origin}: no PCI addresses match its GPUs with those of {host.name}, so their order does")
        gpus = {number: host.gpus[number] for number in log.timed_gpus}
    for number, gpu in gpus.items():
        name = gpu.product or gpu.model
        if (
            name
            and number in log.gpus
            and log.gpus[number].model != gpu.model
            and not may_be(log.gpus[number].model, name)
        ):
            raise TopologyError(f"{other_hardware}: it ran on {log.gpus[number].model}, not on {name}")
    return gpus


def _checked_rate(host: Host, log: CopyLog, gpus: dict[int, Gpu]) -> Comparison:
    """Warn of a log that is far slower than the links allow, or faster than they can be."""
    routes = host.layout.derive(Routes)
    rates = []
    for (sender, receiver), gbyte_s in log.pairs.items():
        if label_gbyte_s := routes.between(gpus[sender].id, gpus[receiver].id).bandwidth_gbyte_s:
            rates.append((gbyte_s, label_gbyte_s))
    if not log.pairs:
        return _checked_host_rate(host, log, gpus)
    if not rates:
        return Comparison(median(log.pairs.values()))
    measured, predicted = sorted(rates, key=lambda pair: pair[0] / pair[1])[len(rates) // 2]
    figures = f"measured {measured:.3g} GB/s, predicted {predicted:.3g}"
    if measured < constant("measured_far_below") * predicted:
        warn(f"{log.origin}: far below what the links allow: {figures}. Is peer access off?")
    elif measured > _MOST_OVER_LABEL * predicted:
        warn(f"{log.origin}: above what the links allow: {figures}. Does the document show all links between the GPUs?")
    return Comparison(measured, predicted)


def _checked_host_rate(host: Host, log: CopyLog, gpus: dict[int, Gpu]) -> Comparison:
    """Warn of copies with the host that are far slower than the GPUs' slots allow."""
    measured = median([*log.from_host.values(), *log.to_host.values()])
    slots = [host.layout.slot(gpu.id) for gpu in gpus.values()]
    labels = [slot.bandwidth_gbyte_s for slot in slots if slot and slot.bandwidth_gbyte_s]
    if labels and measured < constant("measured_far_below") * median(labels):
        warn(f"{log.origin}: far below what PCIe allows: measured {measured:.3g} GB/s, predicted {median(labels):.3g}")
    return Comparison(measured, median(labels) if labels else None)
