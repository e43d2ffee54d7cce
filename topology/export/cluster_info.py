"""TensorRT-LLM's `ClusterInfo`: one set of whole numbers for every GPU, so a mixed cluster gets its slowest.

TensorRT-LLM removed the module that reads it in October 2025 (NVIDIA/TensorRT-LLM pull 8329).
"""

import json
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from topology.cost.collectives import collective_time_us
from topology.cost.collectives.groups import GroupProfile, profiles_of
from topology.cost.collectives.parameters import parameters_of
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


class _InterNode(NamedTuple):
    """One GPU's bandwidth to other hosts, and the latency of a message to one."""

    gbyte_s: float
    latency_us: float
    timed: bool = False


def _sample_hosts(t: Topology) -> list[list[Rank]]:
    """The ranks of one host of each kind. Hosts are of a kind if they have one layout and use the same devices."""
    if not t.ranks:
        raise TopologyError("there is no GPU to describe to TensorRT-LLM")
    ranks_by_host: dict[str, list[Rank]] = {}
    for rank in t.ranks:
        ranks_by_host.setdefault(rank.host, []).append(rank)
    ranks_by_kind = {}
    for name, ranks in ranks_by_host.items():
        devices = tuple((rank.gpu, rank.partition) for rank in ranks)
        ranks_by_kind[t.host(name).layout.id, devices] = ranks
    return list(ranks_by_kind.values())


def _devices(t: Topology) -> list[Limits]:
    """Each kind of device in use, the slowest first."""
    by_name = {}
    for ranks in _sample_hosts(t):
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
        return 0  # TensorRT-LLM's way of saying "no such unit"


def _math_throughput(devices: list[Limits]) -> dict[str, int]:
    """For each of TensorRT-LLM's dtypes, the lowest TFLOPS of any device."""
    throughput = {}
    for their_name, dtype in _DTYPES.items():
        throughput[their_name] = min(_tflops(device, dtype) for device in devices)
    return throughput


def _profile(t: Topology, indices: Sequence[int]) -> GroupProfile:
    """What the collective model knows of these ranks as one group."""
    (profile,) = profiles_of(t, [indices])
    return profile


def _intra_node_gbyte_s(t: Topology, ranks: list[Rank], profile: GroupProfile) -> float:
    """The lowest bandwidth of any of one host's GPUs to the others.

    That is the sum of a GPU's own links, such as NVLinks, if those join the host's GPUs, and else its PCIe link's.
    """
    host = ranks[0].host
    layout = t.host(host).layout
    kinds = {link_type.kind for link_type in gpu_link_types()}
    between_gpus = [link for link in layout.links if link.kind in kinds and layout.kinds[link.b] != "cpu"]
    rates = []
    for gpu in {rank.gpu for rank in ranks}:
        links = [link for link in between_gpus if gpu in (link.a, link.b)]
        if not links or profile.medium == "pcie":
            links = [layout.uplinks[gpu]]
        for link in links:
            if link.unrated:
                raise missing_figure(f"the bandwidth of {host}/{gpu}", needs_of(link))
        rates.append(sum(link.bandwidth_gbyte_s or 0 for link in links))
    return min(rates)


def _intra_node_latency_us(t: Topology, ranks: list[Rank]) -> float:
    """The time of an empty message between a host's first two ranks."""
    pair = [rank.index for rank in ranks[:2]]
    return collective_time_us(t, "sendrecv", 0, pair)


def _inter_node(t: Topology) -> _InterNode:
    """The figures between hosts. The latency is that from the first host to the last."""
    last_rank_by_host = {rank.host: rank.index for rank in t.ranks}
    if len(last_rank_by_host) == 1:
        return _inter_node_of_lone_host(t)
    profile = _profile(t, range(len(t.ranks)))
    # Hosts that are all one island, as in an NVLink domain, do not use the network.
    gbyte_s = profile.egress_each.gbyte_s if profile.islands > 1 else profile.ring.gbyte_s
    one_of_each_host = list(last_rank_by_host.values())
    latency_us = collective_time_us(t, "sendrecv", 0, (one_of_each_host[0], one_of_each_host[-1]))
    return _InterNode(gbyte_s, latency_us, timed=profile.backend is not None)


def _inter_node_of_lone_host(t: Topology) -> _InterNode:
    """What the only host's NICs could do: an equal share of them for each rank, within its PCIe slot's rate."""
    layout = t.host(t.ranks[0].host).layout
    ports = {layout.port(nic): layout.nic_by_id[nic] for nic in layout.derive(NicChoice).working}
    nic_gbit_s = [nic.rate_gbit_s or 0 for nic in ports.values()]
    if not nic_gbit_s or not all(nic_gbit_s):
        warn("the one host has no NIC of known rate, so inter_node_bw_per_device is 0; see --assume nic_gbit_s")
    gbyte_s = sum(nic_gbit_s) / 8 / len(t.ranks)
    for rank in t.ranks:
        slot = layout.slot(rank.gpu)
        if slot and slot.bandwidth_gbyte_s:
            gbyte_s = min(gbyte_s, slot.bandwidth_gbyte_s)
    local, network = parameters_of(_profile(t, [0]))
    return _InterNode(gbyte_s, local.direct_us + network.base_us + network.hop_us)


