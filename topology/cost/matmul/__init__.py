"""The time of a matrix product: by the vendor's library, or by a Triton kernel with a given tile."""

from topology.cost.matmul import library, tiled
from topology.cost.matmul.problem import Kernel, MatmulCost, Tile, device_of, shape_of
from topology.model.devices import Gpu
from topology.model.errors import TopologyError

__all__ = ["matmul_cost", "matmul_time_us"]


def matmul_cost(
    gpu: Gpu | str,
    m: int,
    n: int,
    k: int,
    dtype: object = "bf16",
    tile: Tile | None = None,
    *,
    kernel: Kernel | None = None,
    tensor_cores: bool = True,
    partition: str | None = None,
) -> MatmulCost:
    """The time of y[m,n] = x[m,k] @ w[n,k]^T, and what it is made of. The host's launch cost is not included."""
    device, shape = device_of(gpu, dtype, tensor_cores, partition), shape_of(m, n, k)
    if not isinstance(kernel, Kernel | None):
        raise TopologyError(f"{kernel!r} is not a Kernel")
    if tile is None:
        return library.cost(device, shape, kernel or Kernel(), library.parameters_of(device.generation))
    if not isinstance(tile, Tile):
        raise TopologyError(f"{tile!r} is not a Tile(block_m, block_n, block_k, num_warps, num_stages)")
    return tiled.cost(device, shape, tile, kernel or Kernel(), tiled.parameters_of(device.generation))


def matmul_time_us(
    gpu: Gpu | str,
    m: int,
    n: int,
    k: int,
    dtype: object = "bf16",
    tile: Tile | None = None,
    *,
    kernel: Kernel | None = None,
    tensor_cores: bool = True,
    partition: str | None = None,
) -> float:
    """The vendor library's time; or with a tile a Triton kernel's, which is infinite if the tile cannot fit."""
    return matmul_cost(gpu, m, n, k, dtype, tile, kernel=kernel, tensor_cores=tensor_cores, partition=partition).time_us
