"""Finding the best order of a few ranks: those of a small mesh, or those of each host in a large one."""

import math
from collections.abc import Iterator, Sequence
from itertools import combinations, pairwise, permutations

from topology.model.document import Topology
from topology.placement.mesh import places_along
from topology.placement.objective import Objective
from topology.placement.traffic import Demand, Sizes
from topology.routing.measured import MeasuredLinks

EXHAUSTIVE_RANKS = 8
"""Up to this many ranks, every order is tried."""
_REST = "\0"  # an axis that no caller names
_MOST_SWAPPED_RANKS = 16  # a host with more keeps the order that it has


def arranged(objective: Objective, ranks: Sequence[int], *, on_one_host: bool) -> Sequence[int]:
    """The best order of these ranks; or, of too many to try all orders, one that no swap of two improves."""
    if len(ranks) <= EXHAUSTIVE_RANKS:
        return objective.best(_distinct_orders(objective, ranks, on_one_host))
    order: Sequence[int] = tuple(ranks)
    while True:
        better = objective.best(_itself_and_swaps(order))
        if better == order:
            return order
        order = better


def _distinct_orders(objective: Objective, ranks: Sequence[int], on_one_host: bool) -> Iterator[Sequence[int]]:
    """All orders of the ranks, less those that symmetry makes equal to another."""
    # On one host, the places along an axis are interchangeable, so one order of them will do: the given one.
    rising_places: list[tuple[int, int]] = []
    ordered_axes = {name for demand in objective.demands if demand.operation.order_matters for name in demand.axes}
    for name in objective.sizes:
        if on_one_host and name not in ordered_axes:
            rising_places += pairwise(places_along(objective.sizes, [name]))

    given_place = {rank: place for place, rank in enumerate(ranks)}
    # A mesh looks the same from each of its places, so the first rank can stay where it is.
    for rest in permutations(ranks[1:]):
        order = (ranks[0], *rest)
        if all(given_place[order[a]] < given_place[order[b]] for a, b in rising_places):
            yield order


def _itself_and_swaps(order: Sequence[int]) -> Iterator[Sequence[int]]:
    yield order
    for a, b in combinations(range(len(order)), 2):
        swapped = list(order)
        swapped[a], swapped[b] = order[b], order[a]
        yield tuple(swapped)


def arranged_in_hosts(t: Topology, objective: Objective, order: Sequence[int]) -> list[int]:
    """`order`, with each host's ranks in the best order among that host's places.

    Each kind of host is searched once, and all its twins get the same order, which keeps traffic on its rail.
    """
    places_by_host: dict[str, list[int]] = {}
    for place, index in enumerate(order):
        places_by_host.setdefault(t.ranks[index].host, []).append(place)

    result = list(order)
    permutation_by_kind: dict[object, list[int]] = {}
    for name, places in places_by_host.items():
        ranks = [order[place] for place in places]
        kind = (t.host(name).layout.id, tuple(t.ranks[index].gpu for index in ranks), _slow_pairs(t, name))
        if kind not in permutation_by_kind:
            best = _arranged_in_host(t, name, objective, ranks)
            permutation_by_kind[kind] = [ranks.index(index) for index in best]
        for place, source in zip(places, permutation_by_kind[kind]):
            result[place] = ranks[source]
    return result


def _slow_pairs(t: Topology, name: str) -> frozenset[tuple[str, str]]:
    """The pairs of a host's GPUs that were measured to be slower than their peers."""
    if not t.measurements:
        return frozenset()
    host, links = t.host(name), t.derive(MeasuredLinks)
    pairs = permutations(host.layout.gpu_by_id, 2)
    return frozenset(pair for pair in pairs if (reading := links.between(host, *pair)) and reading.is_slow)


def _arranged_in_host(t: Topology, name: str, objective: Objective, ranks: list[int]) -> Sequence[int]:
    layout = t.host(name).layout
    all_on_switch = len(layout.switch_links) == len(layout.gpus)
    switch_rates = {link.bandwidth_gbyte_s for link in layout.switch_links.values()}
    every_order_is_alike = all_on_switch and len(switch_rates) == 1 and not _slow_pairs(t, name)
    if every_order_is_alike or len(ranks) > _MOST_SWAPPED_RANKS:
        return ranks
    return arranged(_within_host(t, objective, len(ranks)), ranks, on_one_host=True)


def _within_host(t: Topology, whole: Objective, host_ranks: int) -> Objective:
    """The part of the mesh that a host of this many ranks holds. An axis of no traffic takes up the rest."""
    inside: Sizes = {}
    rest = host_ranks
    for name, whole_size in reversed(list(whole.sizes.items())):
        size = math.gcd(whole_size, rest)
        inside = {name: size, **inside}
        rest //= size
        if size < whole_size:
            break
    demands: list[Demand] = []
    for demand in whole.demands:
        if axes := tuple(name for name in demand.axes if name in inside):
            demands.append(demand._replace(axes=axes))
    return Objective(t, {_REST: rest, **inside}, demands)
