"""Refit both matmul models, and print their errors with each GPU, or each size, left out of the fit.

With --write, the parameters replace those in topology/hardware/data/matmul.json.
"""

import statistics
import sys
from collections import defaultdict
from typing import NamedTuple

from benchmarks.fitting import errors, fit, rows, store
from topology.cost.matmul import library, tiled
from topology.cost.matmul.problem import Device, GemmShape, Kernel, Tile, device_of

PLAIN = Kernel()
FOLDS = 3
THINNING = 3  # the tile model is fitted on every third row

# Each parameter's first guess, lowest value and highest value.
LIBRARY = {
    "launch_us": (2, 0.5, 6),
    "compute_efficiency": (0.85, 0.4, 1),
    "memory_efficiency": (0.85, 0.4, 1),
    "feed_bytes_per_clock": (40, 10, 128),
    "tile_overhead_us": (0.5, 0.01, 5),
    "split_overhead_us": (1.5, 0.1, 10),
    "overlap": (3, 1, 8),
    "l2_resident_share": (0.2, 0.005, 1),
    "throttle": (0.1, 0.005, 1),
}
TILE = {
    "launch_us": (2.5, 0.5, 6),
    "compute_efficiency": (0.85, 0.4, 1),
    "l2_bytes_per_clock": (35, 10, 64),
    "feed_bytes_per_clock": (50, 10, 128),
    "shared_efficiency": (0.9, 0.3, 1),
    "issue_cycles": (15, 1, 100),
    "latency_cycles": (400, 50, 2000),
    "step_cycles": (60, 1, 500),
    "block_cycles": (800, 50, 5000),
    "operand_registers": (0.5, 0.05, 2),
    "spill_cycles": (10, 0.5, 100),
    "overlap": (3, 1, 8),
    "small_warp_cycles": (0.3, 0.01, 5),
    "store_bytes_per_clock": (20, 2, 128),
}


class Timing(NamedTuple):
    """One published time of a matmul. Only Triton's kernels have a tile."""

    gpu: str
    device: Device
    shape: GemmShape
    tile: Tile | None
    time_us: float


def read_timings(file, with_tiles=False):
    """The timings in one CSV file."""
    timings = []
    for row in rows(file):
        shape = GemmShape(int(row["m"]), int(row["n"]), int(row["k"]))
        tile = None
        if with_tiles:
            tile = Tile(*(int(row[field]) for field in ("block_m", "block_n", "block_k", "num_warps", "num_stages")))
        timings.append(Timing(row["gpu"], device_of(row["gpu"], row["dtype"]), shape, tile, float(row["time_us"])))
    return timings


def measured_times(timings):
    """The published times, in microseconds."""
    return [timing.time_us for timing in timings]


def library_times(timings, parameters):
    """What the library model predicts with these parameters, in microseconds."""
    p = library.Parameters(**parameters)
    return [library.cost(timing.device, timing.shape, PLAIN, p).time_us for timing in timings]


def tile_times(timings, parameters):
    """What the tile model predicts with these parameters, in microseconds."""
    p = tiled.Parameters(**parameters)
    return [tiled.cost(timing.device, timing.shape, timing.tile, PLAIN, p).time_us for timing in timings]


def roofline_us(device, shape):
    """The baseline: the longer of the arithmetic and the memory traffic, both at their peak rates."""
    m, n, k = shape
    compute_us = 2 * m * n * k / (device.ops_per_us * device.sm_count)
    memory_us = (m * k + n * k + m * n) * device.element_bytes / device.dram_bytes_per_us
    return max(compute_us, memory_us)


def fit_library(timings):
    """The library model's parameters for these timings."""
    return fit(lambda parameters: library_times(timings, parameters), measured_times(timings), LIBRARY, pull=0.05)


def fit_tiles(timings):
    """The tile model's parameters. Tiles near the fastest count more, since the model is for choosing among them."""
    fastest_us = defaultdict(lambda: float("inf"))
    for timing in timings:
        fastest_us[timing.shape.m] = min(fastest_us[timing.shape.m], timing.time_us)
    weights = [0.3 + 3 * (fastest_us[timing.shape.m] / timing.time_us) ** 3 for timing in timings]
    return fit(lambda parameters: tile_times(timings, parameters), measured_times(timings), TILE, weights, pull=0.05)


