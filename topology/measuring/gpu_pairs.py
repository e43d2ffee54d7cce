"""The stage that times the pairs inside each host."""

from collections import defaultdict

from topology.measuring.bench import Bench, Pair
from topology.measuring.pairing import round_robin, side_by_side
from topology.model.document import Topology
from topology.model.measurements import GLOO
from topology.routing.flow_rates import PASSING_SHARE, FlowRates, GpuPair
from topology.routing.measured import LinkClass, class_of_pair
from topology.routing.route_kinds import over_gpu_links

_MOST_RETRIES = 8


def ends_by_host(bench: Bench) -> dict[str, list[int]]:
    """The positions of each host's ends."""
    by_host: dict[str, list[int]] = defaultdict(list)
    for position, end in enumerate(bench.ends):
        by_host[end.host].append(position)
    return by_host


def time_pairs(bench: Bench, t: Topology) -> None:
    """Time every pair of each host, on all hosts at once. Then time again, alone in its host, each that was slow."""
    for pairs in side_by_side([round_robin(ends) for ends in ends_by_host(bench).values()]):
        bench.run("pairs", pairs)
    if bench.probes.backend == GLOO:
        return
    retried: set[frozenset[int]] = set()
    for _ in range(_MOST_RETRIES):
        pairs = _one_doubtful_pair_a_host(bench, t, retried)
        if not pairs:
            return
        bench.run("pairs", pairs)
        retried.update(map(frozenset, pairs))


def _one_doubtful_pair_a_host(bench: Bench, t: Topology, retried: set[frozenset[int]]) -> list[Pair]:
    """Pairs that are slower than the best of their class, the slowest first.

    Pairs that share PCIe links may all have slowed each other alike, so one of each such class is doubted anyway.
    """
    position = {(end.host, end.gpu): number for number, end in enumerate(bench.ends)}
    rates = FlowRates(bench.ends, bench.flows()).pairs
    classes = {pair: class_of_pair(t, pair) for pair in rates}

    def ends_of(pair: GpuPair) -> Pair:
        return position[pair.host, pair.sender], position[pair.host, pair.receiver]

    best: dict[LinkClass, float] = defaultdict(float)
    seen_alone = set()
    for pair, rate in rates.items():
        best[classes[pair]] = max(best[classes[pair]], rate.gbyte_s)
        if frozenset(ends_of(pair)) in retried or over_gpu_links(classes[pair].kind):
            seen_alone.add(classes[pair])

    chosen: dict[str, Pair] = {}
    for pair in sorted(rates, key=lambda pair: rates[pair].gbyte_s / best[classes[pair]]):
        is_doubtful = rates[pair].gbyte_s < PASSING_SHARE * best[classes[pair]] or classes[pair] not in seen_alone
        if is_doubtful and frozenset(ends_of(pair)) not in retried:
            chosen.setdefault(pair.host, ends_of(pair))
    return list(chosen.values())
