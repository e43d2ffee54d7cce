"""The machines, devices and links that Paddle's formats are made of.

Paddle does no routing, gives an unlisted pair 24 GB/s, and takes a bandwidth of 0 for a free transfer.
So every ordered pair is listed, and an unknown figure is an error.
"""

import itertools
from contextlib import suppress
from typing import Any, NamedTuple

from topology.cost.limits import Limits, limits_of
from topology.export.paddle.effective import EffectiveRates
from topology.model.devices import Gpu
from topology.model.document import Topology
from topology.model.errors import TopologyError, warn
from topology.model.host import Host
from topology.model.remedies import missing_figure
from topology.routing.network import Network
from topology.routing.paths import Path, Paths, Place, locate, require_bandwidth
from topology.routing.route_kinds import over_gpu_links
from topology.vendors import vendor_named

_PORT = 6170  # Paddle's usual first port; only its legacy launcher reads it
_LEAST_LATENCY_US = 0.1  # stands for a latency of 0, as between two partitions of one GPU

# Paddle's link types, by our kind of route. Its loader refuses any other. The type changes no cost, and our own
# kind is kept under "kind".
_TYPES = {"X": "LOC", "PIX": "PIX", "PXB": "PIB", "PHB": "PHB", "NODE": "PHB", "NET": "NET"}
_GPU_LINK_TYPE = "NVL"  # its only name for any vendor's links between GPUs
_OTHER_TYPE = "SYS"
_DTYPES = {"dp_gflops": "fp64", "sp_gflops": "fp32", "hp_gflops": "fp16"}


class PairLink(NamedTuple):
    """The link from one rank to another: Paddle's type, our kind of route, its rate and its latency."""

    type: str
    kind: str
    gbyte_s: float
    latency_ms: float  # the unit that Paddle documents


def machine_identity(host: Host) -> dict[str, Any]:
    """The keys that say which machine it is. Where no address is known, the name has to stand for one."""
    return {"hostname": host.name, "addr": host.address or host.name, "port": _PORT}


def _gflops(found: Limits, key: str) -> float:
    dtype = _DTYPES[key]
    return round(1000 * (found.best_tflops(dtype) if dtype == "fp16" else found.tflops(dtype, tensor_cores=False)), 1)


def _as_far_as_known(gpu: Gpu, place: Place) -> tuple[int | None, dict[str, float]]:
    """The memory and the rates of a GPU whose maker publishes few. Its links are worth exporting without them.

    0 is Paddle's own figure for a rate that a file does not give, and its costs of computing then fail loudly.
    """
    memory_bytes = gpu.memory_bytes
    gflops: dict[str, float] = dict.fromkeys(_DTYPES, 0)
    if gpu.peaks:
        found = limits_of(gpu, place.partition, str(place))
        memory_bytes = found.memory_bytes
        for key in _DTYPES:
            with suppress(TopologyError):
                gflops[key] = _gflops(found, key)
    state = place.host.gpu_states.get(gpu.id)
    if not gflops["hp_gflops"] and state and state.readings and state.readings.tflops:
        gflops["hp_gflops"] = round(1000 * state.readings.tflops, 1)
    if unknown := [_DTYPES[key] for key, rate in gflops.items() if not rate]:
        cause = f"0 stands for the unknown {', '.join(unknown)} rates of {gpu.model or 'these GPUs'}"
        warn(f"{cause}, so Paddle cannot cost such arithmetic; give them in a site's catalogue (GPUTOPO_CATALOGUE)")
    return memory_bytes, gflops


