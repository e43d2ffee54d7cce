"""A part of a cluster, as a document of its own."""

from collections.abc import Set

from topology.cluster.measured_fabric import with_measured_fabric
from topology.model.document import Topology, with_hosts


def part_of(t: Topology, names: Set[str]) -> Topology:
    """The document with these hosts alone, whose processes keep their order and are numbered from 0 again.

    A given fabric stays whole, since its switches are still there. The readings stay whole too: each says something
    of both its ends.
    """
    hosts = [host for host in t.hosts if host.name in names]
    old_ranks = sorted(process.rank for host in hosts for process in host.processes if process.rank is not None)
    new_rank = {old: new for new, old in enumerate(old_ranks)}
    renumbered = []
    for host in hosts:
        processes = [own if own.rank is None else own.replace(rank=new_rank[own.rank]) for own in host.processes]
        renumbered.append(host.replace(processes=tuple(processes)))
    part = with_hosts(t.replace(world_size=len(old_ranks) or None), renumbered)
    return with_measured_fabric(part) if part.measurements else part
