"""Refit the collective model, and print its error with each site left out of the fit, beside Inductor's formula.

With --write, the parameters and the ranges replace those in topology/hardware/data/collectives.json. With --plot
(which needs matplotlib), docs/collectives.png is drawn.
"""

import sys
from collections import Counter
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import numpy as np

from benchmarks.fitting import LeftOut, errors, fit, fit_ranges, store, with_factors
from benchmarks.published_sweeps import healthy_sweeps, measured_times, plain_tcp_sweeps
from topology.cost.collectives.parameters import (
    PLAIN_TCP,
    local_from,
    local_kind,
    network_from,
    network_kind,
    range_kind,
)

# Each shared parameter's first guess, lowest value and highest value.
LOCAL = {
    "base_us": (6, 1, 30),
    "hop_us": (0.9, 0.2, 5),
    "efficiency": (0.8, 0.3, 0.98),
    "pair_loss": (0.15, 0.005, 0.6),
    "ramp": (0.8, 0.01, 3),
    "nvls_us": (22, 10, 60),
    "nvls_efficiency": (0.68, 0.4, 0.95),
    "rack_loss": (0.15, 0.01, 0.5),
    "direct_us": (7, 2, 30),
    "peer_us": (0.3, 0.02, 3),
    "direct_efficiency": (0.75, 0.3, 0.98),
}
NETWORK = {
    "base_us": (8, 1, 200),
    "hop_us": (8, 1, 100),
    "efficiency": (0.9, 0.3, 0.98),
    "ramp": (1, 0.05, 4),
    "tree_hop_us": (8, 1, 100),
    "tree_ramp": (1.5, 0.05, 8),
    "peer_us": (2, 0.1, 30),
    "peer_gbyte_s": (25, 5, 100),
}
# Each kind's factors, and how hard each is drawn towards 1. Latencies differ far more than efficiencies do.
FACTORS = {"latency": ((1, 0.2, 20), 0.5), "efficiency": ((1, 0.5, 1.5), 3)}
SOCKETS = {"latency": (2, 1, 50), "sockets_gbyte_s": (4, 0.5, 50)}
SHARED_PULL = 0.3
ROWS_OF_A_SITE = 25  # a usual sweep's; a site with many more does not count that much more
TIMED_EVERY = 3  # sizes, which makes the eight or so that `measure` times
TAIL = 0.08  # under 10%, since sites with the same machines stay in each other's fits, which flatters them
PLACES = {"local": "One host or NVLink domain", "network": "Over a network"}


class Fit(NamedTuple):
    """The shared parameters and each kind's factors, inside a host and between hosts."""

    local: dict
    local_factors: dict
    network: dict
    network_factors: dict

    def predict(self, sweep):
        """A sweep's times, and their shares of overhead. A kind that was not in the fit has no factors."""
        local = local_from(self.local, self.local_factors.get(local_kind(sweep.profile), {}))
        network = network_from(self.network, self.network_factors.get(network_kind(sweep.profile), {}))
        return sweep.predict(local, network)


def site_weights(sweeps):
    """A weight for each row. The more rows a site has, the less each of them counts."""
    rows_by_site = Counter()
    for sweep in sweeps:
        rows_by_site[sweep.site] += len(sweep.sizes)
    return np.concatenate([[(ROWS_OF_A_SITE / rows_by_site[sweep.site]) ** 0.5] * len(sweep.sizes) for sweep in sweeps])


def times_by(fitted, sweeps):
    """The predicted times of several sweeps, end to end."""
    return np.concatenate([fitted.predict(sweep)[0] for sweep in sweeps])


def fit_local(sweeps):
    """A fit of the sweeps that use no network."""
    sweeps = [sweep for sweep in sweeps if not sweep.networked]
    any_network = {name: guess for name, (guess, _, _) in NETWORK.items()}

    def predict(shared, factors):
        return times_by(Fit(shared, factors, any_network, {}), sweeps)

    kinds = {local_kind(sweep.profile): FACTORS for sweep in sweeps}
    found = with_factors(predict, measured_times(sweeps), LOCAL, SHARED_PULL, kinds, site_weights(sweeps))
    return Fit(*found, any_network, {})


