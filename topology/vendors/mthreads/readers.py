"""All that reads saved evidence of Moore Threads' GPUs."""

from topology.sources.dialects import MatrixDialect
from topology.vendors.mthreads import MTLINK
from topology.vendors.reading import Readers


def readers() -> Readers:
    """Moore Threads' readers."""
    matrix = MatrixDialect(
        "mthreads",
        "mthreads-gmi topo",
        links={"MT#": MTLINK.kind},
        distances={"SPB": "PIX", "MPB": "PXB", "HPB": "PHB", "INT": "PIX"},  # INT joins two GPUs of a card
        marks="mthreads-gmi|Topology path that",
    )
    unread = {
        "mthreads-gmi's table": r"^\s*(?:mthreads-gmi:\s*[0-9]|[0-9]+\s+MTT [A-Z])",
        "mthreads-gmi's list of GPUs": r"^\s*(?:GPU ?[0-9]+ +|Product Name\s*): MTT [A-Z]",
    }
    return Readers(matrix=matrix, unread=unread)
