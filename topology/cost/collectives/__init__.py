"""The time of a collective on any group of ranks, from the links that the group uses."""

from collections.abc import Iterable

from topology.cost.amounts import checked_amount
from topology.cost.collectives.answers import CollectiveCost, cost_of
from topology.cost.collectives.queries import plans_for_query
from topology.model.document import Topology

__all__ = ["CollectiveCost", "collective_cost", "collective_time_us"]


def collective_time_us(
    t: Topology,
    op: str,
    size_bytes: float,
    ranks: Iterable[int] | None = None,
    *,
    groups: Iterable[Iterable[int]] | None = None,
) -> float:
    """Predict the time of a collective. The first query on a group studies its links, and later ones reuse that.

    Args:
        t: The cluster.
        op: "all_reduce", "all_gather", "reduce_scatter", "all_to_all", "broadcast", "sendrecv", "reduce", "gather"
            or "scatter". Where there is a root, it is the first rank.
        size_bytes: nccl-tests' size, in bytes: one rank's whole buffer, and for gather and scatter the root's.
        ranks: The indices of the ranks that take part, in their order in the group. By default, all.
        groups: In place of `ranks`, several groups that run the operation at once and so share links.

    Returns:
        The time in microseconds; with `groups`, that of the slowest.

    Raises:
        TopologyError: The operation, the size or a rank is not valid, or both `ranks` and `groups` are given.
        MissingFigureError: The rate of a link that the group needs is unknown.

    Example:
        >>> import topology
        >>> t = topology.synthesize("H100-SXM", hosts=2)
        >>> in_one_host = topology.collective_time_us(t, "all_reduce", 1 << 30, range(8))
        >>> in_one_host < topology.collective_time_us(t, "all_reduce", 1 << 30, [0, 8])
        True
    """
    size_bytes = checked_amount(size_bytes, "a size")
    return max([plan.time_us(size_bytes) for plan in plans_for_query(t, op, ranks, groups)])


def collective_cost(
    t: Topology,
    op: str,
    size_bytes: float,
    ranks: Iterable[int] | None = None,
    *,
    groups: Iterable[Iterable[int]] | None = None,
) -> CollectiveCost:
    """Predict the time of a collective, with the algorithm that wins, the link that binds, and the bandwidths.

    Args:
        t: The cluster.
        op: "all_reduce", "all_gather", "reduce_scatter", "all_to_all", "broadcast", "sendrecv", "reduce", "gather"
            or "scatter". Where there is a root, it is the first rank.
        size_bytes: nccl-tests' size, in bytes: one rank's whole buffer, and for gather and scatter the root's.
        ranks: The indices of the ranks that take part, in their order in the group. By default, all.
        groups: In place of `ranks`, several groups that run the operation at once and so share links.

    Returns:
        The cost; with `groups`, that of the slowest.

    Raises:
        TopologyError: The operation, the size or a rank is not valid, or both `ranks` and `groups` are given.
        MissingFigureError: The rate of a link that the group needs is unknown.

    Example:
        >>> import topology
        >>> t = topology.synthesize("H100-SXM")
        >>> topology.collective_cost(t, "all_reduce", 1 << 30).algorithm
        'nvls'
        >>> topology.collective_cost(t, "all_reduce", 1 << 30, groups=[(0, 1), (2, 3)]).algorithm
        'ring'
    """
    size_bytes = checked_amount(size_bytes, "a size")
    return cost_of(plans_for_query(t, op, ranks, groups), size_bytes)