def _communication_efficiency(profile: GroupProfile) -> float:
    """The share of a host's link rate that a large collective reaches."""
    local, _ = parameters_of(profile)
    return local.efficiency


def _measured_efficiencies(t: Topology, devices: list[Limits]) -> tuple[float | None, float | None]:
    """The slowest timed GPU's memory bandwidth and matmul rate, as shares of the peaks that are exported."""
    states = (t.host(rank.host).gpu_states.get(rank.gpu) for rank in t.ranks)
    readings = [state.readings for state in states if state and state.readings]
    memory_gbyte_s = min((found.memory_gbyte_s for found in readings if found.memory_gbyte_s), default=0)
    tflops = min((found.tflops for found in readings if found.tflops), default=0)
    peak_gbyte_s = min(device.memory_gbyte_s or 0 for device in devices)
    return round(memory_gbyte_s / peak_gbyte_s, 3) or None, round(tflops / devices[0].best_tflops("fp16"), 3) or None


def _below_one(inter_node: _InterNode) -> float:
    """A measured rate stays a fraction: rounded up, it could be many times too high."""
    return float(f"{inter_node.gbyte_s:.3g}") if inter_node.timed else math.ceil(inter_node.gbyte_s)


def _has_sharp(t: Topology) -> bool:
    """Whether the network is known, and all its switches can reduce."""
    if not t.fabric or not t.fabric.switches:
        return False
    return all(switch.sharp for switch in t.fabric.switches)


def cluster_info(t: Topology) -> dict[str, Any]:
    """Describe the cluster to TensorRT-LLM. The efficiencies are measured, or else those that our models fitted.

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
    hosts = _sample_hosts(t)
    devices = _devices(t)
    profiles = []
    intra_node_rates = []
    for ranks in hosts:
        profile = _profile(t, [rank.index for rank in ranks])
        profiles.append(profile)
        intra_node_rates.append(profile.ring.gbyte_s if profile.timed else _intra_node_gbyte_s(t, ranks, profile))

    if len(devices) > 1 or len(set(intra_node_rates)) > 1:
        names = name_some([device.name for device in devices])
        warn(f"the cluster is mixed ({names}), so each figure is the lowest of them")
    if not all(device.memory_bytes and device.memory_gbyte_s for device in devices):
        raise MissingFigureError("a GPU's memory size or bandwidth is unknown; GPUTOPO_CATALOGUE can add it")

    inter_node = _inter_node(t)
    # TensorRT-LLM has one efficiency for all links. Beside a measured rate it must be 1, so the others take it in.
    efficiencies = [_communication_efficiency(profile) for profile in profiles]
    efficiency = min(efficiencies)
    if inter_node.timed or any(profile.timed for profile in profiles):
        intra_node_rates = [rate * own for rate, own in zip(intra_node_rates, efficiencies)]
        if not inter_node.timed:
            inter_node = inter_node._replace(gbyte_s=inter_node.gbyte_s * parameters_of(profiles[0])[1].efficiency)
        efficiency = 1.0
    memory_efficiency, math_efficiency = _measured_efficiencies(t, devices)
    arch = architecture(devices[0].arch)
    matmul = library.parameters_of(arch.generation if arch else "")
    return {
        # Bandwidths are rounded down to whole numbers, but a slow link is not rounded to 0.
        "inter_node_bw_per_device": math.floor(inter_node.gbyte_s) or _below_one(inter_node),
        "intra_node_bw_per_device": math.floor(min(intra_node_rates)) or 1,
        "inter_node_latency": math.ceil(inter_node.latency_us),
        "intra_node_latency": math.ceil(max(_intra_node_latency_us(t, ranks) for ranks in hosts)),
        "intra_node_sharp": all(profile.nvls for profile in profiles),
        "inter_node_sharp": _has_sharp(t),
        "memory_bw": int(min(device.memory_gbyte_s or 0 for device in devices)),
        "memory_budget_per_device": min(device.memory_bytes or 0 for device in devices) // 2**30,
        "math_throughput": _math_throughput(devices),
        "memory_efficiency": memory_efficiency or matmul.memory_efficiency,
        "math_efficiency": math_efficiency or round(matmul.compute_efficiency / (1 + matmul.throttle), 3),
        "communication_efficiency": efficiency,
    }


def chunks(t: Topology) -> Iterator[str]:
    """`cluster_info` as JSON."""
    yield json.dumps(cluster_info(t), indent=2) + "\n"


def key_chunks(t: Topology) -> Iterator[str]:
    """`cluster_key` as a line, or an error if there is none."""
    if (key := cluster_key(t)) is None:
        raise TopologyError(f"TensorRT-LLM has no key for {_devices(t)[0].name}; export --to cluster-info instead")
    yield f"{key}\n"
