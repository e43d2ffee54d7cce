"""A Triton kernel with a given tile: what one step along k costs an SM, and how many blocks hide its latency."""

from functools import cache
from math import ceil, inf, sqrt
from typing import NamedTuple

from topology.cost.matmul.problem import Device, GemmShape, Kernel, MatmulCost, Tile, overlapped
from topology.hardware.fits import constant, fitted, timed_on

_SUB_CORES = 4  # of an SM, each of which needs a warp to be at work
_MAX_BLOCKS = 32  # on an SM
_MAX_WARPS = 64  # on an SM
_MAX_THREADS = 1024  # in a block
_RESERVED_SHARED_BYTES = 1024  # for each block
_MMA_M, _MMA_N = 16, 8  # a warp's smallest product; more warps than a tile has of these repeat work
_SHARED_BYTES_PER_CLOCK = 128
_BOOKKEEPING_REGISTERS = constant("bookkeeping_registers")
_DRAM_EFFICIENCY = constant("tile_dram_efficiency")
_GROUP_M = 8  # rows of tiles that the usual kernel runs together, so that they share loads in L2


class Parameters(NamedTuple):
    """The tile model's fitted parameters."""

    launch_us: float
    compute_efficiency: float
    l2_bytes_per_clock: float  # for each SM, when all are loading
    feed_bytes_per_clock: float  # into one SM alone
    shared_efficiency: float
    issue_cycles: float  # the loop's own instructions, for each warp and step
    latency_cycles: float  # of a load that no earlier stage has started
    step_cycles: float  # the barrier that ends a step
    block_cycles: float  # starting and ending a block
    operand_registers: float  # the share of a step's operands that a thread holds at once
    spill_cycles: float  # for each register that does not fit, each warp and step
    overlap: float
    small_warp_cycles: float  # for each k of a warp too small to hide its own instructions' latency
    store_bytes_per_clock: float  # from one SM


@cache
def parameters_of(generation: str) -> Parameters:
    """Tiles were timed on one generation. Where the library gets less of the peak than there, so does Triton."""
    own = fitted("matmul", "library", generation)["compute_efficiency"]
    timed = fitted("matmul", "library", timed_on("matmul", "tile"))["compute_efficiency"]
    p = Parameters(**fitted("matmul", "tile", generation))
    return p._replace(compute_efficiency=p.compute_efficiency * min(1, own / timed))


def shared_bytes(device: Device, tile: Tile, kernel: Kernel) -> float:
    """The shared memory that one block needs.

    The stage being multiplied is in registers, so Triton keeps one buffer fewer than it has stages.
    But from Hopper on, the tensor cores read a large enough tile straight from shared memory.
    """
    if not device.stages_in_shared_memory:
        buffers = 1
    elif device.tensor_cores_read_shared_memory and tile.block_m >= 64 and tile.num_warps % 4 == 0:
        buffers = max(tile.num_stages, 1)
    else:
        buffers = max(tile.num_stages - 1, 1)
    return kernel.shared_memory_factor * (tile.block_m + tile.block_n) * tile.block_k * device.element_bytes * buffers


