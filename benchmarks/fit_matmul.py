"""Refit both matmul models, and print their errors with each GPU, or each size, left out of the fit.

With --write, the parameters replace those in topology/hardware/data/matmul.json.
"""

import statistics
import sys
from collections import Counter, defaultdict
from functools import cache
from typing import NamedTuple

import numpy as np

from benchmarks.fitting import LeftOut, errors, fit, fit_ranges, rows, store
from topology import limits
from topology.cost.matmul import library, tiled
from topology.cost.matmul.certainty import overhead_share
from topology.cost.matmul.problem import SIXTEEN_BIT, Device, GemmShape, Kernel, Tile, device_of
from topology.cost.matmul.readings import factor_among
from topology.hardware.fits import fitted_kind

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
FACTOR = {"arithmetic_factor": (1, 0.6, 3)}
FACTOR_PULL = 0.5
TIMED_SHAPES = 5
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
    """One published time of a matmul. `source` names its GPU and dtype. Only Triton's kernels have a tile."""

    source: str
    device: Device
    shape: GemmShape
    tile: Tile | None
    time_us: float


def read_timings(file, with_tiles=False, tensor_cores=True):
    """The timings in one CSV file."""
    timings = []
    for row in rows(file):
        shape = GemmShape(int(row["m"]), int(row["n"]), int(row["k"]))
        tile = None
        if with_tiles:
            tile = Tile(*(int(row[field]) for field in ("block_m", "block_n", "block_k", "num_warps", "num_stages")))
        source = f"{limits(row['gpu']).name}, {row['dtype']}"
        device = device_of(row["gpu"], row["dtype"], tensor_cores)
        timings.append(Timing(source, device, shape, tile, float(row["time_us"])))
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
    m, n, k, _ = shape
    compute_us = 2 * m * n * k / (device.ops_per_us * device.sm_count)
    memory_us = (m * k + n * k + m * n) * device.element_bytes / device.dram_bytes_per_us
    return max(compute_us, memory_us)


@cache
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


def fit_factor(timings, parameters):
    """How much longer the arithmetic of these timings takes than a generation's parameters give."""

    def predict(factor):
        return library_times(timings, parameters | factor)

    return fit(predict, measured_times(timings), FACTOR, pull=FACTOR_PULL)["arithmetic_factor"]


def grouped(timings, key):
    """The timings by a key, in the keys' order."""
    groups = defaultdict(list)
    for timing in timings:
        groups[key(timing)].append(timing)
    return dict(sorted(groups.items()))


class LibraryFit:
    """A set of parameters for each generation that `first` has, and a factor for each arithmetic of each generation.

    The first table sweeps 16-bit shapes from tiny to huge, which a whole set needs. The others have too few.
    """

    def __init__(self, first, others):
        self.sets = {
            name: fit_library(tuple(own)) for name, own in grouped(first, lambda t: t.device.generation).items()
        }
        self._all_first = first
        self.factors = {name: {SIXTEEN_BIT: 1.0} for name in self.sets}
        for (generation, arithmetic), own in grouped(others, lambda t: t.device[:2]).items():
            factors = self.factors.setdefault(generation, {})
            if arithmetic not in factors:
                factors[arithmetic] = fit_factor(own, self._set_of(generation))

    def _set_of(self, generation):
        """Its own or its stand-in's; or, if that was left out, one that is fitted on all other generations."""
        return self.sets.get(fitted_kind("matmul", "library", generation)) or fit_library(tuple(self._all_first))

    def has_own(self, timing):
        """Whether a timing's generation and arithmetic were in the fit."""
        return timing.device.arithmetic in self.factors.get(timing.device.generation, {})

    def cost(self, timing):
        """The predicted cost of a timing's matmul."""
        factors = self.factors.get(timing.device.generation, {})
        factor = factors.get(timing.device.arithmetic) or factors.get(SIXTEEN_BIT, 1.0)
        parameters = library.Parameters(**self._set_of(timing.device.generation), arithmetic_factor=factor)
        return library.cost(timing.device, timing.shape, PLAIN, parameters)


def left_out_rows(timings, costs):
    """These timings as `fit_ranges` takes them. Each source counts about as much, however many rows it has."""
    rows_by_source = Counter(timing.source for timing in timings)
    return LeftOut(
        ratios=np.array([timing.time_us / costs[timing].time_us for timing in timings]),
        overhead_shares=np.array([overhead_share(costs[timing]) for timing in timings]),
        weights=np.array([rows_by_source[timing.source] ** -0.5 for timing in timings]),
    )


def ratios_after_timing(by_source, costs):
    """Real over predicted times, where a few shapes of each source, from small to large, were timed and correct it."""
    ratios = []
    for timings in by_source.values():
        ratio_at = {t.shape: t.time_us / costs[t].time_us for t in sorted(timings, key=lambda t: t.time_us)}
        shapes = list(ratio_at)
        timed = [shapes[(2 * n + 1) * len(shapes) // (2 * TIMED_SHAPES)] for n in range(TIMED_SHAPES)]
        factors = {shape: ratio_at.pop(shape) for shape in timed}
        ratios += [ratio / factor_among(factors, shape) for shape, ratio in ratio_at.items()]
    return ratios


def library_model():
    """Fit the library model, print its errors, and return the fit and its ranges."""
    first = read_timings("matmul.csv")
    others = read_timings("more/matmul.csv") + read_timings("more/matmul_no_tensor_cores.csv", tensor_cores=False)
    fitted = LibraryFit(first, others)
    by_source = grouped(first + others, lambda timing: timing.source)

    left_out, with_own = {}, set()
    for source, timings in by_source.items():
        without = LibraryFit(*([timing for timing in table if timing.source != source] for table in (first, others)))
        left_out |= {timing: without.cost(timing) for timing in timings}
        with_own |= {timing for timing in timings if without.has_own(timing)}

    print("| GPU and dtype | Rows | Left out | Fitted | Roofline |\n|---|---|---|---|---|")
    for label, timings in (by_source | {"The first table": first, "The others": others, "All": first + others}).items():
        columns = (
            [left_out[timing].time_us for timing in timings],
            [fitted.cost(timing).time_us for timing in timings],
            [roofline_us(timing.device, timing.shape) for timing in timings],
        )
        cells = [errors(column, measured_times(timings)) for column in columns]
        print(f"| {label} | {len(timings)} | {' | '.join(cells)} |")

    own = left_out_rows([timing for timing in left_out if timing in with_own], left_out)
    borrowed = left_out_rows([timing for timing in left_out if timing not in with_own], left_out)
    return fitted, fit_ranges(own, borrowed, ratios_after_timing(by_source, left_out))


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


def main():
    """Fit both models, and store them if the options ask."""
    fitted, ranges = library_model()
    if "--write" in sys.argv:
        store("matmul", "library", fitted=fitted.sets, ranges=ranges)
        store("matmul", "arithmetic", factors=fitted.factors)
    tiles = tile_model()
    if "--write" in sys.argv:
        store("matmul", "tile", fitted=tiles)


if __name__ == "__main__":
    main()
