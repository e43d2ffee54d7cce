"""TensorRT-LLM's `ClusterInfo`: one set of whole numbers for every GPU, so a mixed cluster gets its slowest."""

import json
import math
from collections.abc import Iterator
from typing import Any

from topology.cost.collectives import collective_time_us
from topology.cost.collectives.algorithms import parameters_of
from topology.cost.collectives.groups import GroupProfile, profiles_of
from topology.cost.limits import Limits, limits_of
from topology.cost.matmul import library
from topology.hardware.catalogue import architecture
from topology.model.document import Topology
from topology.model.errors import MissingFigureError, TopologyError, warn
from topology.model.link_types import gpu_link_types
from topology.model.names import name_some
from topology.model.ranks import Rank
from topology.model.remedies import missing_figure
from topology.routing.host_routes import needs_of
from topology.routing.nics import NicChoice

_DTYPES = {"int4": "int4", "int8": "int8", "fp8": "fp8", "float16": "fp16", "bfloat16": "bf16", "float32": "fp32"}
# The rows of its built-in table. The catalogue's keys are spelled the same.
_KEYS = {"A100-SXM-80GB", "A100-SXM-40GB", "A100-PCIe-80GB", "A100-PCIe-40GB", "H100-SXM", "H100-PCIe", "H20"}
_KEYS |= {"H200-SXM", "H200-NVL", "A40", "A30", "A10", "A10G", "L40S", "L40", "L20", "L4", "L2"}


def _kinds_of_host(t: Topology) -> list[list[Rank]]:
    """The ranks of one host of each kind."""
    if not t.ranks:
        raise TopologyError("there is no GPU to describe to TensorRT-LLM")
    by_host: dict[str, list[Rank]] = {}
    for rank in t.ranks:
        by_host.setdefault(rank.host, []).append(rank)
    kinds = {}
    for name, ranks in by_host.items():
        devices = tuple((rank.gpu, rank.partition) for rank in ranks)
        kinds[t.host(name).layout.id, devices] = ranks
    return list(kinds.values())


def _devices(t: Topology) -> list[Limits]:
    """Each kind of device in use, the slowest first."""
    by_name = {}
    for ranks in _kinds_of_host(t):
        for rank in ranks:
            gpu = t.host(rank.host).layout.gpu_by_id[rank.gpu]
            device = limits_of(gpu, rank.partition, f"{rank.host}/{rank.gpu}")
            by_name[device.name] = device
    return sorted(by_name.values(), key=lambda device: device.best_tflops("fp16"))


def cluster_key(t: Topology) -> str | None:
    """Name the row of TensorRT-LLM's own table for the cluster's slowest GPU.

    Args:
        t: The cluster.

    Returns:
        The key, or None if its table lacks that GPU.

    Raises:
        TopologyError: No GPU is in use.

    Example:
        >>> import topology
        >>> from topology.export.cluster_info import cluster_key
        >>> cluster_key(topology.synthesize("H100-SXM"))
        'H100-SXM'
    """
    name = _devices(t)[0].name
    return name if name in _KEYS else None


def _tflops(device: Limits, dtype: str) -> int:
    try:
        return int(device.best_tflops(dtype))
    except TopologyError:
        return 0  # its way of saying "no such unit"


def _intra_gbyte_s(t: Topology, ranks: list[Rank], shape: GroupProfile) -> float:
    """A GPU's whole NVLink or xGMI bandwidth if those join the host's GPUs, and else its PCIe link's."""
    layout = t.host(ranks[0].host).layout
    kinds = {found.kind for found in gpu_link_types()}
    between_gpus = [link for link in layout.links if link.kind in kinds and layout.kinds[link.b] != "cpu"]
    rates = []
    for gpu in {rank.gpu for rank in ranks}:
        fast = [link for link in between_gpus if gpu in (link.a, link.b)]
        links = fast if fast and shape.medium != "pcie" else [layout.uplinks[gpu]]
        if unrated := [link for link in links if link.unrated]:
            raise missing_figure(f"the bandwidth of {ranks[0].host}/{gpu}", needs_of(unrated[0]))
        rates.append(sum(link.bandwidth_gbyte_s or 0 for link in links))
    return min(rates)


