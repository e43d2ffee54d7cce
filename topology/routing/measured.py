"""Which readings stand for which of a document's links."""

import math
from collections import defaultdict
from collections.abc import Hashable, Mapping
from typing import NamedTuple, TypeVar

from topology.model.document import Topology, has_host
from topology.model.host import Host
from topology.model.measurements import GLOO, End, Measurement
from topology.routing.flow_rates import (
    PASSING_SHARE,
    Direction,
    GpuPair,
    Outlet,
    Rate,
    Side,
    Usual,
    flow_rates,
    outlet_of,
    usual_of,
)
from topology.routing.host_routes import Routes
from topology.routing.nics import assigned_nics

_Key = TypeVar("_Key", bound=Hashable)


class LinkClass(NamedTuple):
    """What the labels say of a way. Ways of one class should be equally fast, so they are each other's peers.

    Attributes:
        kind: The kind of route between two GPUs, or from a GPU to its NIC.
        gbyte_s: The rate that the labels allow, where they give one.
    """

    kind: str | None
    gbyte_s: float | None


def class_of_outlet(t: Topology, end: End) -> LinkClass:
    """The class of the way from a process to the network."""
    layout = t.host(end.host).layout
    nics = [layout.nic_by_id[nic] for nic in end.nics if nic in layout.nic_by_id]
    if not nics:
        return LinkClass(None, None)
    gbyte_s = sum(nic.rate_gbit_s or 0 for nic in nics) / 8
    kind = None
    if end.gpu in layout.gpu_by_id:
        route = layout.derive(Routes).between(end.gpu, nics[0].id)
        kind, gbyte_s = route.kind, min(gbyte_s, route.floor_gbyte_s)
    return LinkClass(kind, gbyte_s or None)


def class_of_pair(t: Topology, pair: GpuPair) -> LinkClass:
    """The class of the way between two GPUs of a host."""
    route = t.host(pair.host).layout.derive(Routes).between(pair.sender, pair.receiver)
    return LinkClass(route.kind, route.bandwidth_gbyte_s)


def usual_rates(rates: Mapping[_Key, Rate], class_of: Mapping[_Key, Hashable]) -> dict[_Key, Usual]:
    """For each of these ways, the usual rate of its class."""
    by_class: dict[Hashable, list[float]] = defaultdict(list)
    for key, rate in rates.items():
        by_class[class_of[key]].append(rate.gbyte_s)
    usual = {name: usual_of(found) for name, found in by_class.items()}
    return {key: usual[class_of[key]] for key in rates}


def stands_for_network(t: Topology, measurement: Measurement, end: End) -> bool:
    """Whether a process's traffic went the way that a job's would. gloo's does only where the job too has just TCP."""
    if not has_host(t, end.host):
        return False
    if measurement.backend != GLOO:
        return True
    host = t.host(end.host)
    in_use = assigned_nics(t, host).nics
    if not in_use:
        return not host.layout.gpus  # the NICs that the evidence does not show may be RDMA ones
    nics = [host.layout.nic_by_id[nic] for nic in in_use]
    return set(end.nics) <= set(in_use) and all(nic.network == "tcp" or nic.rdma is False for nic in nics)


class Reading(NamedTuple):
    """The rate of one way, the usual one of its peers, and the backend that reached them."""

    rate: Rate
    usual: Usual
    backend: str

    @property
    def is_slow(self) -> bool:
        """Whether it never came near its peers' rate, and is further from it than noise explains."""
        rate, usual, _ = self
        return rate.best_gbyte_s < PASSING_SHARE * usual.gbyte_s and rate.gbyte_s < (1 - usual.noise) * usual.gbyte_s

    @property
    def steady_gbyte_s(self) -> float:
        """The usual rate, unless this one differs by more than noise.

        A collective runs at the pace of its slowest link. Among a thousand readings, the slowest is mere noise.
        """
        if abs(self.rate.gbyte_s / self.usual.gbyte_s - 1) <= self.usual.noise:
            return self.usual.gbyte_s
        return self.rate.gbyte_s


def side_readings(t: Topology, measurement: Measurement) -> dict[Side, Reading]:
    """A measurement's readings of the outlets of the document's hosts, whether they stand for a job's or not."""
    classes: dict[Outlet, LinkClass] = {}
    for end in measurement.ends:
        if has_host(t, end.host) and outlet_of(end) not in classes:
            classes[outlet_of(end)] = class_of_outlet(t, end)
    rates = {side: rate for side, rate in measurement.derive(flow_rates).sides.items() if side.outlet in classes}
    usual = usual_rates(rates, {side: classes[side.outlet] for side in rates})
    return {side: Reading(rate, usual[side], measurement.backend) for side, rate in rates.items()}


