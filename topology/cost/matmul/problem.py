"""What both matmul models take and give."""

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import lru_cache
from numbers import Real
from typing import NamedTuple

from topology.cost.limits import DTYPE_BYTES, Limits, dtype_name, limits
from topology.hardware.catalogue import architecture
from topology.model.devices import Gpu
from topology.model.errors import MissingFigureError, TopologyError

_LARGEST = 1 << 40


def whole_number(name: str, value: int, least: int = 1) -> int:
    try:
        if least <= (number := operator.index(value)) <= _LARGEST:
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
    """The block of the result that one Triton program computes, and how it is compiled."""

    block_m: int
    block_n: int
    block_k: int
    num_warps: int = 4
    num_stages: int = 3

    def __post_init__(self) -> None:
        for field in fields(self):  # Triton on AMD once used 0 stages to ask for its default pipeline
            whole_number(field.name, getattr(self, field.name), least=field.name != "num_stages")


@dataclass(frozen=True)
class Kernel:
    """How a fused kernel differs from a plain matmul.

    `operations(m, n, k)` replaces 2mnk. `stored_bytes(m, n, k, element_bytes, tiles_m, tiles_n)` replaces
    the m x n result. `shared_memory_factor` multiplies the need of a tile, and `max_warps` caps its warps.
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
        plain = 2 * shape.m * shape.n * shape.k
        return _amount("operations", self.operations(*shape)) / plain if self.operations else 1.0

    def stores(self, shape: "GemmShape", element_bytes: float, tiles_m: int, tiles_n: int) -> float:
        if self.stored_bytes:
            return _amount("stored_bytes", self.stored_bytes(*shape, element_bytes, tiles_m, tiles_n))
        return shape.m * shape.n * max(element_bytes, 2)  # narrower types give a 16-bit result


class MatmulCost(NamedTuple):
    """The parts overlap, so they do not add up to the time. `occupancy` is the share of the SMs at work.

    `bound` is compute, load, store, latency or registers; for a tile that cannot run, shared memory or warps.
    """

    time_us: float
    compute_us: float
    load_us: float
    store_us: float
    occupancy: float
    bound: str


class GemmShape(NamedTuple):
    m: int
    n: int
    k: int


class Device(NamedTuple):
    """A GPU's figures for one dtype. `ops_per_us` is of one SM."""

    generation: str
    sm_count: int
    mhz: float
    ops_per_us: float
    dram_bytes_per_us: float
    l2_bytes: float
    element_bytes: float
    shared_bytes_per_sm: int
    shared_bytes_per_block: int
    is_amd: bool

    @property
    def pipelines(self) -> bool:
        """Whether it can copy to shared memory in the background, so that more than two stages help."""
        return self.generation not in ("pascal", "volta", "cdna")


def shape_of(m: int, n: int, k: int) -> GemmShape:
    return GemmShape(whole_number("m", m), whole_number("n", n), whole_number("k", k))


def device_of(gpu: Gpu | str, dtype: object, tensor_cores: bool = True, partition: str | None = None) -> Device:
    return _device(limits(gpu, partition), dtype_name(dtype), tensor_cores)


@lru_cache(maxsize=256)
def _device(found: Limits, dtype: str, tensor_cores: bool) -> Device:
    arch = architecture(found.arch)
    tflops = found.best_tflops(dtype) if tensor_cores else found.tflops(dtype, tensor_cores=False)
    if not (arch and found.memory_gbyte_s):
        raise MissingFigureError(f"the architecture or memory bandwidth of {found.name} is unknown")
    # A datasheet may give neither SMs nor clock, but its fp32 rate gives their product, which matters most.
    mhz = found.mhz or 2000
    sm_count = found.sm_count or max(1, round(found.tflops("fp32", False) * 1e6 / (2 * arch.cores_per_sm * mhz)))
    return Device(
        arch.generation,
        sm_count,
        mhz,
        tflops * 1e6 / sm_count,
        found.memory_gbyte_s * 1000,
        (arch.l2_mib or 0) * 2**20,
        DTYPE_BYTES[dtype],
        found.shared_memory_bytes,
        found.shared_memory_per_block_bytes,
        arch.arch.startswith("gfx"),
    )


def overlapped(power: float, *times: float) -> float:
    """Between the sum of the times (power 1) and the longest of them: work never overlaps perfectly."""
    longest = max(times)
    return longest and longest * float(sum((time / longest) ** power for time in times) ** (1 / power))
