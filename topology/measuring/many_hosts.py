"""Finding the leaves of many hosts. While the uplinks are full, only a flow that stays inside a leaf is fast.

The guessed order is tested first, in a fixed number of rounds. What it leaves open is searched for: hosts that were
fast together form a group, and each round asks whether groups that are not yet known to be apart belong together.
"""

import random
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise
from statistics import median

from topology.measuring.host_flows import FAST, SLOWED, HostFlow, HostFlows, Partition
from topology.measuring.pairing import far_apart
from topology.measuring.rails import HostPair
from topology.model.measurements import GLOO

_STRIDE = 8  # one pair in so many hosts is under test, so that three quarters of them can fill the uplinks
_SOME_SLOWED = 0.1  # the share of a round's flows that shows contention
_UNDER_LOAD = 0.25  # the share that must have been slowed, for a fast flow to mean anything
_SURE = 2  # net votes, since one flow may be lucky
_ROOM_TO_NOTICE = 1.8  # a host must be this much faster than a full uplink lets it be, or it may not notice one
_CUT_OFF = 2
_FEW_LEAVES = 6
_MOST_CHECKS = 4
_MOST_ROUNDS = 160


def find_leaves(network: HostFlows, guess: Partition) -> Partition:
    """The hosts by leaf, or all in one group where nothing held a flow up. The guess has set their order."""
    chance = random.Random(0)
    everyone = network.hosts
    first_looks = [network.run(far_apart(order)) for order in (everyone, chance.sample(everyone, len(everyone)))]
    if all(_share_slowed(flows) < _SOME_SLOWED for flows in first_looks):
        return [everyone]
    squeezed_to = median(flow.share for flows in first_looks for flow in flows if flow.share < SLOWED)
    speeds = network.speeds()
    hosts = [host for host in everyone if speeds[host] >= min(FAST, _ROOM_TO_NOTICE * squeezed_to)]

    runs = _runs_of_neighbours(network, hosts)
    leaves = _searched(network, runs or [[host] for host in hosts], is_guessed=bool(runs), chance=chance)
    # While the leaves are unknown, flows fill the uplinks only in part if they go one way, or if there are few leaves.
    # What they found is then tested as a guess would be.
    is_doubtful = leaves != runs and (network.bench.probes.backend == GLOO or len(leaves) <= _FEW_LEAVES)
    for _ in range(_MOST_CHECKS if is_doubtful else 0):
        again = _runs_of_neighbours(network, [host for leaf in leaves for host in chance.sample(leaf, len(leaf))])
        if not again or sorted(map(sorted, again)) == sorted(map(sorted, leaves)):
            break
        leaves = _searched(network, again, is_guessed=True, chance=chance)
    return _with_slow_hosts(leaves, everyone, trust_order=bool(runs))


def _searched(network: HostFlows, known: Partition, is_guessed: bool, chance: random.Random) -> Partition:
    """The groups, joined until all are known to be apart. In a guessed order, noise may have cut a few hosts off."""
    groups = _Groups(known)
    for number, (a, b) in enumerate(pairwise(known)):
        if is_guessed and min(len(a), len(b)) <= _CUT_OFF:
            groups.vote(number, number + 1, 1)
    for _ in range(_MOST_ROUNDS):
        pairs = groups.questions(chance)
        if not pairs:
            break
        groups.take_in(network.run(pairs))
    return groups.partition()


def _share_slowed(flows: Sequence[HostFlow]) -> float:
    return sum(flow.share < SLOWED for flow in flows) / max(1, len(flows))


def _shares(flows: Iterable[HostFlow]) -> dict[frozenset[str], float]:
    """One share for each pair of hosts, though a backend may have sent both ways."""
    return {frozenset((flow.sender, flow.receiver)): flow.share for flow in flows}


def _runs_of_neighbours(network: HostFlows, hosts: list[str]) -> Partition | None:
    """The hosts, cut wherever neighbours are on different leaves. None if the order is no guide.

    Each gap is spanned by three flows: between the two neighbours, and from each to the next but one.
    """
    votes = [0] * len(hosts)  # for joining each host with the next
    for distance in (1, 2):
        for offset in range(_STRIDE):
            starts = range(offset, len(hosts) - distance, _STRIDE)
            asked = [(hosts[start], hosts[start + distance]) for start in starts]
            busy = {host for pair in asked for host in pair}
            shares = _shares(network.run(asked + far_apart([host for host in hosts if host not in busy])))
            answers = [shares.get(frozenset(pair), 0) >= SLOWED for pair in asked]
            if (distance, offset) == (1, 0) and sum(answers) < len(answers) / 2:
                return None
            for start, is_fast in zip(starts, answers):
                for gap in range(start, start + distance):
                    votes[gap] += 1 if is_fast else -1
    runs = [[hosts[0]]]
    for vote, host in zip(votes, hosts[1:]):
        if vote > 0:
            runs[-1].append(host)
        else:
            runs.append([host])
    return runs


