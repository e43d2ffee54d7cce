"""The file that Paddle's `Cluster.build_from_file` reads, and the configuration that leads Paddle to it."""

import json
import os
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from topology.export.hosts import ranks_by_host
from topology.export.paddle.entries import Entries, PairLink, machine_identity
from topology.model.document import Topology, require_complete
from topology.model.errors import TopologyError, warn
from topology.model.files import FilePath, is_stream, write_file
from topology.routing.paths import warn_of_hidden_links

_LARGE_FROM_GPUS = 512  # where Paddle takes several seconds to load the file
_BYTES_PER_LINK = 125  # of the file, roughly


def chunks(t: Topology, effective: bool = False) -> Iterator[str]:
    """Paddle's cluster file in pieces of one device's links, since its size grows with the square of the GPUs."""
    return _file(t, {}, effective)


def config_chunks(t: Topology, path: FilePath | None = None, effective: bool = False) -> Iterator[str]:
    """The file for `PADDLE_AUTO_PARALLEL_CONFIG`, which is to be saved at `path`.

    That file must name a cluster file. Both of Paddle's readers ignore the keys that they do not know, so this one
    is the cluster file too, and names itself.
    """
    if path is None or is_stream(path):
        raise TopologyError("paddle-config holds its own path, so it needs a file: give --out, or path= in Python")
    return _file(t, {"cluster": {"path": os.path.abspath(path)}}, effective)


def _file(t: Topology, first_keys: dict[str, Any], effective: bool) -> Iterator[str]:
    hosts = ranks_by_host(t, "Paddle")
    if len(t.ranks) > _LARGE_FROM_GPUS:
        megabytes = len(t.ranks) ** 2 * _BYTES_PER_LINK / 1e6
        warn(f"Paddle's format lists every pair: for {len(t.ranks):,} GPUs, expect about {megabytes:,.0f} MB")
    entries = Entries(t, effective=effective)
    devices = [entries.device(rank.index) for rank in t.ranks]

    yield f'{_left_open(first_keys | {"alpha_latency": entries.alpha_latency()})},\n"machines": ['
    separator = ""
    for name, ranks in hosts.items():
        host = t.host(name)
        yield f'{separator}\n{_left_open(machine_identity(host))},\n "devices": [\n  '
        yield ",\n  ".join(json.dumps(devices[rank]) for rank in ranks)
        yield '],\n "links": ['
        yield from _machine_links(entries, ranks, len(t.ranks))
        yield "]}"
        warn_of_hidden_links(host.layout, (t.ranks[rank].gpu for rank in ranks))
        separator = ","
    yield "]}\n"


def _left_open(members: dict[str, Any]) -> str:
    """A JSON object to which more members will be added."""
    return json.dumps(members).removesuffix("}")


def _machine_links(entries: Entries, ranks: list[int], all_ranks: int) -> Iterator[str]:
    """The entries of one machine's "links": from each of its ranks to every other rank of the cluster."""
    if all_ranks == 1:
        return
    separator = ""
    for source in ranks:
        links = [_link(entries, source, target) for target in range(all_ranks) if target != source]
        yield separator + ",".join(links)
        separator = ","


def _link(entries: Entries, source: int, target: int) -> str:
    """One entry of "links". It is formatted by hand, because a file can have millions."""
    return f'\n  {{"source_global_id":{source},"target_global_id":{target},{_figures(entries.link(source, target))}}}'


@lru_cache(maxsize=1024)
def _figures(link: PairLink) -> str:
    # Paddle sums `hop` over all pairs of a group, so any value but 0 makes the latency grow with the group's square.
    return (
        f'"type":"{link.type}","bandwidth":{link.gbyte_s:g},"latency":{link.latency_ms:g},"hop":0,"kind":"{link.kind}"'
    )


def write(t: Topology, path: FilePath, *, allow_incomplete: bool = False, effective: bool = False) -> None:
    """Write the cluster file that Paddle's `Cluster.build_from_file` reads. This does not need Paddle.

    The file has a device for each rank, and a link for each ordered pair of ranks. Memory is in GiB, compute rates
    in GFLOPS, bandwidths in 10^9 bytes a second in one direction, and latencies in milliseconds.
    Where the document has measurements, they take the place of the labels' bandwidths and latencies.

    Args:
        t: The cluster.
        path: The file to write.
        allow_incomplete: Export a document even if it records problems, such as ranks that never reported.
        effective: In place of each pair's own rate, write rates and latencies with which Paddle's formulas give our
            all-reduce times for groups of whole hosts. A group with few ranks of each host then looks too fast.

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
    write_file(path, chunks(t, effective))
