"""A group's islands: the hosts, or NVLink domains, within which its members reach each other without the network."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from topology.cost.collectives.intra_node import HostMembers, IntraNodeModel, IntraNodeRates, NicRate
from topology.cost.collectives.timed_rates import with_readings
from topology.model.cabling import Cabling, cable_gbyte_s
from topology.model.document import Topology
from topology.model.errors import MissingFigureError
from topology.model.host import Host
from topology.model.ranks import Rank
from topology.routing.nics import assigned_nics


class IslandHost(NamedTuple):
    """One host of an island, the group's members on it, and their rates."""

    host: Host
    members: HostMembers
    rates: IntraNodeRates


class Island(NamedTuple):
    """A host or an NVLink domain, and how many of a group's ranks it holds."""

    ranks: int
    hosts: list[IslandHost]


class SplitGroup(NamedTuple):
    """A group's islands in the group's order, and each rank whose next is on another island, with that next one."""

    islands: list[Island]
    borders: list[tuple[Rank, Rank]]


class _ByHost(NamedTuple):
    """A group before its rates are known. Both tables are by the host's name."""

    members: dict[str, HostMembers]
    island_keys: dict[str, object]
    borders: list[tuple[Rank, Rank]]


def split_groups(t: Topology, groups: Sequence[Sequence[int]]) -> list[SplitGroup]:
    """The islands of groups that run at once, and so share the links inside their hosts."""
    by_host = [_by_host(t, group) for group in groups]
    sharing: dict[str, list[HostMembers]] = {}
    for group in by_host:
        for name, members in group.members.items():
            sharing.setdefault(name, []).append(members)
    # Each host's rates come in the order of the groups, and are taken in that order below.
    rates = {name: iter(_rates_on(t, t.host(name), tuple(members))) for name, members in sharing.items()}

    split = []
    for group in by_host:
        hosts_by_island: dict[object, list[IslandHost]] = {}
        for name, members in group.members.items():
            entry = IslandHost(t.host(name), members, next(rates[name]))
            hosts_by_island.setdefault(group.island_keys[name], []).append(entry)
        islands = []
        for hosts in hosts_by_island.values():
            islands.append(Island(sum(len(entry.members.gpus) for entry in hosts), hosts))
        split.append(SplitGroup(islands, group.borders))
    return split


def _by_host(t: Topology, group: Sequence[int]) -> _ByHost:
    ranks = [t.ranks[index] for index in group]
    gpus: dict[str, list[str]] = {}
    for rank in ranks:
        gpus.setdefault(rank.host, []).append(rank.gpu)
    keys = {name: island_key(t.host(name), used) for name, used in gpus.items()}
    hosts_in_island = Counter(keys.values())
    networked = len(hosts_in_island) > 1

    borders = []
    border_gpus: dict[str, list[str]] = {}
    if networked:
        for rank, following in zip(ranks, (*ranks[1:], ranks[0])):
            if keys[rank.host] != keys[following.host]:
                borders.append((rank, following))
                border_gpus.setdefault(rank.host, []).append(rank.gpu)

    members = {}
    for name, used in gpus.items():
        in_domain = hosts_in_island[keys[name]] > 1
        members[name] = HostMembers(tuple(used), in_domain, networked, tuple(border_gpus.get(name, ())))
    return _ByHost(members, keys, borders)


def island_key(host: Host, gpus: Sequence[str]) -> object:
    """A host counts as part of its domain only if all of the members on it are linked to the domain's switches."""
    if host.nvlink_domain and all(gpu in host.layout.switch_links for gpu in gpus):
        return ("domain", host.nvlink_domain)
    return host.name


def _rates_on(t: Topology, host: Host, groups: tuple[HostMembers, ...]) -> list[IntraNodeRates]:
    def by_labels(members_of: tuple[HostMembers, ...]) -> list[IntraNodeRates]:
        nics = _nic_rates(t, host) if any(members.networked for members in members_of) else ()
        try:
            return host.layout.derive(IntraNodeModel).at_once(members_of, nics)
        except MissingFigureError as error:
            raise MissingFigureError(f"{host.name}: {error}") from None

    return with_readings(t, host, groups, by_labels) if t.measurements else by_labels(groups)


def _nic_rates(t: Topology, host: Host) -> tuple[NicRate, ...]:
    ports = t.derive(Cabling).ports(host)
    rates = []
    for nic in assigned_nics(t, host).nics:
        if nic not in ports:
            raise MissingFigureError(f"the fabric does not show where {host.name} is plugged in")
        rates.append(NicRate(nic, cable_gbyte_s(host.layout.nic_by_id[nic].rate_gbit_s, ports[nic])))
    return tuple(rates)
