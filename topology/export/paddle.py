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

_PORT = 6170  # Paddle's usual first port; only its legacy launcher reads it
_LARGE_FROM_GPUS = 512  # where Paddle takes several seconds to load the file
_BYTES_PER_LINK = 125
# Paddle's loader refuses any other type. The type changes no cost, and ours is kept under "kind".
_TYPES = {
    "NV": "NVL",
    "XGMI": "NVL",
    "X": "LOC",
    "PIX": "PIX",
    "PXB": "PIB",
    "PHB": "PHB",
    "NODE": "PHB",
    "NET": "NET",
}


def chunks(t: Topology) -> Iterator[str]:
    """The file, a device's links at a time: its size grows with the square of the GPUs."""
    if not t.ranks:
        raise TopologyError("there is no GPU to describe to Paddle")
    if len(t.ranks) > _LARGE_FROM_GPUS:
        megabytes = len(t.ranks) ** 2 * _BYTES_PER_LINK / 1e6
        warn(f"Paddle's format lists every pair: for {len(t.ranks):,} GPUs, expect about {megabytes:,.0f} MB")
    places = [locate(t, rank.index) for rank in t.ranks]
    by_host: dict[str, list[Rank]] = {}
    for rank in t.ranks:
        by_host.setdefault(rank.host, []).append(rank)
    devices = [_device(rank, place) for rank, place in zip(t.ranks, places)]
    yield f'{{"alpha_latency": {json.dumps(_alpha_latency(t, places))},\n"machines": ['
    for position, (name, ranks) in enumerate(by_host.items()):
        machine = {"hostname": name, "addr": t.host(name).address or name, "port": _PORT}
        yield f'{"," if position else ""}\n{json.dumps(machine)[:-1]},\n "devices": [\n  '
        yield ",\n  ".join(json.dumps(devices[rank.index]) for rank in ranks)
        yield '],\n "links": ['
        for count, rank in enumerate(ranks if places[1:] else ()):
            yield "," * bool(count) + ",".join(_links(t, rank.index, places))
        yield "]}"
        warn_of_hidden_links(t.host(name).layout, (rank.gpu for rank in ranks))
    yield "]}\n"


def _device(rank: Rank, place: Place) -> dict[str, Any]:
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


def _best_path(t: Topology, a: Place, b: Place) -> Path:
    paths = t.derive(Paths)
    direct = paths.between(a, b)
    if a.host is b.host and not _is_nvlink(direct):
        relayed = paths.between(a, b, relay=True)
        if _is_nvlink(relayed) and (relayed.bandwidth_gbyte_s or 0) >= (direct.bandwidth_gbyte_s or 0):
            return relayed
    return direct


def _is_nvlink(found: Path) -> bool:
    return (found.kind or "").startswith(("NV", "XGMI"))


def _links(t: Topology, source: int, places: list[Place]) -> Iterator[str]:
    for target, place in enumerate(places):
        if target != source:
            found = _best_path(t, places[source], place)
            rate = require_bandwidth(found, places[source], place)
            kind = _TYPES.get((found.kind or "").rstrip("0123456789"), "SYS")
            # Paddle documents the latency in milliseconds. It sums `hop` over all pairs of a group, so any
            # value but 0 makes the latency grow with the square of the group.
            yield (
                f'\n  {{"source_global_id":{source},"target_global_id":{target},"type":"{kind}",'
                f'"bandwidth":{rate:g},"latency":{(found.latency_us or 0.1) / 1000:g},"hop":0,"kind":"{found.kind}"}}'
            )


def _alpha_latency(t: Topology, places: list[Place]) -> dict[str, Any]:
    neighbours = [(a, b) for a, b in itertools.pairwise(places) if a.host is b.host]
    inside = "NVL" if all(_is_nvlink(_best_path(t, a, b)) for a, b in neighbours) else "PHB"
    algorithms = ("ring", "tree")
    return {"intra": dict.fromkeys(algorithms, inside), "inter": dict.fromkeys(algorithms, "NET")}


def write(t: Topology, path: FilePath, *, allow_incomplete: bool = False) -> None:
    """Write what Paddle's `Cluster.build_from_file` reads."""
    if not allow_incomplete:
        require_complete(t, "; pass allow_incomplete=True to export it anyway")
    write_file(path, chunks(t))


def to_cluster(t: Topology, *, allow_incomplete: bool = False) -> Any:
    """A ready `Cluster`, with the fields that Paddle's tuners need and its file loader leaves unset."""
    try:
        from paddle.distributed.auto_parallel.static.cluster import Cluster
    except ImportError as error:
        raise TopologyError(f"this needs PaddlePaddle, which the `paddle` extra installs: {error}") from None
    cluster = Cluster()
    with tempfile.TemporaryDirectory() as folder:
        write(t, f"{folder}/cluster.json", allow_incomplete=allow_incomplete)
        cluster.build_from_file(f"{folder}/cluster.json")
    first = t.host(t.ranks[0].host).layout.gpu_by_id[t.ranks[0].gpu]
    cluster._num_devices_per_machine = min(len(machine.devices) for machine in cluster.machines.values())
    cluster._gpu_model = (first.product or first.model or "").partition("-")[0]  # Paddle's own are "V100", "A100"
    return cluster
