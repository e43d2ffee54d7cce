"""Rates and latencies with which Paddle's formulas give our all-reduce times.

Paddle prices a group by its slowest pair, as if one flow carried everything. A real collective uses all of a host's
NICs, or all the links of a mesh, at once. So a pair is given the rate of the largest group whose slowest pair it is:
a bridged pair, a whole host, an NVLink domain, the hosts of a leaf, or the whole job.

One rate cannot serve both of Paddle's formulas. Where the links inside a host of n ranks bound a group of several
hosts, that group comes out up to n / (n - 1) times too slow.
"""

import math
from collections.abc import Sequence
from typing import Any

from topology.cost.collectives import collective_time_us
from topology.export.hosts import ranks_by_host
from topology.export.lines import all_reduce_line
from topology.model.document import Topology
from topology.routing.paths import path
from topology.routing.route_kinds import over_gpu_links

_BESIDE_A_WHOLE_NUMBER_US = 0.001  # Paddle takes a latency of exactly 3, 6 or 8 for the number of a link type


class _PairRates:
    """The rates between members that are all of one sort: the ranks of a host, or the hosts of a cluster."""

    def __init__(self, t: Topology, members: Sequence[Sequence[int]], *, across_hosts: bool) -> None:
        self._t = t
        self._members = members
        self._across_hosts = across_hosts
        self._by_group: dict[tuple[int, ...], float] = {}
        self._by_source: dict[int, dict[int, float]] = {}

    def gbyte_s(self, source: int, target: int) -> float:
        """The rate from one member to another. Both are positions in the list of members."""
        if source not in self._by_source:
            self._by_source[source] = self._rates_from(source)
        return self._by_source[source][target]

    def _rates_from(self, source: int) -> dict[int, float]:
        everyone = range(len(self._members))
        whole_gbyte_s = self._group_gbyte_s(everyone)
        nearness = {other: self._nearness(source, other) for other in everyone if other != source}
        alone_gbyte_s: dict[int, float] = {}  # of each pair that is at least as near as the present level
        rates = {}
        for level in sorted(set(nearness.values()), reverse=True):
            at_level = [other for other in nearness if nearness[other] == level]
            # Timed collectives correct near and far groups apart, which can make a far pair look the faster.
            best_nearer = max(alone_gbyte_s.values(), default=math.inf)
            alone_gbyte_s |= {other: min(self._group_gbyte_s([source, other]), best_nearer) for other in at_level}
            # Each pair keeps its own rate's proportion, so that one slow member does not slow the pairs without it.
            scale = self._group_gbyte_s([source, *alone_gbyte_s]) / min(alone_gbyte_s.values())
            for other in at_level:
                # A pair below the whole's rate would make Paddle price the whole by it.
                rates[other] = max(alone_gbyte_s[other] * scale, whole_gbyte_s)
        return rates

    def _nearness(self, source: int, target: int) -> tuple[bool, float, float]:
        """A key that is the greater, the better two members are joined."""
        found = path(self._t, self._members[source][0], self._members[target][0])
        return over_gpu_links(found.kind), found.bandwidth_gbyte_s or 0, -(found.latency_us or 0)

    def _group_gbyte_s(self, positions: Sequence[int]) -> float:
        """The rate that Paddle must be told, if it is to get our time for a large all-reduce of these members."""
        group = tuple(sorted(positions))
        if group not in self._by_group:
            ranks = [rank for position in group for rank in self._members[position]]
            # It takes a tree across hosts, and a ring inside one.
            times_sent = 2 if self._across_hosts else 2 * (len(ranks) - 1) / len(ranks)
            self._by_group[group] = times_sent * all_reduce_line(self._t, [ranks]).gbyte_s
        return self._by_group[group]


class EffectiveRates:
    """What to tell Paddle of one document in place of its physical rates."""

    def __init__(self, t: Topology) -> None:
        self._t = t
        self._hosts = list(ranks_by_host(t, "Paddle").values())
        self._across = _PairRates(t, self._hosts, across_hosts=True)
        self._inside = [_PairRates(t, [[rank] for rank in ranks], across_hosts=False) for ranks in self._hosts]
        self._positions = {}  # of each rank: its host's among the hosts, and its own in that host
        for host, ranks in enumerate(self._hosts):
            for position, rank in enumerate(ranks):
                self._positions[rank] = (host, position)

    def gbyte_s(self, source: int, target: int) -> float:
        """The rate of the link from one rank to another."""
        source_host, source_position = self._positions[source]
        target_host, target_position = self._positions[target]
        if source_host != target_host:
            return self._across.gbyte_s(source_host, target_host)
        return self._inside[source_host].gbyte_s(source_position, target_position)

    def latencies_us(self) -> dict[str, Any]:
        """Those parts of "alpha_latency" that the cluster shows, from a pair, its fullest host and the whole job.

        For n ranks on each of m hosts, Paddle's all-reduce takes base + 2 (n - 1) intra + log2(m) inter.
        """
        fullest = max(self._hosts, key=len)
        base_us = host_us = intra_us = 0.0
        if len(fullest) > 1:
            pair_us = all_reduce_line(self._t, [fullest[:2]]).fixed_us
            host_us = all_reduce_line(self._t, [fullest]).fixed_us
            intra_us = max(0.0, host_us - pair_us) / (2 * (len(fullest) - 2)) if len(fullest) > 2 else 0.0
            base_us = max(0.0, host_us - 2 * (len(fullest) - 1) * intra_us)
        latencies = {"base": _ring_and_tree(base_us, base_us), "intra": _ring_and_tree(intra_us, intra_us)}

        if len(self._hosts) > 1:
            job_us = all_reduce_line(self._t, [range(len(self._t.ranks))]).fixed_us
            # Its ring's figure is also that of a send to another host.
            send_us = collective_time_us(self._t, "sendrecv", 0, [self._hosts[0][0], self._hosts[-1][0]])
            level_us = max(0.0, job_us - host_us) / math.log2(len(self._hosts))
            latencies["inter"] = _ring_and_tree(max(0.0, send_us - base_us), level_us)
        return latencies


def _ring_and_tree(ring_us: float, tree_us: float) -> dict[str, float]:
    by_algorithm = {"ring": ring_us, "tree": tree_us}
    return {name: round(round(us, 2) + _BESIDE_A_WHOLE_NUMBER_US, 3) for name, us in by_algorithm.items()}
