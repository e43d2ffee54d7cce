"""The published times of collectives in ../shared/measured/, each sweep with a synthetic cluster like its own."""

import re
from collections import defaultdict

import numpy as np

import topology
from benchmarks.fitting import MEASURED, rows
from topology.cost.collectives.algorithms import curves
from topology.cost.collectives.groups import profiles_of
from topology.cost.collectives.operations import OPERATIONS, op_by_program
from topology.sources.nccl_tests import read_sweeps

TABLES = (
    "collectives.csv",
    "more/collectives.csv",
    "more/collectives_fitted_systems.csv",
    "more/collectives_reduce.csv",
)
# What tells apart the deployments of one type of machine by one operator. They are left out of a fit together.
TWIN_SUFFIX = re.compile(r"-(b|batch|racks|k8s|vm|hdr|2sockets|pair|2pairs)$")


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
        self.site = TWIN_SUFFIX.sub("", self.system)
        self.operation = OPERATIONS[first["op"]]
        self.cluster = cluster_of(first)
        self.ranks = ranks_of(first)
        (self.profile,) = profiles_of(self.cluster, [self.ranks])
        self.networked = self.profile.islands > 1
        in_order = sorted(data, key=lambda row: float(row["size_bytes"]))
        self.sizes = np.array([float(row["size_bytes"]) for row in in_order])
        self.times = np.array([float(row["time_us"]) for row in in_order])

    def predict(self, local, network):
        """Our model's times with these parameters, and the share of each that the bytes do not account for."""
        best_us = np.full(len(self.sizes), np.inf)
        best_transfer_us = best_us
        for curve in curves(self.profile, self.operation, local, network):
            # `Curve.time_us`, for all sizes at once.
            transfer_us = self.sizes * curve.us_per_byte
            time_us = curve.latency_us + transfer_us + curve.ramp * np.sqrt(curve.latency_us * transfer_us)
            best_transfer_us = np.where(time_us < best_us, transfer_us, best_transfer_us)
            best_us = np.minimum(time_us, best_us)
        return best_us, 1 - best_transfer_us / best_us


def sweeps_of(data):
    """Rows of a table, as sweeps."""
    by_sweep = defaultdict(list)
    for row in data:
        by_sweep[row["system"], row["hosts"], row["ranks_per_host"], row["op"]].append(row)
    return [Sweep(found) for found in by_sweep.values()]


def healthy_sweeps():
    """The sweeps of all tables of healthy runs."""
    return sweeps_of(row for table in TABLES for row in rows(table))


def plain_tcp_sweeps():
    """Two runs in which NCCL lacked its network plugin, and used sockets. No other published run is of plain TCP."""
    alps = [row for row in rows("more/collectives_sick.csv") if row["system"] == "gh200-alps-no-plugin"]
    like_polaris = next(row for row in rows("collectives.csv") if row["system"] == "a100-polaris")
    (log,) = read_sweeps(MEASURED / "logs/a100-polaris-tcp_2x4_all_reduce.txt", op_by_program())
    polaris = []
    for size_bytes, time_us in log.rows:
        polaris.append(like_polaris | {"system": "a100-polaris-tcp", "size_bytes": size_bytes, "time_us": time_us})
    sweeps = sweeps_of(row | {"network": "tcp"} for row in alps + polaris)
    for sweep in sweeps:
        sweep.profile = sweep.profile._replace(offloads_tcp=False)
    return sweeps


def measured_times(sweeps):
    """The published times of several sweeps, end to end."""
    return np.concatenate([sweep.times for sweep in sweeps])
