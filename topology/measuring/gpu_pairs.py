"""The stage that times the pairs inside each host."""

from collections import Counter, defaultdict
from statistics import median

from topology.measuring.bench import Bench, Pair
from topology.measuring.pairing import round_robin, side_by_side
from topology.model.document import Topology
from topology.model.measurements import GLOO
from topology.routing.flow_rates import PASSING_SHARE, FlowRates, GpuPair, usual_of
from topology.routing.measured import LinkClass, class_of_pair
from topology.routing.route_kinds import over_gpu_links

_LONE_TRIES = 2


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
    retried: Counter[frozenset[int]] = Counter()
    while pairs := _one_doubtful_pair_a_host(bench, t, retried):
        bench.run("pairs", pairs)
        retried.update(map(frozenset, pairs))


def _one_doubtful_pair_a_host(bench: Bench, t: Topology, retried: Counter[frozenset[int]]) -> list[Pair]:
    """Pairs that are slower than their class, the slowest first.

    Pairs that share PCIe links may all have slowed each other alike, so one of each such class is doubted anyway.
    """
    position = {(end.host, end.gpu): number for number, end in enumerate(bench.ends)}
    rates = FlowRates(bench.ends, bench.flows()).pairs
    classes = {pair: class_of_pair(t, pair) for pair in rates}

    def ends_of(pair: GpuPair) -> Pair:
        return position[pair.host, pair.sender], position[pair.host, pair.receiver]

    of_class: dict[LinkClass, list[float]] = defaultdict(list)
    alone: dict[LinkClass, list[float]] = defaultdict(list)
    for pair, rate in rates.items():
        of_class[classes[pair]].append(rate.gbyte_s)
        if retried[frozenset(ends_of(pair))]:
            alone[classes[pair]].append(rate.gbyte_s)
    expected = {name: max(usual_of(found).gbyte_s, median(alone[name] or [0])) for name, found in of_class.items()}

    chosen: dict[str, Pair] = {}
    for pair in sorted(rates, key=lambda pair: rates[pair].gbyte_s / expected[classes[pair]]):
        own_class = classes[pair]
        may_all_contend = not alone[own_class] and not over_gpu_links(own_class.kind)
        is_doubtful = may_all_contend or rates[pair].gbyte_s < PASSING_SHARE * expected[own_class]
        if is_doubtful and retried[frozenset(ends_of(pair))] < _LONE_TRIES:
            chosen.setdefault(pair.host, ends_of(pair))
    return list(chosen.values())
