"""Other tools' formats. One module for each consumer owns that consumer's units and quirks."""

from collections.abc import Iterator
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from topology.model.document import Topology

__all__ = ["FORMATS", "chunks", "dumps"]

FORMATS = {
    "paddle": "paddle.cluster_file:chunks",
    "paddle-config": "paddle.cluster_file:config_chunks",
    "paddle-machine": "paddle.machine:chunks",
    "galvatron": "galvatron:chunks",
    "aiconfigurator": "aiconfigurator:chunks",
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
    """Write a document in another tool's format piece by piece, so that a large result need not fit in memory.

    Args:
        t: The document.
        to: The format, which is a key of `FORMATS`.
        allow_incomplete: Export it although a driver, a GPU or a rank did not answer.
        **options: Paddle's formats take `effective`, for rates that make its formulas give our all-reduce times.
            paddle-config needs `path`, where the text will be saved, and paddle-machine takes `host`, a host's name.
            nccl-xml takes `remap`: by a device's id or PCI address, its address in a guest.

    Returns:
        Pieces of text to be written one after another. An error may come only as they are read.

    Raises:
        TopologyError: There is no such format, or it has no such option, or it cannot hold this document.
        IncompleteError: The document is incomplete, and that was not allowed.
        MissingFigureError: The format needs a figure that is unknown.

    Example:
        >>> import topology
        >>> import sys
        >>> from topology import export
        >>> cluster = topology.synthesize("H100-SXM", hosts=2)
        >>> sys.stdout.writelines(export.chunks(cluster, "hostfile"))
        node0 slots=8
        node1 slots=8
    """
    import inspect

    from topology.model.document import require_complete
    from topology.model.errors import TopologyError

    if to not in FORMATS:
        raise TopologyError(f"there is no format {to!r}; there are {', '.join(FORMATS)}")
    if not allow_incomplete:
        require_complete(t, "; --allow-incomplete exports it anyway")
    module_name, _, function_name = FORMATS[to].partition(":")
    write_format = getattr(import_module(f"{__name__}.{module_name}"), function_name)
    if unknown := options.keys() - list(inspect.signature(write_format).parameters)[1:]:
        raise TopologyError(f"the format {to} has no option {min(unknown)!r}")
    pieces: Iterator[str] = write_format(t, **options)
    return pieces


def dumps(t: "Topology", to: str, *, allow_incomplete: bool = False, **options: Any) -> str:
    """Write a document in another tool's format, as one string.

    Args:
        t: The document.
        to: The format, which is a key of `FORMATS`.
        allow_incomplete: Export it although a driver, a GPU or a rank did not answer.
        **options: Paddle's formats take `effective`, for rates that make its formulas give our all-reduce times.
            paddle-config needs `path`, where the text will be saved, and paddle-machine takes `host`, a host's name.
            nccl-xml takes `remap`: by a device's id or PCI address, its address in a guest.

    Returns:
        The whole text of the file.

    Raises:
        TopologyError: There is no such format, or it has no such option, or it cannot hold this document.
        IncompleteError: The document is incomplete, and that was not allowed.
        MissingFigureError: The format needs a figure that is unknown.

    Example:
        >>> import topology
        >>> from topology import export
        >>> export.dumps(topology.synthesize("H100-SXM"), "nccl-xml").splitlines()[0]
        '<system version="1">'
    """
    return "".join(chunks(t, to, allow_incomplete=allow_incomplete, **options))