def pair_readings(t: Topology, measurement: Measurement) -> dict[GpuPair, Reading]:
    """A measurement's readings between the document's GPUs. Inside a host, gloo times the CPUs and no such link."""
    if measurement.backend == GLOO:
        return {}
    rates = {}
    for pair, rate in measurement.derive(flow_rates).pairs.items():
        if has_host(t, pair.host) and {pair.sender, pair.receiver} <= t.host(pair.host).layout.gpu_by_id.keys():
            rates[pair] = rate
    usual = usual_rates(rates, {pair: class_of_pair(t, pair) for pair in rates})
    return {pair: Reading(rate, usual[pair], measurement.backend) for pair, rate in rates.items()}


class MeasuredLinks:
    """The newest reading that stands for each link of a document. Get it with `t.derive(MeasuredLinks)`."""

    def __init__(self, t: Topology) -> None:
        self._t = t
        self._sides: dict[Side, Reading] = {}
        self._pairs: dict[GpuPair, Reading] = {}
        self._sole_outlet: dict[str, Outlet] = {}  # of the hosts where all traffic takes one, as gloo's does
        self._of_nodes: dict[tuple[str, str, Direction], Reading | None] = {}
        for measurement in t.measurements:
            self._add(measurement)

    def _add(self, measurement: Measurement) -> None:
        self._pairs |= pair_readings(self._t, measurement)
        standing = {outlet_of(end) for end in measurement.ends if stands_for_network(self._t, measurement, end)}
        for side, reading in side_readings(self._t, measurement).items():
            if side.outlet not in standing:
                continue
            self._sides[side] = reading
            if measurement.backend == GLOO or not side.outlet.nics:
                self._sole_outlet[side.outlet.host] = side.outlet
            else:
                self._sole_outlet.pop(side.outlet.host, None)

    def outlet(self, host: Host, node: str) -> Outlet:
        """The outlet of a GPU or a NIC. It need not have been timed."""
        if node in host.layout.nic_by_id:
            sole = self._sole_outlet.get(host.name)
            stands_for_it = sole and not sole.nics and assigned_nics(self._t, host).nics == (node,)
            return Outlet(host.name, () if stands_for_it else (node,))
        if host.name in self._sole_outlet:
            return self._sole_outlet[host.name]
        return Outlet(host.name, tuple(assigned_nics(self._t, host).by_gpu.get(node, ())))

    def through(self, outlet: Outlet, direction: Direction) -> Reading | None:
        """The reading of an outlet in this direction or, where only the other was timed, in that."""
        other: Direction = "send" if direction == "receive" else "receive"
        return self._sides.get(Side(outlet, direction)) or self._sides.get(Side(outlet, other))

    def of_node(self, host: Host, node: str, direction: Direction) -> Reading | None:
        """The reading of the outlet of a GPU or a NIC."""
        key = host.name, node, direction
        if key not in self._of_nodes:
            self._of_nodes[key] = self.through(self.outlet(host, node), direction)
        return self._of_nodes[key]

    def between(self, host: Host, sender: str, receiver: str) -> Reading | None:
        """The reading from one GPU of a host to another or, where only the way back was timed, of that."""
        there, back = GpuPair(host.name, sender, receiver), GpuPair(host.name, receiver, sender)
        return self._pairs.get(there) or self._pairs.get(back)

    def to_switch(self, host: Host, gpu: str) -> Reading | None:
        """A reading of a GPU's link to the switch between GPUs: that with its fastest partner on the switch."""
        if gpu not in host.layout.switch_links:
            return None
        readings = (self.between(host, gpu, partner) for partner in host.layout.switch_links)
        return max(filter(None, readings), key=lambda reading: reading.rate.gbyte_s, default=None)


def in_series(first: Reading, last: Reading, between_gbyte_s: float = math.inf) -> tuple[float, float | None]:
    """The rate and the latency of a way that starts as one timed way does, and ends as another does."""
    gbyte_s = min(first.rate.gbyte_s, between_gbyte_s, last.rate.gbyte_s)
    latencies = [reading.rate.latency_us for reading in (first, last) if reading.rate.latency_us]
    return gbyte_s, sum(latencies) / len(latencies) if latencies else None
