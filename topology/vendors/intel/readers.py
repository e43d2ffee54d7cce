"""All that reads saved evidence of Intel's GPUs."""

from topology.sources.dialects import MatrixDialect
from topology.vendors.intel import MDF, XE_LINK
from topology.vendors.reading import Readers


def readers() -> Readers:
    """Intel's readers."""
    matrix = MatrixDialect(
        "intel",
        "xpu-smi topology",
        label="GPU ?[0-9]{1,3}/[0-9]",
        links={"XL#": XE_LINK.kind, "MDF": MDF.kind},
        distances={"XL*": None},  # over Xe Link to the other tile of the card, and then over MDF
        diagonal="S",
    )
    unread = {
        "xpu-smi's table": r"Intel XPU-SMI|^\s*[0-9]+\s+Intel\(R\) .*\s(?:On|Off)\s",
        "`xpu-smi discovery`": r'(?:Vendor Name: |"vendor_name": *")Intel\(R\) Corporation',
    }
    return Readers(matrix=matrix, unread=unread)
