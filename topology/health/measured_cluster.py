"""Readings of the whole cluster against what its labels and its given fabric lead one to expect."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from topology.cluster.measured_fabric import carried_by_switch, leaf_of_outlet, standing_searches
from topology.cost.collectives.answers import cost_of
from topology.cost.collectives.groups import labels_alone
from topology.cost.collectives.log_matching import LARGE_BYTES
from topology.cost.collectives.operations import ALL_REDUCE
from topology.cost.collectives.plans import plans_of
from topology.cost.collectives.sweeps import standing_sweeps
from topology.hardware.fits import constant
from topology.model.cabling import Cabling
from topology.model.document import Topology, has_host
from topology.model.errors import MissingFigureError
from topology.model.finding import Finding, loss
from topology.model.hostlists import compress
from topology.model.measurements import GLOO, Measurement, not_replaced
from topology.routing.carried import BEYOND_COLLISIONS
from topology.routing.flow_rates import outlet_of
from topology.routing.measured import class_of_outlet, class_of_pair, pair_readings, side_readings, stands_for_network
from topology.routing.pods import Pods

_NETWORK_ADVICE = "run with NCCL_DEBUG=INFO, and look for sockets in place of RDMA, or for GPUDirect being off"
_HOST_ADVICE = "run with NCCL_DEBUG=INFO, and look for shared memory in place of P2P; check ACS and the IOMMU"
_TCP_ADVICE = "compare with iperf3, since one TCP connection may not fill a fast link"
_FABRIC_ADVICE = "check the fabric's description, and the cables between the switches"


def _far_below(what: str, measured: float, predicted: float, advice: str) -> Iterator[Finding]:
    if measured < constant("measured_far_below") * predicted:
        evidence = f"{what}: measured {measured:.3g} GB/s, predicted {predicted:.3g}"
        yield Finding("warning", "measured-low", None, evidence, loss(measured, predicted, "the rate"), advice)


def slow_links(t: Topology) -> Iterator[Finding]:
    """Warn of a class of links whose usual rate is far below its label. No comparison of peers would show that."""
    for measurement in not_replaced(t.measurements):
        classes = {}
        for end in measurement.ends:
            if stands_for_network(t, measurement, end):
                classes[outlet_of(end)] = class_of_outlet(t, end)
        readings = side_readings(t, measurement)
        nics = {classes[side.outlet]: found.usual for side, found in readings.items() if side.outlet in classes}
        advice = _TCP_ADVICE if measurement.backend == GLOO else _NETWORK_ADVICE
        for link_class, usual in nics.items():
            yield from _far_below("the usual NIC", usual.gbyte_s, link_class.gbyte_s or 0, advice)
        pairs = {class_of_pair(t, pair): found.usual for pair, found in pair_readings(t, measurement).items()}
        for link_class, usual in pairs.items():
            what = f"the usual pair of GPUs over {link_class.kind}"
            yield from _far_below(what, usual.gbyte_s, link_class.gbyte_s or 0, _HOST_ADVICE)


def slow_collectives(t: Topology) -> Iterator[Finding]:
    """Warn of a large all-reduce that is far slower than the labels allow, and than the slowest link explains."""
    explained = 1.0
    for measurement in not_replaced(t.measurements):
        for reading in (*side_readings(t, measurement).values(), *pair_readings(t, measurement).values()):
            if reading.is_slow:
                explained = min(explained, reading.rate.gbyte_s / reading.usual.gbyte_s)
    for sweep, groups in standing_sweeps(t):
        size_bytes, time_us = sweep.times[-1]
        if sweep.op != ALL_REDUCE.name or size_bytes < LARGE_BYTES:
            continue
        by_labels = t.derive(labels_alone)
        try:
            plans = plans_of(by_labels, ALL_REDUCE, groups)
        except MissingFigureError:
            continue
        predicted = cost_of(plans, size_bytes)
        measured_gbyte_s = predicted.bus_gbyte_s * predicted.time_us / time_us
        advice = _NETWORK_ADVICE if plans[0].profile.islands > 1 else _HOST_ADVICE
        if measured_gbyte_s < constant("measured_far_below") * explained * predicted.bus_gbyte_s:
            yield from _far_below(f"all_reduce on {sweep.on}", measured_gbyte_s, predicted.bus_gbyte_s, advice)


def contradicted_fabric(t: Topology) -> Iterator[Finding]:
    """Warn where contention shows other leaves, or slower uplinks, than the given fabric has."""
    if t.derive(Cabling).assumed or not t.fabric or t.fabric.basis == "measured":
        return
    for search in standing_searches(t):
        if search.leaves:
            yield from list(_misplaced_hosts(t, search)) or _slow_uplinks(t, search)


def _misplaced_hosts(t: Topology, measurement: Measurement) -> Iterator[Finding]:
    """Of the hosts on one given leaf, those that are not behind the same bottleneck as most of them."""
    pods = t.derive(Pods)
    found_leaves: dict[str, dict[str, int]] = defaultdict(dict)
    for number, leaf in enumerate(measurement.leaves or ()):
        for host in leaf.hosts if len(leaf.hosts) > 1 else ():  # one that stands alone could not be placed
            if has_host(t, host) and (ancestry := pods.ancestry(t.host(host))):
                found_leaves[ancestry[0]][host] = number
    for switch, number_of in found_leaves.items():
        ((usual, _),) = Counter(number_of.values()).most_common(1)
        mates = compress([host for host, number in number_of.items() if number == usual])
        for host in (host for host, number in number_of.items() if number != usual):
            evidence = f"the fabric has it on {switch} with {mates}, but its traffic to them crosses a shared uplink"
            effect = "costs and placements take it to be nearer to them than it is"
            yield Finding("warning", "fabric-contradicted", None, evidence, effect, _FABRIC_ADVICE, host)


def _slow_uplinks(t: Topology, measurement: Measurement) -> Iterator[Finding]:
    """Leaves that carried far less than both their stated uplinks and their hosts in the job allow."""
    pods = t.derive(Pods)
    offered: dict[str, float] = defaultdict(float)
    for side, reading in side_readings(t, measurement).items():
        if side.direction == "send" and (leaf := leaf_of_outlet(t, side.outlet)):
            offered[leaf] += reading.rate.gbyte_s
    for switch, carried in carried_by_switch(t, measurement).items():
        stated = pods.above(switch)[0].uplink_gbyte_s
        expected = min(stated, offered[switch], sum(offered.values()) - offered[switch])
        if carried < BEYOND_COLLISIONS * expected:
            evidence = f"the uplinks of {switch}: measured {carried:.3g} GB/s, where the fabric gives them {stated:.3g}"
            effect = loss(carried, expected, "the rate between leaves")
            yield Finding("warning", "fabric-contradicted", None, evidence, effect, _FABRIC_ADVICE)
