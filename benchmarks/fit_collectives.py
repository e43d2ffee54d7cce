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
ANY_NETWORK = Network(*(guess for guess, *_ in NETWORK.values()))
PADDLE_MOST_RANKS = 128  # it needs every pair


class Sweep:
    """One system's times for one group and operation."""

    def __init__(self, data):
        row = data[0]
        counts = {key: int(row[key]) for key in ("hosts", "gpus_per_host", "nvlink_domain_hosts")}
        if row["network"]:
            counts |= {key: int(row[key]) for key in ("nics_per_host", "nic_gbit_s")} | {"network": row["network"]}
        self.cluster = topology.synthesize(row["gpu"], wiring=row["wiring"], **counts)
        used = range(int(row["ranks_per_host"]))
        self.ranks = [host * counts["gpus_per_host"] + gpu for host in range(counts["hosts"]) for gpu in used]
        (self.profile,) = profiles_of(self.cluster, [self.ranks])
        self.system = row["system"]
        self.operation = OPERATIONS[row["op"]]
        self.networked = self.profile.islands > 1
        self.sizes, self.times = (np.array([float(row[key]) for row in data]) for key in ("size_bytes", "time_us"))

    def predict(self, local, network):
        found = list(curves(self.profile, self.operation, local, network))
        return np.array([min(curve.time_us(size) for curve in found) for size in self.sizes.tolist()])

    def ring_formula(self):
        rate = min(self.profile.ring.gbyte_s, self.profile.egress.gbyte_s)
        return 10 + self.sizes * self.operation.bus_factor(self.profile.ranks) / rate / 1000

    def paddle(self):
        import paddle
        from paddle.distributed.auto_parallel.static.cost import CommContext
        from paddle.distributed.auto_parallel.static.cost.comm_op_cost import AllreduceSumOpCost

        from topology.export.paddle import to_cluster

        context = CommContext(to_cluster(self.cluster))
        described = {"op": "c_allreduce_sum", "group_ranks": self.ranks}
        inputs = ({"X": [(paddle.float32, [int(size) // 4])]} for size in self.sizes)
        return np.array(
            [AllreduceSumOpCost(op_desc=described | {"inputs": x}, comm_context=context).time for x in inputs]
        )


def fit_kinds(sweeps, kind_of, priors, predict):
    """First all kinds together; then each kind, drawn towards that, so that one with few rows stays sensible."""

    def fit_some(some, priors, pull):
        counts = defaultdict(int)
        for sweep in some:
            counts[sweep.system] += len(sweep.sizes)
        weights = np.concatenate([np.full(len(s.sizes), (25 / counts[s.system]) ** 0.5) for s in some])
        measured = np.concatenate([sweep.times for sweep in some])
        return fit(lambda p: np.concatenate([predict(sweep, p) for sweep in some]), measured, priors, weights, pull)

    common = fit_some(sweeps, priors, 0.5)
    around = {
        name: (min(max(common[name], low * 1.01), high * 0.99), low, high) for name, (_, low, high) in priors.items()
    }
    kinds = sorted({kind_of(sweep) for sweep in sweeps})
    return {kind: fit_some([s for s in sweeps if kind_of(s) == kind], around, 0.35) for kind in kinds} | {
        "common": common
    }


@functools.cache
def fit_local(sweeps):
    return fit_kinds(sweeps, lambda s: local_kind(s.profile), LOCAL, lambda s, p: s.predict(Local(**p), ANY_NETWORK))


def local_of(sweep, local):
    return Local(**local.get(local_kind(sweep.profile), local["common"]))


def fit_all(sweeps):
    local = fit_local(tuple(sweep for sweep in sweeps if not sweep.networked))
    across = [sweep for sweep in sweeps if sweep.networked]
    return local, fit_kinds(
        across, lambda s: s.profile.network, NETWORK, lambda s, p: s.predict(local_of(s, local), Network(**p))
    )


def predict(sweep, local, network):
    return sweep.predict(local_of(sweep, local), Network(**network.get(sweep.profile.network, network["common"])))


def table_row(label, sweeps, columns):
    measured = np.concatenate([sweep.times for sweep in sweeps])
    complete = (column if all(sweep in column for sweep in sweeps) else None for column in columns)
    cells = (errors(np.concatenate([c[sweep] for sweep in sweeps]), measured) if c else "-" for c in complete)
    print(f"| {label} | {len(measured)} | {' | '.join(cells)} |")


def plot(sweeps, left_out):
    import matplotlib.pyplot as plt

    figure, panels = plt.subplots(1, 2, figsize=(9, 4.4), sharex=True, sharey=True, layout="constrained")
    for panel, networked, title in zip(panels, (False, True), ("Inside a host or NVLink domain", "Over a network")):
        some = [sweep for sweep in sweeps if sweep.networked == networked]
        measured = np.concatenate([sweep.times for sweep in some])
        panel.loglog(
            measured, np.concatenate([s.ring_formula() for s in some]), ".", ms=3, c="#c4c4c4", label="ring formula"
        )
        panel.loglog(
            measured,
            np.concatenate([left_out[s] for s in some]),
            ".",
            ms=3,
            c="#1f66b3",
            label="gputopo, system left out",
        )
        panel.axline((10, 10), (100, 100), c="black", lw=0.6)
        panel.set(title=title, xlabel="measured (us)")
    panels[0].set(ylabel="predicted (us)")
    panels[0].legend(markerscale=3)
    figure.savefig(Path(__file__).parents[1] / "docs/collectives.png", dpi=90)


def main():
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
    systems = sorted({sweep.system for sweep in sweeps})
    without = {name: fit_all([sweep for sweep in sweeps if sweep.system != name]) for name in systems}
    left_out = {sweep: predict(sweep, *without[sweep.system]) for sweep in sweeps}
    paddle = {s: s.paddle() for s in sweeps if s.operation is ALL_REDUCE and len(s.ranks) <= PADDLE_MOST_RANKS}
    columns = [{s: predict(s, local, network) for s in sweeps}, left_out, {s: s.ring_formula() for s in sweeps}, paddle]
    print("| Rows of | Rows | Fitted | System left out | Ring formula | Paddle |\n|---|---|---|---|---|---|")
    for label, networked in (("One host or NVLink domain", False), ("Over a network", True)):
        table_row(label, [sweep for sweep in sweeps if sweep.networked == networked], columns)
        table_row(f"{label}: all-reduce", [sweep for sweep in paddle if sweep.networked == networked], columns)
    for name in systems:
        table_row(name, [sweep for sweep in sweeps if sweep.system == name], columns)
    if "--plot" in sys.argv:
        plot(sweeps, left_out)


if __name__ == "__main__":
    main()
