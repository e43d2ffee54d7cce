"""The sheets of hosts, GPUs and catalogue models, as plain data whose keys carry their units."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from topology.cost.limits import DTYPES, Limits, design_of, limits_of
from topology.hardware.peaks import reported_memory_gbyte_s
from topology.model.devices import Gpu
from topology.model.errors import TopologyError
from topology.model.host import Host, Software
from topology.model.link_types import vendor_link_types
from topology.render.plain import figure, size
from topology.vendors import VENDORS, vendor_named

Sheet = dict[str, Any]


class _Unit(NamedTuple):
    """How a field is shown whose key ends in a unit: the word that replaces the unit in its label, and its format."""

    suffix: str
    noun: str | None
    format: Callable[[Any], str]


_UNITS = (
    _Unit("_bytes", None, size),
    _Unit("_mhz", "clock", lambda value: figure(value, "MHz")),
    _Unit("_gbyte_s", "bandwidth", lambda value: figure(value, "GB/s")),
)
_NO_UNIT = _Unit("", None, str)
_CAPITALS = {"cpu", "cpus", "bios", "vbios", "pci", "uuid", "sm", "cu", "l1", "l2", "lds", "sqc", "numa", "ram"}
_SPELLINGS = {"simds": "SIMDs", "pcie": "PCIe", "cus": "CUs", "gflops": "GFLOPS"}


def host_sheet(host: Host) -> Sheet:
    """A host's CPU, memory and software, with the sheet of each of its GPUs under "gpus"."""
    software = host.software or Software()
    cpu = host.cpu
    vendors = {gpu.vendor for gpu in host.layout.gpus}
    sheet: Sheet = {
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
    if vendors:
        sheet["driver"] = software.driver
    for name, vendor in VENDORS.items():
        if name in vendors and vendor.toolkit:
            sheet[vendor.toolkit.field] = getattr(software, vendor.toolkit.field)
    sheet["gpus"] = [gpu_sheet(gpu) for gpu in host.gpus]
    return sheet


def gpu_sheet(gpu: Gpu) -> Sheet:
    """A GPU's identity, memory and clocks, what its vendor adds, its partitions and its limits."""
    vendor = vendor_named(gpu.vendor)
    peak_memory_gbyte_s = gpu.peaks.memory_gbyte_s if gpu.peaks else None
    sheet: Sheet = {
        "id": gpu.id,
        "product": gpu.model or gpu.product,
        "catalogue_key": gpu.product,
        "architecture": gpu.arch,
        "pci": gpu.pci,
        "uuid": gpu.uuid,
        "vbios": gpu.vbios,
        "memory_bytes": gpu.memory_bytes,
        "memory_gbyte_s": reported_memory_gbyte_s(gpu) or peak_memory_gbyte_s,
        "max_shader_mhz": gpu.max_sm_mhz,
        "shader_mhz": gpu.sm_mhz,
        "memory_mhz": gpu.memory_mhz,
    }
    if vendor.sheet:
        sheet.update(vendor.sheet(gpu))
    else:
        sheet["sm_count"] = gpu.sm_count
    sheet["partitions"] = [part.model_dump() for part in gpu.partitions]
    sheet["limits"] = limits_sheet(limits_of(gpu, None, gpu.id)) if gpu.peaks else None
    return sheet


def limits_sheet(found: Limits) -> Sheet:
    """A GPU's or a model's limits, with a table by dtype for each kind of compute rate."""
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
        sheet[field] = getattr(found, field) if design_of(found) else None
    sheet["tensor_tflops"] = _tflops_by_dtype(found, tensor_cores=True)
    sheet["tensor_fma_per_cycle"] = _fma_by_dtype(found, tensor_cores=True)
    sheet["vector_tflops"] = _tflops_by_dtype(found, tensor_cores=False)
    sheet["vector_fma_per_cycle"] = _fma_by_dtype(found, tensor_cores=False)
    return sheet


def _dtypes(found: Limits, tensor_cores: bool) -> list[str]:
    """The dtypes that the tensor cores or the vector units have. Those with TF32 take fp32 operands too."""
    available = set(found.tensor_tflops if tensor_cores else found.vector_tflops)
    if "tf32" in available:
        available.add("fp32")
    return [dtype for dtype in DTYPES if dtype in available]


def _tflops_by_dtype(found: Limits, tensor_cores: bool) -> dict[str, float]:
    return {dtype: found.tflops(dtype, tensor_cores) for dtype in _dtypes(found, tensor_cores)}


def _fma_by_dtype(found: Limits, tensor_cores: bool) -> dict[str, float]:
    per_cycle = {}
    for dtype in _dtypes(found, tensor_cores):
        with suppress(TopologyError):  # the catalogue lacks the architecture, or its count for this dtype
            per_cycle[dtype] = found.fma_per_cycle(dtype, tensor_cores)
    return per_cycle


def rows(sheet: Sheet) -> Iterator[tuple[str, str]]:
    """A label, and a value with its unit, for each field of a sheet that holds one plain value."""
    spellings = _spellings()
    for key, value in sheet.items():
        if isinstance(value, dict | list) or key == "limits":
            continue
        unit = next((unit for unit in _UNITS if key.endswith(unit.suffix)), _NO_UNIT)
        shown = "unknown" if value is None else unit.format(value)
        yield _label(key, unit, spellings), shown


def _label(key: str, unit: _Unit, spellings: dict[str, str]) -> str:
    """A key as people write it: "max_shader_mhz" becomes "Max shader clock"."""
    words = key.removesuffix(unit.suffix).split("_")
    if unit.noun:
        words.append(unit.noun)
    label = " ".join(spellings.get(word, word) for word in words)
    return label[0].upper() + label[1:]


def _spellings() -> dict[str, str]:
    """How the words of keys are written for people, the vendors' words included."""
    spellings = dict(_SPELLINGS)
    spellings.update(vendor.toolkit for vendor in VENDORS.values() if vendor.toolkit)
    for link_type in vendor_link_types():
        if link_type.count_field:
            spellings[link_type.count_field] = link_type.links_label
    spellings.update({word: word.upper() for word in _CAPITALS})
    return spellings
