"""Putting ranks in the order of the hardware, so that whole groups stay inside hosts, domains and pods."""

from collections.abc import Iterator, Sequence
from itertools import accumulate
from operator import mul

from topology.model.document import Topology
from topology.model.names import natural_order
from topology.model.ranks import Rank
from topology.routing.pods import Pods

_MOST_LAYOUTS = 4  # that are each tried alone, so that the work stays linear
Blocks = list[list[list[int]]]
"""By level, the complete blocks of that level's size; level 0 holds single ranks."""


def subsets(t: Topology, sizes: Sequence[int], count: int) -> Iterator[list[int]]:
    """Packed sets of `count` ranks. With GPUs to spare, some leave out odd hosts, such as faulty ones."""
    if count == len(t.ranks):
        yield packed(t, t.ranks, sizes)
        return
    pods, by_layout = t.derive(Pods), dict[str, list[Rank]]()
    plugged = {host.name for host in t.hosts if pods.ancestry(host)}
    for rank in t.ranks:
        if rank.host in plugged or not plugged:
            by_layout.setdefault(t.host(rank.host).layout.id, []).append(rank)
    alike = sorted(by_layout.values(), key=len, reverse=True)[:_MOST_LAYOUTS]
    for pool in (t.ranks, *(ranks for ranks in alike if count <= len(ranks) < len(t.ranks))):
        order = packed(t, pool, sizes)
        yield order[:count]
        if even := _evenly(t, order, sizes, count):
            yield even


def _evenly(t: Topology, order: Sequence[int], sizes: Sequence[int], count: int) -> list[int] | None:
    """As many ranks from each host or NVLink domain in use, since the one with the fewest NICs sets the pace."""
    islands: dict[str, list[int]] = {}
    for index in order:
        host = t.host(t.ranks[index].host)
        islands.setdefault(host.nvlink_domain or host.name, []).append(index)
    largest = max(map(len, islands.values()))
    if count < largest or count % largest == 0:
        return None
    block = max(size for size in accumulate(sizes, mul, initial=1) if size <= largest)
    used = -(-count // (largest // block * block))
    each, extra = divmod(count // block, used)
    fullest = sorted(islands.values(), key=len, reverse=True)[:used]
    chosen = [index for n, ranks in enumerate(fullest) for index in ranks[: (each + (n < extra)) * block]]
    return chosen if len(chosen) == count else None


def packed(t: Topology, pool: Sequence[Rank], sizes: Sequence[int]) -> list[int]:
    """These ranks, such that blocks of sizes[0], of sizes[0] x sizes[1] and so on each lie as close as they can.

    Each container makes what whole blocks it can, and passes only the rest up to the next.
    """
    by_host: dict[str, list[int]] = {}
    for rank in pool:
        by_host.setdefault(rank.host, []).append(rank.index)
    pods = t.derive(Pods)
    ancestries = {name: pods.ancestry(t.host(name)) for name in by_host}
    domains: dict[str, tuple[str, ...]] = {}
    containers: dict[tuple[str, ...], Blocks] = {}
    depth = max(map(len, ancestries.values()))
    for name, ranks in by_host.items():
        host = t.host(name)
        above = (*[""] * depth, *reversed(ancestries[name]))[len(ancestries[name]) :]
        if host.nvlink_domain:  # NVLink is faster than any leaf, so a domain stays together
            above = domains.setdefault(host.nvlink_domain, above)
        ranks.sort(key=lambda n: [natural_order(node) for node in reversed(host.layout.ancestors(t.ranks[n].gpu))])
        containers[(*above, host.nvlink_domain or name, name)] = _filled([[[rank] for rank in ranks]], sizes)
    while () not in containers:
        parents: dict[tuple[str, ...], Blocks] = {}
        for path, blocks in containers.items():
            for ours, theirs in zip(parents.setdefault(path[:-1], [[] for _ in blocks]), blocks):
                ours += theirs
        containers = {path: _filled(blocks, sizes) for path, blocks in parents.items()}
    return [rank for level in reversed(containers[()]) for block in level for rank in block]


def _filled(blocks: Blocks, sizes: Sequence[int]) -> Blocks:
    blocks = [*blocks, *([] for _ in range(len(sizes) + 1 - len(blocks)))]
    for level, size in enumerate(sizes):
        whole = len(blocks[level]) // size * size
        joined = ([rank for block in blocks[level][n : n + size] for rank in block] for n in range(0, whole, size))
        blocks[level + 1] += joined
        del blocks[level][:whole]
    return blocks
