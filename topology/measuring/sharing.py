"""The rates that flows between hosts should reach, if the hosts are on given leaves whose uplinks have one rate."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from statistics import median

from topology.measuring.host_flows import FAST, HostFlow

_MOST_MISFIT = 0.4  # of one flow, so that a stray reading cannot outweigh the others

LeafOf = Mapping[str, int]


def _crowds(flows: Sequence[HostFlow], leaf_of: LeafOf) -> list[float]:
    """For each flow of a round, how many like it would load the busier of its two uplinks as much. 0 inside a leaf.

    Flows share a link equally, but one between slower hosts sends less, and so counts for less.
    """
    up: dict[int, list[float]] = defaultdict(list)
    down: dict[int, list[float]] = defaultdict(list)
    ways = [(leaf_of[flow.sender], leaf_of[flow.receiver], flow.alone_gbyte_s) for flow in flows]
    for start, end, alone in ways:
        if start != end:
            up[start].append(alone)
            down[end].append(alone)
    crowds = []
    for start, end, alone in ways:
        links = (up[start], down[end]) if start != end else ()
        crowds.append(max([sum([min(other, alone) for other in link]) / alone for link in links], default=0.0))
    return crowds


def _share(flow: HostFlow, crowd: float, uplink_gbyte_s: float) -> float:
    return min(1.0, uplink_gbyte_s / crowd / flow.alone_gbyte_s) if crowd else 1.0


def predicted_shares(flows: Sequence[HostFlow], leaf_of: LeafOf, uplink_gbyte_s: float) -> list[float]:
    """The share of its own rate that each flow of a round should reach."""
    return [_share(flow, crowd, uplink_gbyte_s) for flow, crowd in zip(flows, _crowds(flows, leaf_of))]


def _with_crowds(rounds: Sequence[list[HostFlow]], leaf_of: LeafOf) -> list[tuple[HostFlow, float]]:
    return [pair for flows in rounds for pair in zip(flows, _crowds(flows, leaf_of))]


def _uplink_gbyte_s(crowded: list[tuple[HostFlow, float]]) -> float:
    loads = [flow.gbyte_s * crowd for flow, crowd in crowded if crowd and flow.share < FAST]
    return median(loads) if loads else math.inf


def fitted_uplink_gbyte_s(rounds: Sequence[list[HostFlow]], leaf_of: LeafOf) -> float:
    """The rate of an uplink that the slowed flows between leaves point to. Infinite if there are none."""
    return _uplink_gbyte_s(_with_crowds(rounds, leaf_of))


def misfit(rounds: Sequence[list[HostFlow]], leaf_of: LeafOf) -> float:
    """How far the flows' shares are from the predicted ones, in all."""
    crowded = _with_crowds(rounds, leaf_of)
    uplink_gbyte_s = _uplink_gbyte_s(crowded)
    errors = (abs(min(flow.share, 1.0) - _share(flow, crowd, uplink_gbyte_s)) for flow, crowd in crowded)
    return sum(min(error, _MOST_MISFIT) for error in errors)
