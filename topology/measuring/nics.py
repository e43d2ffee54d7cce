"""The stage that times each NIC, and tells a slow one from its partners and from a crowded fabric.

Each NIC is first timed with its two neighbours. One that has not yet reached its peers' rate is a suspect. Suspects
are tried again with ever less other traffic, and in the end with sound partners while all is quiet.
"""

import random
from collections import Counter, defaultdict
from itertools import islice
from statistics import median, quantiles

from topology.measuring.bench import Bench, Pair
from topology.measuring.pairing import around_a_ring, side_by_side
from topology.measuring.rails import Rails
from topology.model.document import Topology
from topology.model.measurements import Flow
from topology.routing.flow_rates import PASSING_SHARE, Direction, quiet_flows, unhindered
from topology.routing.measured import LinkClass, class_of_outlet

_LONE_ROUNDS = 2
_TOP_OF = 50  # the best rate but for one in so many, which may be luck
_QUIET_TRIES = 4
_MOST_RETRIES = 64

_EndSide = tuple[int, Direction]


def time_nics(bench: Bench, t: Topology, rails: Rails) -> None:
    """Time every outlet in both directions, until each has passed or has been slow with several sound partners."""
    if len(rails.hosts) < 2:
        return
    trial = _Trial(bench, t, rails)
    for pairs in side_by_side([around_a_ring(rails.ends_along(rail)) for rail in rails.on_rail]):
        trial.run(pairs)
    trial.run_some_alone()

    flows_a_rail = max(trial.quiet_flows, len(rails.hosts) // 4)
    suspects = trial.suspects()
    for _ in range(_MOST_RETRIES):
        if not suspects:
            return
        tried = trial.retry(suspects, flows_a_rail)
        suspects = trial.suspects()
        if len(tried.intersection(suspects)) > len(tried) / 2:  # most failed again, so the load may be the cause
            flows_a_rail = max(trial.quiet_flows, flows_a_rail // 2)


class _Trial:
    """What is known so far of each end's two sides."""

    def __init__(self, bench: Bench, t: Topology, rails: Rails) -> None:
        self._bench = bench
        self._rails = rails
        self._random = random.Random(0)
        self._class_of = {
            end: class_of_outlet(t, bench.ends[end]) for ends in rails.on_rail.values() for end in ends.values()
        }
        self.quiet_flows = quiet_flows(len(rails.hosts))
        self._best: dict[_EndSide, float] = defaultdict(float)
        self._lone: dict[LinkClass, list[float]] = defaultdict(list)
        self._meetings: Counter[Pair] = Counter()
        self._quiet_tries: Counter[_EndSide] = Counter()

    def run(self, pairs: list[Pair]) -> list[Flow]:
        """Run a round, and take in what it read."""
        flows = self._bench.run("nics", pairs)
        for flow in flows:
            for side in _sides(flow):
                self._best[side] = max(self._best[side], flow.gbyte_s)
            self._meetings.update([(flow.sender, flow.receiver), (flow.receiver, flow.sender)])
        return flows

    def run_some_alone(self) -> None:
        """Learn what a flow reaches on an idle network, in case all so far have slowed each other."""
        hosts = self._rails.hosts
        for _ in range(_LONE_ROUNDS if len(hosts) > 3 else 0):
            first = self._random.randrange(len(hosts) - 1)
            for flow in self.run(self._rails.pairs_for([(hosts[first], hosts[first + 1])])):
                if self._class_of[flow.sender] == self._class_of[flow.receiver]:
                    self._lone[self._class_of[flow.sender]].append(flow.gbyte_s)

    def _passed(self) -> set[_EndSide]:
        by_class: dict[LinkClass, list[float]] = defaultdict(list)
        for (end, _), gbyte_s in self._best.items():
            by_class[self._class_of[end]].append(gbyte_s)
        expected = {}
        for link_class, rates in by_class.items():
            top = quantiles(rates, n=_TOP_OF, method="inclusive")[-1] if len(rates) > _TOP_OF else max(rates)
            lone = median(self._lone[link_class] or [0])
            expected[link_class] = max(lone, unhindered([rate for rate in rates if rate <= top]))
        return {side for side, best in self._best.items() if best >= PASSING_SHARE * expected[self._class_of[side[0]]]}

    def suspects(self) -> list[_EndSide]:
        """The sides that have not passed, and have not had all their chances. Those with the most to come are first."""
        passed = self._passed()
        found = [side for side in self._best if side not in passed and self._quiet_tries[side] < _QUIET_TRIES]
        self._random.shuffle(found)  # neighbours share an uplink, and should not be tried together
        return sorted(found, key=lambda side: self._quiet_tries[side])

    def retry(self, suspects: list[_EndSide], flows_a_rail: int) -> set[_EndSide]:
        """Try some of the suspects again, with at most so many flows on each rail, and return those."""
        passed = sorted(self._passed())
        pairs = []
        in_quiet: set[int] = set()
        for ends in self._rails.on_rail.values():
            idle = set(ends.values())
            own = [side for side in suspects if side[0] in idle]
            sound = [side for side in passed if side[0] in idle]
            self._random.shuffle(sound)
            on_this_rail: list[Pair] = []
            for side in own:
                # Two suspects can clear each other in one flow, but only a sound partner shows which of two is slow.
                has_choice = len(own) > 2 * flows_a_rail and not self._quiet_tries[side]
                partner = self._partner(side, own + sound if has_choice else sound + own, idle)
                if partner is not None:
                    idle -= {side[0], partner}
                    on_this_rail.append((side[0], partner) if side[1] == "send" else (partner, side[0]))
                if len(on_this_rail) == flows_a_rail:
                    break
            pairs += on_this_rail
            if len(on_this_rail) <= self.quiet_flows:
                in_quiet.update(ends.values())
        tried = {side for flow in self.run(pairs) for side in _sides(flow)}.intersection(suspects)
        self._quiet_tries.update(side for side in tried if side[0] in in_quiet)
        return tried

    def _partner(self, side: _EndSide, candidates: list[_EndSide], idle: set[int]) -> int | None:
        """An idle end for the other end of its flow. Of the first few, the one that it has met least."""
        end, direction = side
        if end not in idle:
            return None
        fitting = (other for other, its in candidates if its != direction and other != end and other in idle)
        first_few = list(islice(fitting, _QUIET_TRIES))
        return min(first_few, key=lambda other: self._meetings[end, other], default=None)


def _sides(flow: Flow) -> tuple[_EndSide, _EndSide]:
    return (flow.sender, "send"), (flow.receiver, "receive")
