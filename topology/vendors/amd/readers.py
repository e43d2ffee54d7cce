"""All that reads saved evidence of AMD GPUs: ROCm's tools' outputs, and AMD's words in other tools' files."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from topology.sources import pci, values
from topology.sources.dialects import HwlocDialect, MatrixCell, NcclDialect, ReportDialect
from topology.sources.facts import GpuFacts, Pair
from topology.vendors.amd import amd_smi, fields, overview, rocm_smi, rocminfo
from topology.vendors.amd.links import XGMI
from topology.vendors.amd.rccl_log import RCCL_LOG
from topology.vendors.reading import Readers

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element

_AMD_SMI_LINES = rf"^\s*[A-Z][A-Z0-9_ /-]*:|{pci.ADDRESS}|^\s*(?:bdf|GPU[0-9]|Read|Write)|\s=\s"
_OWN_LINES = {
    "rocminfo": r"^\s*(?:[*=]{3}|[A-Z][^:]{1,40}:|[xyz]\s+[0-9]|(?:Agent|Pool|ISA) |HSA |ROCk )",
    "rocm-smi": r"^\s*(?:===|GPU|Device|\(DID|AMD |Format:|Driver version)|Mhz|Not supported on",
    "amd-smi": _AMD_SMI_LINES,
    "amd-smi table": overview.OWN_LINES,
    "amd-smi xgmi": _AMD_SMI_LINES,
}


def readers() -> Readers:
    """AMD's readers."""
    return Readers(
        tools=(rocminfo.read_rocminfo, rocm_smi.read_rocm_smi, amd_smi.read_amd_smi, overview.read_overviews),
        own_lines=_OWN_LINES,
        hwloc=HwlocDialect(
            backends=("rsmi",),
            identify=_identify_in_hwloc,
            matrix="XGMIBandwidth",
            read_links=_links_in_hwloc,
            memory_key="RSMIVRAMSize",
            partition_backend="rsmi",
        ),
        nccl=NcclDialect(_describe_in_rccl, XGMI),
        nccl_log=RCCL_LOG,
        report=ReportDialect(
            mark="ROCM available",
            model_prefixes=("AMD", "Radeon"),
            tool="rocm-smi",
            version_keys={"driver": ("ROCM Driver Version",), "rocm": ("ROCM Version", "ROCm version")},
            first_gpu_only=(
                r" \(gfx.*",
                "on ROCm the report names only the first GPU; add `rocminfo`, or --assume gpu=MODEL",
            ),
        ),
    )


def _identify_in_hwloc(gpu: GpuFacts, infos: Mapping[str, str]) -> None:
    gpu.uuid = fields.uuid(values.hexadecimal(infos.get("AMDUUID")))
    if values.hexadecimal(infos.get("XGMIHiveID")):  # 0 is no hive
        gpu.hive = infos["XGMIHiveID"]


def _links_in_hwloc(gpu: GpuFacts, cells: Sequence[MatrixCell]) -> list[Pair]:
    """hwloc writes one made-up rate for every xGMI pair, direct or not, so the rates are not used."""
    return [Pair(gpu, cell.far_end, XGMI.kind) for cell in cells if isinstance(cell.far_end, GpuFacts)]


def _describe_in_rccl(gpu: GpuFacts, element: "Element") -> bool:
    """RCCL gives the architecture as `gcn`, which old releases write as a number. Its `sm` is the count of CUs."""
    gcn = element.get("gcn")
    if not gcn:
        return element.find(XGMI.kind) is not None
    gpu.sm_count = values.count(element.get("sm"))
    gpu.arch = "gfx90a" if gcn == "910" else "gfx" + gcn.removeprefix("gfx").partition(":")[0]
    return True
