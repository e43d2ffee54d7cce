"""The time of a Triton matmul kernel with a given tile.

One block of threads computes each tile of the result, in a loop of steps along k. The model works out what one
step costs an SM, and how many blocks fit on an SM at once to hide each other's waits. The blocks that run
together on an SM are a wave.
"""

from functools import cache
from math import ceil, inf, sqrt
from typing import NamedTuple

from topology.cost.matmul import library
from topology.cost.matmul.problem import SIXTEEN_BIT, Device, GemmShape, Kernel, MatmulCost, Tile, overlapped
from topology.hardware.fits import constant, fitted, timed_on

_SUB_CORES = 4  # of an SM, each of which needs a warp to be at work
_MAX_BLOCKS = 32  # on an SM
_MAX_WARPS = 64  # on an SM
_MAX_THREADS = 1024  # in a block
_RESERVED_SHARED_BYTES = 1024  # for each block
_MMA_M, _MMA_N = 16, 8  # a warp's smallest product; more warps than a tile has of these repeat work
_SHARED_BYTES_PER_CLOCK = 128  # what shared memory delivers to an SM
_REGISTER_BYTES = 4
_BOOKKEEPING_REGISTERS = constant("bookkeeping_registers")
_DRAM_EFFICIENCY = constant("tile_dram_efficiency")
_GROUP_M = 8  # rows of tiles that the usual kernel runs together, so that they share loads in L2


class Parameters(NamedTuple):
    """The tile model's fitted parameters.

    Attributes:
        launch_us: The time to start the kernel.
        compute_efficiency: The share of the peak compute rate that the kernel reaches.
        l2_bytes_per_clock: How fast L2 feeds each SM when all of them are loading.
        feed_bytes_per_clock: How fast one SM can load when it is alone.
        shared_efficiency: The share of the shared memory's bandwidth that the kernel reaches.
        issue_cycles: The cycles of the loop's own instructions, for each warp and step.
        latency_cycles: The wait for a load that no earlier stage has started.
        step_cycles: The cycles of the barrier that ends a step.
        block_cycles: The cycles to start and end a block.
        operand_registers: The share of a step's operands that a thread holds in registers at once.
        spill_cycles: The cycles that each register that does not fit costs, for each warp and step.
        overlap: How well an SM's units work at the same time. At 1 their times add; higher is nearer the longest.
        small_warp_cycles: The cycles for each element along k, in a warp too small to hide its own instructions'
            latency.
        store_bytes_per_clock: How fast one SM can store.
    """

    launch_us: float
    compute_efficiency: float
    l2_bytes_per_clock: float
    feed_bytes_per_clock: float
    shared_efficiency: float
    issue_cycles: float
    latency_cycles: float
    step_cycles: float
    block_cycles: float
    operand_registers: float
    spill_cycles: float
    overlap: float
    small_warp_cycles: float
    store_bytes_per_clock: float


@cache
def parameters_of(generation: str) -> Parameters:
    """The tile model's parameters for a generation of GPU.

    Tiles were timed on one generation only. Where the vendor's library gets less of the peak than it does on that
    one, Triton is taken to lose as much.
    """
    timed_generation = timed_on("matmul", "tile")
    derating = min(1, _library_efficiency(generation) / _library_efficiency(timed_generation))
    fit = Parameters(**fitted("matmul", "tile", generation))
    return fit._replace(compute_efficiency=fit.compute_efficiency * derating)


def _library_efficiency(generation: str) -> float:
    fit = library.parameters_of(generation)
    return fit.compute_efficiency / fit.arithmetic_factor


