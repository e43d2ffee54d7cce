"""The ends through which hosts are timed against each other: one for each outlet, numbered as rails."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from topology.measuring.bench import Pair
from topology.model.cabling import Cabling
from topology.model.document import Topology
from topology.model.measurements import End
from topology.model.names import natural_order
from topology.routing.flow_rates import Outlet, outlet_of
from topology.routing.pods import Pods
from topology.routing.rails import rail_numbers

HostPair = tuple[str, str]
"""A sending and a receiving host."""


class Rails:
    """The hosts in the order that is the best guess at who is near whom, and their ends on each rail.

    Attributes:
        hosts: In the order of the given fabric, and within that of their names.
        given_leaves: The groups of hosts that the given fabric puts on the same leaves. Empty without one.
        on_rail: By the rail's number, the end of each host that has one there.
    """

    def __init__(self, t: Topology, ends: Sequence[End]) -> None:
        pods = t.derive(Pods)
        ancestry = {end.host: pods.ancestry(t.host(end.host)) for end in ends}

        def place(host: str) -> object:
            return [natural_order(pod) for pod in reversed(ancestry[host])], natural_order(host)

        self.hosts = sorted(ancestry, key=place)  # type: ignore[arg-type]
        by_leaf: dict[tuple[str, ...], list[str]] = defaultdict(list)
        for host in self.hosts:
            if ancestry[host] and not t.derive(Cabling).assumed:
                by_leaf[ancestry[host]].append(host)
        self.given_leaves = list(by_leaf.values())

        first_on: dict[Outlet, int] = {}
        for position, end in enumerate(ends):
            first_on.setdefault(outlet_of(end), position)
        self.on_rail: dict[int, dict[str, int]] = defaultdict(dict)
        for outlet, position in first_on.items():
            numbers = t.derive(rail_numbers)[t.host(outlet.host).layout.id]
            rail = min((numbers.get(nic, 0) for nic in outlet.nics), default=0)
            self.on_rail[rail].setdefault(outlet.host, position)
        self._join_lone_ends()

    def _join_lone_ends(self) -> None:
        """An end that is alone on its rail, as where the job has other GPUs on each host, moves to a shared one."""
        for rail in sorted(self.on_rail, reverse=True):
            if len(self.on_rail[rail]) == 1:
                ((host, end),) = self.on_rail[rail].items()
                free = [other for other, ends in self.on_rail.items() if ends and host not in ends]
                if free:
                    self.on_rail[min(free)][host] = end
                    self.on_rail[rail].clear()

    def ends_along(self, rail: int) -> list[int]:
        """The ends on a rail, in the order of the hosts."""
        ends = self.on_rail[rail]
        return [ends[host] for host in self.hosts if host in ends]

    def pairs_for(self, hosts: Iterable[HostPair]) -> list[Pair]:
        """The pairs of ends that load these pairs of hosts on every rail that they share."""
        pairs = []
        for sender, receiver in hosts:
            for ends in self.on_rail.values():
                if sender in ends and receiver in ends:
                    pairs.append((ends[sender], ends[receiver]))
        return pairs
