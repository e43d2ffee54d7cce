"""A group of ranks, reduced to the few figures that its collectives depend on."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from topology.cost.collectives.inside import Inside, Insides, Part
from topology.cost.collectives.loads import UNLIMITED, Limit, Loads, Resource, add, slowest, together
from topology.cost.paths import missing_figure
from topology.cost.pods import Pod, Pods
from topology.hardware.catalogue import architecture
from topology.host.nics import NicChoice
from topology.model.cabling import Cabling, cable_gbyte_s
from topology.model.document import Topology
from topology.model.errors import MissingFigureError
from topology.model.host import Host

_MEDIA = ("alone", "switch", "direct", "pcie")  # from the best


class Shape(NamedTuple):
    """An island is a host or an NVLink domain, and `per_island` is the most ranks in one.

    The first three limits are each GPU's, inside its island. `egress` and `egress_spread` are an island's,
    to the next one or to all; `border` is one GPU's. `tiers` counts the switch tiers above the leaves in use.
    """

    ranks: int
    hosts: int
    islands: int
    per_island: int
    gpu: str | None
    generation: str | None
    medium: str
    nvls: bool
    network: str | None
    tiers: int
    ring: Limit
    spread: Limit
    next: Limit
    egress: Limit
    egress_spread: Limit
    border: Limit


class _Island(NamedTuple):
    ranks: int
    members: list[tuple[Host, Inside]]


def shapes_of(t: Topology, groups: Sequence[Sequence[int]]) -> list[Shape]:
    """Of groups that run at once, and so share links. The work is linear in their ranks."""
    split = [_split(t, group) for group in groups]
    by_host: dict[str, list[Part]] = {}
    for parts in split:
        for name, (_, part) in parts.items():
            by_host.setdefault(name, []).append(part)
    found = {name: iter(_insides(t, t.host(name), tuple(parts))) for name, parts in by_host.items()}
    all_islands = []
    for parts in split:
        islands: dict[object, _Island] = {}
        for name, (key, part) in parts.items():
            count, members = islands.get(key) or (0, [])
            members.append((t.host(name), next(found[name])))
            islands[key] = _Island(count + len(part.gpus), members)
        all_islands.append(list(islands.values()))
    crossings = [_Crossing(t, islands) for islands in all_islands]
    uplinks = zip(together([c.ring for c in crossings]), together([c.spread for c in crossings]))
    return [
        _shape(islands, parts, crossing.tiers, ring, spread)
        for islands, parts, crossing, (ring, spread) in zip(all_islands, split, crossings, uplinks)
    ]


def _split(t: Topology, group: Sequence[int]) -> dict[str, tuple[object, Part]]:
    """Each host's part, and a key for its island."""
    members = [t.ranks[index] for index in group]
    gpus: dict[str, list[str]] = {}
    for rank in members:
        gpus.setdefault(rank.host, []).append(rank.gpu)
    island: dict[str, object] = {}
    for name, used in gpus.items():
        host = t.host(name)
        switched = host.nvlink_domain and host.layout.switch_links.keys() >= set(used)
        island[name] = ("domain", host.nvlink_domain) if switched else name
    sizes = Counter(island.values())
    border: dict[str, list[str]] = {}
    if len(sizes) > 1:
        for rank, following in zip(members, (*members[1:], members[0])):
            if island[rank.host] != island[following.host]:
                border.setdefault(rank.host, []).append(rank.gpu)
    return {
        name: (island[name], Part(tuple(used), sizes[island[name]] > 1, len(sizes) > 1, tuple(border.get(name, ()))))
        for name, used in gpus.items()
    }


def _insides(t: Topology, host: Host, parts: tuple[Part, ...]) -> list[Inside]:
    layout = host.layout
    cables: tuple[tuple[str, float | None], ...] = ()
    if any(part.networked for part in parts):
        ports, working = t.derive(Cabling).ports(host), layout.derive(NicChoice).working
        cables = tuple(
            (nic, cable_gbyte_s(layout.nic_by_id[nic].rate_gbit_s, ports[nic])) for nic in working if nic in ports
        )
        if working and not cables:
            raise MissingFigureError(f"the fabric does not show where {host.name} is plugged in")
    try:
        return layout.derive(Insides).at_once(parts, cables)
    except MissingFigureError as error:
        raise MissingFigureError(f"{host.name}: {error}") from None


