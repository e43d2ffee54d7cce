"""The tile model as hooks for `triton.autotune`."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

from topology.cost.limits import dtype_name, limits
from topology.cost.matmul.problem import Device, GemmShape, Kernel, Tile, device_of, shape_of
from topology.cost.matmul.tuning import pruned, tile_time_us
from topology.model.devices import Gpu
from topology.model.errors import TopologyError


def prune_configs_by(
    gpu: Gpu | str | None = None,
    *,
    sizes: Sequence[str] = ("M", "N", "K"),
    blocks: Sequence[str] = ("BLOCK_M", "BLOCK_N", "BLOCK_K"),
    dtype: object = None,
    top_k: float = 10,
    kernel: Kernel | None = None,
) -> dict[str, Any]:
    """Make the `prune_configs_by` argument of `triton.autotune`, so that it times only promising configurations.

    Args:
        gpu: A GPU or a catalogue model. By default this process's first, looked up when the kernel first runs.
        sizes: The names of the kernel's arguments for m, n and k.
        blocks: The names of its arguments for the tile's m, n and k.
        dtype: The operands' type. By default, that of the kernel's first tensor.
        top_k: How many configurations Triton times, or as a float what share of them.
        kernel: How a fused kernel differs from a plain matmul.

    Returns:
        Triton's "early_config_prune", "perf_model" and "top_k".

    Raises:
        TopologyError: An argument is not valid. The hooks raise it if the kernel lacks an argument of these names.

    Example:
        >>> import topology
        >>> hooks = topology.prune_configs_by("H100-SXM", dtype="bf16")
        >>> tile = {"BLOCK_M": 128, "BLOCK_N": 128, "BLOCK_K": 64, "num_warps": 4, "num_stages": 3}
        >>> hooks["perf_model"](M=4096, N=4096, K=4096, **tile) < 1  # milliseconds
        True
    """
    if len(sizes) != 3 or len(blocks) != 3 or isinstance(sizes, str) or isinstance(blocks, str):
        raise TopologyError("sizes and blocks each name three arguments of the kernel: for m, n and k")
    if not isinstance(top_k, int | float) or top_k <= 0:
        raise TopologyError(f"top_k is a number of configurations, or a share of them, not {top_k!r}")
    if gpu is not None:  # so that a typing error shows now, and not at the first launch
        limits(gpu)
    if dtype is not None:
        dtype_name(dtype)
    fused = kernel or Kernel()

    def problem(arguments: Mapping[str, Any]) -> tuple[Device, GemmShape]:
        found, partition = _this_gpu() if gpu is None else (gpu, None)
        # An empty batch is a valid launch, and any tile will do for it.
        shape = shape_of(*(size or 1 for size in _values(arguments, sizes)))
        return device_of(found, dtype or _first_dtype(arguments), partition=partition), shape

    def tile_of(arguments: Mapping[str, Any]) -> Tile:
        return Tile(*_values(arguments, (*blocks, "num_warps", "num_stages")))

    def early_config_prune(configs: Sequence[Any], named_args: Mapping[str, Any], /, **keywords: Any) -> list[Any]:
        arguments = {**named_args, **keywords}
        tiles = [tile_of(arguments | config.all_kwargs()) for config in configs]
        kept = set(pruned(*problem(arguments), tiles, fused))
        return [config for config, tile in zip(configs, tiles) if tile in kept]

    def perf_model(**arguments: Any) -> float:
        return tile_time_us(*problem(arguments), tile_of(arguments), fused) / 1000  # Triton counts milliseconds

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