class Entries:
    """The devices and links of one document, with physical rates or with effective ones."""

    def __init__(self, t: Topology, *, effective: bool) -> None:
        self._t = t
        self._places = [locate(t, rank.index) for rank in t.ranks]
        self._effective = EffectiveRates(t) if effective else None
        # Between hosts, ranks of one class have the same paths. A large cluster has few classes.
        numbers: dict[object, int] = {}
        of_host = {host.name: t.derive(Network).place_of(host) for host in t.hosts}
        self._classes = [numbers.setdefault((of_host[rank.host], rank.gpu), len(numbers)) for rank in t.ranks]
        self._across: dict[tuple[int, int], tuple[Path, PairLink | None]] = {}

    def device(self, rank: int) -> dict[str, Any]:
        """One entry of a machine's "devices", with its memory in GiB."""
        place = self._places[rank]
        gpu = place.host.layout.gpu_by_id[place.node]
        vendor = vendor_named(gpu.vendor)
        if gpu.vendor and not vendor.rates_are_published:
            memory_bytes, gflops = _as_far_as_known(gpu, place)
        else:
            found = limits_of(gpu, place.partition, str(place))
            memory_bytes, gflops = found.memory_bytes, {key: _gflops(found, key) for key in _DTYPES}
        if memory_bytes is None:
            raise missing_figure(f"the memory of {place}", ["gpu"])
        return {
            "global_id": rank,
            "local_id": int(gpu.id.removeprefix("gpu")),
            "type": vendor.paddle_type,
            "model": gpu.model or gpu.product or gpu.arch or gpu.pci_id or vendor.label,
            "memory": round(memory_bytes / 2**30, 2),
            **gflops,
        }

    def link(self, source: int, target: int) -> PairLink:
        """The link between two ranks, by their best route."""
        a, b = self._places[source], self._places[target]
        if a.host is b.host:
            path = self._best_path(a, b)
            return self._link(source, target, path, path.measured_gbyte_s, path.measured_latency_us)
        classes = self._classes[source], self._classes[target]
        path, link = self._across.get(classes) or (self._best_path(a, b), None)
        if link is None or self._t.measurements or self._effective:
            link = self._link(source, target, path, *self._t.derive(Paths).as_measured(a, b, path))
            self._across[classes] = path, link
        return link

    def _link(
        self, source: int, target: int, path: Path, measured_gbyte_s: float | None, measured_us: float | None
    ) -> PairLink:
        a, b = self._places[source], self._places[target]
        # A way may have been timed though no evidence shows it.
        kind = path.kind or ("PCIE" if a.host is b.host else "NET")
        gbyte_s = measured_gbyte_s or require_bandwidth(path, a, b)
        if self._effective:
            gbyte_s = self._effective.gbyte_s(source, target)
        latency_us = measured_us or path.latency_us or _LEAST_LATENCY_US
        link_type = _GPU_LINK_TYPE if over_gpu_links(kind) else _TYPES.get(kind, _OTHER_TYPE)
        return PairLink(link_type, kind, gbyte_s, latency_us / 1000)

    def alpha_latency(self) -> dict[str, Any]:
        """A collective's latencies in a machine and between machines, or the link types by which Paddle picks them."""
        intra = _GPU_LINK_TYPE
        for a, b in itertools.pairwise(self._places):
            if a.host is b.host and not over_gpu_links(self._best_path(a, b).kind):
                intra = "PHB"
                break
        by_link_type = {"intra": {"ring": intra, "tree": intra}, "inter": {"ring": "NET", "tree": "NET"}}
        return by_link_type | self._effective.latencies_us() if self._effective else by_link_type

    def _best_path(self, a: Place, b: Place) -> Path:
        """The direct path or, where that leaves the GPUs' own links, one that other GPUs relay if it is no slower."""
        paths = self._t.derive(Paths)
        direct = paths.between(a, b)
        if a.host is not b.host or over_gpu_links(direct.kind) or direct.measured_gbyte_s:
            return direct
        relayed = paths.between(a, b, relay=True)
        is_no_slower = (relayed.bandwidth_gbyte_s or 0) >= (direct.bandwidth_gbyte_s or 0)
        if over_gpu_links(relayed.kind) and is_no_slower:
            return relayed
        return direct
