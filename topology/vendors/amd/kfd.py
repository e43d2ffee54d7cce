"""AMD GPUs from the kernel's KFD topology and their PCI folders. No part of ROCm is needed."""

import re
from itertools import combinations
from typing import Any

from topology.model.devices import LooseLink
from topology.sources import pci, values
from topology.sources.facts import Facts, GpuFacts, Pair
from topology.sources.linux.bus import DEVICES
from topology.sources.linux.cpu import numbered
from topology.system.interface import System
from topology.vendors.amd import KFD_NODES, fields
from topology.vendors.amd.links import XGMI
from topology.vendors.amd.wiring import direct_wire

_PCIE, _XGMI = 2, 11  # link types, from kfd_crat.h
_DATA_CACHE, _INSTRUCTION_CACHE = 1, 2
_VIDEO_HEAPS = (1, 2)
_PLACEHOLDER_MHZ = 100  # the memory clock where power management is off
_PCIE_GEN_AT_X16 = {8000: 2, 16000: 3, 32000: 4, 64000: 5, 128000: 6}  # by MB/s

# "simd_count 1216"
_PROPERTY = re.compile(r"^(\w+) ([0-9]{1,20})$", re.MULTILINE)


def _properties(system: System, folder: str) -> dict[str, int]:
    """The `properties` file of a node, link, cache or memory bank."""
    content = system.read(f"{folder}/properties") or ""
    return {name: int(value) for name, value in _PROPERTY.findall(content)}


def _children(system: System, folder: str) -> list[dict[str, int]]:
    """The properties of each numbered folder inside a folder."""
    return [_properties(system, f"{folder}/{number}") for number in numbered(system, folder)]


def _address(node: dict[str, int]) -> str:
    return f"{node.get('domain', 0):04x}:{pci.bus_address(node.get('location_id', 0))}"


def amd_addresses(system: System) -> list[str]:
    """The PCI addresses of the nodes that are AMD's GPUs."""
    return [_address(node) for node in _children(system, KFD_NODES) if _maker_of(node) == "amd"]


def _maker_of(node: dict[str, int]) -> str | None:
    """Whose GPU a node is: forks of the driver keep its name. A CPU's node has no SIMDs, and no maker."""
    if not node.get("simd_count"):
        return None
    return pci.gpu_vendor(node.get("vendor_id")) or "amd"


def read_nodes(system: System) -> dict[int, dict[str, int]]:
    """The properties of each node, by its number. They are empty for a node that cannot be read."""
    return {number: _properties(system, f"{KFD_NODES}/{number}") for number in numbered(system, KFD_NODES)}


def gpus_of(system: System, nodes: dict[int, dict[str, int]], vendor: str) -> dict[int, GpuFacts]:
    """One vendor's GPUs, without their links, by the numbers of their nodes."""
    return {number: _gpu(system, number, node) for number, node in nodes.items() if _maker_of(node) == vendor}


def read_kfd(system: System, origin: str) -> Facts | None:
    """The GPUs and links in KFD's topology, or None if there is no topology.

    A node outside this process's cgroup cannot be read, and is left out. Links to it are kept by its number.
    """
    nodes = read_nodes(system)
    if not nodes:
        return None
    gpus = gpus_of(system, nodes, "amd")
    facts = Facts("kfd", origin, list(gpus.values()))
    reached: dict[int, set[int]] = {}
    for number, gpu in gpus.items():
        links = _children(system, f"{KFD_NODES}/{number}/io_links")
        _read_links(gpu, links, nodes, gpus, facts)
        if "p2p_links_count" in nodes[number]:
            peer_links = _children(system, f"{KFD_NODES}/{number}/p2p_links")
            if len(peer_links) == nodes[number]["p2p_links_count"]:  # a copy of the tree may lack them
                reached[number] = {link.get("node_to", -1) for link in (*links, *peer_links)}
    # Kernels that list peers over PCIe at all list exactly those that can reach each other's memory.
    for a, b in combinations(reached, 2):
        if b not in reached[a] and a not in reached[b]:
            facts.pairs.append(Pair(gpus[a], gpus[b], "NO_PEER"))
    return facts


def _read_links(
    gpu: GpuFacts,
    links: list[dict[str, int]],
    nodes: dict[int, dict[str, int]],
    gpus: dict[int, GpuFacts],
    facts: Facts,
) -> None:
    """Record a GPU's links: to its CPU, to the other `gpus`, and to the `nodes` that could not be read."""
    gpu.peers_known = True
    loose = []
    has_peer_in_sight = False
    for link in links:
        far = link.get("node_to", -1)
        if nodes.get(far, {}).get("cpu_cores_count"):
            _attach_to_cpu(gpu, far, link)
        elif link.get("type") == _XGMI and far in gpus:
            facts.pairs.append(_xgmi_pair(gpu, gpus[far], link))
            has_peer_in_sight = has_peer_in_sight or pci.slot_of(gpus[far].pci or "") != pci.slot_of(gpu.pci or "")
        elif link.get("type") == _XGMI and far >= 0 and not nodes.get(far):
            pair = _xgmi_pair(gpu, GpuFacts(), link)
            if pair.kind == XGMI.kind:
                wire = direct_wire(pair)
                loose.append(LooseLink(peer=far, kind=XGMI.kind, count=wire.links, bandwidth_gbyte_s=wire.gbyte_s))
    if loose:
        gpu.loose_links = tuple(loose)
        gpu.peers_known = has_peer_in_sight


