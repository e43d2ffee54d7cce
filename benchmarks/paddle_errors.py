"""The error of Paddle's own all-reduce cost on our export, against published timings, with and without --effective."""

import warnings

import numpy as np
import paddle
from paddle.distributed.auto_parallel.static.cost import CommContext
from paddle.distributed.auto_parallel.static.cost.comm_op_cost import AllreduceSumOpCost

import topology
from benchmarks.fitting import errors
from benchmarks.published_sweeps import healthy_sweeps, measured_times
from topology.export.paddle import to_cluster

MOST_GPUS = 128  # Paddle needs every pair
LARGE_BYTES = 64 << 20


def paddles_us(sweep, effective):
    """Paddle's times for a sweep's sizes."""
    context = CommContext(to_cluster(sweep.cluster, effective=effective))
    times = []
    for size in sweep.sizes:
        inputs = {"X": [(paddle.float32, [int(size) // 4])]}
        operation = {"op": "c_allreduce_sum", "group_ranks": sweep.ranks, "inputs": inputs}
        times.append(AllreduceSumOpCost(op_desc=operation, comm_context=context).time)
    return times


def our_us(sweep):
    """Our own times, with the parameters that were fitted to these very sweeps."""
    return [topology.collective_time_us(sweep.cluster, "all_reduce", size, sweep.ranks) for size in sweep.sizes]


def kind_of_group(sweep):
    """The table's row for a sweep."""
    if len(sweep.ranks) < len(sweep.cluster.ranks):
        return "Some GPUs of each host"
    return "One whole host" if len(sweep.cluster.hosts) == 1 else "Several whole hosts"


def main():
    """Print the median and the 90th percentile of the relative error, in percent."""
    warnings.simplefilter("ignore", topology.TopologyWarning)
    all_reduces = [sweep for sweep in healthy_sweeps() if sweep.operation.name == "all_reduce"]
    sweeps = [sweep for sweep in all_reduces if len(sweep.cluster.ranks) <= MOST_GPUS]
    print(f"{len(sweeps)} sweeps of {len({sweep.system for sweep in sweeps})} systems\n")
    print("| Group | Sizes | Rows | Paddle | Paddle, `--effective` | gputopo |\n|---|---|---|---|---|---|")
    for kind in ("One whole host", "Several whole hosts", "Some GPUs of each host"):
        chosen = [sweep for sweep in sweeps if kind_of_group(sweep) == kind]
        measured = measured_times(chosen)
        sizes = np.concatenate([sweep.sizes for sweep in chosen])
        columns = [
            np.concatenate([paddles_us(sweep, effective=False) for sweep in chosen]),
            np.concatenate([paddles_us(sweep, effective=True) for sweep in chosen]),
            np.concatenate([our_us(sweep) for sweep in chosen]),
        ]
        for label, rows in (("all", sizes >= 0), (f"from {LARGE_BYTES >> 20} MiB", sizes >= LARGE_BYTES)):
            cells = [errors(predicted[rows], measured[rows]) for predicted in columns]
            print(f"| {kind} | {label} | {rows.sum()} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
