"""The stage that times each NIC, and tells a slow one from its partners and from a crowded fabric.

Each NIC is first timed with its two neighbours. One that has not yet reached its peers' rate is a suspect. Suspects
are tried again with ever less other traffic, and in the end with sound partners while all is quiet.
"""

import random
from collections import Counter, defaultdict
from statistics import median, quantiles

from topology.measuring.bench import Bench, Pair
from topology.measuring.pairing import around_a_ring, side_by_side
from topology.measuring.rails import Rails
from topology.model.document import Topology
from topology.model.measurements import Flow
from topology.routing.flow_rates import PASSING_SHARE, Direction, unhindered
from topology.routing.measured import LinkClass, class_of_outlet

_LONE_ROUNDS = 2
_TOP_OF = 50  # the best rate but for one in so many, which may be luck
_HOSTS_PER_QUIET_FLOW = 32  # about one flow for each leaf, which no uplink holds up
_QUIET_TRIES = 3
_MOST_RETRIES = 32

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
    for _ in range(_MOST_RETRIES):
        suspects = trial.suspects()
        if not suspects:
            return
        pairs = trial.retry(suspects, flows_a_rail)
        cleared = len(suspects) - len(trial.suspects())
        if cleared < len(pairs):  # most failed again, so the load itself may be the cause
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
        self.quiet_flows = max(1, len(rails.hosts) // _HOSTS_PER_QUIET_FLOW)
        self._best: dict[_EndSide, float] = defaultdict(float)
        self._lone: dict[LinkClass, list[float]] = defaultdict(list)
        self._partners: dict[int, set[int]] = defaultdict(set)
        self._quiet_tries: Counter[_EndSide] = Counter()

    def run(self, pairs: list[Pair]) -> list[Flow]:
        """Run a round, and take in what it read."""
        flows = self._bench.run("nics", pairs)
        for flow in flows:
            for side in _sides(flow):
                self._best[side] = max(self._best[side], flow.gbyte_s)
            self._partners[flow.sender].add(flow.receiver)
            self._partners[flow.receiver].add(flow.sender)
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

    def retry(self, suspects: list[_EndSide], flows_a_rail: int) -> list[Pair]:
        """Try some of the suspects again, with at most so many flows on each rail."""
        passed = self._passed()
        pairs = []
        fair_tries = set()
        for ends in self._rails.on_rail.values():
            idle = set(ends.values())
            own = [side for side in suspects if side[0] in idle]
            is_quiet = min(len(own), flows_a_rail) <= self.quiet_flows
            # Two suspects can clear each other, but only a sound partner can show which of two is slow.
            sound = [side for side in sorted(passed) if side[0] in idle]
            self._random.shuffle(sound)
            is_last_word = is_quiet and len(own) <= len(sound) + 2
            partners = sound + own if is_last_word else own + sound
            for side, partner in self._matched(own, partners, idle)[:flows_a_rail]:
                pairs.append((side[0], partner) if side[1] == "send" else (partner, side[0]))
                if is_last_word:
                    fair_tries.add(side[0])
        for flow in self.run(pairs):
            self._quiet_tries.update(side for side in _sides(flow) if side[0] in fair_tries)
        return pairs

    def _matched(self, own: list[_EndSide], partners: list[_EndSide], idle: set[int]) -> list[tuple[_EndSide, int]]:
        """A partner for each suspect that can get one: the first that it has not met, or else the first."""
        matches = []
        for end, direction in own:
            if end not in idle:
                continue
            met = None
            for other, its_direction in partners:
                if other == end or other not in idle or its_direction == direction:
                    continue
                if other not in self._partners[end]:
                    break
                met = other if met is None else met
            else:
                if met is None:
                    continue
                other = met
            idle -= {end, other}
            matches.append(((end, direction), other))
        return matches


def _sides(flow: Flow) -> tuple[_EndSide, _EndSide]:
    return (flow.sender, "send"), (flow.receiver, "receive")
