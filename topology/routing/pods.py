"""A fabric as nested pods: each leaf, then all that each higher tier of switches joins.

Traffic spreads over all of a pod's uplinks, so their sum is what limits the traffic that leaves it.
"""

import math
from typing import NamedTuple

from topology.model.cabling import Cabling
from topology.model.disjoint_sets import DisjointSets
from topology.model.document import Topology
from topology.model.host import Host
from topology.routing.nics import NicChoice
from topology.routing.switches import Switches


class Pod(NamedTuple):
    """`name` is one of its switches. `uplink_gbyte_s` is 0 where a rate is unknown, and infinite at the top."""

    tier: int
    name: str
    uplink_gbyte_s: float


class Pods:
    def __init__(self, t: Topology) -> None:
        self._cabling = t.derive(Cabling)
        neighbours = t.derive(Switches).neighbours
        with_hosts = {port.switch for port in t.fabric.ports} if t.fabric else set()
        # A subnet manager's adapter on a spine does not make that a leaf.
        in_use = {leaf for host in t.hosts if with_hosts and host.layout.gpus for leaf in self._leaves(host)}
        leaves = sorted(in_use or with_hosts)
        self._chains: dict[str, list[Pod]] = {leaf: [] for leaf in leaves}
        joined: DisjointSets[str] = DisjointSets()
        seen, current, tier = set(leaves), leaves, 0
        while current:
            level = set(current)
            higher = {high for low in current for high in neighbours[low]} - seen
            # The leaves of other hosts hang below one pod, and lead nowhere.
            higher -= {high for high in higher & with_hosts if len(set(map(joined.find, neighbours[high]))) == 1}
            rising = [(low, high) for low in current for high in neighbours[low] if high in higher]
            sideways = [(a, b) for a in current for b in neighbours[a] if b in level]
            rates: dict[str, list[float]] = {}
            for low, high in (*rising, *sideways):
                rates.setdefault(joined.find(low), []).append(neighbours[low][high])
            for leaf, chain in self._chains.items():
                up = rates.get(name := joined.find(leaf))
                chain.append(Pod(tier, name, (sum(up) if all(up) else 0) if up else math.inf))
            for low, high in (*rising, *sideways):
                joined.join(low, high)
            # Cables within the last tier join its pods too, so one more round records the joined ones.
            current = sorted({high for _, high in rising}) or [""] * bool(sideways)
            seen.update(current)
            tier += 1

    def above(self, leaf: str) -> list[Pod]:
        """From the leaf's own pod upwards. Two leaves with different last pods cannot reach each other."""
        return self._chains.get(leaf) or [Pod(0, leaf, math.inf)]

    def ancestry(self, host: Host) -> tuple[str, ...]:
        """A name for the host's neighbourhood at each tier, nearest first. Empty if the fabric lacks the host."""
        leaves = self._leaves(host)
        return tuple(pod.name for pod in self.above(min(leaves))) if leaves else ()

    def _leaves(self, host: Host) -> list[str]:
        ports = self._cabling.ports(host)
        leaves = [ports[nic].switch for nic in host.layout.derive(NicChoice).carriers if nic in ports]
        return leaves or [port.switch for port in ports.values()] or self._cabling.leaves_by_name(host)
