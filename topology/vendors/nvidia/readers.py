"""All that reads saved evidence of NVIDIA GPUs: nvidia-smi's outputs, and NVIDIA's words in other tools' files."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from topology.hardware.catalogue import identify
from topology.sources import values
from topology.sources.dialects import SWITCH, HwlocDialect, MatrixCell, NcclDialect, ReportDialect
from topology.sources.facts import GpuFacts, Pair
from topology.sources.text import Text
from topology.vendors.nvidia import failures, listing, matrix, overview, peer_access, query_csv, query_log, query_xml
from topology.vendors.nvidia.links import C2C, NVLINK
from topology.vendors.nvidia.nccl_log import NCCL_LOG
from topology.vendors.reading import Readers

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element

# The rates that hwloc gives one NVLink, in GB/s: the first generation's, the fifth's, and that of all others.
_FIRST_RATE, _FIFTH_RATE, _USUAL_RATE = 20, 50, 25

_LISTED = r"GPU\s+[0-9]+:|^\s*(?:MIG |Link [0-9])|N[Vv][Ll]ink"
_OWN_LINES = {
    "error": r"NVML|NVIDIA-SMI|Unable to determine",
    "nvidia-smi -L": _LISTED,
    "nvidia-smi nvlink": _LISTED,
    "nvidia-smi topo": r"PIX|PXB|PHB|NODE|SYS|SOC|NV[0-9#]|Affinity|Legend:|= Self|^\s*NIC[0-9]+:",
    "nvidia-smi topo -p2p": peer_access.MATRIX_LINES,
    "p2pBandwidthLatencyTest": peer_access.TEST_LINES,
    "nvidia-smi -q": r"\s: |^\s*<|NVSMI LOG|^\s*[A-Z][A-Za-z0-9 ]+$",
    "nvidia-smi --query-gpu": r"NVIDIA|Tesla|GeForce|Quadro|GPU-|MiB|^\W*[0-9][\w.:]*\W*[,;\t]",
    "nvidia-smi table": r"NVIDIA-SMI|MiB|N/A|ERR!|Persistence-M|Usage|M\.$|abled$|[Pp]rocess|MIG|PID|ECC|:00\.0",
}


def readers() -> Readers:
    """NVIDIA's readers."""
    return Readers(
        tools=(
            listing.read_listings,
            query_xml.read_xml_logs,
            query_log.read_text_logs,
            query_csv.read_csv,
            overview.read_overviews,
            peer_access.read_peer_access,
            peer_access.read_p2p_test,
            failures.read_failures,
        ),
        matrix=matrix.DIALECT,
        why_unread=_why_unread,
        own_lines=_OWN_LINES,
        hwloc=HwlocDialect(
            backends=("nvml", "cuda"),
            identify=_identify_in_hwloc,
            matrix="NVLinkBandwidth",
            read_links=_links_in_hwloc,
            memory_key="CUDAGlobalMemorySize",
            sm_count_key="CUDAMultiProcessors",
        ),
        nccl=NcclDialect(_describe_in_nccl, NVLINK),
        nccl_log=NCCL_LOG,
        report=ReportDialect(
            mark="CUDA available|Compute Capability",
            model_prefixes=("",),  # the list of GPUs is that of `nvidia-smi -L`, whose names need not say NVIDIA
            tool="nvidia-smi",
            version_keys={"driver": ("Nvidia driver version", "CUDA Driver Version")},
        ),
    )


def _why_unread(text: Text) -> str | None:
    if said := failures.complaint(text):
        return f"nvidia-smi said: {said}"
    if query_csv.is_headerless_csv(text):
        return "a CSV without a header, so its columns are unknown; leave `noheader` out of --format"
    return None


def _identify_in_hwloc(gpu: GpuFacts, infos: Mapping[str, str]) -> None:
    gpu.uuid = infos.get("NVIDIAUUID") or None


def _links_in_hwloc(gpu: GpuFacts, cells: Sequence[MatrixCell]) -> list[Pair]:
    """A cell is a count of links times hwloc's own rate for one link, which depends on the generation."""
    product = identify(gpu.model, gpu.pci_id)
    true_rate = product.link_gbyte_s if product else None
    if true_rate in (_FIRST_RATE, _FIFTH_RATE):
        hwloc_rate = true_rate
    elif any(cell.gbyte_s % _USUAL_RATE for cell in cells):
        hwloc_rate = _FIRST_RATE
    else:
        hwloc_rate = _USUAL_RATE
    gpu.active_links, gpu.link_gbyte_s = 0, true_rate or hwloc_rate
    pairs = []
    for cell in cells:
        count = max(1, round(cell.gbyte_s / hwloc_rate))
        gpu.active_links += count
        if isinstance(cell.far_end, GpuFacts):
            pairs.append(Pair(gpu, cell.far_end, NVLINK.kind, count))
        elif cell.far_end == SWITCH:
            gpu.switch_links = (gpu.switch_links or 0) + count
        else:
            gpu.cpu_links = (gpu.cpu_links or 0) + count
    return pairs


def _describe_in_nccl(gpu: GpuFacts, element: "Element") -> bool:
    """Forks of NCCL reuse `sm` for other figures, so it is a compute capability only in a file that is NCCL's own."""
    if gpu.vendor not in (None, "nvidia") or element.get("gcn"):
        return False
    capability = values.count(element.get("sm"))
    if capability:
        gpu.arch = f"sm_{capability}"
    c2c = element.find(C2C.kind)
    if c2c is not None:
        gpu.on_chip_link, gpu.chip_links = True, values.count(c2c.get("count"))
        each_mb_s = values.positive(c2c.get("bw"))
        if gpu.chip_links and each_mb_s:
            gpu.chip_link_gbyte_s = gpu.chip_links * each_mb_s / 1000
    return bool(capability) or c2c is not None or element.find(NVLINK.kind) is not None
