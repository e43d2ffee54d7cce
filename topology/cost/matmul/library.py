"""The vendor library: it picks the tile and the split of k that suit the shape, and runs them in waves."""

from functools import cache
from math import ceil
from typing import NamedTuple

from topology.cost.matmul.problem import Device, GemmShape, Kernel, MatmulCost
from topology.hardware.fits import constant, fitted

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
_SPLITS = (1, 2, 4, 8, 16)
_K_STEP = 64
_PARTIAL_SUM_BYTES = 4
_L2_OVER_DRAM = constant("l2_over_dram")
_HEATS_UP_US = constant("heats_up_us")


class Parameters(NamedTuple):
    """The library model's fitted parameters, for one generation of GPU."""

    launch_us: float
    compute_efficiency: float
    memory_efficiency: float
    feed_bytes_per_clock: float  # into one SM
    tile_overhead_us: float  # filling the pipeline and storing, for a tile of 128 x 128
    split_overhead_us: float  # the pass that adds the partial sums
    overlap: float
    l2_resident_share: float  # of the L2, for operands that stay there from one call to the next
    throttle: float  # how much slower sustained arithmetic runs, at the power limit


@cache
def parameters_of(generation: str) -> Parameters:
    """The parameters fitted to this generation, or to its stand-in."""
    return Parameters(**fitted("matmul", "library", generation))


def cost(device: Device, shape: GemmShape, kernel: Kernel, p: Parameters) -> MatmulCost:
    """Try each tile and each split of k, and give the cost of the fastest."""
    m, n, k = shape
    work = kernel.work_factor(shape)
    loaded = (m + n) * k * device.element_bytes
    stored = kernel.stores(shape, device.element_bytes, ceil(m / 128), ceil(n / 128))
    # The share of the operands that is still in L2 from the call before.
    resident = 1 / (1 + ((loaded + stored) / (p.l2_resident_share * device.l2_bytes or 1)) ** 4)
    us_per_byte = (1 - resident + resident / _L2_OVER_DRAM) / (device.dram_bytes_per_us * p.memory_efficiency)
    ideal_us = 2 * m * n * k * work / (device.ops_per_us * device.sm_count)
    slowdown = 1 + p.throttle * ideal_us / (ideal_us + _HEATS_UP_US)
    us_per_fma = 2 * work * slowdown / (device.ops_per_us * p.compute_efficiency)
    us_per_fed = device.element_bytes / (p.feed_bytes_per_clock * device.mhz)

    # The library is free to transpose, so the tile's long side goes along the result's.
    long, short = max(m, n), min(m, n)
    memory_us = (loaded + stored) * us_per_byte
    options = []
    for along, across in _TILES:
        tiles = ceil(long / along) * ceil(short / across)
        # What one element along k costs an SM, in arithmetic and in loads.
        multiply = along * across * us_per_fma
        feed = (min(along, long) + min(across, short)) * us_per_fed
        for split in _SPLITS:
            waves = ceil(tiles * split / device.sm_count)
            depth = ceil(k / split / _K_STEP) * _K_STEP
            busy = waves * (depth * max(multiply, feed) + p.tile_overhead_us * along * across / 128**2)
            time = (busy**p.overlap + memory_us**p.overlap) ** (1 / p.overlap)
            if split > 1:  # another pass adds the partial sums
                time += p.split_overhead_us + split * m * n * _PARTIAL_SUM_BYTES * us_per_byte
            options.append((time, waves * depth * multiply, waves * depth * feed, tiles * split / waves))
            if waves > 2:
                break  # the SMs are full, and splitting further only adds work
    time, compute_us, feed_us, busy_sms = min(options)
    parts = {
        "compute": compute_us,
        "load": max(feed_us, loaded * us_per_byte),
        "store": stored * us_per_byte,
        "latency": p.launch_us,
    }
    bound = max(parts, key=parts.__getitem__)
    return MatmulCost(p.launch_us + time, compute_us, parts["load"], parts["store"], busy_sms / device.sm_count, bound)