class _Groups:
    """Groups of hosts that share a leaf, and the votes on whether two groups do: fast flows less slowed ones."""

    def __init__(self, groups: Partition) -> None:
        self._members = {number: list(group) for number, group in enumerate(groups)}
        self._group_of = {host: number for number, group in self._members.items() for host in group}
        self._votes: dict[int, Counter[int]] = defaultdict(Counter)

    def partition(self) -> Partition:
        """The groups as they stand."""
        return list(self._members.values())

    def take_in(self, flows: Sequence[HostFlow]) -> None:
        """Count a round's votes, and join the groups that are now sure to belong together."""
        under_load = _share_slowed(flows) >= _UNDER_LOAD
        fast = []
        for pair, share in _shares(flows).items():
            first, second = sorted(pair)
            a, b = self._group_of[first], self._group_of[second]
            if a != b and share < SLOWED:
                self.vote(a, b, -1)
            elif a != b and share >= FAST and under_load:
                self.vote(a, b, 1)
                fast.append((first, second))
        for first, second in fast:
            a, b = self._group_of[first], self._group_of[second]
            if a != b and self._votes[a][b] >= _SURE:
                self._join(a, b)

    def vote(self, a: int, b: int, votes: int) -> None:
        """Add to the votes for two groups, which are numbered as they were first given."""
        self._votes[a][b] += votes
        self._votes[b][a] += votes

    def _join(self, kept: int, gone: int) -> None:
        for host in self._members[gone]:
            self._group_of[host] = kept
        self._members[kept] += self._members.pop(gone)
        for other, votes in self._votes.pop(gone).items():
            del self._votes[other][gone]
            if other != kept:
                self.vote(kept, other, votes)

    def questions(self, chance: random.Random) -> list[HostPair]:
        """The next round's pairs, or none if every two groups are known to be apart.

        Likely matches come first, then groups that have not met, and then those that were slowed together only
        once. The hosts that are left over fill the uplinks.
        """
        order = chance.sample(list(self._members), len(self._members))
        idle = {group: chance.sample(self._members[group], len(self._members[group])) for group in order}
        likely = [(a, b) for a in order for b, votes in self._votes[a].items() if votes > 0 and a < b]
        pairs = self._pair_off(likely[: len(self._group_of) // _STRIDE], idle)
        largest_first = sorted(order, key=lambda group: -len(self._members[group]))
        for votes in range(0, -_SURE, -1):
            waiting = [group for group in largest_first if idle[group]]
            pairs += self._pair_off(self._with_votes(waiting, idle, votes), idle)
        if not pairs:
            return []
        spare = [host for group in order for host in idle[group]]
        pairs += [pair for pair in far_apart(spare) if self._group_of[pair[0]] != self._group_of[pair[1]]]
        # A backend that sends one way fills a leaf's uplink only if the leaf's hosts all send, or all receive.
        place = {group: number for number, group in enumerate(order)}
        return [(a, b) if place[self._group_of[a]] < place[self._group_of[b]] else (b, a) for a, b in pairs]

    def _with_votes(self, groups: list[int], idle: dict[int, list[str]], votes: int) -> Iterable[tuple[int, int]]:
        """The pairs of these groups that have so many votes, for as long as the first has an idle host."""
        for position, a in enumerate(groups):
            for b in groups[position + 1 :]:
                if not idle[a]:
                    break
                if idle[b] and self._votes[a][b] == votes:
                    yield a, b

    @staticmethod
    def _pair_off(wanted: Iterable[tuple[int, int]], idle: dict[int, list[str]]) -> list[HostPair]:
        return [(idle[a].pop(), idle[b].pop()) for a, b in wanted if idle[a] and idle[b]]


def _with_slow_hosts(leaves: Partition, hosts: list[str], trust_order: bool) -> Partition:
    """A host that was too slow to be placed joins the leaf of both its neighbours, or else stands alone."""
    leaf_of = {host: leaf for leaf in leaves for host in leaf}
    placed = [position for position, host in enumerate(hosts) if host in leaf_of]
    for before, after in pairwise([placed[0], *placed, placed[-1]] if trust_order else []):
        if leaf_of[hosts[before]] is leaf_of[hosts[after]]:
            leaf_of[hosts[before]] += hosts[before + 1 : after]
    on_a_leaf = {host for leaf in leaves for host in leaf}
    return leaves + [[host] for host in hosts if host not in on_a_leaf]
