"""From a caller's arguments to plans. A planner asks about the same groups again and again, so they are cached."""

from collections import Counter
from collections.abc import Iterable, Sequence

from topology.cost.collectives.groups import GroupProfile, profiles_of
from topology.cost.collectives.operations import operation_named
from topology.cost.collectives.plans import Plan, plans_of
from topology.model.document import Topology, rank_index
from topology.model.errors import TopologyError
from topology.model.storage import collector_paused

_MOST_CACHED_BYTES = 64 << 20
# About what the cache holds for a rank in a key, and for one group's profile or plan, as tracemalloc counts it.
_BYTES_PER_RANK = 40
_BYTES_PER_GROUP = 2000
Groups = tuple[tuple[int, ...] | range, ...]
"""Groups that run at once, as a cache's key. A range stays one, since it hashes at once however long it is."""


class _PlanCache:
    """One document's plans by operation and groups. It starts afresh when it has grown too large."""

    def __init__(self, t: Topology) -> None:
        self._t = t
        self.plans: dict[tuple[str, Groups], list[Plan]] = {}
        self._profiles: dict[Groups, list[GroupProfile]] = {}
        self._cached_bytes = 0

    def add(self, op: str, groups: Groups) -> list[Plan]:
        """Work out plans that are not cached yet, and keep them."""
        operation = operation_named(op)
        profiles = self._profiles.get(groups)
        with collector_paused():
            checked = [checked_group(self._t, group) for group in groups]
            profiles = profiles or profiles_of(self._t, checked)
            plans = plans_of(self._t, operation, checked, profiles)

        if self._cached_bytes > _MOST_CACHED_BYTES:
            self.plans, self._profiles, self._cached_bytes = {}, {}, 0
        listed_ranks = sum(len(group) for group in groups if not isinstance(group, range))
        self._cached_bytes += listed_ranks * _BYTES_PER_RANK + 2 * len(groups) * _BYTES_PER_GROUP
        self._profiles[groups] = profiles
        self.plans[op, groups] = plans
        return plans


def checked_group(t: Topology, group: Sequence[int]) -> list[int]:
    """A group's rank indices. It is refused if it is empty, repeats a rank or has one that the document lacks."""
    ranks = [rank_index(t, rank) for rank in group]  # a range that is too long fails at the first rank beyond
    if not ranks:
        raise TopologyError("a group needs at least one GPU")
    if len(set(ranks)) < len(ranks):
        repeated, _ = Counter(ranks).most_common(1)[0]
        raise TopologyError(f"rank {repeated} is repeated; a group holds each rank once")
    return ranks


def plans_for_query(
    t: Topology, op: str, ranks: Iterable[int] | None, groups: Iterable[Iterable[int]] | None
) -> list[Plan]:
    """Check a caller's operation and groups, and return their plans."""
    key: Groups
    try:
        if groups is not None:
            key = tuple(group if isinstance(group, range) else tuple(group) for group in groups)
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
        raise TopologyError(f"expected an operation's name, and rank numbers: {error}") from None
    if plans is None:
        plans = cache.add(op, key)
    return plans