def _inter(t: Topology, kinds: list[list[Rank]]) -> tuple[float, float]:
    """The bandwidth of a GPU to other hosts, and the latency. One host says what its own NICs could do."""
    firsts = list({rank.host: rank.index for rank in t.ranks}.values())
    if len(firsts) > 1:
        (shape,) = profiles_of(t, [range(len(t.ranks))])
        rate = shape.egress_each.gbyte_s if shape.islands > 1 else shape.ring.gbyte_s
        return rate, collective_time_us(t, "sendrecv", 0, (firsts[0], firsts[-1]))
    layout = t.host(kinds[0][0].host).layout
    rates = [layout.nic_by_id[nic].rate_gbit_s or 0 for nic in layout.derive(NicChoice).working]
    if not rates or not all(rates):
        warn("the one host has no NIC of known rate, so inter_node_bw_per_device is 0; see --assume nic_gbit_s")
    (shape,) = profiles_of(t, [[0]])
    local, net = parameters_of(shape)
    gbyte_s = sum(rates) / 8 / len(t.ranks)
    for rank in t.ranks:
        slot = layout.slot(rank.gpu)
        if slot and slot.bandwidth_gbyte_s:
            gbyte_s = min(gbyte_s, slot.bandwidth_gbyte_s)
    return gbyte_s, local.direct_us + net.base_us + net.hop_us


def cluster_info(t: Topology) -> dict[str, Any]:
    """Describe the cluster to TensorRT-LLM. The efficiencies are those that our cost models fitted.

    Args:
        t: The cluster.

    Returns:
        The keyword arguments of `ClusterInfo`, in GB/s, microseconds, GiB and TFLOPS.

    Raises:
        TopologyError: No GPU is in use.
        MissingFigureError: A GPU's memory, or the rate of a link, is unknown.

    Example:
        >>> import topology
        >>> from topology.export.cluster_info import cluster_info
        >>> cluster_info(topology.synthesize("H100-SXM", hosts=2))["intra_node_bw_per_device"]
        450
    """
    kinds, devices = _kinds_of_host(t), _devices(t)
    shapes = [profiles_of(t, [[rank.index for rank in ranks]])[0] for ranks in kinds]
    intra = [_intra_gbyte_s(t, ranks, shape) for ranks, shape in zip(kinds, shapes)]
    if len(devices) > 1 or len(set(intra)) > 1:
        warn(f"the cluster is mixed ({name_some([d.name for d in devices])}), so each figure is the lowest of them")
    if not all(device.memory_bytes and device.memory_gbyte_s for device in devices):
        raise MissingFigureError("a GPU's memory size or bandwidth is unknown; GPUTOPO_CATALOGUE can add it")
    inter_gbyte_s, inter_us = _inter(t, kinds)
    arch = architecture(devices[0].arch)
    matmul = library.parameters_of(arch.generation if arch else "")
    pairs = ([rank.index for rank in ranks[:2]] for ranks in kinds)
    return {
        "inter_node_bw_per_device": math.floor(inter_gbyte_s) or math.ceil(inter_gbyte_s),
        "intra_node_bw_per_device": math.floor(min(intra)) or 1,
        "inter_node_latency": math.ceil(inter_us),
        "intra_node_latency": math.ceil(max(collective_time_us(t, "sendrecv", 0, pair) for pair in pairs)),
        "intra_node_sharp": all(shape.nvls for shape in shapes),
        "inter_node_sharp": bool(t.fabric and t.fabric.switches and all(s.sharp for s in t.fabric.switches)),
        "memory_bw": int(min(device.memory_gbyte_s or 0 for device in devices)),
        "memory_budget_per_device": min(device.memory_bytes or 0 for device in devices) >> 30,
        "math_throughput": {name: min(_tflops(device, dtype) for device in devices) for name, dtype in _DTYPES.items()},
        "memory_efficiency": matmul.memory_efficiency,
        "math_efficiency": round(matmul.compute_efficiency / (1 + matmul.throttle), 3),
        "communication_efficiency": min(parameters_of(shape)[0].efficiency for shape in shapes),
    }


def chunks(t: Topology) -> Iterator[str]:
    """`cluster_info` as JSON."""
    yield json.dumps(cluster_info(t), indent=2) + "\n"


def key_chunks(t: Topology) -> Iterator[str]:
    """`cluster_key` as a line, or an error if there is none."""
    if (key := cluster_key(t)) is None:
        raise TopologyError(f"TensorRT-LLM has no key for {_devices(t)[0].name}; export --to cluster-info instead")
    yield f"{key}\n"
