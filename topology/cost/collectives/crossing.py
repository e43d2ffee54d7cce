"""The loads that a group puts on the fabric's uplinks. Traffic keeps to its rail where it can."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from topology.cost.collectives.loads import Loads, Resource, add
from topology.model.document import Topology
from topology.model.errors import MissingFigureError
from topology.model.remedies import missing_figure
from topology.routing.pods import Pod, Pods


class Exit(NamedTuple):
    """One of an island's NICs. Its `rail` is its host's place in the island, and its own in the host."""

    leaf: str
    rail: tuple[int, int]


Exits = tuple[Exit, ...]
_AFFINITIES: tuple[Callable[[Exit], object], ...] = (lambda nic: nic.leaf, lambda nic: nic.rail, lambda nic: None)


def spread_weight(own: int, largest: int, ranks: int) -> float:
    """What an island of `own` ranks sends out in an all-to-all, where the largest island sends 1."""
    return own * (ranks - own) / (largest * (ranks - largest))


class UplinkLoads:
    """`ring` is for one byte from each island to the next, and `spread` for an all-to-all."""

    def __init__(self, t: Topology, exits: Sequence[Exits], sizes: Sequence[int]) -> None:
        """`sizes` are the islands' counts of ranks. With no `exits`, nothing is loaded."""
        self.ring: Loads = {}
        self.spread: Loads = {}
        self.tiers = 0
        self._t = t
        flows: Counter[tuple[str, str, int]] = Counter()
        for (ours, theirs), count in Counter(zip(exits, (*exits[1:], *exits[:1]))).items():
            for start, end in _paired(ours, theirs):
                flows[start, end, min(len(ours), len(theirs))] += count
        for (start, end, nics), count in flows.items():
            add(self.ring, self._uplinks(start, end), count / nics)
        if self.tiers:
            self._add_spread(exits, sizes)

    def _above(self, leaf: str) -> list[Pod]:
        return self._t.derive(Pods).above(leaf)

    def _uplinks(self, start: str, end: str) -> Iterator[Resource]:
        for tier, (ours, theirs) in enumerate(zip(self._above(start), self._above(end))):
            if ours == theirs:
                self.tiers = max(self.tiers, tier)
                return
            yield from (_uplink(ours, "up from"), _uplink(theirs, "down to"))
        raise MissingFigureError(f"the fabric shows no way between the switches {start} and {end}")

    def _add_spread(self, exits: Sequence[Exits], sizes: Sequence[int]) -> None:
        islands, largest, ranks = Counter(zip(exits, sizes)), max(sizes), sum(sizes)
        on_rail: Counter[object] = Counter()
        within: Counter[tuple[object, Pod]] = Counter()
        for (ours, size), count in islands.items():
            for leaf, rail in ours:
                on_rail[rail] += count * size
                within.update(dict.fromkeys(((rail, pod) for pod in self._above(leaf)), count * size))
        for (ours, size), count in islands.items():
            to_each_rank = count * spread_weight(size, largest, ranks) / len(ours) / (ranks - size)
            for leaf, rail in ours:
                for pod in self._above(leaf):
                    if outside := on_rail[rail] - within[rail, pod]:
                        add(self.spread, [_uplink(pod, "up from")], to_each_rank * outside)


def _paired(ours: Exits, theirs: Exits) -> Iterator[tuple[str, str]]:
    """The leaves of NICs that talk: on one leaf, else on one rail, else in order. Those left over stay idle."""
    for affinity in _AFFINITIES:
        free: dict[object, list[Exit]] = {}
        for nic in reversed(theirs):
            free.setdefault(affinity(nic), []).append(nic)
        unpaired = []
        for nic in ours:
            if partners := free.get(affinity(nic)):
                yield nic.leaf, partners.pop().leaf
            else:
                unpaired.append(nic)
        ours, theirs = tuple(unpaired), tuple(nic for nics in free.values() for nic in nics)[::-1]


def _uplink(pod: Pod, direction: str) -> Resource:
    where = pod.name if pod.tier == 0 else f"the tier-{pod.tier} pod of {pod.name}"
    if not pod.uplink_gbyte_s:
        raise missing_figure(f"the rate of the uplinks of {where}", ["oversubscription"])
    return Resource(f"the links {direction} {where}", pod.uplink_gbyte_s)
