"""A fabric's switches in tiers, and each tier in few enough groups to draw side by side."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Mapping
from itertools import chain

from topology.model.disjoint_sets import DisjointSets
from topology.model.document import Topology
from topology.model.names import natural_order
from topology.routing.switches import Switches
from topology.routing.tiers import walk_tiers

MOST_GROUPS = 8
"""In one tier."""

_Groups = list[list[str]]


class SwitchGroups:
    """The groups of a document's switches. Get it with `t.derive(SwitchGroups)`.

    Attributes:
        tiers: The groups of each tier, from the leaves upwards. A group is a list of switches.
        hosts_on: The hosts that the fabric has on each switch, whether the document has them or not.
        name_of: For each switch, a name for its group.
    """

    def __init__(self, t: Topology) -> None:
        assert t.fabric
        self._neighbours = t.derive(Switches).neighbours
        self.hosts_on: dict[str, set[str]] = defaultdict(set)
        for port in t.fabric.ports:
            if port.host:
                self.hosts_on[port.switch].add(port.host)

        self.tiers: list[_Groups] = []
        self.name_of: dict[str, str] = {}
        for level, switches in enumerate(_tiers(t)):
            if len(switches) <= MOST_GROUPS:
                groups = [[switch] for switch in switches]
            else:
                groups = self._above(switches) if level else self._of_leaves(switches)
            self.tiers.append(groups)
            for number, group in enumerate(groups):
                self.name_of.update(dict.fromkeys(group, f"tier{level}-group{number}"))

    def _of_leaves(self, leaves: list[str]) -> _Groups:
        """Leaves that serve the same hosts, as rails do. If that gives too many, those that the next tier joins."""
        by_hosts = self._sharing_hosts(leaves)
        if len(by_hosts) <= MOST_GROUPS:
            return by_hosts
        pods: DisjointSets[str] = DisjointSets()
        for leaf in leaves:
            for above in self._neighbours[leaf]:
                pods.join(leaf, above)
        by_pod = _grouped(leaves, pods.find)
        return _few(by_pod if len(by_pod) > 1 else by_hosts)

    def _sharing_hosts(self, leaves: list[str]) -> _Groups:
        """A leaf joins the group that has most of its hosts, so that one wrong cable does not fuse two groups."""
        groups: _Groups = []
        group_of_host: dict[str, int] = {}
        for leaf in leaves:
            hosts = sorted(self.hosts_on[leaf])
            votes = Counter(group_of_host.get(host, len(groups)) for host in hosts)
            number = votes.most_common(1)[0][0] if votes else len(groups)
            if number == len(groups):
                groups.append([])
            groups[number].append(leaf)
            group_of_host.update(dict.fromkeys(hosts, number))
        return groups

    def _above(self, switches: list[str]) -> _Groups:
        """Switches that are cabled to the same groups of the tier below."""

        def groups_below(switch: str) -> frozenset[str]:
            return frozenset(self.name_of[other] for other in self._neighbours[switch] if other in self.name_of)

        return _few(_grouped(switches, groups_below))


def _grouped(switches: list[str], trait_of: Callable[[str], Hashable]) -> _Groups:
    groups: dict[Hashable, list[str]] = defaultdict(list)
    for switch in switches:
        groups[trait_of(switch)].append(switch)
    return list(groups.values())


def _few(groups: _Groups) -> _Groups:
    """The groups, with neighbours joined if there are too many."""
    step = math.ceil(len(groups) / MOST_GROUPS)
    return [list(chain.from_iterable(groups[start : start + step])) for start in range(0, len(groups), step)]


def _tiers(t: Topology) -> list[list[str]]:
    """The switches of each tier, in natural order. Those that no host reaches are put among the leaves."""
    assert t.fabric
    switches = t.derive(Switches)
    leaves = _leaves(t, switches.neighbours)
    tiers = [set(tier.switches) for tier in walk_tiers(switches, leaves)] or [set()]
    if len(tiers) > 2:
        # A leaf without hosts is two cables from the others, as a core switch is. But it joins nothing new.
        uplink_sets = {frozenset(switches.neighbours[leaf]) for leaf in leaves}
        for switch in tiers[2]:
            own = switches.neighbours[switch].keys()
            if len(own) > 1 and any(own <= uplinks for uplinks in uplink_sets):
                leaves.add(switch)
        tiers = [set(tier.switches) for tier in walk_tiers(switches, leaves)]
    tiers[0] |= {switch.id for switch in t.fabric.switches}.difference(*tiers)
    return [sorted(tier, key=natural_order) for tier in tiers]


def _leaves(t: Topology, neighbours: Mapping[str, Mapping[str, float]]) -> set[str]:
    """The switches with hosts, but for those with a stray one, as a spine has with the subnet manager's."""
    assert t.fabric
    ports = Counter(port.switch for port in t.fabric.ports)
    leaves = set()
    for switch, own_ports in ports.items():
        far_busier = [other for other in neighbours[switch] if ports[other] > 2 * own_ports]
        if len(far_busier) < 2:
            leaves.add(switch)
    return leaves