def borrowed_parameters(device: Device) -> list[str]:
    """In words, what was fitted on another GPU or dtype."""
    timed_generation = timed_on("matmul", "tile")
    if (device.generation, device.arithmetic) == (timed_generation, SIXTEEN_BIT):
        return []
    return [f"tiles take the parameters of {SIXTEEN_BIT} floats on {timed_generation} GPUs"]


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
    """What a tile needs too much of to run, "warps" or "shared memory", or None if it can run."""
    most_warps = min(kernel.max_warps or _MAX_WARPS, _MAX_THREADS // device.wave_size)
    if tile.num_warps > most_warps:
        return "warps"
    if shared_bytes(device, tile, kernel) > device.shared_bytes_per_block:
        return "shared memory"
    return None


def _warp_tile(tile: Tile) -> tuple[float, float]:
    """The rows and columns of the result that one warp computes.

    Triton halves the longer side of the tile until every warp has a part.
    """
    rows = float(tile.block_m)
    columns = float(tile.block_n)
    warps = tile.num_warps
    while warps > 1:
        if rows >= columns and rows > _MMA_M:
            rows /= 2
        else:
            columns /= 2
        warps //= 2
    return max(rows, _MMA_M), max(columns, _MMA_N)


class _Step(NamedTuple):
    """What one block takes from an SM, for one step along k.

    Attributes:
        multiply_cycles: The arithmetic, if all the SM's sub-cores share it.
        shared_cycles: Writing the operands to shared memory, and reading them back.
        issue_cycles: The loop's own instructions.
        spill_cycles: Moving the registers that do not fit to memory and back.
        loaded_bytes: The operands that it loads.
        resident_blocks: How many such blocks fit on the SM at once.
    """

    multiply_cycles: float
    shared_cycles: float
    issue_cycles: float
    spill_cycles: float
    loaded_bytes: float
    resident_blocks: int


def _step(device: Device, shape: GemmShape, tile: Tile, kernel: Kernel, fit: Parameters) -> _Step:
    rows, columns = _warp_tile(tile)
    warps = tile.num_warps
    lanes = device.wave_size
    row_bytes = tile.block_k * device.element_bytes
    loaded_bytes = (tile.block_m + tile.block_n) * row_bytes  # by the block, into shared memory
    warp_operand_bytes = (rows + columns) * row_bytes  # by each warp, from there

    # A warp's threads share its accumulators, one for each element of its result, and some of its operands.
    warp_registers = rows * columns + fit.operand_registers * warp_operand_bytes / _REGISTER_BYTES
    thread_registers = _BOOKKEEPING_REGISTERS + warp_registers / lanes
    register_limit = min(device.registers_per_thread, device.registers_per_sm // (warps * lanes))
    spilled_registers = max(0, thread_registers - register_limit)

    block_registers = min(thread_registers, register_limit) * warps * lanes
    block_shared_bytes = shared_bytes(device, tile, kernel) + _RESERVED_SHARED_BYTES
    resident_blocks = min(
        _MAX_BLOCKS,
        _MAX_WARPS // warps,
        device.registers_per_sm // block_registers,
        device.shared_bytes_per_sm // block_shared_bytes,
    )

    ops = 2 * warps * rows * columns * tile.block_k * kernel.work_factor(shape)
    small_warp_cycles = fit.small_warp_cycles * tile.block_k * _MMA_M * _MMA_N / (rows * columns)
    return _Step(
        multiply_cycles=ops * device.mhz / (device.ops_per_us * fit.compute_efficiency),
        shared_cycles=(loaded_bytes + warps * warp_operand_bytes) / (_SHARED_BYTES_PER_CLOCK * fit.shared_efficiency),
        issue_cycles=warps * (fit.issue_cycles + small_warp_cycles),
        spill_cycles=warps * spilled_registers * fit.spill_cycles * sqrt(tile.block_k / 32),
        loaded_bytes=loaded_bytes,
        resident_blocks=max(1, int(resident_blocks)),
    )


class _Block(NamedTuple):
    """All the work of one block of threads.

    Attributes:
        step: One step of its loop.
        steps: The number of steps.
        warps: The number of its warps.
        stages: The depth of its pipeline of loads.
        load_cycles: The loads of one step.
        store_cycles: Storing its tile of the result.
    """

    step: _Step
    steps: int
    warps: int
    stages: int
    load_cycles: float
    store_cycles: float


def _busy_sub_core_share(block: _Block, blocks: int) -> float:
    """The share of an SM's sub-cores that have a warp, when it runs this many blocks."""
    return min(1, blocks * block.warps / _SUB_CORES)


def _multiply_cycles(block: _Block, blocks: int) -> float:
    """The arithmetic of one block's step, on an SM that runs this many blocks."""
    return block.step.multiply_cycles / _busy_sub_core_share(block, blocks)


def _lone_block_cycles(block: _Block, fit: Parameters) -> float:
    """The time of a block that has an SM to itself, so that nothing fills its waits."""
    step = block.step
    work_cycles = overlapped(fit.overlap, _multiply_cycles(block, 1), step.shared_cycles, step.issue_cycles)
    step_cycles = work_cycles + step.spill_cycles + fit.step_cycles
    # With two stages a load starts only when its buffer is free; more start it whole steps ahead.
    if block.stages == 2:
        step_cycles += fit.latency_cycles
    else:
        step_cycles = max(step_cycles, block.load_cycles, fit.latency_cycles / (block.stages - 1))
    return block.steps * step_cycles + block.store_cycles + fit.block_cycles


def _wave_cycles(block: _Block, blocks: int, fit: Parameters) -> float:
    """The time of this many blocks on one SM. They take turns at its units, and fill each other's waits."""
    step = block.step
    work_cycles = overlapped(
        fit.overlap, _multiply_cycles(block, blocks), step.shared_cycles, step.issue_cycles, block.load_cycles
    )
    step_cycles = work_cycles + step.spill_cycles
    all_work_cycles = blocks * (block.steps * step_cycles + block.store_cycles)
    return overlapped(2 * fit.overlap, all_work_cycles, _lone_block_cycles(block, fit))


def _sm_cycles(block: _Block, blocks: int, fit: Parameters) -> float:
    """The time in which one SM runs this many blocks: in full waves, and then the rest."""
    full_waves, rest = divmod(blocks, block.step.resident_blocks)
    cycles = full_waves * _wave_cycles(block, block.step.resident_blocks, fit)
    if rest:
        cycles += _wave_cycles(block, rest, fit)
    return cycles


def cost(device: Device, shape: GemmShape, tile: Tile, kernel: Kernel, fit: Parameters) -> MatmulCost:
    """The cost of a kernel with this tile: each SM runs its blocks in waves, while DRAM feeds them all."""
    if cause := obstacle(device, tile, kernel):
        return MatmulCost(time_us=inf, compute_us=inf, load_us=inf, store_us=inf, occupancy=0.0, bound=cause)
    tiles_m = ceil(shape.m / tile.block_m)
    tiles_n = ceil(shape.n / tile.block_n)
    tiles = shape.batch * tiles_m * tiles_n
    blocks_per_sm = ceil(tiles / device.sm_count)
    busy_sm_share = tiles / (blocks_per_sm * device.sm_count)

    step = _step(device, shape, tile, kernel, fit)
    stored_bytes = kernel.stores(shape, device.element_bytes, tiles_m, tiles_n)
    # Idle SMs leave their share of L2's bandwidth to the others.
    load_bytes_per_clock = min(fit.feed_bytes_per_clock, fit.l2_bytes_per_clock / busy_sm_share)
    block = _Block(
        step=step,
        steps=ceil(shape.k / tile.block_k),
        warps=tile.num_warps,
        stages=max(2, tile.num_stages) if device.async_copy else 2,
        load_cycles=step.loaded_bytes / load_bytes_per_clock,
        store_cycles=stored_bytes / tiles / fit.store_bytes_per_clock,
    )

    sm_us = _sm_cycles(block, blocks_per_sm, fit) / device.mhz
    dram_bytes_per_us = device.dram_bytes_per_us * _DRAM_EFFICIENCY
    dram_load_us = _dram_loaded_bytes(device, shape, tiles_m) / dram_bytes_per_us
    dram_store_us = stored_bytes / dram_bytes_per_us
    time_us = fit.launch_us + overlapped(2 * fit.overlap, sm_us, dram_load_us + dram_store_us)

    # What each resource would take by itself. Whatever the largest of them leaves unexplained is latency.
    blocks_at_once = min(blocks_per_sm, step.resident_blocks)
    us_per_step_cycle = blocks_per_sm * block.steps / device.mhz  # one cycle in every step that an SM runs
    sm_load_us = max(block.load_cycles, step.shared_cycles) * us_per_step_cycle
    sm_store_us = blocks_per_sm * block.store_cycles / device.mhz
    parts_us = {
        "compute": _multiply_cycles(block, blocks_at_once) * us_per_step_cycle,
        "load": max(sm_load_us, dram_load_us),
        "store": max(sm_store_us, dram_store_us),
        "registers": step.spill_cycles * us_per_step_cycle,
    }
    parts_us["latency"] = time_us - max(parts_us.values())
    return MatmulCost(
        time_us=time_us,
        compute_us=parts_us["compute"],
        load_us=parts_us["load"],
        store_us=parts_us["store"],
        occupancy=busy_sm_share * _busy_sub_core_share(block, blocks_at_once),
        bound=max(parts_us, key=lambda part: parts_us[part]),
    )


def _dram_loaded_bytes(device: Device, shape: GemmShape, tiles_m: int) -> float:
    """The bytes of the operands x[m,k] and w[n,k] that come from DRAM.

    Each group of tile rows reads all of w, and what L2 cannot keep of it comes from DRAM again.
    """
    x_bytes = shape.m * shape.k * device.element_bytes
    w_bytes = shape.n * shape.k * device.element_bytes
    missed_share = max(0.0, 1 - device.l2_bytes / w_bytes)
    rereads = ceil(tiles_m / _GROUP_M) - 1
    return shape.batch * (x_bytes + w_bytes * (1 + missed_share * rereads))