def obstacle(device: Device, tile: Tile, kernel: Kernel) -> str | None:
    """Why a tile cannot run, if it cannot."""
    if tile.num_warps > min(kernel.max_warps or _MAX_WARPS, _MAX_THREADS // device.wave_size):
        return "warps"
    if shared_bytes(device, tile, kernel) > device.shared_bytes_per_block:
        return "shared memory"
    return None


def _warp_tile(tile: Tile) -> tuple[float, float]:
    """Triton halves the longer side of the tile until every warp has a part."""
    rows, columns, warps = float(tile.block_m), float(tile.block_n), tile.num_warps
    while warps > 1:
        if rows >= columns and rows > _MMA_M:
            rows /= 2
        else:
            columns /= 2
        warps //= 2
    return max(rows, _MMA_M), max(columns, _MMA_N)


class _Step(NamedTuple):
    """The cycles that one block takes from each part of an SM, for one step along k."""

    multiply: float
    shared: float
    issue: float
    spill: float
    loaded_bytes: float
    resident_blocks: int


def _step(device: Device, tile: Tile, kernel: Kernel, work: float, p: Parameters) -> _Step:
    rows, columns = _warp_tile(tile)
    warps = tile.num_warps
    lanes = device.wave_size
    depth_bytes = tile.block_k * device.element_bytes
    loaded = (tile.block_m + tile.block_n) * depth_bytes  # by the block, into shared memory
    operands = (rows + columns) * depth_bytes  # by each warp, from there
    register_limit = min(device.registers_per_thread, device.registers_per_sm // (warps * lanes))
    registers = _BOOKKEEPING_REGISTERS + (rows * columns + p.operand_registers * operands / 4) / lanes
    resident = min(
        _MAX_BLOCKS,
        _MAX_WARPS // warps,
        device.registers_per_sm // (min(registers, register_limit) * warps * lanes),
        device.shared_bytes_per_sm // (shared_bytes(device, tile, kernel) + _RESERVED_SHARED_BYTES),
    )
    ops = 2 * warps * rows * columns * tile.block_k * work
    return _Step(
        multiply=ops * device.mhz / (device.ops_per_us * p.compute_efficiency),
        shared=(loaded + warps * operands) / (_SHARED_BYTES_PER_CLOCK * p.shared_efficiency),
        issue=warps * (p.issue_cycles + p.small_warp_cycles * tile.block_k * _MMA_M * _MMA_N / (rows * columns)),
        spill=warps * max(0, registers - register_limit) * p.spill_cycles * sqrt(tile.block_k / 32),
        loaded_bytes=loaded,
        resident_blocks=max(1, int(resident)),
    )


def cost(device: Device, shape: GemmShape, tile: Tile, kernel: Kernel, p: Parameters) -> MatmulCost:
    """The cost of a kernel with this tile: each SM runs its blocks in waves, while DRAM feeds them all."""
    if cause := obstacle(device, tile, kernel):
        return MatmulCost(inf, inf, inf, inf, 0.0, cause)
    tiles_m, tiles_n = ceil(shape.m / tile.block_m), ceil(shape.n / tile.block_n)
    tiles = tiles_m * tiles_n
    steps = ceil(shape.k / tile.block_k)
    step = _step(device, tile, kernel, kernel.work_factor(shape), p)
    per_sm = ceil(tiles / device.sm_count)
    busy_share = tiles / (per_sm * device.sm_count)
    load = step.loaded_bytes / min(p.feed_bytes_per_clock, p.l2_bytes_per_clock / busy_share)
    stages = max(2, tile.num_stages) if device.async_copy else 2
    stored = kernel.stores(shape, device.element_bytes, tiles_m, tiles_n)
    store = stored / tiles / p.store_bytes_per_clock

    def multiply(blocks: int) -> float:
        return step.multiply / min(1, blocks * tile.num_warps / _SUB_CORES)

    def wave_cycles(blocks: int) -> float:
        """Blocks share the SM's units, and fill each other's waits."""
        units = overlapped(p.overlap, multiply(blocks), step.shared, step.issue, load) + step.spill
        alone = overlapped(p.overlap, multiply(1), step.shared, step.issue) + step.spill + p.step_cycles
        # With two stages a load starts only when its buffer is free; more start it whole steps ahead.
        if stages == 2:
            alone += p.latency_cycles
        else:
            alone = max(alone, load, p.latency_cycles / (stages - 1))
        return overlapped(2 * p.overlap, blocks * (steps * units + store), steps * alone + store + p.block_cycles)

    full_waves, rest = divmod(per_sm, step.resident_blocks)
    busy_cycles = full_waves * wave_cycles(step.resident_blocks)
    if rest:
        busy_cycles += wave_cycles(rest)
    busy_us = busy_cycles / device.mhz
    dram_rate = device.dram_bytes_per_us * _DRAM_EFFICIENCY
    dram_load_us = _dram_bytes(device, shape, tiles_m) / dram_rate
    time_us = p.launch_us + overlapped(2 * p.overlap, busy_us, dram_load_us + stored / dram_rate)
    cycles_to_us = per_sm * steps / device.mhz
    parts = {
        "compute": multiply(min(per_sm, step.resident_blocks)) * cycles_to_us,
        "load": max(max(load, step.shared) * cycles_to_us, dram_load_us),
        "store": max(per_sm * store / device.mhz, stored / dram_rate),
        "registers": step.spill * cycles_to_us,
    }
    parts["latency"] = time_us - max(parts.values())
    occupancy = busy_share * min(1, min(per_sm, step.resident_blocks) * tile.num_warps / _SUB_CORES)
    bound = max(parts, key=parts.__getitem__)
    return MatmulCost(time_us, parts["compute"], parts["load"], parts["store"], occupancy, bound)


def _dram_bytes(device: Device, shape: GemmShape, tiles_m: int) -> float:
    """Each group of tile rows reads all of w, and what L2 cannot keep comes from DRAM again."""
    x, w = (side * shape.k * device.element_bytes for side in (shape.m, shape.n))
    missed = max(0.0, 1 - device.l2_bytes / w)
    return x + w * (1 + missed * (ceil(tiles_m / _GROUP_M) - 1))
