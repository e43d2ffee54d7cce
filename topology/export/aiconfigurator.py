"""aiconfigurator's system file: one GPU and one host that stand for all, so a mixed cluster gets its lowest figures.

Rates are a GPU's own, in bytes a second in one direction. They are those of the links, since aiconfigurator applies
efficiencies of its own, unless the document has measured ones.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import yaml

from topology.cost.collectives import collective_time_us
from topology.cost.collectives.groups import GroupProfile, profiles_of
from topology.cost.limits import Limits, limits_of
from topology.export.hosts import ranks_by_host
from topology.model.document import Topology, assemble
from topology.model.errors import MissingFigureError, TopologyError, warn
from topology.model.host import Process
from topology.model.names import name_some
from topology.model.ranks import device_id
from topology.model.remedies import missing_figure

_HEADER = """\
# A system for aiconfigurator, written by gputopo. The name of this file, less ".yaml", is the system's name.
# There is no data in data_dir, so use --database-mode SOL.
# These are not figures of the cluster, but the allowances in aiconfigurator 0.12.0's own systems:
# mem_bw_empirical_scaling_factor, mem_empirical_constant_latency, and all of misc.
"""
_MEMORY_ALLOWANCES = {"mem_bw_empirical_scaling_factor": 0.8, "mem_empirical_constant_latency": 3e-6}
_MISC = {"nccl_mem": {1: 0, 2: 342 << 20, 4: 392 << 20, 8: 392 << 20}, "other_mem": 3584 << 20}
_OPTIONAL_DTYPES = ("int8", "fp8", "fp4")


def chunks(t: Topology) -> Iterator[str]:
    """The system file, as YAML."""
    hosts = list(ranks_by_host(t, "aiconfigurator").values())
    gpu = _gpu(t)
    system = {"data_dir": "data/unmeasured", "gpu": gpu, "node": _node(t, hosts), "misc": _MISC}
    yield _HEADER + yaml.safe_dump(system, sort_keys=False)


def _gpu(t: Topology) -> dict[str, Any]:
    """The file's "gpu". A dtype that any GPU lacks is left out."""
    devices = _devices(t)
    names = sorted({device.name for device in devices})
    if len(names) > 1:
        warn(f"the cluster is mixed ({name_some(names)}), so each figure is the lowest of them")
    if not all(device.memory_bytes and device.memory_gbyte_s for device in devices):
        raise MissingFigureError("a GPU's memory size or bandwidth is unknown; GPUTOPO_CATALOGUE can add it")

    gpu: dict[str, Any] = {
        "mem_bw": _bytes_a_second(min(device.memory_gbyte_s or 0 for device in devices)),
        **_MEMORY_ALLOWANCES,
        "mem_capacity": min(device.memory_bytes or 0 for device in devices),
        "bfloat16_tc_flops": round(1e12 * min(_half_precision_tflops(device) for device in devices)),
    }
    for dtype in _OPTIONAL_DTYPES:
        if all(dtype in device.tensor_tflops for device in devices):
            gpu[f"{dtype}_tc_flops"] = round(1e12 * min(device.tflops(dtype) for device in devices))
    versions = [re.fullmatch(r"sm_([0-9]+)[a-z]?", device.arch or "") for device in devices]
    if all(versions):
        gpu["sm_version"] = min(int(version[1]) for version in versions if version)
    else:
        warn(f"aiconfigurator has no model of the kernels of {name_some(names)}, so only its SOL mode means anything")
    return gpu


def _devices(t: Topology) -> list[Limits]:
    """The limits of the devices in use. Those of alike hosts are there once."""
    one_of_each = {(t.host(rank.host).layout.id, rank.gpu, rank.partition): rank for rank in t.ranks}
    devices = []
    for rank in one_of_each.values():
        gpu = t.host(rank.host).layout.gpu_by_id[rank.gpu]
        devices.append(limits_of(gpu, rank.partition, f"{rank.host}/{rank.gpu}"))
    return devices


def _half_precision_tflops(device: Limits) -> float:
    """aiconfigurator has one rate for all 16-bit types, and calls it bfloat16's."""
    if "bf16" in device.tensor_tflops:
        return device.tflops("bf16")
    tflops = device.best_tflops("fp16")
    warn(f"{device.name} has no bf16 on tensor cores, so bfloat16_tc_flops is its fp16 rate")
    return tflops


