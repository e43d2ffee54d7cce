"""The time of a matrix product: by the vendor's library, or by a Triton kernel with a given tile."""

from topology.cost.matmul import library, tiled
from topology.cost.matmul.problem import Kernel, MatmulCost, Tile, device_of, shape_of
from topology.cost.matmul.readings import corrected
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
    """Predict the time of y[m,n] = x[m,k] @ w[n,k]^T, and what it is made of.

    Args:
        gpu: A GPU of a document, or a catalogue model such as "H100-SXM".
        m: The rows of x and of the result.
        n: The columns of the result.
        k: The length of the sums.
        dtype: The operands' type: a name such as "bf16", or a framework's dtype.
        tile: The tile of a Triton kernel. Without one, the vendor's library is costed.
        kernel: How a fused kernel differs from a plain matmul.
        tensor_cores: Whether tensor cores may be used.
        partition: The id of the partition of `gpu` to run on, if not the whole GPU.

    Returns:
        The time and its parts. The host's launch cost is not included.

    Raises:
        TopologyError: An argument is not valid, or the GPU has no unit for the dtype.
        MissingFigureError: A figure of the GPU is unknown.

    Example:
        >>> import topology
        >>> topology.matmul_cost("H100-SXM", 8192, 8192, 8192).bound
        'compute'
    """
    device, shape = device_of(gpu, dtype, tensor_cores, partition), shape_of(m, n, k)
    if not isinstance(kernel, Kernel | None):
        raise TopologyError(f"{kernel!r} is not a Kernel")
    if not isinstance(tile, Tile | None):
        raise TopologyError(f"{tile!r} is not a Tile(block_m, block_n, block_k, num_warps, num_stages)")
    if tile is None:
        cost = library.cost(device, shape, kernel or Kernel(), library.parameters_of(device.generation))
    else:
        cost = tiled.cost(device, shape, tile, kernel or Kernel(), tiled.parameters_of(device.generation))
    return cost if isinstance(gpu, str) or partition else corrected(cost, gpu, shape)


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
    """Predict the time of y[m,n] = x[m,k] @ w[n,k]^T.

    Args:
        gpu: A GPU of a document, or a catalogue model such as "H100-SXM".
        m: The rows of x and of the result.
        n: The columns of the result.
        k: The length of the sums.
        dtype: The operands' type: a name such as "bf16", or a framework's dtype.
        tile: The tile of a Triton kernel. Without one, the vendor's library is costed.
        kernel: How a fused kernel differs from a plain matmul.
        tensor_cores: Whether tensor cores may be used.
        partition: The id of the partition of `gpu` to run on, if not the whole GPU.

    Returns:
        Microseconds, without the host's launch cost; infinite if the tile cannot run.

    Raises:
        TopologyError: An argument is not valid, or the GPU has no unit for the dtype.
        MissingFigureError: A figure of the GPU is unknown.

    Example:
        >>> import topology
        >>> topology.matmul_time_us("H100-SXM", 4096, 4096, 4096) < topology.matmul_time_us("L4", 4096, 4096, 4096)
        True
    """
    return matmul_cost(gpu, m, n, k, dtype, tile, kernel=kernel, tensor_cores=tensor_cores, partition=partition).time_us
