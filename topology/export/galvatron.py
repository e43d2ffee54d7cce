"""Galvatron's hardware files, which its own profiler would fill by running nccl-tests on the whole cluster.

The groups, sizes and units are that profiler's. One thing differs: it times a group alone, and here all the groups
of an axis run at once, as they do in training.
"""

import json
import os
from collections.abc import Iterator, Sequence
from statistics import mean
from typing import Any

from topology.cost.collectives import collective_cost, collective_time_us
from topology.export.hosts import ranks_by_host
from topology.model.document import Topology, require_complete
from topology.model.errors import TopologyError, warn
from topology.model.files import FilePath, write_file

__all__ = ["write"]

_MIB = 1 << 20
_BANDWIDTH_SIZES_MIB = (16, 32, 64, 128, 256, 512)  # its profiler takes the mean bus bandwidth over these
_TIMED_SIZES_MIB = tuple(1 << power for power in range(11))
_OVERLAP_FILE = "overlap_coefficient.json"
# How much computing and communicating slow each other down. No topology shows it, yet the search needs the file.
_SAMPLE_OVERLAP = {"overlap_coe": 1.13, "note": "not measured: it is that of the sample in Galvatron 2.4.0"}


def _tables(t: Topology) -> dict[str, Any]:
    """The three files that follow from the cluster, by their names."""
    hosts, per_host = _shape(t)
    world = hosts * per_host
    all_reduce, p2p, times_ms = {}, {}, {}
    for size in (1 << power for power in range(1, world.bit_length())):
        adjacent = [range(first, first + size) for first in range(0, world, size)]
        strided = [range(first, world, world // size) for first in range(world // size)]
        all_reduce[f"allreduce_size_{size}_consec_1"] = _bus_gbyte_s(t, "all_reduce", adjacent)
        if size < world:
            all_reduce[f"allreduce_size_{size}_consec_0"] = _bus_gbyte_s(t, "all_reduce", strided)
        p2p[f"pp_size_{size}"] = _bus_gbyte_s(t, "sendrecv", strided)
        for their_name, op in (("allreduce", "all_reduce"), ("all2all", "all_to_all")):
            for mib in _TIMED_SIZES_MIB:
                time_us = collective_time_us(t, op, mib * _MIB, groups=adjacent)
                times_ms[f"{their_name}_size_{size}_{mib}MB_time"] = _rounded(time_us / 1000)
    tag = f"{hosts}nodes_{per_host}gpus_per_node"
    return {
        f"allreduce_bandwidth_{tag}.json": all_reduce,
        f"p2p_bandwidth_{tag}.json": p2p,
        f"sp_time_{tag}.json": times_ms,
    }


def _shape(t: Topology) -> tuple[int, int]:
    """The number of hosts, and of ranks on each. A cluster that Galvatron cannot plan for is refused."""
    hosts = list(ranks_by_host(t, "Galvatron").values())
    counts = sorted({len(ranks) for ranks in hosts})
    if len(counts) > 1:
        raise TopologyError(
            f"Galvatron needs as many GPUs on every host, but these have from {counts[0]} to {counts[-1]}; "
            "`select` can leave hosts out"
        )
    world = len(t.ranks)
    if world < 2 or world & (world - 1):
        raise TopologyError(f"Galvatron plans for 2, 4, 8, 16 ... GPUs, not for {world}; `select` can leave hosts out")
    if any(ranks[-1] - ranks[0] >= len(ranks) for ranks in hosts):
        raise TopologyError("Galvatron takes a host's ranks to be consecutive, but this job's alternate between hosts")
    return len(hosts), counts[0]


def _bus_gbyte_s(t: Topology, op: str, groups: Sequence[range]) -> float:
    costs = [collective_cost(t, op, mib * _MIB, groups=groups) for mib in _BANDWIDTH_SIZES_MIB]
    return _rounded(mean(cost.bus_gbyte_s for cost in costs))


def _rounded(figure: float) -> float:
    return float(f"{figure:.5g}")


def _sample_overlap() -> dict[str, Any]:
    warn(f"{_OVERLAP_FILE} holds Galvatron's sample value; its overlap profiler can measure yours on one host")
    return {_OVERLAP_FILE: _SAMPLE_OVERLAP}


def chunks(t: Topology) -> Iterator[str]:
    """All four files as one JSON object, by their names."""
    yield json.dumps(_tables(t) | _sample_overlap(), indent=4) + "\n"


def write(t: Topology, folder: FilePath, *, allow_incomplete: bool = False) -> None:
    """Write the four hardware files that Galvatron's search reads. This does not need Galvatron.

    They hold bus bandwidths in GB/s and times in milliseconds, from the cost model and so from any measurements.
    The overlap coefficient cannot be worked out: a file of it that the folder has already is kept, and otherwise
    Galvatron's sample value is written, with a warning.

    Args:
        t: The cluster.
        folder: Where to write them. It is made if need be.
        allow_incomplete: Export a document even if it records problems, such as ranks that never reported.

    Raises:
        TopologyError: The number of GPUs is not a power of two, hosts have different numbers of them, the document
            is incomplete, or a file cannot be written.
        MissingFigureError: The rate of a link is unknown.

    Example:
        >>> import os, tempfile
        >>> import topology
        >>> from topology.export import galvatron
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     galvatron.write(topology.synthesize("A100-SXM-80GB", hosts=2), folder)
        ...     print(min(os.listdir(folder)))
        allreduce_bandwidth_2nodes_8gpus_per_node.json
    """
    if not allow_incomplete:
        require_complete(t, "; --allow-incomplete, or allow_incomplete=True, exports it anyway")
    files = _tables(t)
    try:
        os.makedirs(folder, exist_ok=True)
    except OSError as error:
        raise TopologyError(f"cannot make the folder {folder} for Galvatron's files: {error.strerror}") from None
    if not os.path.exists(os.path.join(folder, _OVERLAP_FILE)):
        files |= _sample_overlap()
    for name, content in files.items():
        write_file(os.path.join(folder, name), [json.dumps(content, indent=4), "\n"])
