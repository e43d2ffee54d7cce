"""Choosing tiles: candidates, pruning and ranking."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import product

from topology.cost.matmul import tiled
from topology.cost.matmul.problem import Device, GemmShape, Kernel, Tile, device_of, shape_of, whole_number
from topology.model.devices import Gpu
from topology.model.errors import TopologyError

_STAGE_COUNTS_KEPT = 2
_LARGE = GemmShape(8192, 8192, 8192)


def candidate_tiles(kind: str = "all") -> list[Tile]:
    """List the tiles that are worth trying in a Triton matmul.

    Args:
        kind: "compute" for compute-bound shapes, "io" for those with a small m, or "all".

    Returns:
        The tiles, whether or not they fit a given GPU.

    Raises:
        TopologyError: There is no such kind.

    Example:
        >>> import topology
        >>> topology.candidate_tiles("io")[0]
        Tile(block_m=16, block_n=32, block_k=32, num_warps=2, num_stages=2)
    """
    if kind not in ("all", "compute", "io"):
        raise TopologyError(f"the kind of candidates is all, compute or io, not {kind!r}")
    tiles = []
    if kind in ("all", "compute"):
        blocks = product((64, 128, 256), (32, 64, 128, 256), (32, 64, 128))
        for (m, n, k), warps, stages in product(blocks, (2, 4, 8), (2, 3, 4, 5)):
            accumulators_per_thread = m * n // (32 * warps)
            if 32 <= accumulators_per_thread <= 128:  # fewer cannot hide latency, and more spill
                tiles.append(Tile(m, n, k, warps, stages))
    if kind in ("all", "io"):
        for m, n, k, stages in product((16, 32), (32, 64, 128, 256), (32, 64, 128), range(2, 7)):
            warps = 2 if n <= 64 else 4
            tiles.append(Tile(m, n, k, warps, stages))
    return tiles


def tile_time_us(device: Device, shape: GemmShape, tile: Tile, kernel: Kernel) -> float:
    """The time of a kernel with this tile, by its generation's parameters."""
    return tiled.cost(device, shape, tile, kernel, tiled.parameters_of(device.generation)).time_us


def pruned(device: Device, shape: GemmShape, tiles: Iterable[Tile], kernel: Kernel) -> list[Tile]:
    """Those that can run and, of those that differ only in stages, the best. The fastest come first."""
    fitting = [tile for tile in dict.fromkeys(tiles) if not tiled.obstacle(device, tile, kernel)]
    fitting.sort(key=lambda tile: (tile_time_us(device, shape, tile, kernel), abs(tile.num_stages - 2)))
    by_other_fields: dict[Tile, list[Tile]] = {}
    for tile in fitting:
        by_other_fields.setdefault(replace(tile, num_stages=1), []).append(tile)
    stage_counts_kept = _STAGE_COUNTS_KEPT if device.async_copy else 1
    survivors = set()
    for group in by_other_fields.values():
        survivors.update(group[:stage_counts_kept])
    if not survivors:
        raise TopologyError(f"no tile fits the GPU's {device.shared_bytes_per_block >> 10} KiB and the cap on warps")
    return [tile for tile in fitting if tile in survivors]


def best_tiles(
    gpu: Gpu | str,
    m: int,
    n: int,
    k: int,
    dtype: object = "bf16",
    *,
    top_k: int | None = 10,
    tiles: Iterable[Tile] | None = None,
    kernel: Kernel | None = None,
) -> list[Tile]:
    """Rank the tiles that are worth timing for one shape on one GPU.

    Tiles go if they need too much shared memory or too many warps, or if other stage counts do better.

    Args:
        gpu: A GPU of a document, or a catalogue model such as "H100-SXM".
        m: The rows of x and of the result.
        n: The columns of the result.
        k: The length of the sums.
        dtype: The operands' type: a name such as "bf16", or a framework's dtype.
        top_k: The most tiles to return, or None for all.
        tiles: The tiles to choose from. By default, `candidate_tiles()`.
        kernel: How a fused kernel differs from a plain matmul.

    Returns:
        The tiles, the most promising first.

    Raises:
        TopologyError: An argument is not valid, or no tile can run.
        MissingFigureError: A figure of the GPU is unknown.

    Example:
        >>> import topology
        >>> len(topology.best_tiles("H100-SXM", 4096, 4096, 4096, top_k=3))
        3
    """
    candidates = candidate_tiles() if tiles is None else list(tiles)
    if not candidates or not all(isinstance(tile, Tile) for tile in candidates):
        raise TopologyError("`tiles` must hold one or more Tiles")
    ranked = pruned(device_of(gpu, dtype), shape_of(m, n, k), candidates, kernel or Kernel())
    return ranked if top_k is None else ranked[: whole_number("top_k", top_k)]


def best_tile(
    gpu: Gpu | str,
    m: int = _LARGE.m,
    n: int = _LARGE.n,
    k: int = _LARGE.k,
    dtype: object = "bf16",
    *,
    tiles: Iterable[Tile] | None = None,
    kernel: Kernel | None = None,
) -> Tile:
    """Choose the one tile to use when tuning is off. Without a shape, it is for a large product.

    Args:
        gpu: A GPU of a document, or a catalogue model such as "H100-SXM".
        m: The rows of x and of the result.
        n: The columns of the result.
        k: The length of the sums.
        dtype: The operands' type: a name such as "bf16", or a framework's dtype.
        tiles: The tiles to choose from. By default, `candidate_tiles()`.
        kernel: How a fused kernel differs from a plain matmul.

    Returns:
        The tile with the least predicted time.

    Raises:
        TopologyError: An argument is not valid, or no tile can run.
        MissingFigureError: A figure of the GPU is unknown.

    Example:
        >>> import topology
        >>> topology.best_tile("H100-SXM", tiles=[topology.Tile(16, 32, 32), topology.Tile(128, 128, 64)])
        Tile(block_m=128, block_n=128, block_k=64, num_warps=4, num_stages=3)
    """
    return best_tiles(gpu, m, n, k, dtype, top_k=1, tiles=tiles, kernel=kernel)[0]
