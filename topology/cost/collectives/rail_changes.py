"""The network traffic of groups that must change rail, because the fabric does not join their own NICs.

A host then sends through other NICs than it receives through, and those may be another group's. So each transfer is
followed from GPU to GPU, on the way that `path` gives, and loads the links at both ends and between them.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import product
from typing import NamedTuple

from topology.cost.collectives.crossing import uplink_resource, uplinks_along
from topology.cost.collectives.host_resources import resources_from_network, resources_to_network
from topology.cost.collectives.islands import Island, SplitGroup
from topology.cost.collectives.loads import Loads, Resource, add
from topology.model.document import Topology
from topology.model.errors import MissingFigureError
from topology.model.host import Host
from topology.model.ranks import Rank
from topology.routing.network import Attachment, Network, NicOptions, NicPair, choose_nics
from topology.routing.pairing import IslandNic, pair_nics
from topology.routing.paths import no_way_in_fabric
from topology.routing.pods import Pod, Pods

_NOTHING = 1e-9  # what rounding leaves of a share from which all of it was subtracted
Attachments = tuple[Attachment, ...]


class TransferLoads(NamedTuple):
    """A group's traffic between its islands.

    Attributes:
        ring: The loads of one byte from each island to the next.
        spread: The loads of an all-to-all in which the largest island sends one byte.
        border: The loads of one byte from each rank to its next, where that is on another island.
        tiers: How many tiers above the leaves the ring climbs.
        detour_us: The most latency that a change of rail adds to a hop of the ring.
    """

    ring: Loads
    spread: Loads
    border: Loads
    tiers: int
    detour_us: float


class _Endpoint(NamedTuple):
    """A GPU with one of its own NICs, which comes first in its `options`. `position` is its host's in the island."""

    host: Host
    position: int
    gpu: str
    options: NicOptions

    def __str__(self) -> str:
        return f"{self.host.name}/{self.gpu}"


class _Transfer(NamedTuple):
    sender: _Endpoint
    sender_nic: str
    receiver: _Endpoint
    receiver_nic: str


class _Share(NamedTuple):
    """The bytes of an all-to-all that an endpoint sends or receives through one NIC."""

    endpoint: _Endpoint
    nic: str
    size_bytes: float


