"""The time of a matrix product: by the vendor's library, or by a Triton kernel with a given tile."""

from topology.cost.matmul import library, tiled
from topology.cost.matmul.certainty import at_peak_us, with_range
from topology.cost.matmul.problem import GemmShape, Kernel, MatmulCost, Tile, device_of, whole_number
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
    batch: int = 1,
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
        batch: How many such products one kernel computes, each with its own x and w, as `torch.bmm` does.

    Returns:
        The time, its range and its parts. The host's launch cost is not included. If a size or the batch is 0,
        no kernel runs, and all times are 0.

    Raises:
        TopologyError: An argument is not valid, or the GPU has no unit for the dtype.
        MissingFigureError: A figure of the GPU is unknown.

    Example:
        >>> import topology
        >>> topology.matmul_cost("H100-SXM", 8192, 8192, 8192).bound
        'compute'
    """
    device = device_of(gpu, dtype, tensor_cores, partition)
    sizes = {"m": m, "n": n, "k": k, "batch": batch}
    shape = GemmShape(*(whole_number(name, size, least=0) for name, size in sizes.items()))
    if not isinstance(kernel, Kernel | None):
        raise TopologyError(f"{kernel!r} is not a Kernel")
    if not isinstance(tile, Tile | None):
        raise TopologyError(f"{tile!r} is not a Tile(block_m, block_n, block_k, num_warps, num_stages)")
    if 0 in shape:
        return with_range(MatmulCost(0.0, 0.0, 0.0, 0.0, 0.0, "nothing"), ())
    if tile is None:
        cost = library.cost(
            device, shape, kernel or Kernel(), library.parameters_of(device.generation, device.arithmetic)
        )
        borrowed = library.borrowed_parameters(device)
    else:
        cost = tiled.cost(device, shape, tile, kernel or Kernel(), tiled.parameters_of(device.generation))
        borrowed = tiled.borrowed_parameters(device)
    if isinstance(gpu, str) or partition or not (gpu.readings and gpu.readings.matmuls):
        return with_range(cost, borrowed, least_us=at_peak_us(device, shape, kernel or Kernel()))
    is_plain = not tile and not kernel and shape.batch == 1
    was_timed = is_plain and device.arithmetic == device_of(gpu, gpu.readings.dtype).arithmetic
    return with_range(corrected(cost, gpu, shape), borrowed, was_timed=was_timed)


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
    batch: int = 1,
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
        batch: How many such products one kernel computes, each with its own x and w, as `torch.bmm` does.

    Returns:
        Microseconds, without the host's launch cost; infinite if the tile cannot run, and 0 if a size is.

    Raises:
        TopologyError: An argument is not valid, or the GPU has no unit for the dtype.
        MissingFigureError: A figure of the GPU is unknown.

    Example:
        >>> import topology
        >>> topology.matmul_time_us("H100-SXM", 4096, 4096, 4096) < topology.matmul_time_us("L4", 4096, 4096, 4096)
        True
    """
    cost = matmul_cost(
        gpu, m, n, k, dtype, tile, kernel=kernel, tensor_cores=tensor_cores, partition=partition, batch=batch
    )
    return cost.time_us