def fit_network(sweeps, local):
    """A fit of the sweeps that do use one, with the local parameters held as they are."""
    sweeps = [sweep for sweep in sweeps if sweep.networked]

    def predict(shared, factors):
        return times_by(local._replace(network=shared, network_factors=factors), sweeps)

    kinds = {network_kind(sweep.profile): FACTORS for sweep in sweeps}
    shared, factors = with_factors(predict, measured_times(sweeps), NETWORK, SHARED_PULL, kinds, site_weights(sweeps))
    return local._replace(network=shared, network_factors=factors)


def fit_sockets(fitted):
    """Plain TCP's factors. Its two runs are too unlike the others to have a say in the shared parameters."""
    sweeps = plain_tcp_sweeps()

    def predict(factors):
        return times_by(fitted._replace(network_factors={PLAIN_TCP: factors}), sweeps)

    found = fit(predict, measured_times(sweeps), SOCKETS, site_weights(sweeps), pull=0.1)
    print(f"Plain TCP, fitted: {errors(predict(found), measured_times(sweeps))}")
    return found


def fits_without_each_site(sweeps, local):
    """By site, a fit that has seen nothing of it."""
    fits = {}
    for site in sorted({sweep.site for sweep in sweeps}):
        others = [sweep for sweep in sweeps if sweep.site != site]
        own = [sweep for sweep in sweeps if sweep.site == site]
        fits[site] = local if all(sweep.networked for sweep in own) else fit_local(others)
        if any(sweep.networked for sweep in own):
            fits[site] = fit_network(others, fits[site])
    return fits


def ratios_between_timed_sizes(sweeps, fitted):
    """Real over predicted times, where every third size was timed and corrects the model between them."""
    ratios = []
    for sweep in sweeps:
        logs = np.log(sweep.times / fitted.predict(sweep)[0])
        timed = np.arange(0, len(logs), TIMED_EVERY)
        rest = np.setdiff1d(np.arange(timed[-1]), timed)
        corrections = np.interp(np.log(sweep.sizes[rest]), np.log(sweep.sizes[timed]), logs[timed])
        ratios += np.exp(logs[rest] - corrections).tolist()
    return ratios


def ranges_of(sweeps, fitted, left_out):
    """The ranges that hold 80% of the times of sites that were left out, with and without their kinds' factors."""

    def errors_by(fits):
        times, shares = (np.concatenate(column) for column in zip(*(fits[s.site].predict(s) for s in sweeps)))
        return LeftOut(measured_times(sweeps) / times, shares, site_weights(sweeps))

    no_factors = {site: found._replace(local_factors={}, network_factors={}) for site, found in left_out.items()}
    return fit_ranges(errors_by(left_out), errors_by(no_factors), ratios_between_timed_sizes(sweeps, fitted), TAIL)


def inductor(sweep):
    """The times by the formula of torch's Inductor, or None for an operation that it lacks.

    It is told all that it would see on the real host, and the true rates: a GPU's inside, and a host's to the network.
    """
    from torch._inductor import comm_analysis, config

    operation = comm_analysis.NCCL_COLL.__members__.get(sweep.operation.name.upper().replace("SENDRECV", "P2P"))
    if operation is None:
        return None
    profile = sweep.profile
    types = comm_analysis.NVIDIA_GPU_TYPE
    gpu_type = types.__members__.get(profile.generation.upper(), types.AMPERE)  # its own default
    with (
        config.patch(intra_node_bw=min(profile.ring.gbyte_s, 1e4), inter_node_bw=min(profile.egress.gbyte_s, 1e4)),
        mock.patch("torch.cuda.is_available", return_value=True),
        mock.patch("torch.cuda.device_count", return_value=profile.per_island),
        mock.patch.object(comm_analysis, "_has_nvlink", return_value=profile.medium != "pcie"),
        mock.patch.object(comm_analysis, "get_gpu_type", return_value=gpu_type),
    ):
        estimate_ms = comm_analysis.estimate_nccl_collective_runtime_impl
        return np.array([1000 * estimate_ms(int(size), profile.ranks, operation) for size in sweep.sizes])


