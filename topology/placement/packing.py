"""Putting ranks in the order of the hardware, so that whole groups stay inside hosts, domains and pods."""

import math
from collections.abc import Iterator, Sequence
from itertools import accumulate, chain, islice
from operator import mul
from typing import Any

from topology.model.document import Topology
from topology.model.host import Host
from topology.model.names import natural_order
from topology.model.ranks import Rank
from topology.placement.compute import ComputeTimes
from topology.routing.pods import Pods

_MOST_LAYOUTS = 4  # that are each tried alone, so that the work stays linear
Block = list[int]
"""Ranks that stay together. At level 0 it is one rank, at level 1 a group of the busiest axis, and so on."""
BlocksByLevel = list[list[Block]]
Location = tuple[str, ...]
"""Where a container is: its pods from the top, then its NVLink domain and its host, as far down as it goes."""


def subsets(t: Topology, sizes: Sequence[int], count: int) -> Iterator[list[int]]:
    """Packed sets of `count` ranks. With GPUs to spare, some leave out odd hosts, such as faulty or slow ones."""
    if count == len(t.ranks):
        yield packed(t, t.ranks, sizes)
        return
    pools: list[Sequence[Rank]] = [t.ranks]
    for ranks in _ranks_by_layout(t)[:_MOST_LAYOUTS]:
        if count <= len(ranks) < len(t.ranks):
            pools.append(ranks)
    large_enough = (pool for pool in t.derive(ComputeTimes).faster_pools() if len(pool) >= count)
    pools += [pool for pool in islice(large_enough, _MOST_LAYOUTS) if pool not in pools]
    for pool in pools:
        order = packed(t, pool, sizes)
        yield order[:count]
        even = _spread_evenly(t, order, sizes, count)
        if even:
            yield even


def _ranks_by_layout(t: Topology) -> list[list[Rank]]:
    """The ranks of each kind of host, the commonest first. Where there is a fabric, only of the hosts on it."""
    pods = t.derive(Pods)
    on_fabric = {host.name for host in t.hosts if pods.ancestry(host)}
    by_layout: dict[str, list[Rank]] = {}
    for rank in t.ranks:
        if not on_fabric or rank.host in on_fabric:
            by_layout.setdefault(t.host(rank.host).layout.id, []).append(rank)
    return sorted(by_layout.values(), key=len, reverse=True)


def _spread_evenly(t: Topology, order: Sequence[int], sizes: Sequence[int], count: int) -> list[int] | None:
    """As many ranks from each host or NVLink domain in use, since the one with the fewest NICs sets the pace."""
    islands: dict[str, list[int]] = {}
    for index in order:
        host = t.host(t.ranks[index].host)
        islands.setdefault(host.nvlink_domain or host.name, []).append(index)
    largest = max(len(ranks) for ranks in islands.values())
    if count < largest or count % largest == 0:
        return None

    block_size = max(size for size in accumulate(sizes, mul, initial=1) if size <= largest)
    usable_per_island = largest // block_size * block_size
    islands_used = math.ceil(count / usable_per_island)
    blocks_each, blocks_left = divmod(count // block_size, islands_used)
    fullest = sorted(islands.values(), key=len, reverse=True)[:islands_used]
    chosen = []
    for number, ranks in enumerate(fullest):
        blocks = blocks_each + 1 if number < blocks_left else blocks_each
        chosen += ranks[: blocks * block_size]
    return chosen if len(chosen) == count else None


def packed(t: Topology, pool: Sequence[Rank], sizes: Sequence[int]) -> list[int]:
    """These ranks, such that blocks of sizes[0], of sizes[0] x sizes[1] and so on each lie as close as they can.

    Each container makes what whole blocks it can, and passes only the rest up to the next.
    """
    containers: dict[Location, BlocksByLevel] = {}
    for location, ranks in _ranks_by_location(t, pool).items():
        blocks = _no_blocks(sizes)
        blocks[0] = [[rank] for rank in ranks]
        _join_blocks(blocks, sizes)
        containers[location] = blocks

    whole_cluster: Location = ()
    while whole_cluster not in containers:
        containers = _parents(containers, sizes)

    order = []
    for level in reversed(containers[whole_cluster]):  # the largest blocks first
        for block in level:
            order += block
    return order


def _ranks_by_location(t: Topology, pool: Sequence[Rank]) -> dict[Location, list[int]]:
    """Each host's ranks, in the order of its PCIe tree. All locations have the same length."""
    by_host: dict[str, list[int]] = {}
    for rank in pool:
        by_host.setdefault(rank.host, []).append(rank.index)
    pods = t.derive(Pods)
    ancestries = {name: pods.ancestry(t.host(name)) for name in by_host}
    depth = max(len(ancestry) for ancestry in ancestries.values())

    pods_of_domain: dict[str, Location] = {}
    located = {}
    for name, ranks in by_host.items():
        host = t.host(name)
        missing_tiers = [""] * (depth - len(ancestries[name]))
        above = (*missing_tiers, *reversed(ancestries[name]))
        if host.nvlink_domain:  # NVLink is faster than any leaf, so a domain stays together
            above = pods_of_domain.setdefault(host.nvlink_domain, above)
        ranks.sort(key=lambda index: _path_from_cpu(host, t.ranks[index].gpu))
        located[(*above, host.nvlink_domain or name, name)] = ranks
    return located


def _path_from_cpu(host: Host, gpu: str) -> list[Any]:
    return [natural_order(node) for node in reversed(host.layout.ancestors(gpu))]


def _parents(containers: dict[Location, BlocksByLevel], sizes: Sequence[int]) -> dict[Location, BlocksByLevel]:
    """The containers one step up, each with its children's blocks, joined further where they can be."""
    parents: dict[Location, BlocksByLevel] = {}
    for location, blocks in containers.items():
        parent = parents.setdefault(location[:-1], _no_blocks(sizes))
        for level, found in enumerate(blocks):
            parent[level] += found
    for blocks in parents.values():
        _join_blocks(blocks, sizes)
    return parents


def _no_blocks(sizes: Sequence[int]) -> BlocksByLevel:
    return [[] for _ in range(len(sizes) + 1)]


def _join_blocks(blocks: BlocksByLevel, sizes: Sequence[int]) -> None:
    """Replace every sizes[level] blocks of a level with one block of the next."""
    for level, size in enumerate(sizes):
        joinable = len(blocks[level]) // size * size
        for start in range(0, joinable, size):
            parts = blocks[level][start : start + size]
            blocks[level + 1].append(list(chain.from_iterable(parts)))
        del blocks[level][:joinable]
