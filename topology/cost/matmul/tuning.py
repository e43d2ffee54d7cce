"""Choosing tiles: candidates, pruning and ranking, alone or as hooks for `triton.autotune`."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from itertools import product
from typing import Any

from topology.cost.limits import dtype_name, limits
from topology.cost.matmul import tiled
from topology.cost.matmul.problem import Device, GemmShape, Kernel, Tile, device_of, shape_of, whole_number
from topology.model.devices import Gpu
from topology.model.errors import TopologyError

_STAGE_COUNTS_KEPT = 2
_LARGE = GemmShape(8192, 8192, 8192)


def candidate_tiles(kind: str = "all") -> list[Tile]:
    """Tiles worth trying for "compute"-bound shapes, for "io"-bound ones (a small m), or for "all"."""
    if kind not in ("all", "compute", "io"):
        raise TopologyError(f"the kind of candidates is all, compute or io, not {kind!r}")
    # Each thread gets 32 to 128 accumulators: fewer cannot hide latency, and more spill.
    compute = [
        Tile(m, n, k, warps, stages)
        for m, n, k, warps, stages in product(
            (64, 128, 256), (32, 64, 128, 256), (32, 64, 128), (2, 4, 8), (2, 3, 4, 5)
        )
        if 32 <= m * n // (32 * warps) <= 128
    ]
    io = [
        Tile(m, n, k, 2 if n <= 64 else 4, stages)
        for m, n, k, stages in product((16, 32), (32, 64, 128, 256), (32, 64, 128), range(2, 7))
    ]
    return compute * (kind != "io") + io * (kind != "compute")


def _time_us(device: Device, shape: GemmShape, tile: Tile, kernel: Kernel) -> float:
    return tiled.cost(device, shape, tile, kernel, tiled.parameters_of(device.generation)).time_us


def _prune(device: Device, shape: GemmShape, tiles: Iterable[Tile], kernel: Kernel) -> list[Tile]:
    """Those that can run and, of those that differ only in stages, the best. The fastest come first."""
    fitting = [tile for tile in dict.fromkeys(tiles) if not tiled.obstacle(device, tile, kernel)]
    fitting.sort(key=lambda tile: (_time_us(device, shape, tile, kernel), abs(tile.num_stages - 2)))
    kept: dict[Tile, list[Tile]] = {}
    for tile in fitting:
        kept.setdefault(replace(tile, num_stages=1), []).append(tile)
    survivors = {tile for group in kept.values() for tile in group[: _STAGE_COUNTS_KEPT if device.pipelines else 1]}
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
    """The tiles worth timing, the most promising first: of `tiles`, or of `candidate_tiles()`.

    Tiles go if they need too much shared memory or too many warps, or if other stage counts do better.
    """
    candidates = candidate_tiles() if tiles is None else list(tiles)
    if not candidates or not all(isinstance(tile, Tile) for tile in candidates):
        raise TopologyError("`tiles` must hold one or more Tiles")
    ranked = _prune(device_of(gpu, dtype), shape_of(m, n, k), candidates, kernel or Kernel())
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
    """The one tile to use when tuning is off. Without a shape, it is for a large product."""
    return best_tiles(gpu, m, n, k, dtype, top_k=1, tiles=tiles, kernel=kernel)[0]


def prune_configs_by(
    gpu: Gpu | str | None = None,
    *,
    sizes: Sequence[str] = ("M", "N", "K"),
    blocks: Sequence[str] = ("BLOCK_M", "BLOCK_N", "BLOCK_K"),
    dtype: object = None,
    top_k: float = 10,
    kernel: Kernel | None = None,
) -> dict[str, Any]:
    """The `prune_configs_by` argument of `triton.autotune`.

    `sizes` and `blocks` name the kernel's arguments for m, n and k. Without a `dtype`, that of its first
    tensor is used. Without a `gpu`, this process's first is looked up when the kernel first runs.
    """
    if len(sizes) != 3 or len(blocks) != 3 or isinstance(sizes, str) or isinstance(blocks, str):
        raise TopologyError("sizes and blocks each name three arguments of the kernel: for m, n and k")
    if not isinstance(top_k, int | float) or top_k <= 0:
        raise TopologyError(f"top_k is a number of configurations, or a share of them, not {top_k!r}")
    if gpu is not None:  # so that a typing error shows now, and not at the first launch
        limits(gpu)
    if dtype is not None:
        dtype_name(dtype)
    fused, find_gpu = kernel or Kernel(), _this_gpu if gpu is None else lambda: (gpu, None)

    def problem(arguments: Mapping[str, Any]) -> tuple[Device, GemmShape]:
        found, partition = find_gpu()
        # An empty batch is a valid launch, and any tile will do for it.
        shape = shape_of(*(size or 1 for size in _values(arguments, sizes)))
        return device_of(found, dtype or _first_dtype(arguments), partition=partition), shape

    def tile_of(arguments: Mapping[str, Any]) -> Tile:
        return Tile(*_values(arguments, (*blocks, "num_warps", "num_stages")))

    def early_config_prune(configs: Sequence[Any], named_args: Mapping[str, Any], /, **keywords: Any) -> list[Any]:
        arguments = {**named_args, **keywords}
        tiles = [tile_of(arguments | config.all_kwargs()) for config in configs]
        kept = set(_prune(*problem(arguments), tiles, fused))
        return [config for config, tile in zip(configs, tiles) if tile in kept]

    def perf_model(**arguments: Any) -> float:
        return _time_us(*problem(arguments), tile_of(arguments), fused) / 1000  # Triton counts milliseconds

    return {"early_config_prune": early_config_prune, "perf_model": perf_model, "top_k": top_k}


def _values(arguments: Mapping[str, Any], names: Sequence[str]) -> list[Any]:
    if missing := [name for name in names if name not in arguments]:
        raise TopologyError(f"the kernel has no argument {missing[0]}; name its own with `sizes` and `blocks`")
    return [arguments[name] for name in names]


def _first_dtype(arguments: Mapping[str, Any]) -> object:
    for value in arguments.values():
        if hasattr(value, "dtype") and hasattr(value, "data_ptr"):
            return value.dtype
    raise TopologyError("the kernel has no tensor argument to take a dtype from; give `dtype`")


@cache
def _this_gpu() -> tuple[Gpu | str, str | None]:
    from topology.host.detection import discover

    t = discover()
    if not t.ranks:
        raise TopologyError("this process has no GPU; name a model, such as gpu='H100-SXM'")
    return t.hosts[0].layout.gpu_by_id[t.ranks[0].gpu], t.ranks[0].partition
