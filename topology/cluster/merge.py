"""Joining documents: views of one host into that host, and hosts into a cluster."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence

from topology.cluster.attach_fabric import attach_fabric, without_fabric
from topology.cluster.measured_fabric import given_fabric, with_measured_fabric
from topology.cluster.moved_readings import NewNames
from topology.cluster.same_host import group_by_host, rename_namesakes
from topology.cluster.union import unite
from topology.model.calibration import Calibration
from topology.model.document import Topology, assemble
from topology.model.errors import TopologyError, warn
from topology.model.fabric import Fabric
from topology.model.host import Host
from topology.model.measurements import Measurement, oldest_first
from topology.model.names import name_some, natural_order
from topology.model.ranks import decide
from topology.model.storage import collector_paused


def merge(topologies: Iterable[Topology], fabric: Fabric | None = None) -> Topology:
    """Join documents into one. Their order does not matter.

    Documents that describe the same host, such as those of its several ranks, become one host. Different hosts that
    have the same name are renamed, with a warning.

    Args:
        topologies: Documents of ranks, of hosts or of clusters.
        fabric: The network between the hosts, from `read_fabric`. By default, the one that the documents have.

    Returns:
        The cluster. Ranks of the job that no document has are listed in its `problems`.

    Raises:
        TopologyError: There are no documents, they are of different jobs or contradict one another, or they have
            different fabrics and `fabric` is not given.

    Example:
        >>> import topology
        >>> hosts = [topology.read(f"examples/cluster/{name}.xml", hostname=name) for name in ("node1", "node2")]
        >>> cluster = topology.merge(hosts, topology.read_fabric("examples/topology.conf"))
        >>> [host.name for host in cluster.hosts], len(cluster.ranks)
        (['node1', 'node2'], 16)
    """
    if isinstance(topologies, Topology):
        raise TopologyError("`merge` takes a list of documents")
    if not isinstance(fabric, Fabric | None):
        raise TopologyError(f"{fabric!r} is not a Fabric; `read_fabric` reads one from a file")
    with collector_paused():
        views: list[Host] = []
        world_sizes: set[int | None] = set()
        fabrics: list[Fabric] = []
        calibrations: set[Calibration] = set()
        measured: list[Topology] = []
        for t in topologies:
            if not isinstance(t, Topology):
                raise TopologyError(f"{t!r} is not a Topology; `load` and `read` make one from a file")
            calibrations.update(t.calibrations)
            views += without_fabric(t)
            world_sizes.add(t.world_size)
            if t.measurements:
                measured.append(t)
            if (given := given_fabric(t.fabric)) and given not in fabrics:
                fabrics.append(given)
        if not views:
            raise TopologyError("there is nothing to merge")
        if len(fabrics) > 1 and fabric is None:
            raise TopologyError("the documents have different fabrics; choose one with --fabric")
        world_size = _common_world_size(world_sizes)
        hosts = _settle([unite(group) for group in group_by_host(views)], world_size)
        if fabric is None and fabrics:
            fabric = fabrics[0]
        merged = assemble(
            hosts,
            world_size=world_size,
            fabric=fabric,
            calibrations=_one_per_subject(calibrations),
            measurements=_measurements_of(measured, hosts),
        )
        if merged.fabric:
            merged = attach_fabric(merged)
        return with_measured_fabric(merged) if measured else merged


def _measurements_of(documents: list[Topology], merged_hosts: list[Host]) -> tuple[Measurement, ...]:
    if not documents:
        return ()
    new_names = NewNames(merged_hosts)
    measurements = []
    for t in documents:
        measurements += [new_names.applied_to(measurement, t.hosts) for measurement in t.measurements]
    return oldest_first(measurements)


def _one_per_subject(calibrations: set[Calibration]) -> tuple[Calibration, ...]:
    by_subject = {calibration.subject: calibration for calibration in sorted(calibrations, key=repr)}
    if len(by_subject) < len(calibrations):
        warn("the documents have different calibrations of the same kind of run; one of each is kept")
    return tuple(sorted(by_subject.values(), key=lambda calibration: repr(calibration.subject)))


def _common_world_size(sizes: set[int | None]) -> int | None:
    known = sorted(size for size in sizes if size)
    if len(known) > 1:
        raise TopologyError(f"the documents are of different jobs: worlds of {known[0]} and {known[1]} ranks")
    return known[0] if known else None


def _settle(hosts: list[Host], world_size: int | None) -> list[Host]:
    """Put the hosts in order, tell namesakes apart and, once every rank is there, give each its GPU."""
    if world_size:
        # A host that was described outside the job stays in the graph, without ranks.
        hosts = [host.replace(processes=()) if _is_outside_job(host) else host for host in hosts]
    hosts.sort(key=lambda host: (_first_rank(host), natural_order(host.name)))
    hosts = rename_namesakes(hosts)
    if _count_ranks(hosts) != world_size:
        return hosts
    decided = []
    for host, processes in zip(hosts, decide(hosts)):
        decided.append(host if processes == host.processes else host.replace(processes=processes))
    _warn_of_sharing(decided)
    return decided


def _is_outside_job(host: Host) -> bool:
    return bool(host.processes) and host.processes[0].rank is None


def _first_rank(host: Host) -> float:
    if not host.processes:
        return math.inf
    return host.processes[0].rank or 0


def _count_ranks(hosts: Sequence[Host]) -> int:
    """The number of the launcher's ranks that are there. A rank on two hosts is refused."""
    host_of: dict[int, str] = {}
    for host in hosts:
        for process in host.processes:
            if process.rank is None:
                continue
            first_host = host_of.setdefault(process.rank, host.name)
            if first_host != host.name:
                where = f"{first_host} and {host.name}"
                raise TopologyError(f"the documents disagree about rank {process.rank}: it is on both {where}")
    return len(host_of)


def _warn_of_sharing(hosts: Sequence[Host]) -> None:
    """Warn where a host has more processes than GPUs, so that some share one or have none."""
    shared = []
    without = []
    for host in hosts:
        used: list[str] = []
        for process in host.processes:
            used.extend(process.devices)
        if len(set(used)) < len(used):
            busiest, _ = Counter(used).most_common(1)[0]
            shared.append(f"{host.name}/{busiest}")
        if used:
            without += [str(process.rank) for process in host.processes if not process.devices]
    if shared:
        warn(f"several processes are on one GPU: {name_some(shared)}")
    if without:
        warn(f"no GPU is left for ranks {name_some(without)}, so the planner's indices are not the launcher's")
