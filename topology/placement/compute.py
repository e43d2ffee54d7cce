"""How fast each rank computes, for choosing some of a cluster's ranks. A step runs at the pace of the slowest."""

from collections.abc import Iterator, Sequence

from topology.cost.matmul import matmul_time_us
from topology.model.document import Topology
from topology.model.errors import TopologyError
from topology.model.ranks import Rank
from topology.routing.flow_rates import PASSING_SHARE

_SIDE = 4096  # of the matmul by which ranks are compared


class ComputeTimes:
    """The time of one large matmul on each rank. Get it with `t.derive(ComputeTimes)`.

    A GPU whose rates are unknown counts as the slowest that is known, so it is neither sought nor shunned for them.
    """

    def __init__(self, t: Topology) -> None:
        self._ranks = t.ranks
        by_kind: dict[object, float | None] = {}
        times_us = []
        for rank in t.ranks:
            host = t.host(rank.host)
            state = host.gpu_states.get(rank.gpu)
            kind = (host.layout.id, rank.gpu, rank.partition, state.readings if state else None)
            if kind not in by_kind:
                by_kind[kind] = _matmul_us(t, rank)
            times_us.append(by_kind[kind])
        slowest_us = max(filter(None, times_us), default=1.0)
        self._times_us = [time_us or slowest_us for time_us in times_us]

    def slowest_us(self, ranks: Sequence[int]) -> float:
        """The time of the slowest of these ranks."""
        return max(self._times_us[index] for index in ranks)

    def faster_pools(self) -> Iterator[list[Rank]]:
        """The fastest kind of rank, then the two fastest kinds, and so on, but never all of them."""
        limit_us = 0.0
        for time_us in sorted(set(self._times_us)):
            if time_us > limit_us:
                limit_us = time_us / PASSING_SHARE  # measured GPUs of one kind differ a little
                pool = [rank for rank in self._ranks if self._times_us[rank.index] <= limit_us]
                if len(pool) < len(self._ranks):
                    yield pool


def _matmul_us(t: Topology, rank: Rank) -> float | None:
    try:
        return matmul_time_us(t.gpu(rank.index), _SIDE, _SIDE, _SIDE, "fp16", partition=rank.partition)
    except TopologyError:
        return None
