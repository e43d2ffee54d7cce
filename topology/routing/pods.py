"""A fabric as nested pods: each leaf, then all that each higher tier of switches joins.

Traffic spreads over all of a pod's uplinks, so their sum is what limits the traffic that leaves it.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from topology.model.cabling import Cabling
from topology.model.document import Topology
from topology.model.host import Host
from topology.model.names import natural_order
from topology.routing.nics import NicChoice
from topology.routing.switches import Switches
from topology.routing.tiers import Hop, walk_tiers


class Pod(NamedTuple):
    """The leaves that reach each other without going above one tier.

    Attributes:
        tier: 0 for a leaf alone, 1 for what its spines join, and so on.
        name: One of its highest switches.
        uplink_gbyte_s: The sum of the cables that leave it. 0 if a rate is unknown, and infinite at the top.
    """

    tier: int
    name: str
    uplink_gbyte_s: float


class Pods:
    """The pods above each leaf. Get it with `t.derive(Pods)`."""

    def __init__(self, t: Topology) -> None:
        self._cabling = t.derive(Cabling)
        self._switches = t.derive(Switches)
        self._with_hosts = {port.switch for port in t.fabric.ports} if t.fabric else set()
        leaves = self._leaves_in_use(t)
        self._chains: dict[str, list[Pod]] = {leaf: [] for leaf in leaves}

        self._climb(leaves)

    def _climb(self, leaves: list[str]) -> None:
        """Add a pod to every leaf's chain for each tier. A tier's uplinks join its pods into those of the next."""
        # The pod of every switch that has been reached so far. At first, each leaf is a pod by itself.
        pod_of = {leaf: leaf for leaf in leaves}
        for number, tier in enumerate(walk_tiers(self._switches, leaves)):
            rising = self._without_dead_ends(tier.rising, pod_of)
            uplinks = rising + tier.sideways
            self._add_tier(number, pod_of, uplinks)
            pod_of = _joined(pod_of, uplinks)
            if not rising:
                if tier.sideways:  # cables within the last tier join its pods into larger ones too
                    self._add_tier(number + 1, pod_of, [])
                break

    def above(self, leaf: str) -> list[Pod]:
        """The pods that hold a leaf, from its own upwards."""
        return self._chains.get(leaf) or [Pod(0, leaf, math.inf)]

    def between(self, start: str, end: str) -> list[tuple[Pod, Pod]]:
        """For two leaves of one subnet, the pod that traffic leaves and the one it enters, at each tier it climbs."""
        crossed = []
        for ours, theirs in zip(self.above(start), self.above(end)):
            if ours == theirs:
                break
            crossed.append((ours, theirs))
        return crossed

    def ancestry(self, host: Host) -> tuple[str, ...]:
        """A name for the host's neighbourhood at each tier, nearest first. Empty if the fabric lacks the host."""
        leaves = leaves_of(host, self._cabling)
        if not leaves:
            return ()
        return tuple(pod.name for pod in self.above(min(leaves)))

    def _leaves_in_use(self, t: Topology) -> list[str]:
        """The switches of the hosts with GPUs. A subnet manager's adapter on a spine does not make that a leaf."""
        if not self._with_hosts:
            return []
        in_use: set[str] = set()
        for host in t.hosts:
            if host.layout.gpus:
                in_use.update(leaves_of(host, self._cabling))
        return sorted(in_use or self._with_hosts)

    def _without_dead_ends(self, rising: list[Hop], pod_of: dict[str, str]) -> list[Hop]:
        """The leaves of other hosts look like a higher tier. But they hang below one pod, and lead nowhere."""
        dead_ends = set()
        for switch in {hop.end for hop in rising} & self._with_hosts:
            pods = {pod_of.get(neighbour, neighbour) for neighbour in self._switches.neighbours[switch]}
            if len(pods) == 1:
                dead_ends.add(switch)
        return [hop for hop in rising if hop.end not in dead_ends]

    def _add_tier(self, number: int, pod_of: dict[str, str], uplinks: Sequence[Hop]) -> None:
        rates: dict[str, list[float]] = {}
        for hop in uplinks:
            rates.setdefault(pod_of.get(hop.start, hop.start), []).append(hop.gbyte_s)
        totals = {name: sum(cables) if all(cables) else 0 for name, cables in rates.items()}
        for leaf, chain in self._chains.items():
            name = pod_of[leaf]
            chain.append(Pod(number, name, totals.get(name, math.inf)))


def leaves_of(host: Host, cabling: Cabling) -> list[str]:
    """The switches of a host's compute NICs; failing that, of any of its NICs, or those that name the host."""
    ports = cabling.ports(host)
    leaves = [ports[nic].switch for nic in host.layout.derive(NicChoice).carriers if nic in ports]
    return leaves or [port.switch for port in ports.values()] or cabling.leaves_by_name(host)


def _joined(pod_of: dict[str, str], uplinks: Sequence[Hop]) -> dict[str, str]:
    """The name of each switch's pod, once these cables have joined the pods that it was in."""
    if not uplinks:
        return pod_of
    import networkx

    graph: networkx.Graph[str] = networkx.Graph()
    graph.add_edges_from(pod_of.items())
    graph.add_edges_from((hop.start, hop.end) for hop in uplinks)
    joined: dict[str, str] = {}
    for members in networkx.connected_components(graph):
        # A pod is named after one of the switches that were just reached, or else keeps the name of one of its parts.
        highest = [switch for switch in members if switch not in pod_of]
        if not highest:
            highest = [switch for switch in members if pod_of[switch] == switch]
        joined.update(dict.fromkeys(members, max(highest, key=lambda switch: (natural_order(switch), switch))))
    return joined