def _gpu(system: System, number: int, node: dict[str, int]) -> GpuFacts:
    """The GPU that a KFD node describes. KFD gives 0 for what it does not know."""
    simds_per_cu = node.get("simd_per_cu", 0)
    waves_per_cu = node.get("max_waves_per_simd", 0) * simds_per_cu
    gpu = GpuFacts(
        vendor=_maker_of(node),
        pci=_address(node),
        pci_id=pci.device_id(node.get("vendor_id"), node.get("device_id")),
        uuid=fields.uuid(node.get("unique_id")),
        hive=f"{node['hive_id']:016x}" if node.get("hive_id") else None,
        sm_count=_quotient(node.get("simd_count"), simds_per_cu),
        max_sm_mhz=node.get("max_engine_clk_fcompute") or None,
        driver_nodes=(number,),
    )
    if node.get("gfx_target_version"):
        gpu.arch = _gfx_name(node["gfx_target_version"])
    gpu.internals = {
        "simds_per_cu": simds_per_cu or None,
        "shader_engines": _quotient(node.get("array_count"), node.get("simd_arrays_per_engine")),
        "compute_dies": node.get("num_xcc") or None,
        "wave_size": node.get("wave_front_size") or None,
        "waves_per_cu": waves_per_cu or None,
        **_caches(_children(system, f"{KFD_NODES}/{number}/caches")),
    }
    _read_memory(gpu, _children(system, f"{KFD_NODES}/{number}/mem_banks"))
    _read_pci_folder(system, gpu)
    return gpu


def _quotient(total: int | None, each: int | None) -> int | None:
    if not total or not each:
        return None
    return total // each or None


def _gfx_name(version: int) -> str:
    """The architecture's name for a gfx_target_version: 90010 is "gfx90a"."""
    major, rest = divmod(version, 10000)
    minor, stepping = divmod(rest, 100)
    return f"gfx{major}{minor:x}{stepping:x}"


def _caches(caches: list[dict[str, int]]) -> dict[str, Any]:
    """The largest data cache of levels 1 and 2, and the number of instruction caches (one for each SQC)."""
    l1_sizes = _cache_bytes(caches, 1, _DATA_CACHE)
    l2_sizes = _cache_bytes(caches, 2, _DATA_CACHE)
    return {
        "l1_bytes": max(l1_sizes, default=0) or None,  # the smaller one is the scalar cache
        "l2_bytes": max(l2_sizes, default=0) or None,
        "sqc_count": len(_cache_bytes(caches, 1, _INSTRUCTION_CACHE)) or None,
    }


def _cache_bytes(caches: list[dict[str, int]], level: int, type_flag: int) -> list[int]:
    sizes = []
    for cache in caches:
        if cache.get("level") == level and cache.get("type", 0) & type_flag:
            sizes.append(cache.get("size", 0) * 1024)
    return sizes


def _read_memory(gpu: GpuFacts, banks: list[dict[str, int]]) -> None:
    """The video memory. On an APU this is the usable size, where the SMI tools give the BIOS's carve-out."""
    video_banks = [bank for bank in banks if bank.get("heap_type") in _VIDEO_HEAPS]
    if not video_banks:
        return
    gpu.memory_bytes = sum(bank.get("size_in_bytes", 0) for bank in video_banks) or None
    gpu.memory_bus_bits = video_banks[0].get("width") or None
    mhz = video_banks[0].get("mem_clk_max", 0)
    gpu.max_memory_mhz = mhz if mhz > _PLACEHOLDER_MHZ else None


def _read_pci_folder(system: System, gpu: GpuFacts) -> None:
    """What amdgpu adds in the GPU's PCI folder: its name, VBIOS, clocks and partition modes."""
    # A partition's number is in the function bits, and it has no PCI device of its own.
    function_0 = (gpu.pci or "")[:-1] + "0"

    def read(name: str) -> str | None:
        return values.text(system.read(f"{DEVICES}/{function_0}/{name}"))

    gpu.model = read("product_name")
    gpu.vbios = read("vbios_version")
    shader_clock = fields.clock_levels(read("pp_dpm_sclk"))
    gpu.sm_mhz = shader_clock.current_mhz
    gpu.max_sm_mhz = gpu.max_sm_mhz or shader_clock.max_mhz
    memory_clock = fields.clock_levels(read("pp_dpm_mclk"))
    gpu.memory_mhz = memory_clock.current_mhz
    gpu.max_memory_mhz = gpu.max_memory_mhz or memory_clock.max_mhz
    for mode in ("compute_partition", "memory_partition"):
        gpu.internals[mode] = read(f"current_{mode}")


def _attach_to_cpu(gpu: GpuFacts, node: int, link: dict[str, int]) -> None:
    """Record a GPU's link to a CPU's node, whose number is that of the NUMA node."""
    gpu.numa = (node,)
    gpu.place = ()
    if link.get("type") == _XGMI:
        gpu.cpu_links = 1
    elif link.get("type") == _PCIE:
        generation = _PCIE_GEN_AT_X16.get(link.get("max_bandwidth", 0))
        if generation:  # the best mode, not the negotiated one; sysfs has that
            gpu.pcie_gen = generation
            gpu.pcie_max_width = 16


def _xgmi_pair(gpu: GpuFacts, peer: GpuFacts, link: dict[str, int]) -> Pair:
    return fields.xgmi_pair(gpu, peer, link.get("weight"), link.get("min_bandwidth"), link.get("max_bandwidth"))
