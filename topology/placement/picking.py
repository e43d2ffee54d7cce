"""Picking the best-connected GPUs of one host."""

import math
from collections.abc import Iterable, Sequence
from itertools import combinations
from numbers import Integral

from topology.cost.collectives.operations import ALL_REDUCE
from topology.model.document import Topology
from topology.model.errors import TopologyError
from topology.placement.objective import Objective
from topology.placement.traffic import BUSIEST_BYTES, Demand
from topology.routing.flow_rates import PASSING_SHARE

_MOST_SUBSETS = 20_000


def best_gpus(t: Topology, count: int, host: str | None = None) -> list[int]:
    """Pick the GPUs of one host among which a large all-reduce is fastest.

    A GPU whose matmuls were measured to be slow is passed over, if there are enough others.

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

    sound = _without_slow_gpus(t, name, ranks)
    if len(sound) >= count:
        ranks = sound

    picks: Iterable[Sequence[int]]
    if math.comb(len(ranks), count) <= _MOST_SUBSETS:
        picks = combinations(ranks, count)
    else:  # dozens of partitions, whose neighbours are the best
        picks = [ranks[start : start + count] for start in range(len(ranks) - count + 1)]
    all_reduce = Demand(("all",), ALL_REDUCE, BUSIEST_BYTES)
    objective = Objective(t, {"all": count}, [all_reduce])
    best = objective.best(picks)
    objective.plans(best, all_reduce)  # if none could be costed, this says why
    return list(best)


def _without_slow_gpus(t: Topology, name: str, ranks: list[int]) -> list[int]:
    """The ranks but for those whose GPU was well below the host's best of its model."""
    timed = {gpu.id: (gpu.model, gpu.readings.tflops or 0) for gpu in t.host(name).gpus if gpu.readings}
    slow = set()
    for gpu, (model, tflops) in timed.items():
        if tflops < PASSING_SHARE * max(other for its_model, other in timed.values() if its_model == model):
            slow.add(gpu)
    return [index for index in ranks if t.ranks[index].gpu not in slow]
