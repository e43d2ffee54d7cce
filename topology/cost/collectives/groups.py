"""A group of ranks, reduced to the few figures that its collectives depend on."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from statistics import median
from typing import NamedTuple

from topology.cost.collectives.crossing import UplinkLoads, spread_weight, uplink_loads
from topology.cost.collectives.intra_node import IntraNodeRates
from topology.cost.collectives.islands import Island, IslandHost, SplitGroup, split_groups
from topology.cost.collectives.loads import UNLIMITED, Limit, slowest, together
from topology.cost.collectives.rail_changes import Transfers
from topology.hardware.stored import figures_of
from topology.model.document import Topology
from topology.model.errors import MissingFigureError, warn
from topology.model.layout import Layout
from topology.model.measurements import GLOO

# Both run from the best to the worst.
_MEDIA = ("alone", "switch", "direct", "pcie")
_NETWORKS = ("infiniband", "roce", "slingshot", "efa", "tcp")
_TCPX_GBIT_S = 200
_TCPX_FEWEST_NICS = 4
_GOOGLE = "1ae0"  # its PCI vendor id


class SocketShares(NamedTuple):
    """How much a group gets of the CPUs that copy plain TCP's data, where 1 is all of one host's.

    Attributes:
        island: The share of the island that has the least.
        border: The same for a GPU whose next member is across the network.
    """

    island: float = 1.0
    border: float = 1.0


class GroupProfile(NamedTuple):
    """All that the time of a group's collectives depends on. An island is a host or an NVLink domain.

    Attributes:
        ranks: How many ranks the group has.
        hosts: How many hosts they are on.
        islands: How many islands they are on.
        per_island: The most ranks in one island.
        gpu: The product or model of the GPU on the slowest host.
        generation: That GPU's generation.
        medium: The worst of what joins the members of a host: "alone", "switch", "direct" or "pcie".
        nvls: Whether the switches of all islands can add up the data.
        network: The worst type of network in use.
        tiers: How many tiers of switches above the leaves the traffic climbs.
        ring: Each GPU's rate around a ring inside its island.
        spread: Each GPU's rate when it sends to all others in its island.
        next: Each GPU's rate to the next member in its island.
        egress: An island's rate to the next island.
        egress_spread: The largest island's rate when it sends to all others.
        egress_each: A GPU's rate to the network while all of them send.
        border: The rate of a GPU whose next member is across the network.
        detour_us: What a change of rail adds to the latency of a hop between islands.
        offloads_tcp: Whether its TCP is taken to bypass the CPUs, as Google's GPUDirect-TCPX does.
        socket_shares: Over plain TCP, what it gets of its hosts' CPUs beside the other groups.
        root_inside: For an operation with a root, the rate of its whole buffer by the links inside islands.
        root_across: The same by the links between islands.
        timed: Whether the rates inside the islands are measured ones, to which no efficiency applies.
        backend: Where the rates to the network are measured ones, the backend that reached them.
        hop_us: With them, gloo's measured latency from host to host.
        by_labels: The profile without any measured rate, where there are logs' calibrations, which correct that.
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
    detour_us: float = 0.0
    offloads_tcp: bool = False
    socket_shares: SocketShares = SocketShares()
    root_inside: Limit = UNLIMITED
    root_across: Limit = UNLIMITED
    timed: bool = False
    backend: str | None = None
    hop_us: float | None = None
    by_labels: "GroupProfile | None" = None


class _NetworkLimits(NamedTuple):
    """The fields of `GroupProfile` that depend on the way between islands."""

    tiers: int
    egress: Limit
    egress_spread: Limit
    egress_each: Limit
    border: Limit
    detour_us: float = 0.0
    on_own_nics: bool = True


