"""A group of ranks, reduced to the few figures that its collectives depend on."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from topology.cost.collectives.crossing import Exit, UplinkLoads, spread_weight
from topology.cost.collectives.intra_node import HostMembers, IntraNodeModel, IntraNodeRates
from topology.cost.collectives.loads import Limit, slowest, together
from topology.hardware.catalogue import architecture
from topology.model.cabling import Cabling, cable_gbyte_s
from topology.model.document import Topology
from topology.model.errors import MissingFigureError, warn
from topology.model.host import Host
from topology.routing.nics import NicChoice
from topology.routing.rails import rail_numbers

_MEDIA = ("alone", "switch", "direct", "pcie")  # from the best
_NETWORKS = ("infiniband", "roce", "slingshot", "efa", "tcp")  # likewise


class GroupProfile(NamedTuple):
    """An island is a host or an NVLink domain, and `per_island` is the most ranks in one.

    The first three limits are each GPU's, inside its island. `egress` is an island's to the next one, and
    `egress_spread` the largest island's to all. `egress_each` is a GPU's while all send, and `border` that of one
    whose neighbour is across the network. `tiers` counts the switch tiers above the leaves in use.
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
    egress_each: Limit
    border: Limit


class _Island(NamedTuple):
    ranks: int
    members: list[tuple[Host, IntraNodeRates]]


def profiles_of(t: Topology, groups: Sequence[Sequence[int]]) -> list[GroupProfile]:
    """Of groups that run at once, and so share links. The work is linear in their ranks."""
    split = [_split(t, group) for group in groups]
    by_host: dict[str, list[HostMembers]] = {}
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
    crossings = [_crossing(t, islands) for islands in all_islands]
    uplinks = zip(together([c.ring for c in crossings]), together([c.spread for c in crossings]))
    return [
        _shape(islands, parts, crossing.tiers, ring, spread)
        for islands, parts, crossing, (ring, spread) in zip(all_islands, split, crossings, uplinks)
    ]


def _split(t: Topology, group: Sequence[int]) -> dict[str, tuple[object, HostMembers]]:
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
        name: (
            island[name],
            HostMembers(tuple(used), sizes[island[name]] > 1, len(sizes) > 1, tuple(border.get(name, ()))),
        )
        for name, used in gpus.items()
    }


def _insides(t: Topology, host: Host, parts: tuple[HostMembers, ...]) -> list[IntraNodeRates]:
    layout = host.layout
    cables: tuple[tuple[str, float | None], ...] = ()
    if any(part.networked for part in parts):
        ports, nics = t.derive(Cabling).ports(host), layout.derive(NicChoice).striped
        cables = tuple(
            (nic, cable_gbyte_s(layout.nic_by_id[nic].rate_gbit_s, ports[nic])) for nic in nics if nic in ports
        )
        if nics and not cables:
            raise MissingFigureError(f"the fabric does not show where {host.name} is plugged in")
    try:
        return layout.derive(IntraNodeModel).at_once(parts, cables)
    except MissingFigureError as error:
        raise MissingFigureError(f"{host.name}: {error}") from None


def _crossing(t: Topology, islands: list[_Island]) -> UplinkLoads:
    cabling = t.derive(Cabling)

    def exits(island: _Island) -> Iterator[Exit]:
        for position, (host, inside) in enumerate(island.members):
            ports, rails = cabling.ports(host), t.derive(rail_numbers)[host.layout.id]
            yield from (Exit(ports[nic].switch, (position, rails[nic])) for nic in inside.nics)

    if cabling.assumed or len(islands) < 2:
        return UplinkLoads(t, [], [])
    return UplinkLoads(t, [tuple(exits(island)) for island in islands], [island.ranks for island in islands])


def _network(members: list[tuple[Host, IntraNodeRates]]) -> str | None:
    used = {host.layout.nic_by_id[inside.nics[0]].network for host, inside in members if inside.nics}
    known = [network for network in _NETWORKS if network in used]
    if known[1:]:
        warn(f"the group's hosts are on {' and '.join(known)}, and it is costed as if all were on {known[-1]}")
    return known[-1] if known else None


def _egress(island: _Island) -> Limit:
    host, inside = min(island.members, key=lambda member: member[1].egress.gbyte_s)
    return Limit(inside.egress.gbyte_s * len(island.members), inside.egress.link).on(host.name)


def _shape(
    islands: list[_Island],
    parts: dict[str, tuple[object, HostMembers]],
    tiers: int,
    ring_uplink: Limit,
    spread_uplink: Limit,
) -> GroupProfile:
    members = [member for island in islands for member in island.members]
    outs = [(_egress(island), island.ranks) for island in islands] if islands[1:] else []

    def worst(pattern: str) -> Limit:
        host, inside = min(members, key=lambda member: getattr(member[1], pattern).gbyte_s)
        limit: Limit = getattr(inside, pattern)
        return limit.on(host.name)

    def out(load: Callable[[int], float]) -> Limit:
        """The slowest island's rate, where one of so many ranks sends this load."""
        return slowest(limit._replace(gbyte_s=limit.gbyte_s / load(size)) for limit, size in outs)

    host, _ = min(members, key=lambda member: member[1].ring.gbyte_s)
    gpu = host.layout.gpu_by_id[parts[host.name][1].gpus[0]]
    arch = architecture(gpu.arch)
    ranks, largest = sum(island.ranks for island in islands), max(island.ranks for island in islands)
    senders = max(len(part.border) for _, part in parts.values()) or 1
    return GroupProfile(
        ranks=ranks,
        hosts=len(members),
        islands=len(islands),
        per_island=largest,
        gpu=gpu.product or gpu.model,
        generation=arch.generation if arch else None,
        medium=max({inside.medium for _, inside in members}, key=_MEDIA.index),
        nvls=all(inside.nvls for _, inside in members),
        network=_network(members),
        tiers=tiers,
        ring=worst("ring"),
        spread=worst("spread"),
        next=worst("next"),
        egress=slowest((out(lambda _: 1), ring_uplink)),
        egress_spread=slowest((out(lambda size: spread_weight(size, largest, ranks)), spread_uplink)),
        egress_each=slowest((out(lambda size: size), Limit(ring_uplink.gbyte_s / largest, ring_uplink.link))),
        border=slowest((worst("border"), Limit(ring_uplink.gbyte_s / senders, ring_uplink.link))),
    )
