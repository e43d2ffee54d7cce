"""Rounds between whole hosts, and how far each flow in them fell short of what its two hosts can do."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

from topology.measuring.bench import Bench
from topology.measuring.rails import HostPair, Rails
from topology.model.document import Topology
from topology.model.measurements import Flow, Measurement, Purpose
from topology.routing.flow_rates import Side, outlet_of
from topology.routing.measured import side_readings

FAST = 0.8
"""The share of its hosts' rate above which nothing has held a flow up."""
SLOWED = 0.72
"""The share below which something has. Between the two, noise could be the cause."""

Partition = list[list[str]]
"""Hosts, in groups that may be leaves."""


class HostFlow(NamedTuple):
    """What one host sent another on all rails together, and what the two could have reached alone."""

    sender: str
    receiver: str
    gbyte_s: float
    alone_gbyte_s: float

    @property
    def share(self) -> float:
        """1 for a flow that nothing held up."""
        return self.gbyte_s / self.alone_gbyte_s


class HostFlows:
    """Runs rounds between hosts, and sets their flows against the NICs' own rates.

    Attributes:
        hosts: All of them, in the guessed order.
    """

    def __init__(self, bench: Bench, t: Topology, rails: Rails) -> None:
        self.bench = bench
        self.hosts = rails.hosts
        self._t = t
        self._rails = rails
        self._alone: dict[Side, float] = {}
        self.learn_rates()

    def learn_rates(self) -> None:
        """Work out each NIC's own rate from all rounds so far. One that is about as fast as its peers gets theirs."""
        so_far = Measurement.model_construct(
            tool="", backend=self.bench.probes.backend, ends=tuple(self.bench.ends), rounds=tuple(self.bench.rounds)
        )
        readings = side_readings(self._t, so_far)
        when_busy = median(reading.rate.typical_gbyte_s / reading.rate.gbyte_s for reading in readings.values())
        for side, (rate, usual, _) in readings.items():
            if rate.best_gbyte_s < FAST * usual.gbyte_s:
                self._alone[side] = rate.typical_gbyte_s
            else:
                self._alone[side] = max(when_busy * usual.gbyte_s, FAST * rate.typical_gbyte_s)

    def alone_gbyte_s(self, flow: Flow) -> float:
        """What a flow would reach with no other traffic."""
        sending = Side(outlet_of(self.bench.ends[flow.sender]), "send")
        receiving = Side(outlet_of(self.bench.ends[flow.receiver]), "receive")
        return min(self._alone.get(side, flow.gbyte_s) for side in (sending, receiving))

    def speeds(self) -> dict[str, float]:
        """Each host's own rate, over that of the usual host."""
        totals: dict[str, float] = defaultdict(float)
        for side, gbyte_s in self._alone.items():
            totals[side.outlet.host] += gbyte_s
        usual = median(totals.values())
        return {host: totals[host] / usual for host in self.hosts}

    def run(self, pairs: Sequence[HostPair], purpose: Purpose = "search") -> list[HostFlow]:
        """Load these pairs of hosts at once, on all rails."""
        return self.between_hosts(self.bench.run(purpose, self._rails.pairs_for(pairs)))

    def between_hosts(self, flows: Sequence[Flow]) -> list[HostFlow]:
        """A round's flows, added up for each pair of hosts."""
        by_pair: dict[HostPair, list[Flow]] = defaultdict(list)
        for flow in flows:
            by_pair[self.bench.ends[flow.sender].host, self.bench.ends[flow.receiver].host].append(flow)
        return [
            HostFlow(*pair, sum(flow.gbyte_s for flow in own), sum(map(self.alone_gbyte_s, own)))
            for pair, own in by_pair.items()
            if pair[0] != pair[1]
        ]
