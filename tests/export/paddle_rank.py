"""A rank that installs gputopo in Paddle, and prints what Paddle then takes the cluster for, as JSON.

Its arguments are the way to ask Paddle and, optionally, a document to install.
"""

import json
import sys

import paddle
from paddle.distributed.auto_parallel.static import cluster as module
from paddle.distributed.auto_parallel.static.cluster import get_default_cluster as imported_before
from paddle.distributed.fleet import auto

import topology
from topology.export.paddle import install


def of_engine():
    paddle.enable_static()
    return auto.Engine(paddle.nn.Linear(4, 4))._cluster


install(topology.load(sys.argv[2]) if len(sys.argv) > 2 else None)
ways = {
    "default": lambda: module.get_default_cluster(),
    "auto": lambda: imported_before(None, True),
    "engine": of_engine,
}
cluster = ways[sys.argv[1]]()
ranks = cluster.get_num_machines() * cluster.get_num_devices_per_machine()
found = {
    "gbyte_s": [round(1e-3 / cluster.get_beta(0, peer)) for peer in range(1, ranks)],
    "hosts": [cluster.get_device(rank).machine.hostname for rank in range(ranks)],
    "hp_gflops": cluster.get_device(0).hp_gflops,
}
print("cluster:", json.dumps(found))
