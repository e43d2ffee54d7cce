"""Putting ranks in the order of the hardware, so that whole groups stay inside hosts, domains and pods."""

from collections.abc import Sequence

from topology.cost.pods import Pods
from topology.model.document import Topology
from topology.model.names import natural_order
from topology.model.ranks import Rank

Blocks = list[list[list[int]]]
"""By level, the complete blocks of that level's size; level 0 holds single ranks."""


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
