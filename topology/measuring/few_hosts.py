"""Finding the leaves of a few hosts: the grouping that best explains every flow that has run.

Among a few hosts, a fast flow does not show that its hosts share a leaf, since it may have had the uplink to itself.
So each grouping is judged by the rates that it predicts for whole rounds.
"""

import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import median

from topology.measuring.host_flows import FAST, HostFlow, HostFlows, Partition
from topology.measuring.pairing import far_apart, round_robin
from topology.measuring.uplinks import ROUNDS_TO_RATE, crossing_pairs

_MOST_QUIET_ROUNDS = 24  # random ones, before it is said that nothing was seen
_MOST_TESTS = 4
_ROUNDS_A_TEST = 2
_RANDOM_STARTS = 8
_MOST_MISFIT = 0.4  # of one flow, so that a stray reading cannot outweigh the others
_COST_OF_A_LEAF = 0.3

_Labels = tuple[int, ...]
"""For each host, the number of its leaf. Leaves are numbered in the order of their first hosts."""


def find_leaves(network: HostFlows, guess: Partition) -> Partition:
    """The hosts by leaf, or all in one group where nothing held a flow up."""
    chance = random.Random(0)
    hosts = network.hosts
    network.run(far_apart(hosts))
    for pairs in round_robin(hosts):
        if network.bench.affords(ROUNDS_TO_RATE + _ROUNDS_A_TEST):
            network.run(pairs)

    leaves = _Fit(network).best([guess], chance)
    quiet_rounds = tests = 0
    while quiet_rounds < _MOST_QUIET_ROUNDS and tests < _MOST_TESTS:
        if len(leaves) == 1:
            quiet_rounds += 1
            if all(flow.share >= FAST for flow in network.run(far_apart(chance.sample(hosts, len(hosts))))):
                continue
            earlier, leaves = leaves, _Fit(network).best([guess], chance)
        elif network.bench.affords(ROUNDS_TO_RATE + _ROUNDS_A_TEST):
            tests += 1
            for _ in range(_ROUNDS_A_TEST):
                network.run(crossing_pairs(leaves, chance))
            earlier, leaves = leaves, _Fit(network).best([guess, leaves], chance)
            if leaves == earlier:
                break
        else:
            break
    return leaves


class _Fit:
    """A search among the groupings of the hosts, by how well each explains the rounds so far."""

    def __init__(self, network: HostFlows) -> None:
        network.learn_rates()
        self._hosts = network.hosts
        self._number = {host: number for number, host in enumerate(self._hosts)}
        self._rounds = [flows for timed in network.bench.rounds if (flows := network.between_hosts(timed.flows))]
        self._slowed = [flow for flows in self._rounds for flow in flows if flow.share < FAST]
        self._misfits: dict[_Labels, float] = {}

    def best(self, guesses: Sequence[Partition], chance: random.Random) -> Partition:
        """The best grouping that small changes lead to, from the guesses and from groupings that part slowed pairs."""
        starts = [self._labels_of([self._hosts]), *map(self._labels_of, guesses)]
        if self._slowed:
            starts += [self._parting_the_slowed(chance) for _ in range(_RANDOM_STARTS)]
        labels = min(map(self._improved, starts), key=self._misfit)
        return [[host for host, own in zip(self._hosts, labels) if own == leaf] for leaf in range(max(labels) + 1)]

    def _labels_of(self, leaves: Partition) -> _Labels:
        leaf_of = {host: number for number, leaf in enumerate(leaves) for host in leaf}
        return _renumbered([leaf_of.get(host, -1) for host in self._hosts])

    def _parting_the_slowed(self, chance: random.Random) -> _Labels:
        """Each host joins the first group in which no flow of its was slowed. Hosts with many such flows go first."""
        rivals = defaultdict(set)
        for flow in self._slowed:
            rivals[flow.sender].add(flow.receiver)
            rivals[flow.receiver].add(flow.sender)
        leaves: Partition = []
        waiting = chance.sample(self._hosts, len(self._hosts))
        while waiting:
            host = max(waiting, key=lambda host: sum(not rivals[host].isdisjoint(leaf) for leaf in leaves))
            waiting.remove(host)
            if open_leaves := [leaf for leaf in leaves if rivals[host].isdisjoint(leaf)]:
                open_leaves[0].append(host)
            else:
                leaves.append([host])
        return self._labels_of(leaves)

    def _improved(self, labels: _Labels) -> _Labels:
        while (better := min((labels, *_small_changes(labels)), key=self._misfit)) != labels:
            labels = better
        return labels

    def _misfit(self, labels: _Labels) -> float:
        if labels not in self._misfits:
            leaf_of = dict(zip(self._hosts, labels))
            self._misfits[labels] = _misfit(self._rounds, leaf_of) + _COST_OF_A_LEAF * max(labels)
        return self._misfits[labels]


def _renumbered(labels: Sequence[int]) -> _Labels:
    numbers: dict[int, int] = {}
    return tuple(numbers.setdefault(label, len(numbers)) for label in labels)


def _small_changes(labels: _Labels) -> Iterator[_Labels]:
    """One host moved to another leaf or to a new one, or two leaves joined."""
    leaves = max(labels) + 1
    for host, own in enumerate(labels):
        for leaf in range(leaves + 1):
            if leaf != own:
                yield _renumbered((*labels[:host], leaf, *labels[host + 1 :]))
    for leaf in range(leaves):
        for other in range(leaf):
            yield _renumbered([other if label == leaf else label for label in labels])


def _misfit(rounds: Sequence[list[HostFlow]], leaf_of: dict[str, int]) -> float:
    """How far the flows' shares are from what these leaves predict, if all their uplinks have one rate."""
    # For each flow, how many like it would load the busier of its two uplinks as much as the round did.
    crowds = []
    for flows in rounds:
        crossing = [flow for flow in flows if leaf_of[flow.sender] != leaf_of[flow.receiver]]
        for flow in flows:
            if flow not in crossing:
                crowds.append((flow, 0.0))
                continue
            up = [other for other in crossing if leaf_of[other.sender] == leaf_of[flow.sender]]
            down = [other for other in crossing if leaf_of[other.receiver] == leaf_of[flow.receiver]]
            crowds.append((flow, max(_crowd(flow, up), _crowd(flow, down))))
    loads = [flow.gbyte_s * crowd for flow, crowd in crowds if crowd and flow.share < FAST]
    uplink_gbyte_s = median(loads) if loads else float("inf")

    misfit = 0.0
    for flow, crowd in crowds:
        predicted = min(1.0, uplink_gbyte_s / crowd / flow.alone_gbyte_s) if crowd else 1.0
        misfit += min(abs(min(flow.share, 1.0) - predicted), _MOST_MISFIT)
    return misfit


def _crowd(flow: HostFlow, sharing: list[HostFlow]) -> float:
    """Flows share a link equally, but one between slower hosts sends less, and so counts for less."""
    return sum(min(1.0, other.alone_gbyte_s / flow.alone_gbyte_s) for other in sharing)
