"""PaddlePaddle's auto-parallel cluster file, and a `Cluster` made from it.

Paddle does no routing, gives an unlisted pair 24 GB/s, and takes a bandwidth of 0 for a free transfer.
So every ordered pair is listed, and an unknown figure is an error.
"""

import itertools
import json
import tempfile
from collections.abc import Iterator
from typing import Any

from topology.cost.limits import limits_of
from topology.model.document import Topology, require_complete
from topology.model.errors import TopologyError, warn
from topology.model.files import FilePath, write_file
from topology.model.ranks import Rank
from topology.model.remedies import missing_figure
from topology.routing.paths import Path, Paths, Place, locate, require_bandwidth, warn_of_hidden_links
from topology.routing.route_kinds import over_gpu_links

_PORT = 6170  # Paddle's usual first port; only its legacy launcher reads it
_LARGE_FROM_GPUS = 512  # where Paddle takes several seconds to load the file
_BYTES_PER_LINK = 125  # of the file, roughly
_LEAST_LATENCY_US = 0.1  # stands for a latency of 0, as between two partitions of one GPU

# Paddle's link types, by our kind of route. Its loader refuses any other. The type changes no cost, and our own
# kind is kept under "kind".
_TYPES = {"X": "LOC", "PIX": "PIX", "PXB": "PIB", "PHB": "PHB", "NODE": "PHB", "NET": "NET"}
_GPU_LINK_TYPE = "NVL"  # its only name for any vendor's links between GPUs
_OTHER_TYPE = "SYS"


def chunks(t: Topology) -> Iterator[str]:
    """Paddle's cluster file in pieces of one device's links, since its size grows with the square of the GPUs."""
    if not t.ranks:
        raise TopologyError("there is no GPU to describe to Paddle")
    if len(t.ranks) > _LARGE_FROM_GPUS:
        megabytes = len(t.ranks) ** 2 * _BYTES_PER_LINK / 1e6
        warn(f"Paddle's format lists every pair: for {len(t.ranks):,} GPUs, expect about {megabytes:,.0f} MB")

    places = [locate(t, rank.index) for rank in t.ranks]
    devices = [_device(rank, place) for rank, place in zip(t.ranks, places)]
    ranks_by_host: dict[str, list[Rank]] = {}
    for rank in t.ranks:
        ranks_by_host.setdefault(rank.host, []).append(rank)

    yield f'{{"alpha_latency": {json.dumps(_alpha_latency(t, places))},\n"machines": ['
    separator = ""
    for name, ranks in ranks_by_host.items():
        host = t.host(name)
        machine = {"hostname": name, "addr": host.address or name, "port": _PORT}
        still_open = json.dumps(machine).removesuffix("}")
        yield f'{separator}\n{still_open},\n "devices": [\n  '
        yield ",\n  ".join(json.dumps(devices[rank.index]) for rank in ranks)
        yield '],\n "links": ['
        yield from _machine_links(t, ranks, places)
        yield "]}"
        warn_of_hidden_links(host.layout, (rank.gpu for rank in ranks))
        separator = ","
    yield "]}\n"


def _device(rank: Rank, place: Place) -> dict[str, Any]:
    """One entry of a machine's "devices", with its memory in GiB."""
    gpu = place.host.layout.gpu_by_id[rank.gpu]
    found = limits_of(gpu, rank.partition, str(place))
    if found.memory_bytes is None:
        raise missing_figure(f"the memory of {place}", ["gpu"])
    return {
        "global_id": rank.index,
        "local_id": int(rank.gpu.removeprefix("gpu")),
        "type": "GPU",
        "model": gpu.model or gpu.product or gpu.arch,
        "memory": round(found.memory_bytes / 2**30, 2),
        "dp_gflops": round(1000 * found.tflops("fp64", tensor_cores=False), 1),
        "sp_gflops": round(1000 * found.tflops("fp32", tensor_cores=False), 1),
        "hp_gflops": round(1000 * found.best_tflops("fp16"), 1),
    }


def _machine_links(t: Topology, ranks: list[Rank], places: list[Place]) -> Iterator[str]:
    """The entries of one machine's "links": from each of its ranks to every other rank of the cluster."""
    if len(places) == 1:
        return
    separator = ""
    for rank in ranks:
        links = [_link(t, rank.index, target, places) for target in range(len(places)) if target != rank.index]
        yield separator + ",".join(links)
        separator = ","


