"""All that reads saved evidence of Kunlunxin's XPUs."""

from topology.sources.dialects import MatrixDialect
from topology.vendors.kunlunxin import XL
from topology.vendors.reading import Readers


def readers() -> Readers:
    """Kunlunxin's readers."""
    return Readers(matrix=MatrixDialect("kunlunxin", "xpu-smi topo", label="XPU[0-9]{1,4}", links={"XL": XL.kind}))
