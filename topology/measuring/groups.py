"""The groups that a user wants collectives timed on, checked against the document."""

import math
import operator
from collections.abc import Iterable, Mapping
from typing import Any

from topology.model.document import Topology
from topology.model.errors import TopologyError
from topology.placement.mesh import groups_along

_Sets = dict[str, list[tuple[int, ...]]]


def _members(t: Topology) -> int:
    """Groups are of the planner's ranks. A job without GPUs has none, and its groups are of its processes."""
    return len(t.ranks) or t.world_size or 1


def mesh_groups(t: Topology, mesh: Mapping[str, int]) -> _Sets:
    """The groups along each axis of a mesh that the ranks fill in their order, the last axis fastest."""
    sizes = mesh.values()
    if math.prod(sizes) != _members(t):
        what = "GPUs in use" if t.ranks else "processes" if _members(t) > 1 else "process"
        raise TopologyError(f"--mesh has {math.prod(sizes)} places, but the job has {_members(t)} {what}")
    return {name: groups_along(range(_members(t)), mesh, [name]) for name in mesh}


def given_groups(t: Topology, groups: Iterable[Iterable[int]] | Mapping[str, Any]) -> _Sets:
    """One set of groups, or several by name. The groups of a set run at once, so no rank may be in two."""
    named = groups if isinstance(groups, Mapping) else {"groups": groups}
    try:
        sets = {str(name): [tuple(map(operator.index, group)) for group in own] for name, own in named.items()}
    except TypeError:
        raise TopologyError("`groups` lists groups of rank numbers, as in [[0, 1], [2, 3]]") from None
    for name, own in sets.items():
        ranks = [rank for group in own for rank in group]
        if not name or len(set(ranks)) < len(ranks) or not all(0 <= rank < _members(t) for rank in ranks):
            raise TopologyError(
                f"{name or 'a set without a name'}: each rank must be below {_members(t)}, and in one group only"
            )
    return sets
