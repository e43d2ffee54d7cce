"""One host as Paddle's own detector describes it, which is what its private `Cluster._build_from_topo` reads."""

import json
import re
from collections.abc import Iterator
from itertools import permutations
from typing import Any

from topology.export.hosts import ranks_by_host
from topology.export.paddle.entries import Entries, machine_identity
from topology.model.document import Topology
from topology.model.errors import TopologyError, warn
from topology.model.names import name_some
from topology.routing.paths import warn_of_hidden_links

# Paddle puts "device_type_full" in the path of a URL, and then splits that at each slash. An MI250's name has one.
_UNFIT_FOR_A_URL = re.compile(r"[^A-Za-z0-9 ._()+-]")


def machine_of(
    t: Topology, host: str | None = None, first_id: int | None = None, effective: bool = False
) -> dict[str, Any]:
    """The detector's dict for the named host, or the only one.

    Its devices are numbered by their ranks, or else on from `first_id`.
    """
    hosts = ranks_by_host(t, "Paddle")
    if host is None and len(hosts) > 1:
        raise TopologyError(f"Paddle's machine is one host; choose among {name_some(list(hosts))} with --host or host=")
    chosen = t.host(next(iter(hosts)) if host is None else host)
    if chosen.name not in hosts:
        raise TopologyError(f"{chosen.name} has no GPU to describe to Paddle")
    ranks = hosts[chosen.name]
    ids = {rank: rank if first_id is None else first_id + position for position, rank in enumerate(ranks)}

    entries = Entries(t, effective=effective)
    devices = [entries.device(rank) | {"global_id": ids[rank]} for rank in ranks]
    links: list[dict[str, Any]] = []
    for source, target in permutations(ranks, 2):
        link = entries.link(source, target)
        # There is no "hop", since this loader drops any link that has one.
        ends = {"source_global_id": ids[source], "target_global_id": ids[target]}
        links.append(ends | {"type": link.type, "latency": link.latency_ms, "bandwidth": link.gbyte_s})
    warn_of_hidden_links(chosen.layout, (t.ranks[rank].gpu for rank in ranks))
    if any(link["bandwidth"] < 1 for link in links):
        warn(
            f"{chosen.name} has a link below 1 GB/s, which Paddle's own loader of machines cuts to 0 and takes as free"
        )

    return {
        **machine_identity(chosen),
        **_host_figures(t, ranks),
        "device_type": devices[0]["type"],
        "device_type_full": _UNFIT_FOR_A_URL.sub("_", f"{devices[0]['type']}-{devices[0]['model']}"),
        "devices": devices,
        "links": links,
    }


def _host_figures(t: Topology, ranks: list[int]) -> dict[str, float]:
    """The CPUs' GFLOPS, the RAM in GB, and the GB/s and milliseconds of the worst of the GPUs' PCIe links."""
    host = t.host(t.ranks[ranks[0]].host)
    slots = [host.layout.slot(t.ranks[rank].gpu) for rank in ranks]
    known_slots = [slot for slot in slots if slot] if all(slots) else []
    figures = {
        "sp_gflops": host.cpu.fp32_gflops,
        "dp_gflops": host.cpu.fp64_gflops,
        "memory": round((host.memory_bytes or 0) / 1e9, 2),
        "bandwidth": min((slot.bandwidth_gbyte_s or 0 for slot in known_slots), default=0),
        "latency": max((slot.latency_us or 0 for slot in known_slots), default=0) / 1000,
    }
    if unknown := [key for key, figure in figures.items() if not figure]:
        # Paddle's loader fails on a null.
        warn(f"{host.name}: 0 stands for the machine's unknown {', '.join(unknown)}, which no cost of Paddle's reads")
    return {key: figure or 0 for key, figure in figures.items()}


def chunks(t: Topology, host: str | None = None, effective: bool = False) -> Iterator[str]:
    """`machine_of` as JSON."""
    yield json.dumps(machine_of(t, host, effective=effective), indent=4) + "\n"
