"""All that reads saved evidence of Kunlunxin's XPUs."""

from topology.sources.dialects import MatrixDialect
from topology.vendors.kunlunxin import XL, tables
from topology.vendors.reading import Readers


def readers() -> Readers:
    """Kunlunxin's readers."""
    return Readers(
        tools=(tables.read_tables, tables.read_list, tables.read_old_tables),
        matrix=MatrixDialect("kunlunxin", "xpu-smi topo", label="XPU[0-9]{1,4}", links={"XL": XL.kind}),
        own_lines=tables.OWN_LINES,
        unread={
            "`xpu-smi -q`": r"XPUSMI LOG|^\s*Attached XPUs\s*:",
            "xpu-smi's table without its title": r"^\s*XPU\s+Name\s+Persistence-M",
        },
    )
