"""The time of a matmul in the vendor's library, such as cuBLAS or hipBLASLt.

The library cuts the result into tiles, and may split the sum along k too (split-K). Each piece is one block of
threads, and the SMs run the blocks in waves. The model tries each tile and split, and takes the fastest.
"""

from functools import cache
from math import ceil, inf, prod
from typing import NamedTuple

from topology.cost.matmul.problem import SIXTEEN_BIT, Device, GemmShape, Kernel, MatmulCost
from topology.hardware.fits import constant, factors_of, fitted, fitted_kind

# The tiles that the model tries, as their long and short sides in elements.
_TILES = (
    (256, 128),
    (192, 128),
    (128, 128),
    (128, 96),
    (128, 64),
    (64, 64),
    (128, 32),
    (64, 32),
    (128, 16),
    (64, 16),
    (64, 8),
    (32, 16),
)
_SPLITS = (1, 2, 4, 8, 16)  # the numbers of pieces into which k may be cut
_K_STEP = 64  # the elements along k that one step of a block's loop takes
_PARTIAL_SUM_BYTES = 4  # the pieces' results are kept in fp32
_REFERENCE_TILE_SIDE = 128
_L2_OVER_DRAM = constant("l2_over_dram")
_HEATS_UP_US = constant("heats_up_us")


class Parameters(NamedTuple):
    """The library model's fitted parameters, for one generation of GPU.

    Attributes:
        launch_us: The time to start the kernel.
        compute_efficiency: The share of the peak compute rate that the library reaches.
        memory_efficiency: The share of the peak memory bandwidth that it reaches.
        feed_bytes_per_clock: How fast operands can be loaded into one SM.
        tile_overhead_us: The time to fill the pipeline and to store the result, for a tile of 128 x 128.
        split_overhead_us: The fixed time of the pass that adds the partial sums of a split.
        overlap: How well arithmetic and memory traffic overlap. At 1 their times add; higher is nearer the longer.
        l2_resident_share: The share of the L2 cache that keeps operands from one call to the next.
        throttle: How much slower sustained arithmetic runs at the power limit, as a fraction.
        arithmetic_factor: How much longer arithmetic in this dtype takes on this generation than those give.
    """

    launch_us: float
    compute_efficiency: float
    memory_efficiency: float
    feed_bytes_per_clock: float
    tile_overhead_us: float
    split_overhead_us: float
    overlap: float
    l2_resident_share: float
    throttle: float
    arithmetic_factor: float = 1.0


class _Schedule(NamedTuple):
    """What one choice of tile and split costs. Schedules compare by their time first.

    Attributes:
        time_us: The whole time, without the launch.
        compute_us: The time of the arithmetic alone.
        feed_us: The time of loading the operands into the SMs alone.
        busy_sms: The number of SMs at work, on average over the waves.
    """

    time_us: float
    compute_us: float
    feed_us: float
    busy_sms: float


@cache
def parameters_of(generation: str, arithmetic: str = SIXTEEN_BIT) -> Parameters:
    """The parameters fitted to this generation or to its stand-in, with the factor of this arithmetic or of 16 bits."""
    factors = factors_of("matmul", "arithmetic", generation)
    factor = factors.get(arithmetic) or factors.get(SIXTEEN_BIT, 1.0)
    return Parameters(**fitted("matmul", "library", generation), arithmetic_factor=factor)


def borrowed_parameters(device: Device) -> list[str]:
    """In words, what was fitted on another GPU or dtype. Nothing if this generation was timed in this arithmetic."""
    generation = device.generation
    factors = factors_of("matmul", "arithmetic", generation)
    if device.arithmetic in factors:
        return []
    if factors:
        return [f"{device.arithmetic} on {generation} GPUs takes the parameters of {SIXTEEN_BIT} floats"]
    return [f"{generation} GPUs take the parameters of {fitted_kind('matmul', 'library', generation)}"]


