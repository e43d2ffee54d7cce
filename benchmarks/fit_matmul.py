"""Refit both matmul models, and print their errors with each GPU, or each size, left out of the fit.

With --write, the parameters replace those in topology/hardware/data/matmul.json.
"""

import statistics
import sys
from collections import defaultdict

from benchmarks.fitting import errors, fit, rows, store
from topology.cost.matmul import library, tiled
from topology.cost.matmul.problem import GemmShape, Kernel, Tile, device_of

PLAIN = Kernel()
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


def problem(row):
    return device_of(row["gpu"], row["dtype"]), GemmShape(*(int(row[side]) for side in "mnk"))


def times(data):
    return [float(row["time_us"]) for row in data]


def library_times(data, parameters):
    p = library.Parameters(**parameters)
    return [library.cost(*row["problem"], PLAIN, p).time_us for row in data]


def tile_times(data, parameters):
    p = tiled.Parameters(**parameters)
    return [tiled.cost(*row["problem"], row["tile"], PLAIN, p).time_us for row in data]


def roofline(device, shape):
    m, n, k = shape
    moved = (m * k + n * k + m * n) * device.element_bytes
    return max(2 * m * n * k / (device.ops_per_us * device.sm_count), moved / device.dram_bytes_per_us)


def fit_library(data):
    return fit(lambda parameters: library_times(data, parameters), times(data), LIBRARY, pull=0.05)


def fit_tiles(data):
    """Tiles near the fastest count more, since choosing among them is what the model is for."""
    fastest = defaultdict(lambda: float("inf"))
    for row, time in zip(data, times(data)):
        fastest[row["m"]] = min(fastest[row["m"]], time)
    weights = [0.3 + 3 * (fastest[row["m"]] / time) ** 3 for row, time in zip(data, times(data))]
    return fit(lambda parameters: tile_times(data, parameters), times(data), TILE, weights, pull=0.05)


def library_model():
    by_gpu, by_generation = defaultdict(list), defaultdict(list)
    for row in rows("matmul.csv"):
        row["problem"] = problem(row)
        by_gpu[row["gpu"]].append(row)
        by_generation[row["problem"][0].generation].append(row)
    fitted = {generation: fit_library(data) for generation, data in sorted(by_generation.items())}
    print("| GPU | Fitted | Left out | Roofline |\n|---|---|---|---|")
    whole = [[], [], [], []]
    for gpu, data in sorted(by_gpu.items()):
        generation = data[0]["problem"][0].generation
        siblings = [row for row in by_generation[generation] if row["gpu"] != gpu]
        others = siblings or [row for name, more in by_gpu.items() if name != gpu for row in more]
        columns = [library_times(data, fitted[generation]), library_times(data, fit_library(others))]
        columns += [[roofline(*row["problem"]) for row in data], times(data)]
        print(f"| {gpu} | {' | '.join(errors(column, columns[-1]) for column in columns[:-1])} |")
        whole = [old + new for old, new in zip(whole, columns)]
    print(f"| All | {' | '.join(errors(column, whole[-1]) for column in whole[:-1])} |")
    return fitted


def report_tiles(label, data, predicted):
    by_size = defaultdict(list)
    for row, guess, time in zip(data, predicted, times(data)):
        by_size[row["m"]].append((guess, -time))  # ties count against the model
    ranked = [[-time for _, time in sorted(pairs)] for pairs in by_size.values()]
    first, ten = (statistics.median(min(order[:top]) / min(order) for order in ranked) for top in (1, 10))
    places = (sorted(range(len(order)), key=order.__getitem__) for order in ranked)
    agreement = min(statistics.correlation(place, range(len(place))) for place in places)
    print(f"| {label} | {first:.2f} | {ten:.2f} | {agreement:.2f} | {errors(predicted, times(data))} |")


def tile_model():
    data = rows("triton_tiles.csv")
    for row in data:
        row["problem"] = problem(row)
        row["tile"] = Tile(*(int(row[f]) for f in ("block_m", "block_n", "block_k", "num_warps", "num_stages")))
    fitted = fit_tiles(data[::3])
    print("\n| Tiles | First choice | Best of ten | Lowest rank correlation | Error |\n|---|---|---|---|---|")
    report_tiles("Fitted", data, tile_times(data, fitted))
    sizes = sorted({row["m"] for row in data}, key=int)
    without = {}
    for fold in range(3):
        parameters = fit_tiles([row for row in data if row["m"] not in sizes[fold::3]][::3])
        without |= dict.fromkeys(sizes[fold::3], parameters)
    report_tiles("Size left out", data, [tile_times([row], without[row["m"]])[0] for row in data])
    return {data[0]["problem"][0].generation: fitted}


if __name__ == "__main__":
    for name, model in (("library", library_model), ("tile", tile_model)):
        found = model()
        if "--write" in sys.argv:
            store("matmul", name, found)
