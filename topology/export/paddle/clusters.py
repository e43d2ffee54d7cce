"""A document as Paddle's `Cluster` object."""

import json
from importlib import import_module
from types import ModuleType
from typing import Any

from topology.export.paddle.cluster_file import chunks
from topology.model.document import Topology, require_complete
from topology.model.errors import TopologyError

CLUSTER_MODULE = "paddle.distributed.auto_parallel.static.cluster"


def cluster_module() -> ModuleType:
    """Paddle's module of that name, or an error that says how to get it."""
    try:
        return import_module(CLUSTER_MODULE)
    except ImportError as error:
        raise TopologyError(f"this needs PaddlePaddle, which the `paddle` extra installs: {error}") from None


def load_into(cluster: Any, t: Topology, effective: bool) -> None:
    """Give a `Cluster` the machines of a document, and the fields that its tuners need and its loader leaves unset."""
    cluster._build_from_dict(json.loads("".join(chunks(t, effective))))
    gpu = t.gpu(0)
    cluster._gpu_model = (gpu.product or gpu.model or "").partition("-")[0]  # Paddle's own are "V100", "A100"
    count_devices(cluster)


def count_devices(cluster: Any) -> None:
    """Tell a `Cluster` that was loaded from a file how many devices a machine has. Its tuners crash without that."""
    cluster._num_devices_per_machine = min(len(machine.accelerators) for machine in cluster.machines.values())


def to_cluster(t: Topology, *, allow_incomplete: bool = False, effective: bool = False) -> Any:
    """Make a Paddle `Cluster` that is ready for its cost models and tuners.

    It is what `write`'s file loads as, plus the fields that Paddle's tuners need and its file loader leaves unset.

    Args:
        t: The cluster.
        allow_incomplete: Export a document even if it records problems, such as ranks that never reported.
        effective: Give it effective rates and latencies, as `write` describes them.

    Returns:
        A `paddle.distributed.auto_parallel.static.cluster.Cluster`, whose device ids are the ranks.

    Raises:
        TopologyError: PaddlePaddle is not installed, no GPU is in use, or the document is incomplete.
        MissingFigureError: A GPU's memory or rates, or the bandwidth of a pair, is unknown.

    Example:
        >>> import topology
        >>> from topology.export.paddle import to_cluster
        >>> cluster = to_cluster(topology.synthesize("H100-SXM", hosts=2))
        >>> cluster.get_num_machines(), cluster.get_num_devices_per_machine()
        (2, 8)
    """
    cluster = cluster_module().Cluster()
    if not allow_incomplete:
        require_complete(t, "; pass allow_incomplete=True to export it anyway")
    load_into(cluster, t, effective)
    return cluster
