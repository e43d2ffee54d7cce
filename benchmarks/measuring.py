"""What the measuring schedule finds on a simulated cluster of 1,024 hosts in 32 leaves, and in how many rounds.

Every reading has 10% noise. A flow is four connections, each hashed on to one uplink on the way up and one on the way
down, and ends with its slowest. Ten NICs run at 30 to 60% of the others' rate.
"""

import random
import sys
from collections import Counter
from typing import NamedTuple

import topology
from tests.support.simulation import Simulation, leaves_of

HOSTS, LEAVES, SLOW_NICS = 1024, 32, 10
SEEDS = (0, 1, 2)


class Case(NamedTuple):
    """`ratio` is the leaves' oversubscription. With `shuffled`, the hosts' names say nothing of their leaves."""

    ratio: int
    shuffled: bool
    nics: int = 1


CASES = (Case(2, False), Case(2, True), Case(4, True), Case(2, True, nics=8), Case(1, False), Case(1, True))


def share_placed_rightly(found, leaves):
    """The hosts that are in the found leaf which stands for their true one. Each stands for one at most."""
    true_leaf = {host: number for number, leaf in enumerate(leaves) for host in leaf}
    best = Counter()
    for hosts in found:
        ((number, count),) = Counter(true_leaf[host] for host in hosts).most_common(1)
        best[number] = max(best[number], count)
    return sum(best.values()) / len(true_leaf)


def run(case, seed):
    """Print one run's results, and return whether they meet the targets."""
    chance = random.Random(seed)
    t = topology.synthesize("H100-SXM", hosts=HOSTS, gpus_per_host=case.nics, nics_per_host=case.nics)
    names = [host.name for host in t.hosts]
    slow = {
        (host, f"nic{chance.randrange(case.nics)}"): chance.uniform(0.3, 0.6)
        for host in chance.sample(names, SLOW_NICS)
    }
    if case.shuffled:
        chance.shuffle(names)
    size = HOSTS // LEAVES
    leaves = [names[first : first + size] for first in range(0, HOSTS, size)]
    measured = Simulation(t, leaves, size / case.ratio, channels=4, noise=0.1, slow=slow, seed=seed).measure(
        budget_s=3600, groups={}
    )

    rounds = Counter(timed.purpose for timed in measured.measurements[0].rounds)
    blamed = {(found.host, found.device) for found in topology.check(measured) if found.rule == "measured-nic"}
    if case.ratio == 1:
        is_right = measured.fabric is None
        outcome = "no leaf" if is_right else "LEAVES INVENTED"
    else:
        share = share_placed_rightly(leaves_of(measured), leaves)
        is_right, outcome = share >= 0.99, f"{share:.1%} in the right leaf"
    order = "shuffled" if case.shuffled else "in order"
    print(
        f"{case.ratio}:1, {order}, {case.nics} NIC a host, seed {seed}: {outcome};"
        f" {len(blamed & slow.keys())} slow NICs found, {len(blamed - slow.keys())} sound ones blamed;"
        f" rounds: {rounds['nics']} for NICs, {rounds['search'] + rounds['uplinks']} for leaves",
        flush=True,
    )
    return is_right and blamed == slow.keys()


if __name__ == "__main__":
    results = [run(case, seed) for case in CASES for seed in SEEDS]
    sys.exit(0 if all(results) else 1)