def profiles_of(t: Topology, groups: Sequence[Sequence[int]]) -> list[GroupProfile]:
    """The profiles of groups that run at once, and so share links. The work is linear in their ranks."""
    split = split_groups(t, groups)
    profiles = [_profile(group.islands, limits) for group, limits in zip(split, _network_limits(t, split))]
    if any(map(_is_bound_by_sockets, profiles)):
        profiles = _with_socket_shares(split, profiles)
    if t.calibrations and t.measurements:
        with suppress(MissingFigureError):
            unmeasured = profiles_of(t.derive(labels_alone), groups)
            return [profile._replace(by_labels=plain) for profile, plain in zip(profiles, unmeasured)]
    return profiles


def labels_alone(t: Topology) -> Topology:
    """The document without the readings and the calibrations of its links. A measured fabric stays."""
    return t.replace(measurements=(), calibrations=())


def figures_of_profile(profile: GroupProfile) -> tuple[object, ...]:
    """A profile without the names of its links. Groups with equal figures take the same time."""
    figures = profile._replace(by_labels=None) if profile.by_labels else profile
    return tuple([value.gbyte_s if isinstance(value, Limit) else value for value in figures])


def _is_bound_by_sockets(profile: GroupProfile) -> bool:
    """Whether it runs plain TCP at a rate that was not measured."""
    return profile.network == "tcp" and not profile.offloads_tcp and not profile.backend


def _with_socket_shares(groups: Sequence[SplitGroup], profiles: Sequence[GroupProfile]) -> list[GroupProfile]:
    """All that leaves a host over plain TCP passes the same CPUs, whichever NIC it takes."""
    groups_on: Counter[str] = Counter()
    senders_on: Counter[str] = Counter()
    for group in groups:
        for entry in _hosts_of(group.islands):
            if entry.members.networked:
                groups_on[entry.host.name] += 1
                senders_on[entry.host.name] += len(entry.members.border)

    def of_island(island: Island) -> float:
        return len(island.hosts) / max(groups_on[entry.host.name] for entry in island.hosts)

    shared = []
    for group, profile in zip(groups, profiles):
        if _is_bound_by_sockets(profile):
            most_senders = max(senders_on[sender.host] for sender, _ in group.borders)
            shares = SocketShares(island=min(map(of_island, group.islands)), border=1 / most_senders)
            profile = profile._replace(socket_shares=shares)
        shared.append(profile)
    return shared


def _network_limits(t: Topology, groups: Sequence[SplitGroup]) -> list[_NetworkLimits]:
    uplinks: list[UplinkLoads] = []
    for group in groups:
        loads = uplink_loads(t, group.islands)
        if loads is None:
            # This group borrows NICs that the others may be using, so the transfers of all have to be followed.
            return _with_rail_changes(t, groups)
        uplinks.append(loads)
    ring = together([loads.ring for loads in uplinks])
    spread = together([loads.spread for loads in uplinks])
    return [_on_own_nics(group.islands, uplinks[n].tiers, ring[n], spread[n]) for n, group in enumerate(groups)]


def _on_own_nics(islands: Sequence[Island], tiers: int, ring_uplink: Limit, spread_uplink: Limit) -> _NetworkLimits:
    """Each limit is the lower of what the slowest island can send, and what the fabric's uplinks carry."""
    hosts = _hosts_of(islands)
    ranks = sum(island.ranks for island in islands)
    largest = max(island.ranks for island in islands)
    egress, egress_spread, egress_each = [], [], []
    if len(islands) > 1:
        for island in islands:
            limit = _island_egress(island)
            egress.append(limit)
            egress_spread.append(limit.shared_by(spread_weight(island.ranks, largest, ranks)))
            egress_each.append(limit.shared_by(island.ranks))
    border_senders = max(len(entry.members.border) for entry in hosts) or 1
    return _NetworkLimits(
        tiers=tiers,
        egress=slowest([*egress, ring_uplink]),
        egress_spread=slowest([*egress_spread, spread_uplink]),
        egress_each=slowest([*egress_each, ring_uplink.shared_by(largest)]),
        border=slowest([_worst(hosts, lambda rates: rates.border), ring_uplink.shared_by(border_senders)]),
    )


