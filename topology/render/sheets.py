"""The sheets of hosts, GPUs and catalogue models, as plain data whose keys carry their units."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from topology.cost.limits import DTYPES, Limits, limits_of
from topology.hardware.catalogue import architecture
from topology.hardware.peaks import reported_memory_gbyte_s
from topology.model.devices import Gpu
from topology.model.errors import TopologyError
from topology.model.host import Host, Software
from topology.model.link_types import vendor_link_types
from topology.render.plain import figure, size
from topology.vendors import VENDORS, vendor_named

Sheet = dict[str, Any]
_UNITS: dict[str, Callable[[Any], str]] = {
    "_bytes": size,
    "_mhz": lambda v: figure(v, "MHz"),
    "_gbyte_s": lambda v: figure(v, "GB/s"),
}
_CAPITALS = {"cpu", "cpus", "bios", "vbios", "pci", "uuid", "sm", "cu", "l1", "l2", "lds", "sqc", "numa", "ram"}
_SPELLINGS = {"simds": "SIMDs", "pcie": "PCIe", "cus": "CUs", "gflops": "GFLOPS"}


def host_sheet(host: Host) -> Sheet:
    software, cpu = host.software or Software(), host.cpu
    vendors = {gpu.vendor for gpu in host.layout.gpus}
    sheet = {
        "name": host.name,
        "cpu": cpu.model,
        "sockets": cpu.sockets,
        "cores": cpu.cores,
        "cpu_fp32_gflops": cpu.fp32_gflops,
        "ram_bytes": host.memory_bytes,
        "bios": software.bios,
        "distribution": software.distribution,
        "kernel": software.kernel,
    }
    sheet |= {"driver": software.driver} if vendors else {}
    for name, vendor in VENDORS.items():
        if name in vendors and vendor.toolkit:
            sheet[vendor.toolkit.field] = getattr(software, vendor.toolkit.field)
    return sheet | {"gpus": [gpu_sheet(gpu) for gpu in host.gpus]}


def gpu_sheet(gpu: Gpu) -> Sheet:
    vendor = vendor_named(gpu.vendor)
    peak = gpu.peaks.memory_gbyte_s if gpu.peaks else None
    sheet = {
        "id": gpu.id,
        "product": gpu.model or gpu.product,
        "catalogue_key": gpu.product,
        "architecture": gpu.arch,
        "pci": gpu.pci,
        "uuid": gpu.uuid,
        "vbios": gpu.vbios,
        "memory_bytes": gpu.memory_bytes,
        "memory_gbyte_s": reported_memory_gbyte_s(gpu) or peak,
        "max_shader_mhz": gpu.max_sm_mhz,
        "shader_mhz": gpu.sm_mhz,
        "memory_mhz": gpu.memory_mhz,
        **(vendor.sheet(gpu) if vendor.sheet else {"sm_count": gpu.sm_count}),
        "partitions": [part.model_dump() for part in gpu.partitions],
    }
    return sheet | {"limits": limits_sheet(limits_of(gpu, None, gpu.id)) if gpu.peaks else None}


def limits_sheet(found: Limits) -> Sheet:
    sheet: Sheet = {
        "name": found.name,
        "basis": found.basis,
        "architecture": found.arch,
        "sm_count": found.sm_count,
        "rated_mhz": found.mhz,
        "memory_bytes": found.memory_bytes,
        "memory_gbyte_s": found.memory_gbyte_s,
    }
    for field in ("shared_memory_bytes", "shared_memory_per_block_bytes", "shared_memory_gbyte_s"):
        sheet[field] = getattr(found, field) if architecture(found.arch) else None
    for unit, rates in (("tensor", found.tensor_tflops), ("vector", found.vector_tflops)):
        dtypes = [dtype for dtype in DTYPES if dtype in rates or (dtype == "fp32" and "tf32" in rates)]
        sheet[f"{unit}_tflops"] = {dtype: found.tflops(dtype, unit == "tensor") for dtype in dtypes}
        sheet[f"{unit}_fma_per_cycle"] = per_cycle = {}
        for dtype in dtypes:
            with suppress(TopologyError):
                per_cycle[dtype] = found.fma_per_cycle(dtype, unit == "tensor")
    return sheet


def _spellings() -> dict[str, str]:
    """How the words of keys are written for people, the vendors' words included."""
    spellings = dict(_SPELLINGS)
    spellings.update(vendor.toolkit for vendor in VENDORS.values() if vendor.toolkit)
    spellings.update((found.count_field, found.links_label) for found in vendor_link_types() if found.count_field)
    return spellings


def rows(sheet: Sheet) -> Iterator[tuple[str, str]]:
    """A label and a value with its unit, for each plain field."""
    spellings = _spellings()
    for key, value in sheet.items():
        if not isinstance(value, dict | list) and key != "limits":
            suffix = next((suffix for suffix in _UNITS if key.endswith(suffix)), "")
            words = key.removesuffix(suffix).split("_") + {"_mhz": ["clock"], "_gbyte_s": ["bandwidth"]}.get(suffix, [])
            label = " ".join(word.upper() if word in _CAPITALS else spellings.get(word, word) for word in words)
            yield label[0].upper() + label[1:], "unknown" if value is None else _UNITS.get(suffix, str)(value)