def print_row(label, sweeps, columns):
    """Print the errors on these sweeps. A column maps sweeps to predicted times, and is "-" if it lacks one."""
    measured = measured_times(sweeps)
    cells = []
    for column in columns:
        if all(column[sweep] is not None for sweep in sweeps):
            cells.append(errors(np.concatenate([column[sweep] for sweep in sweeps]), measured))
        else:
            cells.append("-")
    print(f"| {label} | {len(measured)} | {' | '.join(cells)} |")


def print_table(sweeps, fitted, left_out):
    """Print our model's errors beside Inductor's: by where the traffic runs, by operation and by site."""
    by_inductor = {sweep: inductor(sweep) for sweep in sweeps}
    columns = [
        {sweep: left_out[sweep.site].predict(sweep)[0] for sweep in sweeps},
        {sweep: fitted.predict(sweep)[0] for sweep in sweeps},
        by_inductor,
    ]
    print("| Rows of | Rows | Site left out | Fitted | Inductor |\n|---|---|---|---|---|")
    for place, label in PLACES.items():
        there = [sweep for sweep in sweeps if sweep.networked == (place == "network")]
        print_row(label, there, columns)
        print_row(f"{label}, Inductor's operations", [s for s in there if by_inductor[s] is not None], columns)
    for name in sorted({sweep.operation.name for sweep in sweeps}):
        print_row(name, [sweep for sweep in sweeps if sweep.operation.name == name], columns)
    for site in sorted({sweep.site for sweep in sweeps}):
        print_row(site, [sweep for sweep in sweeps if sweep.site == site], columns)


def plot(sweeps, left_out):
    """Draw predicted against measured times in docs/collectives.png."""
    import matplotlib.pyplot as plt

    figure, panels = plt.subplots(1, 2, figsize=(9, 4.4), sharex=True, sharey=True, layout="constrained")
    for panel, (place, title) in zip(panels, PLACES.items()):
        shown = [s for s in sweeps if s.networked == (place == "network") and inductor(s) is not None]
        measured = measured_times(shown)
        ours = np.concatenate([left_out[sweep.site].predict(sweep)[0] for sweep in shown])
        panel.loglog(measured, np.concatenate([inductor(s) for s in shown]), ".", ms=3, c="#c4c4c4", label="Inductor")
        panel.loglog(measured, ours, ".", ms=3, c="#1f66b3", label="gputopo, site left out")
        panel.axline((10, 10), (100, 100), c="black", lw=0.6)
        panel.set(title=title, xlabel="measured (us)")
    panels[0].set(ylabel="predicted (us)")
    panels[0].legend(markerscale=3)
    figure.savefig(Path(__file__).parents[1] / "docs/collectives.png", dpi=90)


def main():
    """Fit, compare, and then store and plot as the options ask."""
    sweeps = healthy_sweeps()
    local = fit_local(sweeps)
    fitted = fit_network(sweeps, local)
    network_factors = fitted.network_factors | {PLAIN_TCP: fit_sockets(fitted)}
    left_out = fits_without_each_site(sweeps, local)
    ranges = {}
    for kind in sorted({range_kind(sweep.profile) for sweep in sweeps}):
        print(f"Ranges, {kind}:")
        ranges[kind] = ranges_of([sweep for sweep in sweeps if range_kind(sweep.profile) == kind], fitted, left_out)
    print_table(sweeps, fitted, left_out)

    if "--write" in sys.argv:
        store("collectives", "local", shared=fitted.local, factors=fitted.local_factors, ranges=ranges["local"])
        store("collectives", "pcie", ranges=ranges["pcie"])
        store("collectives", "network", shared=fitted.network, factors=network_factors, ranges=ranges["network"])
    if "--plot" in sys.argv:
        plot(sweeps, left_out)


if __name__ == "__main__":
    main()
