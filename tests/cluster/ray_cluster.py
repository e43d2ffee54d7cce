"""A program that starts Ray nodes on loopback, and saves what `gather_ray` says of them in the current folder.

Its argument is JSON: the variables of each node's made-up machine.
"""

import doctest
import json
import os
import signal
import socket
import sys
import tempfile
from pathlib import Path
from unittest import mock

import ray
from ray._private.node import Node
from ray.cluster_utils import Cluster

import topology
from topology.cluster.gather import over_ray

assert [name for _, name in socket.if_nameindex() if name == "lo" or name.startswith(("eth", "en", "wl"))] == ["lo"]
# Even with the dashboard and usage statistics off, the dashboard's process asks the clouds' metadata addresses.
Node.start_api_server = lambda *_, **__: None


def add_node(cluster, name, **options):
    with mock.patch.dict(os.environ, machines[name]):
        return cluster.add_node(node_ip_address="127.0.0.1", num_cpus=0, include_log_monitor=False, **options)


machines = json.loads(sys.argv[1])
with tempfile.TemporaryDirectory() as folder:  # short, as the paths of Ray's sockets must be
    os.environ["RAY_TMPDIR"] = folder
    cluster = Cluster()
    try:
        add_node(cluster, "node1", include_dashboard=False, no_monitor=True)
        add_node(cluster, "node2", num_gpus=8)
        ray.init(cluster.address, _node_ip_address="127.0.0.1", log_to_driver=False)

        @ray.remote(num_gpus=8, num_cpus=0)
        class Trainer:
            def start(self):
                pass

        trainer = Trainer.remote()  # all of node2 is in use
        ray.get(trainer.start.remote())
        assert doctest.testmod(over_ray) == (0, 5)
        page = {}
        exec(Path("page.py").read_text(), page)
        topology.save(page["t"], "sound.json")

        add_node(cluster, "bare")
        (frozen,) = add_node(cluster, "frozen").all_processes["raylet"]
        frozen.process.send_signal(signal.SIGSTOP)
        try:
            topology.save(topology.gather_ray(timeout_s=15), "faulty.json")
        finally:
            frozen.process.send_signal(signal.SIGCONT)
    finally:
        ray.shutdown()
        cluster.shutdown()
