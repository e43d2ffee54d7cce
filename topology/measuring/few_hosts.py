"""Finding the leaves of a few hosts: the grouping that best explains every flow that has run.

Among a few hosts, a fast flow does not show that its hosts share a leaf, since it may have had the uplink to itself.
So each grouping is judged by the rates that it predicts for whole rounds. While another one explains them about as
well as the best, the next round is one for which the two predict different rates.
"""

import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations

from topology.measuring.bench import OutOfTimeError
from topology.measuring.host_flows import FAST, HostFlow, HostFlows, Partition
from topology.measuring.pairing import far_apart, round_robin
from topology.measuring.rails import HostPair
from topology.measuring.sharing import fitted_uplink_gbyte_s, misfit, predicted_shares
from topology.measuring.uplinks import ROUNDS_TO_RATE, crossing_pairs

FEW_HOSTS = 16
_RANDOM_STARTS = 4
_MOST_QUIET_ROUNDS = 24  # random ones, before it is said that nothing was seen
_MOST_QUESTIONS = 16
_COST_OF_A_LEAF = 0.3  # in the units of a misfit, which are shares of one flow's rate
_CLEAR_LEAD = 0.8
_MOST_RIVALS = 16
_TELLING = 0.4  # the least difference between two predictions that is worth a round

_Labels = tuple[int, ...]
"""For each host, the number of its leaf. Leaves are numbered in the order of their first hosts."""


def find_leaves(network: HostFlows, guess: Partition) -> Partition:
    """The hosts by leaf, or all in one group where nothing held a flow up."""
    chance = random.Random(0)
    hosts = network.hosts

    def has_time() -> bool:
        return network.bench.affords(ROUNDS_TO_RATE + 1)

    network.run(far_apart(hosts))
    unasked = round_robin(hosts)
    while unasked and has_time():
        network.run(unasked.pop(0))

    fit = _Fit(network, [guess], chance)
    quiet_rounds = questions = 0
    while has_time() and quiet_rounds < _MOST_QUIET_ROUNDS and questions < _MOST_QUESTIONS:
        if question := fit.question(chance):
            questions += 1
            network.run(question)
        elif len(fit.leaves) > 1:
            break
        else:
            quiet_rounds += 1
            if all(flow.share >= FAST for flow in network.run(far_apart(chance.sample(hosts, len(hosts))))):
                continue
        fit = _Fit(network, [guess, fit.leaves], chance)
    if unasked and len(fit.leaves) == 1:
        raise OutOfTimeError  # too few pairs have met to say that nothing was seen
    return fit.leaves


def refitted(network: HostFlows, leaves: Partition) -> Partition:
    """The grouping that best explains all rounds so far. Among more than a few hosts, only near ones are tried."""
    return _Fit(network, [leaves], random.Random(len(network.bench.rounds))).leaves


