"""From a caller's arguments to plans. A planner asks about the same groups again and again, so they are cached."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence

from topology.cost.collectives.groups import GroupProfile, profiles_of
from topology.cost.collectives.operations import operation_named
from topology.cost.collectives.plans import Plan, plans_of
from topology.model.document import Topology
from topology.model.errors import TopologyError
from topology.model.storage import collector_paused
from topology.routing.paths import rank_index

_MOST_CACHED_RANKS = 4_000_000
Groups = tuple[tuple[int, ...] | range, ...]
"""Groups that run at once, as a cache's key. A range stays one, since it hashes at once however long it is."""


class _PlanCache:
    """One document's plans by operation and groups. It starts afresh when it holds too many ranks."""

    def __init__(self, t: Topology) -> None:
        self._t = t
        self.plans: dict[tuple[str, Groups], list[Plan]] = {}
        self._profiles: dict[Groups, list[GroupProfile]] = {}
        self._cached_ranks = 0

    def add(self, op: str, groups: Groups) -> list[Plan]:
        """Work out plans that are not cached yet, and keep them."""
        operation = operation_named(op)
        if groups not in self._profiles:
            self._add_profiles(groups)
        plans = plans_of(self._t, operation, self._profiles[groups])
        self.plans[op, groups] = plans
        return plans

    def _add_profiles(self, groups: Groups) -> None:
        with collector_paused():
            profiles = profiles_of(self._t, [checked_group(self._t, group) for group in groups])
        self._cached_ranks += sum(len(group) for group in groups)
        if self._cached_ranks > _MOST_CACHED_RANKS:
            self.plans = {}
            self._profiles = {}
            self._cached_ranks = 0
        self._profiles[groups] = profiles


def checked_group(t: Topology, group: Sequence[int]) -> list[int]:
    """A group's rank indices. It is refused if it is empty, repeats a rank or has one that the document lacks."""
    ranks = [rank_index(t, rank) for rank in group]
    if not ranks:
        raise TopologyError("a group needs at least one GPU")
    if len(set(ranks)) < len(ranks):
        repeated, _ = Counter(ranks).most_common(1)[0]
        raise TopologyError(f"rank {repeated} is repeated; a group holds each rank once")
    return ranks


def plans_for_query(
    t: Topology, op: str, size_bytes: float, ranks: Iterable[int] | None, groups: Iterable[Iterable[int]] | None
) -> list[Plan]:
    """Check the arguments of `collective_cost`, and return the plans of the groups that they name."""
    key: Groups
    try:
        if not 0 <= size_bytes < math.inf:
            raise TopologyError(f"a size must be a number of bytes, not {size_bytes!r}")
        if groups is not None:
            key = tuple(map(tuple, groups))
            if ranks is not None or not key:
                raise TopologyError("give either `ranks`, or one or more `groups`")
        elif ranks is None:
            key = (range(len(t.ranks)),)
        elif isinstance(ranks, range):
            key = (ranks,)
        else:
            key = (tuple(ranks),)
        cache = t.derive(_PlanCache)
        plans = cache.plans.get((op, key))
    except TypeError as error:
        raise TopologyError(f"expected a size, and rank numbers: {error}") from None
    if plans is None:
        plans = cache.add(op, key)
    return plans
