"""Refit the collective model, and print its error with each system left out of the fit, beside two baselines.

With --write, the parameters replace those in topology/hardware/data/collectives.json. With --plot (which needs
matplotlib), docs/collectives.png is drawn. --quick skips the comparison, which needs Paddle.
"""

import functools
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np

import topology
from benchmarks.fitting import errors, fit, rows, store
from topology.cost.collectives.algorithms import Local, Network, curves, local_kind
from topology.cost.collectives.groups import profiles_of
from topology.cost.collectives.operations import ALL_REDUCE, OPERATIONS

# Each parameter's first guess, lowest value and highest value.
LOCAL = {
    "base_us": (6, 1, 30),
    "hop_us": (0.9, 0.2, 5),
    "efficiency": (0.8, 0.3, 0.98),
    "pair_loss": (0.15, 0.005, 0.6),
    "ramp": (0.4, 0.01, 3),
    "nvls_us": (22, 10, 60),
    "nvls_efficiency": (0.68, 0.4, 0.95),
    "rack_loss": (0.15, 0.01, 0.5),
    "direct_us": (7, 2, 30),
    "peer_us": (0.3, 0.02, 3),
    "direct_efficiency": (0.75, 0.3, 0.98),
    "sendrecv_efficiency": (0.75, 0.3, 0.98),
}
NETWORK = {
    "base_us": (8, 1, 200),
    "hop_us": (6, 1, 100),
    "efficiency": (0.85, 0.3, 0.98),
    "ramp": (0.8, 0.05, 4),
    "tree_hop_us": (6, 1, 100),
    "tree_efficiency": (0.8, 0.2, 0.98),
    "tree_ramp": (1, 0.05, 4),
    "peer_us": (2, 0.1, 30),
    "direct_efficiency": (0.7, 0.1, 0.98),
    "sendrecv_efficiency": (0.5, 0.2, 0.98),
}
ANY_NETWORK = Network(*(guess for guess, *_ in NETWORK.values()))  # for sweeps that use none
PADDLE_MOST_RANKS = 128  # it needs every pair


def cluster_of(row):
    """A synthetic cluster like the one on which a row was measured."""
    options = {key: int(row[key]) for key in ("hosts", "gpus_per_host", "nvlink_domain_hosts")}
    if row["network"]:
        options["network"] = row["network"]
        options["nics_per_host"] = int(row["nics_per_host"])
        options["nic_gbit_s"] = int(row["nic_gbit_s"])
    return topology.synthesize(row["gpu"], wiring=row["wiring"], **options)


def ranks_of(row):
    """The ranks that took part: the first few of each host."""
    ranks = []
    for host in range(int(row["hosts"])):
        first = host * int(row["gpus_per_host"])
        ranks += range(first, first + int(row["ranks_per_host"]))
    return ranks