class Transfers:
    """Follows groups' transfers through one document. Get it with `t.derive(Transfers)`."""

    def __init__(self, t: Topology) -> None:
        self._t = t
        self._network = t.derive(Network)
        self._pods = t.derive(Pods)
        self._chosen: dict[tuple[Attachments, Attachments], NicPair | None] = {}
        self._resources: dict[tuple[str, str, str, bool], list[Resource]] = {}

    def loads_of(self, group: SplitGroup) -> TransferLoads:
        """The loads of one group, in work that is linear in its ranks."""
        if len(group.islands) < 2:
            return TransferLoads({}, {}, {}, 0, 0.0)
        endpoints = [self._island_endpoints(island) for island in group.islands]

        ring: Loads = {}
        tiers, detour_us = 0, 0.0
        for ours, theirs in zip(endpoints, (*endpoints[1:], endpoints[0])):
            stripes = self._stripes(ours, theirs)
            for transfer in stripes:
                self._add_transfer(ring, transfer, 1 / len(stripes))
                tiers = max(tiers, len(self._pods_crossed(transfer)))
                detour_us = max(detour_us, self._detour_us(transfer))

        border: Loads = {}
        for rank, following in group.borders:
            self.add_flow(border, rank, following)

        spread: Loads = {}
        rank_counts = [island.ranks for island in group.islands]
        sent = self._all_to_all(endpoints, rank_counts, sending=True)
        received = self._all_to_all(endpoints, rank_counts, sending=False)
        self._add_shares(spread, sent, received, sending=True)
        self._add_shares(spread, received, sent, sending=False)
        return TransferLoads(ring, spread, border, tiers, round(detour_us, 3))

    def add_flow(self, loads: Loads, sender: Rank, receiver: Rank) -> None:
        """Add the loads of one byte from a rank to one on another island."""
        ours = self._endpoints(self._t.host(sender.host), 0, [sender.gpu])
        theirs = self._endpoints(self._t.host(receiver.host), 0, [receiver.gpu])
        stripes = self._stripes(ours, theirs)
        for transfer in stripes:
            self._add_transfer(loads, transfer, 1 / len(stripes))

    def _island_endpoints(self, island: Island) -> list[_Endpoint]:
        endpoints = []
        for position, entry in enumerate(island.hosts):
            endpoints += self._endpoints(entry.host, position, entry.members.gpus)
        return endpoints

    def _endpoints(self, host: Host, position: int, gpus: Iterable[str]) -> list[_Endpoint]:
        feeders = self._network.assignment(host).feeders(gpus)
        return [_Endpoint(host, position, gpu, self._network.options(host, gpu, nic)) for nic, gpu in feeders.items()]

    def _choose(self, senders: Attachments, receivers: Attachments) -> NicPair | None:
        if (senders, receivers) not in self._chosen:
            self._chosen[senders, receivers] = choose_nics(senders, receivers)
        return self._chosen[senders, receivers]

    def _transfer(self, sender: _Endpoint, receiver: _Endpoint) -> _Transfer | None:
        pair = self._choose(sender.options.attachments, receiver.options.attachments)
        if pair is None:
            return None
        return _Transfer(sender, sender.options.nics[pair.sender], receiver, receiver.options.nics[pair.receiver])

    def _stripes(self, ours: Sequence[_Endpoint], theirs: Sequence[_Endpoint]) -> list[_Transfer]:
        """The transfers that share the data from some GPUs to others equally.

        A pair stays idle if it would have to borrow a NIC from another stripe, which would only halve that one's pace.
        """
        stripes = []
        busy: set[tuple[str, str]] = set()
        for sender, receiver in pair_nics(self._own_nics(ours), self._own_nics(theirs)):
            transfer = self._transfer(ours[sender], theirs[receiver])
            if transfer is None:
                continue
            nics = {
                (transfer.sender.host.name, transfer.sender_nic),
                (transfer.receiver.host.name, transfer.receiver_nic),
            }
            if busy.isdisjoint(nics):
                busy |= nics
                stripes.append(transfer)
        if stripes:
            return stripes
        # Of two NVLink domains, the fabric may join other hosts than those that were paired.
        for start, end in product(ours, theirs):
            transfer = self._transfer(start, end)
            if transfer:
                return [transfer]
        raise no_way_in_fabric(ours[0], theirs[0])

    def _own_nics(self, endpoints: Sequence[_Endpoint]) -> list[IslandNic]:
        nics = []
        for endpoint in endpoints:
            leaf = self._network.leaf(endpoint.host, endpoint.options.nics[0])
            subnet, rail = endpoint.options.attachments[0]
            nics.append(IslandNic(leaf, subnet, (endpoint.position, rail or 0)))
        return nics

    def _pods_crossed(self, transfer: _Transfer) -> list[tuple[Pod, Pod]]:
        start = self._network.leaf(transfer.sender.host, transfer.sender_nic)
        end = self._network.leaf(transfer.receiver.host, transfer.receiver_nic)
        return self._pods.between(start, end)

    def _detour_us(self, transfer: _Transfer) -> float:
        """How much longer a transfer's ways to its NICs take than those to each GPU's own."""

        def legs_us(sender_nic: str, receiver_nic: str) -> float:
            sending = self._network.sending_leg(transfer.sender.host, transfer.sender.gpu, sender_nic)
            receiving = self._network.receiving_leg(transfer.receiver.host, transfer.receiver.gpu, receiver_nic)
            return sending.latency_us + receiving.latency_us

        own_us = legs_us(transfer.sender.options.nics[0], transfer.receiver.options.nics[0])
        return legs_us(transfer.sender_nic, transfer.receiver_nic) - own_us

    def _add_transfer(self, loads: Loads, transfer: _Transfer, size: float) -> None:
        add(loads, self._host_resources(transfer.sender, transfer.sender_nic, sending=True), size)
        add(loads, uplinks_along(self._pods_crossed(transfer)), size)
        add(loads, self._host_resources(transfer.receiver, transfer.receiver_nic, sending=False), size)

    def _host_resources(self, endpoint: _Endpoint, nic: str, sending: bool) -> list[Resource]:
        """What lies between a GPU and the fabric, under names that tell one host's links from another's."""
        host, gpu = endpoint.host, endpoint.gpu
        key = (host.name, gpu, nic, sending)
        if key not in self._resources:
            cable_gbyte_s = self._network.cable_gbyte_s(host, nic)
            port = host.layout.port(nic)
            try:
                if sending:
                    found = resources_to_network(self._network.sending_leg(host, gpu, nic), port, cable_gbyte_s)
                else:
                    found = resources_from_network(self._network.receiving_leg(host, gpu, nic), port, cable_gbyte_s)
            except MissingFigureError as error:
                raise MissingFigureError(f"{host.name}: {error}") from None
            self._resources[key] = [Resource(f"{host.name}: {each.name}", each.gbyte_s) for each in found]
        return self._resources[key]

    def _all_to_all(
        self, islands: Sequence[list[_Endpoint]], rank_counts: Sequence[int], sending: bool
    ) -> list[list[_Share]]:
        """By island, what each endpoint sends through each NIC, or what it receives.

        The NIC that an endpoint uses for a peer depends only on the attachments of both. So peers are counted by
        their attachments, of which even a large cluster has few, and not visited one by one.
        """
        by_island = [_ranks_by_attachments(island, count) for island, count in zip(islands, rank_counts)]
        everyone: dict[Attachments, float] = defaultdict(float)
        for ranks in by_island:
            for attachments, count in ranks.items():
                everyone[attachments] += count
        to_everyone = {own: self._peers_by_option(own, everyone, sending) for own in everyone}
        bytes_per_pair = 1 / (max(rank_counts) * (sum(rank_counts) - max(rank_counts)))  # the largest island sends 1

        shares_by_island = []
        for island, rank_count, ranks in zip(islands, rank_counts, by_island):
            shares = []
            for endpoint in island:
                own = endpoint.options.attachments
                to_own_island = self._peers_by_option(own, ranks, sending)
                for option, peers in to_everyone[own].items():
                    outside = peers - to_own_island.get(option, 0.0)
                    if outside < _NOTHING:
                        continue
                    if option is None:
                        raise no_way_in_fabric(endpoint, self._unreachable(endpoint, island, islands))
                    sent = rank_count / len(island) * outside * bytes_per_pair
                    shares.append(_Share(endpoint, endpoint.options.nics[option], sent))
            shares_by_island.append(shares)
        return shares_by_island

    def _peers_by_option(
        self, own: Attachments, peers: dict[Attachments, float], sending: bool
    ) -> dict[int | None, float]:
        """How many of these ranks an endpoint talks to through each of its options; under None, through none."""
        counts: dict[int | None, float] = defaultdict(float)
        for theirs, count in peers.items():
            pair = self._choose(own, theirs) if sending else self._choose(theirs, own)
            if pair is None:
                counts[None] += count
            else:
                counts[pair.sender if sending else pair.receiver] += count
        return counts

    def _unreachable(
        self, endpoint: _Endpoint, own_island: list[_Endpoint], islands: Sequence[list[_Endpoint]]
    ) -> _Endpoint:
        """A peer to name in the error, for an endpoint that is known not to reach them all."""
        peers = []
        for island in islands:
            if island is not own_island:
                peers += island
        return next(peer for peer in peers if self._transfer(endpoint, peer) is None)

    def _add_shares(self, loads: Loads, ours: list[list[_Share]], peers: list[list[_Share]], sending: bool) -> None:
        """Load the hosts with one direction of an all-to-all, and each pod with the part whose peers lie outside it."""
        peers_by_island = [self._by_pod(shares) for shares in peers]
        all_peers: dict[Pod, float] = defaultdict(float)
        for by_pod in peers_by_island:
            for pod, size in by_pod.items():
                all_peers[pod] += size

        direction = "up from" if sending else "down to"
        for shares, own_island in zip(ours, peers_by_island):
            for share in shares:
                add(loads, self._host_resources(share.endpoint, share.nic, sending), share.size_bytes)
                pods = self._pods_above(share)
                top = pods[-1]  # which holds the whole subnet
                in_subnet = all_peers[top] - own_island[top]
                for pod in pods[:-1]:
                    outside = in_subnet - (all_peers[pod] - own_island[pod])
                    if outside > _NOTHING:
                        add(loads, [uplink_resource(pod, direction)], share.size_bytes * outside / in_subnet)

    def _by_pod(self, shares: Sequence[_Share]) -> dict[Pod, float]:
        sizes: dict[Pod, float] = defaultdict(float)
        for share in shares:
            for pod in self._pods_above(share):
                sizes[pod] += share.size_bytes
        return sizes

    def _pods_above(self, share: _Share) -> list[Pod]:
        return self._pods.above(self._network.leaf(share.endpoint.host, share.nic))


def _ranks_by_attachments(island: Sequence[_Endpoint], rank_count: int) -> dict[Attachments, float]:
    """An island's traffic is striped over its endpoints, so each stands for an equal part of its ranks."""
    ranks: dict[Attachments, float] = defaultdict(float)
    for endpoint in island:
        ranks[endpoint.options.attachments] += rank_count / len(island)
    return ranks
