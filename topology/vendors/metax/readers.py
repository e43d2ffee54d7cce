"""All that reads saved evidence of MetaX GPUs. ht-smi prints the same for the cards named Mars."""

from topology.sources.dialects import MatrixDialect
from topology.vendors.metax import METAXLINK, table
from topology.vendors.reading import Readers

_AROUND_THE_MATRIX = "-smi|System Management|Timestamp|Attached GPUs|link type matrix|End of"


def readers() -> Readers:
    """MetaX's readers."""
    matrix = MatrixDialect(
        "metax",
        "mx-smi topo",
        links=dict.fromkeys(("MX", "MX#", "HT", "HT#"), METAXLINK.kind),
        distances={"NA": None, "ETH": None},
        marks=r"(?:MetaX|Mars) System Management|Device link type matrix|Node\s+Affinity|(?:mx|ht)-smi topo",
    )
    own_lines = {table.SOURCE: table.OWN_LINES, matrix.source: _AROUND_THE_MATRIX}
    unread = {
        "mx-smi's list of GPUs": r"^\s*GPU#[0-9]+\s+(?:MX|MetaX)",
        "mx-smi's table without its title": r"^\s*(?:Board\s+Name\s+GPU\s+Persist-M|GPU\s+NAME\s.*Bus-id)",
    }
    return Readers(tools=(table.read_tables,), matrix=matrix, own_lines=own_lines, unread=unread)
