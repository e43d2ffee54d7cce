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
    unread = {
        "npu-smi's list of cards": r"^\s*NPU ID\s*: *[0-9]",
        "`npu-smi info -m`": r"^\s*NPU ID\s+Chip ID\s+Chip Logic ID",
        "npu-smi's table without its header": r"^\s*[0-9]+\s+(?:Ascend ?)?[39][15]0\S*\s+(?:OK|Warning|Alarm)\s",
    }
    return Readers(tools=(table.read_tables,), matrix=matrix, own_lines={table.SOURCE: table.OWN_LINES}, unread=unread)