def _with_rail_changes(t: Topology, groups: Sequence[SplitGroup]) -> list[_NetworkLimits]:
    transfers = [t.derive(Transfers).loads_of(group) for group in groups]
    ring = together([loads.ring for loads in transfers])
    spread = together([loads.spread for loads in transfers])
    border = together([loads.border for loads in transfers])
    limits = []
    for n, group in enumerate(groups):
        largest = max(island.ranks for island in group.islands)
        limits.append(
            _NetworkLimits(
                tiers=transfers[n].tiers,
                egress=ring[n],
                egress_spread=spread[n],
                egress_each=ring[n].shared_by(largest),
                border=border[n],
                detour_us=transfers[n].detour_us,
                on_own_nics=False,
            )
        )
    return limits


def _island_egress(island: Island) -> Limit:
    """Each host of an island sends an equal share, at the pace of the slowest."""
    limit = _worst(island.hosts, lambda rates: rates.egress)
    return Limit(limit.gbyte_s * len(island.hosts), limit.link)


def _hosts_of(islands: Sequence[Island]) -> list[IslandHost]:
    hosts = []
    for island in islands:
        hosts += island.hosts
    return hosts


def _worst(hosts: Sequence[IslandHost], pattern: Callable[[IntraNodeRates], Limit]) -> Limit:
    """The limit of one pattern of traffic on the host where it is lowest."""
    entry = min(hosts, key=lambda entry: pattern(entry.rates).gbyte_s)
    return pattern(entry.rates).on(entry.host.name)


def _worst_network(hosts: Sequence[IslandHost]) -> str | None:
    used = set()
    for entry in hosts:
        if entry.rates.nics:
            used.add(entry.host.layout.nic_by_id[entry.rates.nics[0]].network)
    known = [network for network in _NETWORKS if network in used]
    if len(known) > 1:
        warn(f"the group's hosts are on {' and '.join(known)}, and it is costed as if all were on {known[-1]}")
    return known[-1] if known else None


def _offloads_tcp(layout: Layout) -> bool:
    """Whether a host has the NICs of Google's A3 machines: four or eight of 200 Gbit/s, of no other known maker.

    Those move TCP's payload straight to the GPUs, at nearly the line rate. No label says so.
    """
    nics = [nic for nic in layout.nics if nic.network == "tcp" and nic.rate_gbit_s == _TCPX_GBIT_S]
    return len(nics) >= _TCPX_FEWEST_NICS and all((nic.pci_id or _GOOGLE).startswith(_GOOGLE) for nic in nics)


def _profile(islands: Sequence[Island], across: _NetworkLimits) -> GroupProfile:
    hosts = _hosts_of(islands)
    slowest_host = min(hosts, key=lambda entry: entry.rates.ring.gbyte_s)
    gpu = slowest_host.host.layout.gpu_by_id[slowest_host.members.gpus[0]]
    arch = gpu.derive(figures_of).architecture
    readings = [entry.rates.network_reading for entry in hosts if entry.rates.network_reading and across.on_own_nics]
    latencies = [reading.rate.latency_us for reading in readings if reading.rate.latency_us]
    network = _worst_network(hosts)
    return GroupProfile(
        ranks=sum(island.ranks for island in islands),
        hosts=len(hosts),
        islands=len(islands),
        per_island=max(island.ranks for island in islands),
        gpu=gpu.product or gpu.model,
        generation=arch.generation if arch else None,
        medium=max({entry.rates.medium for entry in hosts}, key=_MEDIA.index),
        nvls=all(entry.rates.nvls for entry in hosts),
        network=network,
        tiers=across.tiers,
        ring=_worst(hosts, lambda rates: rates.ring),
        spread=_worst(hosts, lambda rates: rates.spread),
        next=_worst(hosts, lambda rates: rates.next),
        egress=across.egress,
        egress_spread=across.egress_spread,
        egress_each=across.egress_each,
        border=across.border,
        detour_us=across.detour_us,
        offloads_tcp=network == "tcp" and all(entry.host.layout.derive(_offloads_tcp) for entry in hosts),
        timed=slowest_host.rates.timed,
        backend=readings[0].backend if readings else None,
        hop_us=median(latencies) if latencies and readings[0].backend == GLOO else None,
    )
