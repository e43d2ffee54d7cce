"""What the readings show: devices and links that are slower than their peers, or than their labels."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from topology.health.nics import CABLE_ADVICE
from topology.model.document import Topology
from topology.model.finding import Finding, Severity, loss
from topology.model.measurements import GLOO, Measurement
from topology.model.names import natural_order
from topology.routing.flow_rates import GpuPair, Outlet, Side, outlet_of, quiet_flows
from topology.routing.measured import Reading, class_of_pair, pair_readings, side_readings, stands_for_network

LINK_ADVICE = "look for links that are down or count errors, and for a narrow PCIe slot; then measure again"
_PARTNERS_TO_BLAME = 2
_SURELY_HELD_UP = 0.7  # above this share of its peers' rate, a NIC that was not retried may just have been unlucky


def _against_peers(reading: Reading) -> str:
    return f"measured {reading.rate.gbyte_s:.3g} GB/s where its peers reach {reading.usual.gbyte_s:.3g}"


def newest_first(t: Topology) -> Iterator[tuple[Measurement, set[str]]]:
    """Each measurement, with the hosts that no later one over the same backend has timed again."""
    seen: dict[str, set[str]] = defaultdict(set)
    for measurement in reversed(t.measurements):
        hosts = {end.host for end in measurement.ends}
        yield measurement, hosts - seen[measurement.backend]
        seen[measurement.backend] |= hosts


def slow_nics(t: Topology) -> Iterator[Finding]:
    """Report each NIC that was slow with sound partners. One that had none may be slow through no fault of its own."""
    for measurement, hosts in newest_first(t):
        readings = side_readings(t, measurement)
        slow = {side: reading for side, reading in readings.items() if reading.is_slow}
        partners = _quiet_partners(measurement, slow)
        standing = {outlet_of(end) for end in measurement.ends if stands_for_network(t, measurement, end)}
        is_of_two_hosts = len({end.host for end in measurement.ends}) == 2
        by_outlet: dict[Outlet, list[Side]] = defaultdict(list)
        for side in slow:
            by_outlet[side.outlet].append(side)
        named: set[Outlet] = set()
        for outlet, sides in sorted(by_outlet.items(), key=lambda item: natural_order(_name(item[0]))):
            if outlet.host not in hosts or outlet in named:
                continue
            worst = min((slow[side] for side in sides), key=lambda reading: reading.rate.gbyte_s)
            evidence = _against_peers(worst)
            if len(sides) == 1:
                evidence += " when it sends" if sides[0].direction == "send" else " when it receives"
            if measurement.backend == GLOO:
                evidence += ", over TCP"
            met = {partner for side in sides for partner in partners[side]}
            sound = {partner.outlet for partner in met if partner not in slow}
            severity: Severity = "error" if outlet in standing else "warning"
            if is_of_two_hosts and met:
                named.add(other := min(met).outlet)
                evidence += f", with {_name(other)}; either end, or the way between them, may be the cause"
            elif len(sound) >= _PARTNERS_TO_BLAME:
                evidence += f", with each of {len(sound)} sound partners"
            elif worst.rate.best_gbyte_s > _SURELY_HELD_UP * worst.usual.gbyte_s:
                continue
            else:
                severity = "warning"
                evidence += ", but was not tried with two sound partners on a quiet network"
            effect = loss(worst.rate.gbyte_s, worst.usual.gbyte_s, "the rate of every ring through it")
            yield Finding(severity, "measured-nic", _device(t, outlet), evidence, effect, CABLE_ADVICE, outlet.host)


def _quiet_partners(measurement: Measurement, wanted: dict[Side, Reading]) -> dict[Side, set[Side]]:
    """For each of these sides, those at the other end of its flows in rounds too light to fill an uplink."""
    partners: dict[Side, set[Side]] = defaultdict(set)
    outlets = [outlet_of(end) for end in measurement.ends]
    outlets_by_host = Counter(outlet.host for outlet in set(outlets))
    most_pairs = quiet_flows(len(outlets_by_host)) * max(outlets_by_host.values(), default=0)
    for timed in measurement.rounds if wanted else ():
        if timed.purpose == "pairs" or len({frozenset(flow[:2]) for flow in timed.flows}) > most_pairs:
            continue
        for flow in timed.flows:
            sending, receiving = Side(outlets[flow.sender], "send"), Side(outlets[flow.receiver], "receive")
            partners[sending].add(receiving)
            partners[receiving].add(sending)
    return partners


def _name(outlet: Outlet) -> str:
    return "/".join((outlet.host, "+".join(outlet.nics))).rstrip("/")


def _device(t: Topology, outlet: Outlet) -> str | None:
    """The outlet's NICs. Where the measurement does not know them, a host's only one must be it."""
    nics = outlet.nics or tuple(t.host(outlet.host).layout.nic_by_id)
    return "+".join(nics) if outlet.nics or len(nics) == 1 else None


class _SlowPair(NamedTuple):
    gpus: frozenset[str]
    reading: Reading
    was_alone: bool


def slow_gpu_links(t: Topology) -> Iterator[Finding]:
    """Report a GPU that is slow with most of its partners, or else the link of a pair that is."""
    for measurement, hosts in newest_first(t):
        # Where the labels do not say how two GPUs are joined, nothing says that they should be alike.
        readings = {
            pair: reading
            for pair, reading in pair_readings(t, measurement).items()
            if pair.host in hosts and class_of_pair(t, pair).kind not in (None, "PCIE")
        }
        slow: dict[str, dict[frozenset[str], _SlowPair]] = defaultdict(dict)
        partners: dict[tuple[str, str], set[str]] = defaultdict(set)
        alone = _timed_alone(measurement) if any(reading.is_slow for reading in readings.values()) else set()
        for pair, reading in sorted(readings.items(), key=lambda item: item[1].rate.gbyte_s):
            partners[pair.host, pair.sender].add(pair.receiver)
            partners[pair.host, pair.receiver].add(pair.sender)
            if reading.is_slow:
                gpus = frozenset((pair.sender, pair.receiver))
                slow[pair.host].setdefault(gpus, _SlowPair(gpus, reading, pair in alone))
        for host, pairs in slow.items():
            yield from _in_host(host, list(pairs.values()), partners)


def _timed_alone(measurement: Measurement) -> set[GpuPair]:
    """The pairs that have run while no other did in their host."""
    alone = set()
    for timed in measurement.rounds:
        by_host: dict[str, list[GpuPair]] = defaultdict(list)
        for flow in timed.flows if timed.purpose == "pairs" else ():
            sender, receiver = measurement.ends[flow.sender], measurement.ends[flow.receiver]
            by_host[sender.host].append(GpuPair(sender.host, sender.gpu or "", receiver.gpu or ""))
        for pairs in by_host.values():
            if len({frozenset(pair[1:]) for pair in pairs}) == 1:
                alone.update(pairs)
    return alone


def _in_host(host: str, pairs: list[_SlowPair], partners: dict[tuple[str, str], set[str]]) -> Iterator[Finding]:
    while pairs:
        gpus = sorted({gpu for pair in pairs for gpu in pair.gpus})
        gpu = max(gpus, key=lambda gpu: sum(gpu in pair.gpus for pair in pairs))
        own = [pair for pair in pairs if gpu in pair.gpus]
        if len(own) >= _PARTNERS_TO_BLAME and len(own) > len(partners[host, gpu]) / 2:
            subject = f"with {len(own)} of its {len(partners[host, gpu])} partners"
        else:
            own = own[:1]
            subject = f"on its link to {min(own[0].gpus - {gpu})}"
        pairs = [pair for pair in pairs if pair not in own]
        worst = own[0].reading
        was_alone = any(pair.was_alone for pair in own)
        yield Finding(
            severity="error" if was_alone else "warning",
            rule="measured-link",
            host=host,
            device=gpu,
            evidence=f"{_against_peers(worst)}, {subject}" + ("" if was_alone else ", but was not timed alone"),
            effect=loss(worst.rate.gbyte_s, worst.usual.gbyte_s, "the rate of every ring through it"),
            advice=LINK_ADVICE,
        )
