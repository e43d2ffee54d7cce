"""The sheets of hosts, GPUs and catalogue models, as plain data whose keys carry their units."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from topology.cost.limits import DTYPES, Limits, limits_of
from topology.hardware.catalogue import architecture, identify
from topology.hardware.datasheets import Architecture
from topology.hardware.peaks import reported_memory_gbyte_s
from topology.model.devices import Gpu, Internals
from topology.model.errors import TopologyError
from topology.model.host import Host, Software
from topology.render.plain import figure, size

Sheet = dict[str, Any]
_ENGINES_PER_DIE = 4  # on gfx942 and gfx950
_WARP, _MAX_BLOCK = 32, 1024  # on every NVIDIA GPU since Fermi; AMD's captures all give 1024 too
_UNITS: dict[str, Callable[[Any], str]] = {
    "_bytes": size,
    "_mhz": lambda v: figure(v, "MHz"),
    "_gbyte_s": lambda v: figure(v, "GB/s"),
}
_CAPITALS = {"cpu", "cpus", "bios", "cuda", "vbios", "pci", "uuid", "sm", "cu", "l1", "l2", "lds", "sqc", "numa", "ram"}
_SPELLINGS = {"rocm": "ROCm", "simds": "SIMDs", "pcie": "PCIe", "cus": "CUs", "nvlinks": "NVLinks", "gflops": "GFLOPS"}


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
    sheet |= {"cuda": software.cuda} if "nvidia" in vendors else {}
    sheet |= {"rocm": software.rocm} if "amd" in vendors else {}
    return sheet | {"gpus": [gpu_sheet(gpu) for gpu in host.gpus]}


def gpu_sheet(gpu: Gpu) -> Sheet:
    arch = architecture(gpu.arch)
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
        **(_amd(gpu, arch) if gpu.vendor == "amd" else _nvidia(gpu)),
        "partitions": [part.model_dump() for part in gpu.partitions],
    }
    return sheet | {"limits": limits_sheet(limits_of(gpu, None, gpu.id)) if gpu.peaks else None}


def _nvidia(gpu: Gpu) -> Sheet:
    fixed = {"wave_size": _WARP, "max_workgroup_size": _MAX_BLOCK} if gpu.vendor else {}
    return {"sm_count": gpu.sm_count, **fixed, "nvlinks": gpu.nvlinks}


def _amd(gpu: Gpu, arch: Architecture | None) -> Sheet:
    inside = gpu.internals or Internals()
    return {
        "cus": gpu.sm_count,
        "simds_per_cu": inside.simds_per_cu,
        "shader_engines": inside.shader_engines,
        "wave_size": inside.wave_size,
        "max_workgroup_size": inside.max_workgroup_size or (_MAX_BLOCK if arch else None),
        "waves_per_cu": inside.waves_per_cu,
        "l1_bytes": inside.l1_bytes,
        **_l2(gpu, inside, arch),
        "lds_banks": arch and arch.shared_banks,
        "sqc_count": inside.sqc_count or _sqc_count(gpu, inside, arch),
        "compute_partition": inside.compute_partition,
        "memory_partition": inside.memory_partition,
    }


def _l2(gpu: Gpu, inside: Internals, arch: Architecture | None) -> Sheet:
    """Tools give the L2 of one compute die or of all, by their version. The sheet gives the whole GPU's."""
    if not arch or not arch.l2_mib_per_die:
        return {"compute_dies": 1 if arch else None, "l2_bytes": inside.l2_bytes, "l2_banks": arch and arch.l2_banks}
    product = identify(gpu.product)
    dies = inside.compute_dies or (inside.shader_engines or 0) // _ENGINES_PER_DIE or (product and product.compute_dies)
    total = dies * arch.l2_mib_per_die << 20 if isinstance(dies, int) else None
    return {"compute_dies": dies, "l2_bytes": total, "l2_banks": arch.l2_banks}


def _sqc_count(gpu: Gpu, inside: Internals, arch: Architecture | None) -> int | None:
    """rocprofiler-compute's formula: two or three CUs of one shader engine share a cache."""
    if not (gpu.sm_count and inside.shader_engines and arch and arch.cus_per_sqc):
        return None
    return math.ceil(gpu.sm_count / inside.shader_engines / arch.cus_per_sqc) * inside.shader_engines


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


def rows(sheet: Sheet) -> Iterator[tuple[str, str]]:
    """A label and a value with its unit, for each plain field."""
    for key, value in sheet.items():
        if not isinstance(value, dict | list) and key != "limits":
            suffix = next((suffix for suffix in _UNITS if key.endswith(suffix)), "")
            words = key.removesuffix(suffix).split("_") + {"_mhz": ["clock"], "_gbyte_s": ["bandwidth"]}.get(suffix, [])
            label = " ".join(word.upper() if word in _CAPITALS else _SPELLINGS.get(word, word) for word in words)
            yield label[0].upper() + label[1:], "unknown" if value is None else _UNITS.get(suffix, str)(value)