def _node(t: Topology, hosts: list[list[int]]) -> dict[str, Any]:
    """The file's "node". Where NVLink domains span hosts, "inter_node" is inside one, and "inter_rack" the network."""
    per_host = min(len(ranks) for ranks in hosts)
    if any(len(ranks) != per_host for ranks in hosts):
        warn(f"the hosts have different numbers of GPUs in use, so all are taken to have {per_host}")
    pcie_gbyte_s = _pcie_gbyte_s(t)
    inside_gbyte_s = pcie_gbyte_s  # with one GPU a host, nothing reads it
    if per_host > 1:
        inside_gbyte_s = min(_profile(t, ranks).ring.gbyte_s for ranks in hosts)

    whole = _profile(t, range(len(t.ranks)))
    network_gbyte_s = whole.egress_each.gbyte_s if whole.islands > 1 else _network_gbyte_s_of_lone_island(t, hosts[0])
    node: dict[str, Any] = {"num_gpus_per_node": per_host, "intra_node_bw": _bytes_a_second(inside_gbyte_s)}
    if whole.islands < whole.hosts:
        node["num_gpus_per_rack"] = _gpus_per_rack(t)
        node["inter_node_bw"] = _bytes_a_second(whole.ring.gbyte_s)
        node["inter_rack_bw"] = _bytes_a_second(network_gbyte_s)
    else:
        node["inter_node_bw"] = _bytes_a_second(network_gbyte_s)
    node["pcie_bw"] = _bytes_a_second(pcie_gbyte_s)
    # It is that of a pipeline's sends, which cross hosts where there are several.
    senders = t if len(t.ranks) > 1 else _with_a_twin(t, hosts[0])
    node["p2p_latency"] = round(collective_time_us(senders, "sendrecv", 0, [0, len(senders.ranks) - 1]) / 1e6, 8)
    return node


def _profile(t: Topology, ranks: Sequence[int]) -> GroupProfile:
    (profile,) = profiles_of(t, [ranks])
    return profile


def _pcie_gbyte_s(t: Topology) -> float:
    """The rate of the slowest GPU's PCIe link."""
    rates = []
    for rank in t.ranks:
        slot = t.host(rank.host).layout.slot(rank.gpu)
        if not slot or not slot.bandwidth_gbyte_s:
            raise missing_figure(f"the PCIe rate of {rank.host}/{rank.gpu}", ["pcie_gen", "pcie_width"])
        rates.append(slot.bandwidth_gbyte_s)
    return min(rates)


def _gpus_per_rack(t: Topology) -> int:
    """The ranks of the smallest NVLink domain. A host that is in none is a rack of its own."""
    racks: Counter[tuple[str | None, str | None]] = Counter()
    for rank in t.ranks:
        domain = t.host(rank.host).nvlink_domain
        racks[domain, None if domain else rank.host] += 1
    smallest = min(racks.values())
    if max(racks.values()) > smallest:
        warn(f"the NVLink domains have different numbers of GPUs in use, so all are taken to have {smallest}")
    return smallest


def _network_gbyte_s_of_lone_island(t: Topology, ranks: list[int]) -> float:
    """What a GPU of one host would get of its NICs, if there were a second such host to send to.

    aiconfigurator sizes deployments of any number of hosts, so it needs this even of a single host or rack.
    """
    pair = _with_a_twin(t, ranks)
    try:
        return _profile(pair, range(len(pair.ranks))).egress_each.gbyte_s
    except TopologyError as error:
        raise MissingFigureError(f"aiconfigurator needs a network even for one host, but {error}") from None


def _with_a_twin(t: Topology, ranks: list[int]) -> Topology:
    """The host of these ranks and a copy of it, with only the network between them."""
    devices = tuple(device_id(t.ranks[rank].gpu, t.ranks[rank].partition) for rank in ranks)
    pattern = t.host(t.ranks[ranks[0]].host).replace(nvlink_domain=None, processes=(Process(devices=devices),))
    return assemble([pattern, pattern.replace(name=f"a copy of {pattern.name}")])


def _bytes_a_second(gbyte_s: float) -> int:
    return round(gbyte_s * 1e9)
