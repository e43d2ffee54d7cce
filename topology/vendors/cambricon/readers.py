"""The outputs of Cambricon's tool."""

from topology.vendors.reading import Readers


def readers() -> Readers:
    """None of its outputs is read, but each is known by name."""
    return Readers(
        unread={"cnmon's table": r"^\s*(?:CNMON v?[0-9]|Card\s+VF\s+Name\s)", "`cnmon topo`": r"\sX\s+MLK\s"}
    )
