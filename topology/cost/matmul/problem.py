"""What both matmul models take and give."""

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from numbers import Real
from typing import NamedTuple

from topology.cost.limits import DTYPE_BYTES, Limits, design_of, dtype_name, limits
from topology.hardware.fits import constant
from topology.model.devices import Gpu
from topology.model.errors import MissingFigureError, TopologyError

_LARGEST = 1 << 40
SIXTEEN_BIT = "16-bit"


def whole_number(name: str, value: int, least: int = 1) -> int:
    """An argument as an int, or an error that names it if it is not a whole number in range."""
    try:
        number = operator.index(value)
        if least <= number <= _LARGEST:
            return number
    except TypeError:
        pass
    raise TopologyError(f"{name} must be a whole number from {least} to 2^40, not {value!r}")


def _amount(name: str, value: float) -> float:
    if not isinstance(value, Real) or not 0 <= value < math.inf:
        raise TopologyError(f"{name} must be a number, and not negative; it is {value!r}")
    return value


@dataclass(frozen=True, order=True)
class Tile:
    """The block of the result that one Triton program computes, and how it is compiled.

    Attributes:
        block_m: Its rows, in elements.
        block_n: Its columns, in elements.
        block_k: The elements along k that one step of the loop multiplies.
        num_warps: The warps that share the block.
        num_stages: The depth of the loop's pipeline of loads.

    Raises:
        TopologyError: A field is not a whole number above 0. Only `num_stages` may be 0.

    Example:
        >>> import topology
        >>> topology.Tile(128, 256, 64, num_warps=8)
        Tile(block_m=128, block_n=256, block_k=64, num_warps=8, num_stages=3)
    """

    block_m: int
    block_n: int
    block_k: int
    num_warps: int = 4
    num_stages: int = 3

    def __post_init__(self) -> None:
        for name in ("block_m", "block_n", "block_k", "num_warps"):
            whole_number(name, getattr(self, name))
        # Triton on AMD once used 0 stages to ask for its default pipeline.
        whole_number("num_stages", self.num_stages, least=0)


@dataclass(frozen=True)
class Kernel:
    """How a fused kernel differs from a plain matmul.

    Attributes:
        operations: A function of (m, n, k) that counts its operations, in place of 2mnk.
        stored_bytes: A function of (m, n, k, element_bytes, tiles_m, tiles_n) that counts the bytes that it writes,
            in place of the m x n result.
        shared_memory_factor: What a tile's need of shared memory is multiplied by.
        max_warps: The most warps that a tile may have.

    Raises:
        TopologyError: A count is not a function, or a number is out of range.

    Example:
        >>> import topology
        >>> gated = topology.Kernel(operations=lambda m, n, k: 4 * m * n * k)
        >>> plain_us = topology.matmul_time_us("H100-SXM", 4096, 4096, 4096)
        >>> topology.matmul_time_us("H100-SXM", 4096, 4096, 4096, kernel=gated) > plain_us
        True
    """

    operations: Callable[[int, int, int], float] | None = None
    stored_bytes: Callable[[int, int, int, float, int, int], float] | None = None
    shared_memory_factor: float = 1.0
    max_warps: int | None = None

    def __post_init__(self) -> None:
        if not all(count is None or callable(count) for count in (self.operations, self.stored_bytes)):
            raise TopologyError("a Kernel's operations and stored_bytes are functions of the shape")
        _amount("shared_memory_factor", self.shared_memory_factor)
        if self.max_warps is not None:
            whole_number("max_warps", self.max_warps)

    def work_factor(self, shape: "GemmShape") -> float:
        """The kernel's operations over those of a plain matmul.

        Args:
            shape: The sizes of the product.

        Returns:
            The ratio, which is 1 unless `operations` is given.

        Example:
            >>> import topology
            >>> from topology.cost.matmul.problem import GemmShape
            >>> topology.Kernel(operations=lambda m, n, k: 4 * m * n * k).work_factor(GemmShape(8, 8, 8))
            2.0
        """
        if not self.operations:
            return 1.0
        return _amount("operations", self.operations(shape.m, shape.n, shape.k)) / (2 * shape.m * shape.n * shape.k)

    def stores(self, shape: "GemmShape", element_bytes: float, tiles_m: int, tiles_n: int) -> float:
        """How much the kernel writes.

        Args:
            shape: The sizes of the product.
            element_bytes: The bytes of one operand element.
            tiles_m: The number of tiles along m.
            tiles_n: The number of tiles along n.

        Returns:
            The bytes stored.

        Example:
            >>> import topology
            >>> from topology.cost.matmul.problem import GemmShape
            >>> topology.Kernel().stores(GemmShape(8, 8, 8), 2, 1, 1)
            128
        """
        m, n, k, batch = shape
        if self.stored_bytes:
            return _amount("stored_bytes", self.stored_bytes(m, n, k, element_bytes, tiles_m, tiles_n)) * batch
        return m * n * max(element_bytes, 2) * batch  # narrower types give a 16-bit result


