"""Loading the uplinks of known groups of hosts, and judging whether what holds them back is a true limit.

Even a non-blocking fabric slows flows that cross it, where two of them are routed over one cable. Such collisions
fall differently on every new connection, and leave the flows more than two fifths of their rate on average. A true
limit is lower than that, or else it is the same every time.
"""

import random
from collections import defaultdict
from collections.abc import Sequence
from statistics import mean, median

from topology.measuring.host_flows import FAST, SLOWED, HostFlows, Partition
from topology.measuring.pairing import around_a_ring, side_by_side
from topology.measuring.rails import HostPair
from topology.model.measurements import Leaf, Round
from topology.routing.carried import BEYOND_COLLISIONS, crossing_flows, total_gbyte_s, uplink_rates

ROUNDS_TO_RATE = 8
_CROSSING_ROUNDS = 6
_FEWEST_CROSSING_ROUNDS = 3
_LEAF_BEYOND_COLLISIONS = 0.3  # for one leaf among many, which may have been unlucky
_STEADY_WITHIN = 0.06
_LIKE_COLLISIONS = 0.56  # above this share, many connections collide evenly enough to look fairly steady
_VERY_STEADY_WITHIN = 0.025
_STEADY_SHARE = 0.8  # of the readings
_MOST_SLOWED_INSIDE = 0.15  # the share of flows inside the leaves that may be slow, if the leaves are right


def crossing_pairs(leaves: Partition, chance: random.Random) -> list[HostPair]:
    """As many pairs between different leaves as there can be, with each leaf mostly sending or mostly receiving."""
    hosts = []
    for leaf in chance.sample(leaves, len(leaves)):
        hosts += chance.sample(leaf, len(leaf))
    leaf_of = {host: number for number, leaf in enumerate(leaves) for host in leaf}
    distance = max((len(hosts) + 1) // 2, *map(len, leaves))
    pairs = list(zip(hosts, hosts[distance:]))
    return [(a, b) for a, b in pairs if leaf_of[a] != leaf_of[b]]


def _leaf_to_leaf(leaves: Partition, turn: int, chance: random.Random) -> list[HostPair]:
    """Each leaf with one other alone, so that a small leaf is not held back by a large one's crowded uplink."""
    rounds = around_a_ring(sorted(leaves, key=len))
    pairs: list[HostPair] = []
    for senders, receivers in rounds[turn % len(rounds)]:
        pairs += zip(chance.sample(senders, len(senders)), chance.sample(receivers, len(receivers)))
    return pairs


def load_uplinks(network: HostFlows, leaves: Partition) -> list[Round]:
    """Run the rounds that show what each leaf's uplinks carry."""
    chance = random.Random(1)
    first = len(network.bench.rounds)
    for number in range(_CROSSING_ROUNDS):
        if number >= _FEWEST_CROSSING_ROUNDS and not network.bench.affords(1):
            break
        network.run(
            crossing_pairs(leaves, chance) if number % 2 else _leaf_to_leaf(leaves, number // 2, chance), "uplinks"
        )
    return network.bench.rounds[first:]


def holds_inside(network: HostFlows, leaves: Partition) -> bool:
    """Test a grouping: with every host at work inside its leaf, hardly any flow may be slow."""
    chance = random.Random(2)
    rings = [around_a_ring(chance.sample(leaf, len(leaf))) for leaf in leaves]
    flows = []
    for pairs in side_by_side(rings)[:2]:
        flows += network.run(pairs)
    network.learn_rates()
    return bool(flows) and mean(flow.share < SLOWED for flow in flows) <= _MOST_SLOWED_INSIDE


def limited_leaves(network: HostFlows, leaves: Partition, rounds: Sequence[Round]) -> tuple[Leaf, ...]:
    """The leaves with their uplinks' rates, or none if these rounds show no more than collisions would."""
    number_of = {host: number for number, leaf in enumerate(leaves) for host in leaf}

    def leaf_of(end: int) -> int | None:
        return number_of.get(network.bench.ends[end].host)

    shares: dict[int, list[float]] = defaultdict(list)
    totals_when_full: dict[int, list[float]] = defaultdict(list)
    for timed in rounds:
        crossing = crossing_flows(timed.flows, leaf_of)
        most_flows = max(map(len, crossing.values()), default=0)
        for (leaf, _), flows in crossing.items():
            if len(flows) == most_flows:  # a leaf with fewer may have been held back by its partner's uplink
                own = [flow.gbyte_s / network.alone_gbyte_s(flow) for flow in flows]
                shares[leaf] += own
                if mean(own) < FAST:
                    totals_when_full[leaf].append(total_gbyte_s(flows))

    means = [mean(own) for own in shares.values() if len(own) >= _FEWEST_CROSSING_ROUNDS] or [1]
    is_low = median(means) < BEYOND_COLLISIONS or min(means) < _LEAF_BEYOND_COLLISIONS
    rates = uplink_rates(rounds, leaf_of)
    within = _STEADY_WITHIN if min(means) < _LIKE_COLLISIONS else _VERY_STEADY_WITHIN
    if not (is_low or _is_steady(totals_when_full, within)) or len(rates) < len(leaves):
        return ()
    return tuple(Leaf(hosts=tuple(leaf), uplink_gbyte_s=float(f"{rates[n]:.4g}")) for n, leaf in enumerate(leaves))


def _is_steady(totals: dict[int, list[float]], within: float) -> bool:
    """Whether full uplinks carried the same, time after time."""
    agreeing = []
    for own in totals.values():
        if len(own) >= _FEWEST_CROSSING_ROUNDS:
            agreeing += [abs(total / median(own) - 1) <= within for total in own]
    return bool(agreeing) and mean(agreeing) >= _STEADY_SHARE
