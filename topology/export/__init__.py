"""Other tools' formats. One module for each consumer owns that consumer's units and quirks."""

from collections.abc import Iterator
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from topology.model.document import Topology

__all__ = ["FORMATS", "chunks", "dumps"]

FORMATS = {
    "paddle": "paddle:chunks",
    "nccl-xml": "nccl_xml:chunks",
    "graphml": "graphs:graphml",
    "node-link": "graphs:node_link",
    "dot": "graphs:dot",
    "hostfile": "hostfile:chunks",
    "slurm": "slurm:chunks",
    "slurm-block": "slurm:block_chunks",
    "cluster-info": "cluster_info:chunks",
    "cluster-key": "cluster_info:key_chunks",
}
"""Each format's module and function, which is imported only when it is used."""


def chunks(t: "Topology", to: str, *, allow_incomplete: bool = False, **options: Any) -> Iterator[str]:
    """A document in one of FORMATS, piece by piece. The only option is nccl-xml's `remap`."""
    from topology.model.document import require_complete
    from topology.model.errors import TopologyError

    if to not in FORMATS:
        raise TopologyError(f"there is no format {to!r}; there are {', '.join(FORMATS)}")
    if not allow_incomplete:
        require_complete(t, "; --allow-incomplete exports it anyway")
    module, _, function = FORMATS[to].partition(":")
    pieces: Iterator[str] = getattr(import_module(f"{__name__}.{module}"), function)(t, **options)
    return pieces


def dumps(t: "Topology", to: str, *, allow_incomplete: bool = False, **options: Any) -> str:
    """A document in one of FORMATS."""
    return "".join(chunks(t, to, allow_incomplete=allow_incomplete, **options))