def cost(device: Device, shape: GemmShape, kernel: Kernel, fit: Parameters) -> MatmulCost:
    """The cost of a matmul with the tile and the split of k that suit its shape best."""
    us_per_fma = _us_per_fma(device, shape, kernel, fit)
    loaded_bytes = shape.batch * (shape.m + shape.n) * shape.k * device.element_bytes
    tiles_m = ceil(shape.m / _REFERENCE_TILE_SIDE)
    tiles_n = ceil(shape.n / _REFERENCE_TILE_SIDE)
    stored_bytes = kernel.stores(shape, device.element_bytes, tiles_m, tiles_n)
    moved_bytes = loaded_bytes + stored_bytes
    us_per_byte = _us_per_byte(device, moved_bytes, fit)

    best = _fastest_schedule(device, shape, fit, us_per_fma, us_per_byte, memory_us=moved_bytes * us_per_byte)
    parts_us = {
        "compute": best.compute_us,
        "load": max(best.feed_us, loaded_bytes * us_per_byte),
        "store": stored_bytes * us_per_byte,
        "latency": fit.launch_us,
    }
    return MatmulCost(
        time_us=fit.launch_us + best.time_us,
        compute_us=parts_us["compute"],
        load_us=parts_us["load"],
        store_us=parts_us["store"],
        occupancy=best.busy_sms / device.sm_count,
        bound=max(parts_us, key=lambda part: parts_us[part]),
    )


def _us_per_fma(device: Device, shape: GemmShape, kernel: Kernel, fit: Parameters) -> float:
    """The time of one multiply-add on one SM. It grows with the product, as the GPU nears its power limit."""
    work_factor = kernel.work_factor(shape)
    ideal_us = 2 * prod(shape) * work_factor / (device.ops_per_us * device.sm_count)
    slowdown = 1 + fit.throttle * ideal_us / (ideal_us + _HEATS_UP_US)
    return 2 * work_factor * slowdown * fit.arithmetic_factor / (device.ops_per_us * fit.compute_efficiency)


def _us_per_byte(device: Device, moved_bytes: float, fit: Parameters) -> float:
    """The time to move one byte to or from memory. Small matrices are still in L2 from the call before."""
    usable_l2_bytes = fit.l2_resident_share * device.l2_bytes or 1  # the cache's size may be unknown
    share_in_l2 = 1 / (1 + (moved_bytes / usable_l2_bytes) ** 4)  # a smooth step from all to none
    time_over_dram = 1 - share_in_l2 + share_in_l2 / _L2_OVER_DRAM
    return time_over_dram / (device.dram_bytes_per_us * fit.memory_efficiency)


def _fastest_schedule(
    device: Device, shape: GemmShape, fit: Parameters, us_per_fma: float, us_per_byte: float, memory_us: float
) -> _Schedule:
    """Try each tile with each split of k. `memory_us` is the time to move the three matrices once."""
    m, n, k, batch = shape
    us_per_fed_element = device.element_bytes / (fit.feed_bytes_per_clock * device.mhz)
    # The library is free to transpose, so the tile's long side goes along the result's.
    result_long = max(m, n)
    result_short = min(m, n)

    best = _Schedule(inf, inf, inf, inf)
    for tile_long, tile_short in _TILES:
        tiles = batch * ceil(result_long / tile_long) * ceil(result_short / tile_short)
        # What one element along k costs an SM, in arithmetic and in loads.
        multiply_us = tile_long * tile_short * us_per_fma
        feed_us = (min(tile_long, result_long) + min(tile_short, result_short)) * us_per_fed_element
        overhead_us = fit.tile_overhead_us * tile_long * tile_short / _REFERENCE_TILE_SIDE**2

        for split in _SPLITS:
            blocks = tiles * split
            waves = ceil(blocks / device.sm_count)
            k_per_block = ceil(k / split / _K_STEP) * _K_STEP
            busy_us = waves * (k_per_block * max(multiply_us, feed_us) + overhead_us)
            time_us = (busy_us**fit.overlap + memory_us**fit.overlap) ** (1 / fit.overlap)
            if split > 1:  # another pass adds the partial sums
                time_us += fit.split_overhead_us + split * batch * m * n * _PARTIAL_SUM_BYTES * us_per_byte
            if time_us <= best.time_us:
                k_per_sm = waves * k_per_block
                best = min(best, _Schedule(time_us, k_per_sm * multiply_us, k_per_sm * feed_us, blocks / waves))
            if waves > 2:
                break  # the SMs are full, and splitting further only adds work
    return best