class _Crossing:
    """The loads on the fabric's uplinks. Traffic keeps to its rail: an island's nth NIC talks to the others' nth."""

    def __init__(self, t: Topology, islands: list[_Island]) -> None:
        self.ring: Loads = {}
        self.spread: Loads = {}
        self.tiers = 0
        cabling = t.derive(Cabling)
        if cabling.assumed or len(islands) < 2:
            return
        self._pods = t.derive(Pods)
        leaves = [
            [cabling.ports(host)[nic].switch for host, inside in island.members for nic in inside.nics]
            for island in islands
        ]
        flows: Counter[tuple[str, str, int]] = Counter()
        for ours, theirs in zip(leaves, (*leaves[1:], leaves[0])):
            flows.update((leaf, theirs[n % len(theirs)], len(ours)) for n, leaf in enumerate(ours))
        for (start, end, nics), count in flows.items():
            add(self.ring, self._uplinks(start, end), count / nics)
        if self.tiers:
            self._add_spread(leaves)

    def _uplinks(self, start: str, end: str) -> Iterator[Resource]:
        for tier, (ours, theirs) in enumerate(zip(self._pods.above(start), self._pods.above(end))):
            if ours == theirs:
                self.tiers = max(self.tiers, tier)
                return
            yield from (_uplink(ours, "up from"), _uplink(theirs, "down to"))
        raise MissingFigureError(f"the fabric shows no way between the switches {start} and {end}")

    def _add_spread(self, leaves: list[list[str]]) -> None:
        senders = Counter((n, leaf, len(ours)) for ours in leaves for n, leaf in enumerate(ours))
        on_rail: Counter[int] = Counter()
        within: Counter[tuple[int, Pod]] = Counter()
        for (n, leaf, _), count in senders.items():
            on_rail[n] += count
            within.update(dict.fromkeys(((n, pod) for pod in self._pods.above(leaf)), count))
        for (n, leaf, nics), count in senders.items():
            for pod in self._pods.above(leaf):
                if outside := on_rail[n] - within[n, pod]:
                    add(self.spread, [_uplink(pod, "up from")], count / nics * outside / (len(leaves) - 1))


def _uplink(pod: Pod, direction: str) -> Resource:
    where = pod.name if pod.tier == 0 else f"the tier-{pod.tier} pod of {pod.name}"
    if not pod.uplink_gbyte_s:
        raise missing_figure(f"the rate of the uplinks of {where}", ["oversubscription"])
    return Resource(f"the links {direction} {where}", pod.uplink_gbyte_s)


def _shape(
    islands: list[_Island], parts: dict[str, tuple[object, Part]], tiers: int, ring_uplink: Limit, spread_uplink: Limit
) -> Shape:
    members = [member for island in islands for member in island.members]

    def worst(pattern: str) -> Limit:
        host, inside = min(members, key=lambda member: getattr(member[1], pattern).gbyte_s)
        limit: Limit = getattr(inside, pattern)
        return limit.on(host.name)

    def egress(island: _Island) -> Limit:
        host, inside = min(island.members, key=lambda member: member[1].egress.gbyte_s)
        return Limit(inside.egress.gbyte_s * len(island.members), inside.egress.link).on(host.name)

    host, inside = min(members, key=lambda member: member[1].ring.gbyte_s)
    gpu = host.layout.gpu_by_id[parts[host.name][1].gpus[0]]
    arch = architecture(gpu.arch)
    out = egress(min(islands, key=lambda island: egress(island).gbyte_s)) if islands[1:] else UNLIMITED
    senders = max(len(part.border) for _, part in parts.values()) or 1
    return Shape(
        ranks=sum(island.ranks for island in islands),
        hosts=len(members),
        islands=len(islands),
        per_island=max(island.ranks for island in islands),
        gpu=gpu.product or gpu.model,
        generation=arch.generation if arch else None,
        medium=max({inside.medium for _, inside in members}, key=_MEDIA.index),
        nvls=all(inside.nvls for _, inside in members),
        network=host.layout.nic_by_id[inside.nics[0]].network if inside.nics else None,
        tiers=tiers,
        ring=worst("ring"),
        spread=worst("spread"),
        next=worst("next"),
        egress=slowest((out, ring_uplink)),
        egress_spread=slowest((out, spread_uplink)),
        border=slowest((worst("border"), Limit(ring_uplink.gbyte_s / senders, ring_uplink.link))),
    )
