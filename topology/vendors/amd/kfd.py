"""AMD GPUs from the kernel's KFD topology and their PCI folders. No part of ROCm is needed."""

import re
from collections.abc import Iterator
from typing import Any

from topology.sources import pci, values
from topology.sources.facts import Facts, GpuFacts, Pair
from topology.sources.linux.bus import DEVICES
from topology.sources.linux.cpu import numbered
from topology.system.interface import System
from topology.vendors.amd import fields

_NODES = "/sys/class/kfd/kfd/topology/nodes"
_PCIE, _XGMI = 2, 11  # link types, from kfd_crat.h
_NO_PEER_DMA = 16
_DATA_CACHE, _INSTRUCTION_CACHE = 1, 2
_VIDEO_HEAPS = (1, 2)
_PLACEHOLDER_MHZ = 100  # the memory clock where power management is off
_PCIE_GEN_AT_X16 = {8000: 2, 16000: 3, 32000: 4, 64000: 5, 128000: 6}


def _properties(system: System, folder: str) -> dict[str, int]:
    found = re.findall(r"(?m)^(\w+) ([0-9]{1,20})$", system.read(f"{folder}/properties") or "")
    return {name: int(value) for name, value in found}


def _children(system: System, folder: str) -> list[dict[str, int]]:
    return [_properties(system, f"{folder}/{number}") for number in numbered(system, folder)]


def _address(node: dict[str, int]) -> str:
    return f"{node.get('domain', 0):04x}:{pci.bus_address(node.get('location_id', 0))}"


def gpu_addresses(system: System) -> list[str]:
    """The PCI addresses of the GPUs that KFD shows. On the bus, some look like a mere display."""
    return [_address(node) for node in _children(system, _NODES) if node.get("simd_count")]


def read_kfd(system: System, origin: str) -> Facts | None:
    """A node outside this process's cgroup cannot be read, and is left out."""
    nodes = {number: _properties(system, f"{_NODES}/{number}") for number in numbered(system, _NODES)}
    if not nodes:
        return None
    gpus = {number: _gpu(system, number, node) for number, node in nodes.items() if node.get("simd_count")}
    facts = Facts("kfd", origin, list(gpus.values()))
    for number, gpu in gpus.items():
        for link in _children(system, f"{_NODES}/{number}/io_links"):
            far = link.get("node_to", -1)
            if far in gpus:
                facts.pairs += _peer_link(gpu, gpus[far], link)
            elif nodes.get(far, {}).get("cpu_cores_count"):
                _attach_to_cpu(gpu, far, link)
    return facts


def _gpu(system: System, number: int, node: dict[str, int]) -> GpuFacts:
    def product(*names: str) -> int | None:
        first, second = (node.get(name, 0) for name in names)
        return first * second or None

    def quotient(total: str, each: str) -> int | None:
        return node.get(total, 0) // node[each] or None if node.get(each) else None

    gpu = GpuFacts(
        vendor="amd",
        pci=_address(node),
        pci_id=pci.device_id(node.get("vendor_id"), node.get("device_id")),
        uuid=fields.uuid(node.get("unique_id")),
        hive=f"{node['hive_id']:016x}" if node.get("hive_id") else None,
        sm_count=quotient("simd_count", "simd_per_cu"),
        max_sm_mhz=node.get("max_engine_clk_fcompute") or None,
        driver_nodes=(number,),
        peers_known=True,
    )
    if version := node.get("gfx_target_version"):
        gpu.arch = f"gfx{version // 10000}{version // 100 % 100:x}{version % 100:x}"
    gpu.internals = {
        "simds_per_cu": node.get("simd_per_cu") or None,
        "shader_engines": quotient("array_count", "simd_arrays_per_engine"),
        "compute_dies": node.get("num_xcc") or None,
        "wave_size": node.get("wave_front_size") or None,
        "waves_per_cu": product("max_waves_per_simd", "simd_per_cu"),
        **_caches(_children(system, f"{_NODES}/{number}/caches")),
    }
    _read_memory(gpu, _children(system, f"{_NODES}/{number}/mem_banks"))
    _read_pci_folder(system, gpu)
    return gpu


def _caches(caches: list[dict[str, int]]) -> dict[str, Any]:
    def sizes(level: int, kind: int) -> list[int]:
        return [c.get("size", 0) << 10 for c in caches if c.get("level") == level and c.get("type", 0) & kind]

    return {
        "l1_bytes": max(sizes(1, _DATA_CACHE), default=0) or None,  # the smaller one is the scalar cache
        "l2_bytes": max(sizes(2, _DATA_CACHE), default=0) or None,
        "sqc_count": len(sizes(1, _INSTRUCTION_CACHE)) or None,
    }


def _read_memory(gpu: GpuFacts, banks: list[dict[str, int]]) -> None:
    """On an APU this is the usable size, where the SMI tools give the BIOS's carve-out."""
    if banks := [bank for bank in banks if bank.get("heap_type") in _VIDEO_HEAPS]:
        gpu.memory_bytes = sum(bank.get("size_in_bytes", 0) for bank in banks) or None
        gpu.memory_bus_bits = banks[0].get("width") or None
        mhz = banks[0].get("mem_clk_max", 0)
        gpu.max_memory_mhz = mhz if mhz > _PLACEHOLDER_MHZ else None


def _read_pci_folder(system: System, gpu: GpuFacts) -> None:
    def read(name: str) -> str | None:
        # A partition's number is in the function bits, and it has no PCI device of its own.
        return values.text(system.read(f"{DEVICES}/{(gpu.pci or '')[:-1]}0/{name}"))

    gpu.model, gpu.vbios = read("product_name"), read("vbios_version")
    gpu.sm_mhz, top_sm = fields.clock_levels(read("pp_dpm_sclk"))
    gpu.memory_mhz, top_memory = fields.clock_levels(read("pp_dpm_mclk"))
    gpu.max_sm_mhz, gpu.max_memory_mhz = gpu.max_sm_mhz or top_sm, gpu.max_memory_mhz or top_memory
    for mode in ("compute_partition", "memory_partition"):
        gpu.internals[mode] = read(f"current_{mode}")


def _attach_to_cpu(gpu: GpuFacts, node: int, link: dict[str, int]) -> None:
    gpu.numa, gpu.place = (node,), ()
    if link.get("type") == _XGMI:
        gpu.cpu_links = 1
    elif link.get("type") == _PCIE and (gen := _PCIE_GEN_AT_X16.get(link.get("max_bandwidth", 0))):
        gpu.pcie_gen, gpu.pcie_max_width = gen, 16  # the best mode, not the negotiated one; sysfs has that


def _peer_link(gpu: GpuFacts, peer: GpuFacts, link: dict[str, int]) -> Iterator[Pair]:
    if link.get("type") == _XGMI:
        yield fields.xgmi_pair(gpu, peer, link.get("weight"), link.get("min_bandwidth"), link.get("max_bandwidth"))
    if link.get("flags", 0) & _NO_PEER_DMA:
        yield Pair(gpu, peer, "NO_PEER")