def _link(t: Topology, source: int, target: int, places: list[Place]) -> str:
    """One entry of "links". It is formatted by hand, because a file can have millions."""
    path = _best_path(t, places[source], places[target])
    # A way may have been timed though no evidence shows it.
    kind = path.kind or ("PCIE" if places[source].host is places[target].host else "NET")
    gbyte_s = path.measured_gbyte_s or require_bandwidth(path, places[source], places[target])
    latency_ms = (
        path.measured_latency_us or path.latency_us or _LEAST_LATENCY_US
    ) / 1000  # the unit that Paddle documents
    link_type = _GPU_LINK_TYPE if over_gpu_links(kind) else _TYPES.get(kind, _OTHER_TYPE)
    # Paddle sums `hop` over all pairs of a group, so any value but 0 makes the latency grow with the group's square.
    return (
        f'\n  {{"source_global_id":{source},"target_global_id":{target},"type":"{link_type}",'
        f'"bandwidth":{gbyte_s:g},"latency":{latency_ms:g},"hop":0,"kind":"{kind}"}}'
    )


def _best_path(t: Topology, a: Place, b: Place) -> Path:
    """The direct path or, where that leaves the GPUs' own links, one that other GPUs relay if it is no slower."""
    paths = t.derive(Paths)
    direct = paths.between(a, b)
    if a.host is not b.host or over_gpu_links(direct.kind) or direct.measured_gbyte_s:
        return direct
    relayed = paths.between(a, b, relay=True)
    is_no_slower = (relayed.bandwidth_gbyte_s or 0) >= (direct.bandwidth_gbyte_s or 0)
    if over_gpu_links(relayed.kind) and is_no_slower:
        return relayed
    return direct


def _alpha_latency(t: Topology, places: list[Place]) -> dict[str, Any]:
    """The link types by which Paddle picks a collective's latencies, inside a machine and between machines."""
    intra = _GPU_LINK_TYPE
    for a, b in itertools.pairwise(places):
        if a.host is b.host and not over_gpu_links(_best_path(t, a, b).kind):
            intra = "PHB"
            break
    return {"intra": {"ring": intra, "tree": intra}, "inter": {"ring": "NET", "tree": "NET"}}


def write(t: Topology, path: FilePath, *, allow_incomplete: bool = False) -> None:
    """Write the cluster file that Paddle's `Cluster.build_from_file` reads. This does not need Paddle.

    The file has a device for each rank, and a link for each ordered pair of ranks. Memory is in GiB, compute rates
    in GFLOPS, bandwidths in 10^9 bytes a second in one direction, and latencies in milliseconds.
    Where the document has measurements, they take the place of the labels' bandwidths and latencies.

    Args:
        t: The cluster.
        path: The file to write.
        allow_incomplete: Export a document even if it records problems, such as ranks that never reported.

    Raises:
        TopologyError: No GPU is in use, the document is incomplete, or the file cannot be written.
        MissingFigureError: A GPU's memory or rates, or the bandwidth of a pair, is unknown.

    Example:
        >>> import json, pathlib, tempfile
        >>> import topology
        >>> from topology.export import paddle
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     file = pathlib.Path(folder, "cluster.json")
        ...     paddle.write(topology.synthesize("H100-SXM"), file)
        ...     link = json.loads(file.read_text())["machines"][0]["links"][0]
        >>> link["type"], link["bandwidth"]
        ('NVL', 450)
    """
    if not allow_incomplete:
        require_complete(t, "; pass allow_incomplete=True to export it anyway")
    write_file(path, chunks(t))


def to_cluster(t: Topology, *, allow_incomplete: bool = False) -> Any:
    """Make a Paddle `Cluster` that is ready for its cost models and tuners.

    It is what `write`'s file loads as, plus the fields that Paddle's tuners need and its file loader leaves unset.

    Args:
        t: The cluster.
        allow_incomplete: Export a document even if it records problems, such as ranks that never reported.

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
    try:
        from paddle.distributed.auto_parallel.static.cluster import Cluster
    except ImportError as error:
        raise TopologyError(f"this needs PaddlePaddle, which the `paddle` extra installs: {error}") from None
    cluster = Cluster()
    with tempfile.TemporaryDirectory() as folder:
        file = f"{folder}/cluster.json"
        write(t, file, allow_incomplete=allow_incomplete)
        cluster.build_from_file(file)

    first_rank = t.ranks[0]
    gpu = t.host(first_rank.host).layout.gpu_by_id[first_rank.gpu]
    model = gpu.product or gpu.model or ""
    cluster._gpu_model = model.partition("-")[0]  # Paddle's own are "V100", "A100"
    cluster._num_devices_per_machine = min(len(machine.devices) for machine in cluster.machines.values())
    return cluster
