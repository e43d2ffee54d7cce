"""All that reads saved evidence of Ascend NPUs."""

from topology.sources.dialects import MatrixDialect
from topology.vendors.ascend import HCCS, SIO, SWITCHED_HCCS, table
from topology.vendors.reading import Readers


def readers() -> Readers:
    """Huawei's readers."""
    matrix = MatrixDialect(
        "ascend",
        "npu-smi topo",
        label="(?:NPU|Phy-ID)[0-9]{1,5}",
        links={"HCCS": HCCS.kind, "HCCS_SW": SWITCHED_HCCS.kind, "SIO": SIO.kind},
        distances={"NA": None},
    )
    return Readers(tools=(table.read_tables,), matrix=matrix, own_lines={table.SOURCE: table.OWN_LINES})