class _Fit:
    """A search among the groupings of the hosts, by how well each explains the rounds so far.

    Attributes:
        leaves: The best that small changes lead to, from the guesses and from groupings that part the slowed pairs.
    """

    def __init__(self, network: HostFlows, guesses: Sequence[Partition], chance: random.Random) -> None:
        network.learn_rates()
        self._hosts = network.hosts
        self._rounds = [flows for timed in network.bench.rounds if (flows := network.between_hosts(timed.flows))]
        self._slowed = [flow for flows in self._rounds for flow in flows if flow.share < FAST]
        self._misfits: dict[_Labels, float] = {}
        self._best = self._labels_of([self._hosts])
        if self._slowed:
            starts = list(map(self._labels_of, guesses))
            if len(self._hosts) <= FEW_HOSTS:
                starts = [self._best, *starts, *(self._parting_the_slowed(chance) for _ in range(_RANDOM_STARTS))]
            self._best = min(map(self._improved, starts), key=self._misfit)
        self.leaves = self._partition(self._best)

    def question(self, chance: random.Random) -> list[HostPair] | None:
        """The round that would tell the best grouping from most of its close rivals. None if no round would."""
        close = [labels for labels, own in self._misfits.items() if own < self._misfit(self._best) + _CLEAR_LEAD]
        contenders = sorted(close, key=self._misfit)[:_MOST_RIVALS]
        leaf_maps = [dict(zip(self._hosts, labels)) for labels in contenders]
        uplinks = [fitted_uplink_gbyte_s(self._rounds, leaf_of) for leaf_of in leaf_maps]
        speeds: dict[str, float] = defaultdict(float)
        for flow in (flow for flows in self._rounds for flow in flows):
            for host in (flow.sender, flow.receiver):
                speeds[host] = max(speeds[host], flow.alone_gbyte_s)

        def told_apart(pairs: list[HostPair]) -> int:
            flows = [HostFlow(a, b, 0, min(speeds[a], speeds[b]) or 1) for a, b in pairs]
            best, *rivals = (predicted_shares(flows, *model) for model in zip(leaf_maps, uplinks))
            return sum(sum(abs(ours - theirs) for ours, theirs in zip(best, rival)) >= _TELLING for rival in rivals)

        candidates = [crossing_pairs(self._partition(labels), chance) for labels in contenders for _ in range(3)]
        question = max(candidates, key=told_apart, default=[])
        return question if question and told_apart(question) else None

    def _partition(self, labels: _Labels) -> Partition:
        return [[host for host, own in zip(self._hosts, labels) if own == leaf] for leaf in range(max(labels) + 1)]

    def _labels_of(self, leaves: Partition) -> _Labels:
        leaf_of = {host: number for number, leaf in enumerate(leaves) for host in leaf}
        return _renumbered([leaf_of.get(host, -1) for host in self._hosts])

    def _parting_the_slowed(self, chance: random.Random) -> _Labels:
        """Each host joins the first group with which it was never slowed. Those with the least choice go first."""
        slowed_with = defaultdict(set)
        for flow in self._slowed:
            slowed_with[flow.sender].add(flow.receiver)
            slowed_with[flow.receiver].add(flow.sender)
        leaves: Partition = []
        waiting = chance.sample(self._hosts, len(self._hosts))
        while waiting:
            host = max(waiting, key=lambda host: sum(not slowed_with[host].isdisjoint(leaf) for leaf in leaves))
            waiting.remove(host)
            if open_leaves := [leaf for leaf in leaves if slowed_with[host].isdisjoint(leaf)]:
                open_leaves[0].append(host)
            else:
                leaves.append([host])
        return self._labels_of(leaves)

    def _improved(self, labels: _Labels) -> _Labels:
        """Take the first small change that explains more, until none does."""
        while True:
            better = (other for other in _small_changes(labels) if self._misfit(other) < self._misfit(labels))
            if (changed := next(better, None)) is None:
                return labels
            labels = changed

    def _misfit(self, labels: _Labels) -> float:
        if labels not in self._misfits:
            self._misfits[labels] = misfit(self._rounds, dict(zip(self._hosts, labels))) + _COST_OF_A_LEAF * max(labels)
        return self._misfits[labels]


def _renumbered(labels: Sequence[int]) -> _Labels:
    numbers: dict[int, int] = {}
    return tuple(numbers.setdefault(label, len(numbers)) for label in labels)


def _small_changes(labels: _Labels) -> Iterator[_Labels]:
    """Two leaves joined, one host moved to another leaf or to a new one, or two hosts swapped or set apart."""
    leaves = max(labels) + 1
    for kept, gone in combinations(range(leaves), 2):
        yield _renumbered([kept if label == gone else label for label in labels])
    for host in range(len(labels)):
        for leaf in range(leaves + 1):
            yield _renumbered((*labels[:host], leaf, *labels[host + 1 :]))
    for a, b in combinations(range(len(labels)), 2):
        swapped = list(labels)
        swapped[a], swapped[b] = labels[b], labels[a]
        yield _renumbered(swapped)
        if labels[a] == labels[b]:
            yield _renumbered([leaves if host in (a, b) else label for host, label in enumerate(labels)])