class Sweep:
    """One system's times for one group and operation, over a range of sizes. All times are in microseconds."""

    def __init__(self, data):
        first = data[0]
        self.system = first["system"]
        self.operation = OPERATIONS[first["op"]]
        self.cluster = cluster_of(first)
        self.ranks = ranks_of(first)
        (self.profile,) = profiles_of(self.cluster, [self.ranks])
        self.networked = self.profile.islands > 1
        self.sizes = np.array([float(row["size_bytes"]) for row in data])
        self.times = np.array([float(row["time_us"]) for row in data])

    def predict(self, local, network):
        """Our model's times with these parameters: at each size, the fastest algorithm's."""
        algorithms = list(curves(self.profile, self.operation, local, network))
        times = []
        for size in self.sizes.tolist():
            times.append(min(curve.time_us(size) for curve in algorithms))
        return np.array(times)

    def ring_formula(self):
        """The first baseline: 10 us, plus the bytes of a ring over its slowest link."""
        gbyte_s = min(self.profile.ring.gbyte_s, self.profile.egress.gbyte_s)
        return 10 + self.sizes * self.operation.bus_factor(self.profile.ranks) / gbyte_s / 1000

    def paddle(self):
        """The second baseline: Paddle's own all-reduce times on the exported cluster."""
        import paddle
        from paddle.distributed.auto_parallel.static.cost import CommContext
        from paddle.distributed.auto_parallel.static.cost.comm_op_cost import AllreduceSumOpCost

        from topology.export.paddle import to_cluster

        context = CommContext(to_cluster(self.cluster))
        times = []
        for size in self.sizes:
            inputs = {"X": [(paddle.float32, [int(size) // 4])]}
            operation = {"op": "c_allreduce_sum", "group_ranks": self.ranks, "inputs": inputs}
            times.append(AllreduceSumOpCost(op_desc=operation, comm_context=context).time)
        return np.array(times)


def measured_times(sweeps):
    """The published times of several sweeps, end to end."""
    return np.concatenate([sweep.times for sweep in sweeps])


def fit_sweeps(sweeps, priors, predict_sweep, pull):
    """One set of parameters for these sweeps. The more rows a system has, the less each of them counts."""
    rows_by_system = defaultdict(int)
    for sweep in sweeps:
        rows_by_system[sweep.system] += len(sweep.sizes)
    weights = []
    for sweep in sweeps:
        weight = (25 / rows_by_system[sweep.system]) ** 0.5
        weights += [weight] * len(sweep.sizes)

    def predict_all(parameters):
        return np.concatenate([predict_sweep(sweep, parameters) for sweep in sweeps])

    return fit(predict_all, measured_times(sweeps), priors, weights, pull)


def fit_kinds(sweeps, kind_of, priors, predict_sweep):
    """Parameters for each kind of link, and under "common" for all kinds together.

    Each kind is drawn towards the common fit, so that one with few rows stays sensible.
    """
    common = fit_sweeps(sweeps, priors, predict_sweep, pull=0.5)
    around_common = {}
    for name, (_, low, high) in priors.items():
        guess = min(max(common[name], low * 1.01), high * 0.99)  # strictly inside the bounds
        around_common[name] = (guess, low, high)

    fitted = {}
    for kind in sorted({kind_of(sweep) for sweep in sweeps}):
        of_kind = [sweep for sweep in sweeps if kind_of(sweep) == kind]
        fitted[kind] = fit_sweeps(of_kind, around_common, predict_sweep, pull=0.35)
    fitted["common"] = common
    return fitted


@functools.cache
def fit_local(sweeps):
    """The parameters inside a host or NVLink domain, by kind of link."""

    def predict_sweep(sweep, parameters):
        return sweep.predict(Local(**parameters), ANY_NETWORK)

    return fit_kinds(sweeps, lambda sweep: local_kind(sweep.profile), LOCAL, predict_sweep)


def local_of(sweep, local):
    """The local parameters for a sweep's kind of link, or else the common ones."""
    return Local(**local.get(local_kind(sweep.profile), local["common"]))


def fit_all(sweeps):
    """The local parameters and then, with those fixed, the network's."""
    local = fit_local(tuple(sweep for sweep in sweeps if not sweep.networked))

    def predict_sweep(sweep, parameters):
        return sweep.predict(local_of(sweep, local), Network(**parameters))

    networked = [sweep for sweep in sweeps if sweep.networked]
    network = fit_kinds(networked, lambda sweep: sweep.profile.network, NETWORK, predict_sweep)
    return local, network


def predict(sweep, local, network):
    """A sweep's times by the parameters that `fit_all` returned."""
    parameters = network.get(sweep.profile.network, network["common"])
    return sweep.predict(local_of(sweep, local), Network(**parameters))


def predict_left_out(sweeps):
    """Each sweep's times by a fit that has seen nothing of its system."""
    predicted = {}
    for system in sorted({sweep.system for sweep in sweeps}):
        local, network = fit_all([sweep for sweep in sweeps if sweep.system != system])
        for sweep in sweeps:
            if sweep.system == system:
                predicted[sweep] = predict(sweep, local, network)
    return predicted


def print_row(label, sweeps, columns):
    """Print the errors on these sweeps. A column maps sweeps to predicted times, and is "-" if it lacks one."""
    measured = measured_times(sweeps)
    cells = []
    for column in columns:
        if all(sweep in column for sweep in sweeps):
            cells.append(errors(np.concatenate([column[sweep] for sweep in sweeps]), measured))
        else:
            cells.append("-")
    print(f"| {label} | {len(measured)} | {' | '.join(cells)} |")


def print_table(sweeps, fitted, left_out):
    """Print our model's errors beside the baselines': by where the traffic runs, and then by system."""
    ring_formula = {sweep: sweep.ring_formula() for sweep in sweeps}
    paddle = {}
    for sweep in sweeps:
        if sweep.operation is ALL_REDUCE and len(sweep.ranks) <= PADDLE_MOST_RANKS:
            paddle[sweep] = sweep.paddle()
    columns = [fitted, left_out, ring_formula, paddle]

    print("| Rows of | Rows | Fitted | System left out | Ring formula | Paddle |\n|---|---|---|---|---|---|")
    for label, networked in (("One host or NVLink domain", False), ("Over a network", True)):
        print_row(label, [sweep for sweep in sweeps if sweep.networked == networked], columns)
        print_row(f"{label}: all-reduce", [sweep for sweep in paddle if sweep.networked == networked], columns)
    for system in sorted({sweep.system for sweep in sweeps}):
        print_row(system, [sweep for sweep in sweeps if sweep.system == system], columns)


def plot(sweeps, left_out):
    """Draw predicted against measured times in docs/collectives.png."""
    import matplotlib.pyplot as plt

    figure, panels = plt.subplots(1, 2, figsize=(9, 4.4), sharex=True, sharey=True, layout="constrained")
    for panel, networked, title in zip(panels, (False, True), ("Inside a host or NVLink domain", "Over a network")):
        shown = [sweep for sweep in sweeps if sweep.networked == networked]
        measured = measured_times(shown)
        ring_formula = np.concatenate([sweep.ring_formula() for sweep in shown])
        ours = np.concatenate([left_out[sweep] for sweep in shown])
        panel.loglog(measured, ring_formula, ".", ms=3, c="#c4c4c4", label="ring formula")
        panel.loglog(measured, ours, ".", ms=3, c="#1f66b3", label="gputopo, system left out")
        panel.axline((10, 10), (100, 100), c="black", lw=0.6)
        panel.set(title=title, xlabel="measured (us)")
    panels[0].set(ylabel="predicted (us)")
    panels[0].legend(markerscale=3)
    figure.savefig(Path(__file__).parents[1] / "docs/collectives.png", dpi=90)


def main():
    """Fit, and then store, compare and plot as the options ask."""
    by_sweep = defaultdict(list)
    for row in rows("collectives.csv"):
        by_sweep[row["system"], row["hosts"], row["ranks_per_host"], row["op"]].append(row)
    sweeps = [Sweep(data) for data in by_sweep.values()]
    local, network = fit_all(sweeps)
    if "--write" in sys.argv:
        store("collectives", "local", local)
        store("collectives", "network", network)
    if "--quick" in sys.argv:
        return

    fitted = {sweep: predict(sweep, local, network) for sweep in sweeps}
    left_out = predict_left_out(sweeps)
    print_table(sweeps, fitted, left_out)
    if "--plot" in sys.argv:
        plot(sweeps, left_out)


if __name__ == "__main__":
    main()
