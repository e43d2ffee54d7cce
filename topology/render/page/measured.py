"""The readings that the page shows beside the physical rates."""

import math
from collections.abc import Sequence
from itertools import permutations
from typing import Any

from topology.health.measured_gpus import FIGURES, slow_gpus, timed_gpus
from topology.model.devices import GpuReadings
from topology.model.document import Topology
from topology.model.host import Host
from topology.render.readings import describe_readings
from topology.routing.flow_rates import DIRECTIONS, Outlet
from topology.routing.measured import MeasuredLinks, Reading
from topology.routing.network import Network
from topology.routing.paths import Paths, Place
from topology.routing.pods import Pods

_MOST_RANKED = 16


def host_readings(t: Topology, host: Host) -> dict[str, Any] | None:
    """What was timed on a host, or None if nothing was. A reading is its GB/s, and whether it is an outlier.

    `pairs` has the readings between its GPUs. A rate to another host is the least of the two ends' `toSwitch` in an
    NVLink domain. Otherwise it is the least of their `network` readings, and of the uplinks of the `pods` between.
    """
    gpus = {}
    for gpu, state in host.gpu_states.items():
        if state.readings:
            gpus[gpu] = _gpu_figures(t, host, gpu, state.readings)
    if not t.measurements and not gpus:
        return None
    links = t.derive(MeasuredLinks)
    network, to_switch = {}, {}
    for device in (*host.layout.gpu_by_id, *host.layout.nic_by_id):
        sending, receiving = (links.through(links.outlet(host, device), direction) for direction in DIRECTIONS)
        if sending and receiving:
            network[device] = [_brief(sending), _brief(receiving)]
        if reading := links.to_switch(host, device):
            to_switch[device] = _rounded(reading.rate.gbyte_s)
    pairs = _pairs(t, host)
    if not (gpus or network or pairs):
        return None
    return {"gpus": gpus, "network": network, "toSwitch": to_switch, "pairs": pairs, "pods": _pods(t, host)}


def _rounded(gbyte_s: float) -> float:
    return float(f"{gbyte_s:.6g}")


def _brief(reading: Reading) -> tuple[float, bool]:
    return _rounded(reading.rate.gbyte_s), reading.is_slow


def _slow_figures(t: Topology) -> set[tuple[str | None, str | None, str]]:
    """The host, GPU and figure of each outlier, as `check` judges it. Its evidence starts with the figure's name."""
    return {(found.host, found.device, found.evidence.partition(":")[0]) for found in slow_gpus(t)}


def _gpu_figures(t: Topology, host: Host, gpu: str, readings: GpuReadings) -> list[tuple[object, ...]]:
    """For each of `FIGURES`: the reading, the physical rate, and whether the reading is an outlier."""
    peaks, slot = host.layout.gpu_by_id[gpu].peaks, host.layout.slot(gpu)
    cells: list[tuple[object, ...]] = []
    for figure in FIGURES:
        if figure.depends_on_slot:
            physical = slot.bandwidth_gbyte_s if slot else None
        elif figure.unit == "TFLOPS":
            physical = peaks.tensor_tflops.get(readings.dtype) if peaks else None
        else:
            physical = peaks.memory_gbyte_s if peaks else None
        measured = figure.read(readings)
        is_outlier = (host.name, gpu, figure.what) in t.derive(_slow_figures)
        cells.append((measured and _rounded(measured), physical, is_outlier))
    return cells


def _pairs(t: Topology, host: Host) -> dict[str, dict[str, tuple[float, bool]]]:
    links = t.derive(MeasuredLinks)
    pairs: dict[str, dict[str, tuple[float, bool]]] = {}
    for sender, receiver in permutations(host.layout.gpu_by_id, 2):
        if reading := links.between(host, sender, receiver):
            pairs.setdefault(sender, {})[receiver] = _brief(reading)
    if not pairs:
        return pairs
    # Where only some pairs were timed, the router lets them stand for the others on the same switch.
    for sender, receiver in permutations(host.layout.switch_links, 2):
        if receiver not in pairs.get(sender, ()):
            gbyte_s = t.derive(Paths).between(Place(host, sender), Place(host, receiver)).measured_gbyte_s
            if gbyte_s:
                ends = (links.to_switch(host, sender), links.to_switch(host, receiver))
                is_slow = any(end.is_slow for end in ends if end)
                pairs.setdefault(sender, {})[receiver] = (_rounded(gbyte_s), is_slow)
    return pairs


def _pods(t: Topology, host: Host) -> list[tuple[str, float | None]]:
    """The name of each pod above a host, and the GB/s of its uplinks where they are known to limit."""
    pods = t.derive(Pods)
    ancestry = pods.ancestry(host)
    above = pods.above(ancestry[0]) if ancestry else []
    return [(pod.name, pod.uplink_gbyte_s if 0 < pod.uplink_gbyte_s < math.inf else None) for pod in above]


def cluster_readings(t: Topology, hosts: Sequence[Host]) -> dict[str, Any] | None:
    """A summary of all readings, and these hosts' slowest ways to the network. None if nothing was timed."""
    rows = describe_readings(t)
    if not rows and not any(timed_gpus(t)):
        return None
    outlets = []
    for number, host in enumerate(hosts):
        outlets += [{"host": number, **entry} for entry in _outlets(t, host)]
    outlets.sort(key=lambda entry: (not entry["slow"], entry["rate"] / entry["usual"]))
    return {
        "about": rows,
        "gpuFigures": [f"{figure.what.capitalize()}, {figure.unit}" for figure in FIGURES],
        "slowest": outlets[:_MOST_RANKED],
        "timed": len(outlets),
    }


def _outlets(t: Topology, host: Host) -> list[dict[str, Any]]:
    """Each of a host's timed ways to the network, in its slower direction."""
    links, network = t.derive(MeasuredLinks), t.derive(Network)
    devices = (*host.layout.gpu_by_id, *host.layout.nic_by_id)
    entries = []
    for outlet in dict.fromkeys(links.outlet(host, device) for device in devices):
        readings = filter(None, (links.through(outlet, direction) for direction in DIRECTIONS))
        worst = min(readings, key=lambda reading: reading.rate.gbyte_s, default=None)
        if worst:
            entries.append(
                {
                    "nics": outlet.nics,
                    "rate": _rounded(worst.rate.gbyte_s),
                    "usual": _rounded(worst.usual.gbyte_s),
                    "slow": worst.is_slow,
                    "physical": _physical_gbyte_s(host, outlet, network),
                }
            )
    return entries


def _physical_gbyte_s(host: Host, outlet: Outlet, network: Network) -> float | None:
    """The sum of the rates of an outlet's NICs, if all are known. One that names none has those in use."""
    nics = outlet.nics or network.assignment(host).nics
    rates = [host.layout.nic_by_id[nic].rate_gbit_s or 0 for nic in nics if nic in host.layout.nic_by_id]
    return sum(rates) / 8 if rates and all(rates) else None
