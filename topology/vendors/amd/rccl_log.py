"""AMD's words in the log of RCCL."""

from collections.abc import Sequence

from topology.sources.dialects import LogDialect, MatrixCell
from topology.sources.facts import GpuFacts, Pair
from topology.vendors.amd.links import XGMI


def _read_links(gpu: GpuFacts, word: str, cells: Sequence[MatrixCell]) -> list[Pair]:
    """RCCL's figures are constants that suit its search (ROCm/rccl#901), so they give neither a count nor a rate."""
    return [Pair(gpu, cell.far_end, XGMI.kind) for cell in cells if isinstance(cell.far_end, GpuFacts)]


RCCL_LOG = LogDialect(
    mark=r"RCCL version|RCCL_\w+ set|ROCr version|hipDriverVersion|\[node_id = ",
    link_words=("XGMI",),
    read_links=_read_links,
    gpudirect_advice="load the NIC's peer-memory driver before amdgpu, or set NCCL_DMABUF_ENABLE=1 to use dma-buf",
)
