"""Picking the best-connected GPUs of one host."""

import math
from collections.abc import Iterable, Sequence
from itertools import combinations
from numbers import Integral

from topology.cost.collectives.operations import ALL_REDUCE
from topology.model.document import Topology
from topology.model.errors import TopologyError
from topology.placement.axes import BUSIEST_BYTES, Axis
from topology.placement.objective import Objective

_MOST_SUBSETS = 20_000


def best_gpus(t: Topology, count: int, host: str | None = None) -> list[int]:
    """Pick the GPUs of one host among which a large all-reduce is fastest.

    Args:
        t: The cluster.
        count: How many GPUs to pick.
        host: The host's name. By default, the first host.

    Returns:
        The indices of their ranks.

    Raises:
        TopologyError: There is no such host, or `count` is not from 1 to the number of its GPUs in use.
        MissingFigureError: No choice can be costed, since the rate of a link is unknown.

    Example:
        >>> import topology
        >>> t = topology.synthesize("A100-PCIe-80GB", gpus_per_host=4, wiring="pairs")
        >>> topology.best_gpus(t, 2)
        [0, 1]
    """
    name = t.host(host or t.hosts[0].name).name
    ranks = [rank.index for rank in t.ranks if rank.host == name]
    if not isinstance(count, Integral) or not 0 < count <= len(ranks):
        raise TopologyError(f"cannot pick {count!r} of the {len(ranks)} GPUs in use on {name}")

    picks: Iterable[Sequence[int]]
    if math.comb(len(ranks), count) <= _MOST_SUBSETS:
        picks = combinations(ranks, count)
    else:  # dozens of partitions, whose neighbours are the best
        picks = [ranks[start : start + count] for start in range(len(ranks) - count + 1)]
    objective = Objective(t, [Axis("", count, ALL_REDUCE, BUSIEST_BYTES)])
    best = objective.best(picks)
    objective.plans(best, 0)  # if none could be costed, this says why
    return list(best)
