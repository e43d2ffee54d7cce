"""All that reads saved evidence of Iluvatar's GPUs."""

from topology.sources.dialects import MatrixDialect
from topology.vendors.iluvatar import IXLINK
from topology.vendors.reading import Readers


def readers() -> Readers:
    """Iluvatar's readers."""
    matrix = MatrixDialect(
        "iluvatar",
        "ixsmi topo",
        links={"IX#": IXLINK.kind},
        distances={"INTE": "PIX"},  # the bridge is on the card
        marks="ixsmi|IX-ML",
    )
    return Readers(matrix=matrix, unread={"ixsmi's table": r"^\s*IX-ML:|Bus-Id\s+Clock-SM\s+Clock-Mem"})
