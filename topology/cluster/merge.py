"""Joining documents: views of one host into that host, and hosts into a cluster."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from topology.cluster.attach_fabric import attach_fabric, without_fabric
from topology.cluster.union import unite
from topology.model.calibration import Calibration
from topology.model.disjoint_sets import DisjointSets
from topology.model.document import Topology, assemble
from topology.model.errors import TopologyError, warn
from topology.model.fabric import Fabric
from topology.model.host import Host
from topology.model.names import name_some, natural_order
from topology.model.ranks import decide
from topology.model.storage import collector_paused


def merge(topologies: Iterable[Topology], fabric: Fabric | None = None) -> Topology:
    """One document of all these, whatever their order. Ranks that none of them has are listed in `problems`."""
    if isinstance(topologies, Topology):
        raise TopologyError("`merge` takes a list of documents")
    if not isinstance(fabric, Fabric | None):
        raise TopologyError(f"{fabric!r} is not a Fabric; `read_fabric` reads one from a file")
    with collector_paused():
        views: list[Host] = []
        world_sizes: set[int | None] = set()
        fabrics: list[Fabric] = []
        calibrations: set[Calibration] = set()
        for t in topologies:
            if not isinstance(t, Topology):
                raise TopologyError(f"{t!r} is not a Topology; `load` and `read` make one from a file")
            calibrations.update(t.calibrations)
            views += without_fabric(t)
            world_sizes.add(t.world_size)
            if t.fabric and t.fabric not in fabrics:
                fabrics.append(t.fabric)
        if not views:
            raise TopologyError("there is nothing to merge")
        if len(fabrics) > 1 and fabric is None:
            raise TopologyError("the documents have different fabrics; choose one with --fabric")
        world_size = _one_world(world_sizes)
        hosts = _settle([unite(group) for group in _by_host(views)], world_size)
        fabric = fabric or next(iter(fabrics), None)
        merged = assemble(hosts, world_size=world_size, fabric=fabric, calibrations=_one_each(calibrations))
        return attach_fabric(merged) if merged.fabric else merged


def _one_each(calibrations: set[Calibration]) -> tuple[Calibration, ...]:
    by_subject = {calibration.subject: calibration for calibration in sorted(calibrations, key=repr)}
    if len(by_subject) < len(calibrations):
        warn("the documents have different calibrations of the same kind of run; one of each is kept")
    return tuple(sorted(by_subject.values(), key=lambda calibration: repr(calibration.subject)))


def _one_world(sizes: set[int | None]) -> int | None:
    known = sorted(filter(None, sizes))
    if known[1:]:
        raise TopologyError(f"the documents are of different jobs: worlds of {known[0]} and {known[1]} ranks")
    return known[0] if known else None


def _identities(view: Host) -> Iterator[tuple[str, ...]]:
    """Views that share any one of these are of one host."""
    if view.named:
        yield "named", view.name
        return
    uuids = [state.uuid for state in view.gpu_states.values() if state.uuid and state.uuid[4:].strip("0-")]
    if view.boot_id:
        yield "boot", view.boot_id
    elif not uuids:
        yield "name", view.name
    for uuid in uuids:
        yield "gpu", view.name, uuid


def _by_host(views: list[Host]) -> Iterable[list[Host]]:
    views = [
        view.replace(name=view.reported_name, reported_name=None) if view.reported_name else view for view in views
    ]
    uses = Counter(view.name for view in views)
    same: DisjointSets[int] = DisjointSets()
    first_with: dict[tuple[str, ...], int] = {}
    for position, view in enumerate(views):
        # A name that no other view has can be joined by nothing but its boot id.
        by_boot = [("boot", view.boot_id)] if view.boot_id and not view.named else []
        for identity in _identities(view) if uses[view.name] > 1 else by_boot:
            same.join(position, first_with.setdefault(identity, position))
    groups: dict[int, list[Host]] = {}
    for position, view in enumerate(views):
        groups.setdefault(same.find(position), []).append(view)
    return groups.values()


def _settle(hosts: list[Host], world_size: int | None) -> list[Host]:
    """Put the hosts in order, tell namesakes apart and, once every rank is there, give each its GPU."""
    if world_size:
        # A host that was described outside the job stays in the graph, without ranks.
        hosts = [h.replace(processes=()) if h.processes and h.processes[0].rank is None else h for h in hosts]
    hosts.sort(key=lambda host: (_first_rank(host), natural_order(host.name)))
    hosts = _tell_apart(hosts)
    if _count_ranks(hosts) == world_size:
        hosts = [h if new == h.processes else h.replace(processes=new) for h, new in zip(hosts, decide(hosts))]
        _warn_of_sharing(hosts)
    return hosts


def _first_rank(host: Host) -> float:
    return (host.processes[0].rank or 0) if host.processes else math.inf


def _count_ranks(hosts: Sequence[Host]) -> int:
    host_of: dict[int, str] = {}
    for host in hosts:
        for process in host.processes:
            if process.rank is not None and host_of.setdefault(process.rank, host.name) != host.name:
                where = f"{host_of[process.rank]} and {host.name}"
                raise TopologyError(f"the documents disagree about rank {process.rank}: it is on both {where}")
    return len(host_of)


def _tell_apart(hosts: list[Host]) -> list[Host]:
    places: dict[str, list[int]] = {}
    for position, host in enumerate(hosts):
        places.setdefault(host.name, []).append(position)
    taken = set(places)
    for name, positions in places.items():
        if positions[1:]:
            namesakes = sorted((hosts[n] for n in positions), key=_precedence)
            suffixed = (new for n in range(2, len(hosts) + len(positions) + 2) if (new := f"{name}-{n}") not in taken)
            namesakes[1:] = [host.replace(name=next(suffixed), reported_name=name) for host in namesakes[1:]]
            for position, host in zip(positions, namesakes):
                hosts[position] = host
                taken.add(host.name)
            names = name_some([host.name for host in namesakes])
            warn(f"{len(positions)} different hosts are called {name}; they are now {names}")
    return hosts


def _precedence(host: Host) -> tuple[object, ...]:
    ranks = [process.rank for process in host.processes if process.rank is not None]
    return not ranks, ranks, not host.named, sorted(_identities(host))


def _warn_of_sharing(hosts: Sequence[Host]) -> None:
    shared, without = [], []
    for host in hosts:
        used = [device for process in host.processes for device in process.devices]
        if len(set(used)) < len(used):
            shared.append(f"{host.name}/{Counter(used).most_common(1)[0][0]}")
        if used:
            without += [str(process.rank) for process in host.processes if not process.devices]
    if shared:
        warn(f"several processes are on one GPU: {name_some(shared)}")
    if without:
        warn(f"no GPU is left for ranks {name_some(without)}, so the planner's indices are not the launcher's")
