"""From a measurement's flows to the rates of single NICs and pairs of GPUs.

A flow can only be slowed, by a slow partner or by other traffic. So a device's rate is that of its fastest flows.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import median
from typing import Literal, NamedTuple

from topology.model.measurements import End, Flow, Measurement

PASSING_SHARE = 0.85
"""Of its peers' rate, what a device must reach at least once. Healthy GPUs of one host differ by 5% and more."""
_NEAR_THE_BEST = 0.8  # a flow below this share of a device's best was held up by something else
_HOSTS_ON_A_LEAF = 32
_MAD_TO_SIGMA = 1.48
_SIGMAS_OF_NOISE = 3

Direction = Literal["send", "receive"]
DIRECTIONS: tuple[Direction, ...] = ("send", "receive")


class Outlet(NamedTuple):
    """A host's way to the network: the NICs that one process uses together. They may be unknown."""

    host: str
    nics: tuple[str, ...]


class Side(NamedTuple):
    """One direction of an outlet."""

    outlet: Outlet
    direction: Direction


class GpuPair(NamedTuple):
    """The way from one GPU to another of the same host."""

    host: str
    sender: str
    receiver: str


class Rate(NamedTuple):
    """What the flows through one side, or between one pair, show.

    Attributes:
        gbyte_s: The rate of one flow alone.
        typical_gbyte_s: That of a flow which no link holds up, though its hosts may be busy.
        best_gbyte_s: That of the fastest flow.
        latency_us: The time of a tiny message, if that was timed.
    """

    gbyte_s: float
    typical_gbyte_s: float
    best_gbyte_s: float
    latency_us: float | None


class Usual(NamedTuple):
    """The median of like devices' rates, and the share of it by which noise alone may move one of them."""

    gbyte_s: float
    noise: float


def quiet_flows(hosts: int) -> int:
    """How many flows may run on one rail with no uplink holding them up: about one for each leaf."""
    return max(1, hosts // _HOSTS_ON_A_LEAF)


def outlet_of(end: End) -> Outlet:
    """The outlet that a process used."""
    return Outlet(end.host, end.nics)


def unhindered(rates: Sequence[float]) -> float:
    """The median of the rates that are near the best. The best alone would be the luckiest of the noise."""
    return median(_near_the_best(rates))


def _near_the_best(rates: Sequence[float]) -> list[float]:
    least = _NEAR_THE_BEST * max(rates)
    return sorted(rate for rate in rates if rate >= least)


def _upper_quartile(ascending: Sequence[float]) -> float:
    return ascending[round(0.75 * (len(ascending) - 1))]


def usual_of(rates: Sequence[float]) -> Usual:
    """The usual one of like devices' rates. Slow devices move neither of its figures, while a third are sound."""
    least = _NEAR_THE_BEST * _upper_quartile(sorted(rates))
    sound = [rate for rate in rates if rate >= least]
    middle = median(sound)
    deviation = median(abs(rate / middle - 1) for rate in sound)
    return Usual(middle, _SIGMAS_OF_NOISE * _MAD_TO_SIGMA * deviation)


def _rate_of(flows: Sequence[Flow]) -> Rate:
    rates = [flow.gbyte_s for flow in flows]
    latencies = [flow.latency_us for flow in flows if flow.latency_us]
    near = _near_the_best(rates)
    # Even flows that no link holds up compete for CPUs, so the faster ones say most about a flow alone.
    return Rate(_upper_quartile(near), median(near), near[-1], median(latencies) if latencies else None)


class FlowRates:
    """The rates that some flows show. Get those of a whole measurement with `measurement.derive(flow_rates)`.

    Attributes:
        sides: The rate of each outlet, in each direction that was timed.
        pairs: The rate from GPU to GPU inside a host.
    """

    def __init__(self, ends: Sequence[End], flows: Iterable[Flow]) -> None:
        sent: dict[int, list[Flow]] = defaultdict(list)
        received: dict[int, list[Flow]] = defaultdict(list)
        between: dict[GpuPair, list[Flow]] = defaultdict(list)
        for flow in flows:
            sender, receiver = ends[flow.sender], ends[flow.receiver]
            if sender.host != receiver.host:
                sent[flow.sender].append(flow)
                received[flow.receiver].append(flow)
            elif sender.gpu and receiver.gpu:
                between[GpuPair(sender.host, sender.gpu, receiver.gpu)].append(flow)

        through: dict[Side, list[Flow]] = defaultdict(list)
        for direction, by_end in zip(DIRECTIONS, (sent, received)):
            for end, its_flows in by_end.items():
                through[Side(outlet_of(ends[end]), direction)] += its_flows
        self.sides = {side: _rate_of(its_flows) for side, its_flows in through.items()}
        self.pairs = {pair: _rate_of(its_flows) for pair, its_flows in between.items()}


def flow_rates(measurement: Measurement) -> FlowRates:
    """The rates that all of a measurement's rounds show."""
    return FlowRates(measurement.ends, (flow for timed in measurement.rounds for flow in timed.flows))