def without_gpu(gpu, by_gpu, same_generation):
    """What to fit on when a GPU is left out: the rest of its generation or, if it is the only one, all other GPUs."""
    siblings = [timing for timing in same_generation if timing.gpu != gpu]
    if siblings:
        return siblings
    others = []
    for name, timings in by_gpu.items():
        if name != gpu:
            others += timings
    return others


def report_library(label, predicted_by_column, measured):
    """Print one row of the library model's table."""
    cells = [errors(predicted, measured) for predicted in predicted_by_column.values()]
    print(f"| {label} | {' | '.join(cells)} |")


def library_model():
    """Fit the library model and print its errors. Return its parameters by generation."""
    by_gpu = defaultdict(list)
    by_generation = defaultdict(list)
    for timing in read_timings("matmul.csv"):
        by_gpu[timing.gpu].append(timing)
        by_generation[timing.device.generation].append(timing)
    fitted = {generation: fit_library(by_generation[generation]) for generation in sorted(by_generation)}

    print("| GPU | Fitted | Left out | Roofline |\n|---|---|---|---|")
    all_predicted = defaultdict(list)
    all_measured = []
    for gpu in sorted(by_gpu):
        timings = by_gpu[gpu]
        generation = timings[0].device.generation
        left_out = fit_library(without_gpu(gpu, by_gpu, by_generation[generation]))
        predicted = {
            "fitted": library_times(timings, fitted[generation]),
            "left out": library_times(timings, left_out),
            "roofline": [roofline_us(timing.device, timing.shape) for timing in timings],
        }
        report_library(gpu, predicted, measured_times(timings))
        for column, times in predicted.items():
            all_predicted[column] += times
        all_measured += measured_times(timings)
    report_library("All", all_predicted, all_measured)
    return fitted


def rankings(timings, predicted):
    """For each size, the measured times of its tiles in the model's order, from its first choice on."""
    by_size = defaultdict(list)
    for timing, predicted_us in zip(timings, predicted):
        by_size[timing.shape.m].append((predicted_us, timing.time_us))
    ranked = []
    for pairs in by_size.values():
        pairs.sort(key=lambda pair: (pair[0], -pair[1]))  # ties count against the model
        ranked.append([measured_us for _, measured_us in pairs])
    return ranked


def slowdown(ranked, top):
    """How much slower the best of the model's `top` choices is than the best tile: the median over the sizes."""
    return statistics.median(min(times[:top]) / min(times) for times in ranked)


def rank_correlation(times):
    """Spearman's correlation of the model's order with the measured one."""
    positions = range(len(times))
    fastest_first = sorted(positions, key=lambda position: times[position])
    return statistics.correlation(fastest_first, positions)


def report_tiles(label, timings, predicted):
    """Print one row of the tile model's table."""
    ranked = rankings(timings, predicted)
    correlation = min(rank_correlation(times) for times in ranked)
    error = errors(predicted, measured_times(timings))
    print(f"| {label} | {slowdown(ranked, top=1):.2f} | {slowdown(ranked, top=10):.2f} | {correlation:.2f} | {error} |")


def tile_model():
    """Fit the tile model and print its errors. Return its parameters by generation."""
    timings = read_timings("triton_tiles.csv", with_tiles=True)
    fitted = fit_tiles(timings[::THINNING])
    print("\n| Tiles | First choice | Best of ten | Lowest rank correlation | Error |\n|---|---|---|---|---|")
    report_tiles("Fitted", timings, tile_times(timings, fitted))

    sizes = sorted({timing.shape.m for timing in timings})
    fitted_without = {}
    for fold in range(FOLDS):
        left_out = sizes[fold::FOLDS]
        rest = [timing for timing in timings if timing.shape.m not in left_out]
        fitted_without |= dict.fromkeys(left_out, fit_tiles(rest[::THINNING]))
    predicted = []
    for timing in timings:
        predicted += tile_times([timing], fitted_without[timing.shape.m])
    report_tiles("Size left out", timings, predicted)
    return {timings[0].device.generation: fitted}


if __name__ == "__main__":
    for name, model in (("library", library_model), ("tile", tile_model)):
        found = model()
        if "--write" in sys.argv:
            store("matmul", name, found)
