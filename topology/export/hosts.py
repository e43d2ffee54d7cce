"""A document's ranks as most consumers see them: host by host."""

from topology.model.document import Topology
from topology.model.errors import TopologyError


def ranks_by_host(t: Topology, consumer: str) -> dict[str, list[int]]:
    """The indices of each host's ranks. A host with none is left out, and a document with none is refused."""
    if not t.ranks:
        raise TopologyError(f"there is no GPU to describe to {consumer}")
    indices: dict[str, list[int]] = {}
    for rank in t.ranks:
        indices.setdefault(rank.host, []).append(rank.index)
    return indices