class _CostFields(NamedTuple):
    """The items of a `MatmulCost`. Programs unpack it, so their number cannot change."""

    time_us: float
    compute_us: float
    load_us: float
    store_us: float
    occupancy: float
    bound: str


class MatmulCost(_CostFields):
    """The predicted time of a matmul, and its parts. The parts overlap, so they do not add up to the time.

    Attributes:
        time_us: The whole time, in microseconds. It is infinite for a tile that cannot run.
        compute_us: The time of the arithmetic alone.
        load_us: The time of loading the operands alone.
        store_us: The time of storing the result alone.
        occupancy: The share of the SMs at work, from 0 to 1.
        bound: The largest part: "compute", "load", "store", "latency" or "registers". For a tile that cannot run,
            "shared memory" or "warps". For an empty matmul, "nothing".
        low_us: With `high_us`, a range that is meant to hold 80% of real times.
        high_us: See `low_us`.
        borrowed: In words, whatever was taken from other GPUs or dtypes. These last three are not items of the tuple.

    Example:
        >>> import topology
        >>> topology.matmul_cost("H100-SXM", 1, 8192, 8192).bound
        'load'
    """

    low_us: float = 0.0
    high_us: float = math.inf
    borrowed: tuple[str, ...] = ()


class GemmShape(NamedTuple):
    """The sizes of y[m,n] = x[m,k] @ w[n,k]^T, of which one kernel computes `batch`."""

    m: int
    n: int
    k: int
    batch: int = 1


class Device(NamedTuple):
    """A GPU's figures for one dtype. `ops_per_us` is of one SM; from `wave_size` on they are `Architecture`'s.

    `arithmetic` names what multiplies: the dtype, but "16-bit" for fp16 and bf16, and "tf32" where fp32 runs as that.
    """

    generation: str
    arithmetic: str
    sm_count: int
    mhz: float
    ops_per_us: float
    dram_bytes_per_us: float
    l2_bytes: float
    element_bytes: float
    shared_bytes_per_sm: int
    shared_bytes_per_block: int
    wave_size: int
    registers_per_sm: int
    registers_per_thread: int
    async_copy: bool
    stages_in_shared_memory: bool
    tensor_cores_read_shared_memory: bool


def shape_of(m: int, n: int, k: int) -> GemmShape:
    """A caller's sizes, checked."""
    return GemmShape(whole_number("m", m), whole_number("n", n), whole_number("k", k))


def device_of(gpu: Gpu | str, dtype: object, tensor_cores: bool = True, partition: str | None = None) -> Device:
    """The figures that the models need of a GPU, or of one of its partitions, for one dtype."""
    return _device(limits(gpu, partition), dtype_name(dtype), tensor_cores)


@lru_cache(maxsize=256)
def _device(found: Limits, dtype: str, tensor_cores: bool) -> Device:
    arch = design_of(found)
    tflops = found.best_tflops(dtype) if tensor_cores else found.tflops(dtype, tensor_cores=False)
    if not (arch and found.memory_gbyte_s):
        raise MissingFigureError(f"the architecture or memory bandwidth of {found.name} is unknown")
    # A datasheet may give neither SMs nor clock, but its fp32 rate gives their product, which matters most.
    mhz = found.mhz or constant("stand_in_mhz")
    sm_count = found.sm_count
    if not sm_count:
        fp32_ops_per_us = found.tflops("fp32", tensor_cores=False) * 1e6
        sm_count = max(1, round(fp32_ops_per_us / (2 * arch.cores_per_sm * mhz)))
    return Device(
        generation=arch.generation,
        arithmetic=_arithmetic(found, dtype, tensor_cores),
        sm_count=sm_count,
        mhz=mhz,
        ops_per_us=tflops * 1e6 / sm_count,
        dram_bytes_per_us=found.memory_gbyte_s * 1000,
        l2_bytes=(arch.l2_mib or 0) * 2**20,
        element_bytes=DTYPE_BYTES[dtype],
        shared_bytes_per_sm=found.shared_memory_bytes,
        shared_bytes_per_block=found.shared_memory_per_block_bytes,
        wave_size=arch.wave_size,
        registers_per_sm=arch.registers_per_sm,
        registers_per_thread=arch.registers_per_thread,
        async_copy=arch.async_copy,
        stages_in_shared_memory=arch.stages_in_shared_memory,
        tensor_cores_read_shared_memory=arch.tensor_cores_read_shared_memory,
    )


def _arithmetic(found: Limits, dtype: str, tensor_cores: bool) -> str:
    if dtype == "fp32":
        return "tf32" if tensor_cores and "tf32" in found.tensor_tflops else "fp32"
    name = SIXTEEN_BIT if dtype in ("fp16", "bf16") else dtype
    return name if tensor_cores else f"vector {name}"


def overlapped(power: float, *times: float) -> float:
    """Between the sum of the times (power 1) and the longest of them: work never overlaps perfectly."""
    longest = max(times)
    if longest == 0:
        return 0.0
    return longest * float(sum((time / longest) ** power for time in times) ** (1 / power))
