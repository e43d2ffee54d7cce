"""The outputs of Gaudi's tool."""

from topology.vendors.reading import Readers


def readers() -> Readers:
    """None of its outputs is read, but each is known by name."""
    return Readers(unread={"hl-smi's table": r"^\s*(?:HL-SMI Version|AIP\s+Name\s)", "`hl-smi -q`": "HL-SMI LOG"})
