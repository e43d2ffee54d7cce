"""What the uplinks of groups of hosts carried in a round."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import TypeVar

from topology.model.measurements import Flow, Round
from topology.routing.flow_rates import Direction, unhindered

BEYOND_COLLISIONS = 0.42
"""A share of their rate that routing collisions alone do not push flows below. benchmarks/measuring.py tries it."""

_Leaf = TypeVar("_Leaf", bound=Hashable)
_LAGGARDS = 8  # one flow in so many may lag for reasons of its own


def crossing_flows(
    flows: Iterable[Flow], leaf_of: Callable[[int], _Leaf | None]
) -> dict[tuple[_Leaf, Direction], list[Flow]]:
    """The flows that leave each leaf, and those that enter it. `leaf_of` takes an end's position."""
    crossing: dict[tuple[_Leaf, Direction], list[Flow]] = defaultdict(list)
    for flow in flows:
        start, end = leaf_of(flow.sender), leaf_of(flow.receiver)
        if start is not None and end is not None and start != end:
            crossing[start, "send"].append(flow)
            crossing[end, "receive"].append(flow)
    return crossing


def total_gbyte_s(flows: Sequence[Flow], spared: int = 0) -> float:
    """All the bytes of flows that started together, over the time of the last but `spared` to end.

    The sum of their rates would be too high: a flow that ends early leaves its share to the others.
    """
    sizes = [flow.size_bytes or 1 for flow in flows]
    durations = sorted(size / flow.gbyte_s for size, flow in zip(sizes, flows))
    return sum(sizes) / durations[-1 - spared]


def uplink_rates(rounds: Iterable[Round], leaf_of: Callable[[int], _Leaf | None]) -> dict[_Leaf, float]:
    """The GB/s that each leaf's uplinks carried in one direction, in the rounds that loaded them most."""
    totals: dict[_Leaf, list[float]] = defaultdict(list)
    for timed in rounds:
        if timed.purpose == "uplinks":
            for (leaf, _), flows in crossing_flows(timed.flows, leaf_of).items():
                totals[leaf].append(total_gbyte_s(flows, spared=len(flows) // _LAGGARDS))
    return {leaf: unhindered(found) for leaf, found in totals.items()}
