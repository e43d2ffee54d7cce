"""Several views of one host, made into one. Each may have seen other GPUs, and numbered them its own way.

Every choice between views goes by content alone, so the result depends on neither order nor grouping.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise
from typing import Any, TypeVar

from topology.cluster.overlay import Names, any_known, blend, overlay
from topology.host.catalogue_rates import with_catalogue_rates
from topology.model.devices import Gpu, Nic, Partition
from topology.model.errors import TopologyError
from topology.model.host import Host, Process, make_host
from topology.model.layout import Layout
from topology.model.names import natural_order
from topology.model.record import Record
from topology.sources.pci import address_order
from topology.vendors import vendor_named

_R = TypeVar("_R", bound=Record)
_FROM_PRODUCT = ("product", "vendor", "arch", "sm_count", "sm_count_basis", "peaks")
_OWN_FIELDS = ("reported_name", "boot_id", "address", "memory_bytes", "nvlink_domain")


def unite(views: Sequence[Host]) -> Host:
    if len(views) == 1:
        return views[0]
    own: dict[str, Any] = {field: any_known(getattr(view, field) for view in views) for field in _OWN_FIELDS}
    own |= {
        "name": min((view.name for view in views), key=natural_order),
        "software": blend(found) if (found := [view.software for view in views if view.software]) else None,
        "problems": tuple(sorted({p for view in views for p in view.problems}, key=lambda p: natural_order(p.message))),
    }
    if all(_sees_the_same(view, views[0]) for view in views):
        own["gpu_states"] = _blend_states([view.gpu_states for view in views])
        own["nic_states"] = _blend_states([view.nic_states for view in views])
        return views[0].replace(**own, processes=_processes(p for view in views for p in view.processes))
    names: list[Names] = [{} for _ in views]
    layout = _layout(views, names)
    processes = (
        process.replace(devices=tuple(renamed[device] for device in process.devices))
        for view, renamed in zip(views, names)
        for process in view.processes
    )
    return make_host(layout, **own, named=views[0].named, processes=_processes(processes))


def _sees_the_same(view: Host, other: Host) -> bool:
    def identities(host: Host) -> list[object]:
        return [(name, state.uuid, state.partition_uuids) for name, state in host.gpu_states.items()]

    return view.layout.id == other.layout.id and identities(view) == identities(other)


def _blend_states(states: list[dict[str, _R]]) -> dict[str, _R]:
    devices = sorted({device for found in states for device in found}, key=natural_order)
    return {device: blend([found[device] for found in states if device in found]) for device in devices}


def _processes(processes: Iterable[Process]) -> tuple[Process, ...]:
    by_rank: dict[int | None, Process] = {}
    for process in processes:
        other = by_rank.setdefault(process.rank, process)
        if other == process:
            continue
        if process.rank is None:
            by_rank[None] = Process(devices=tuple(sorted({*other.devices, *process.devices}, key=natural_order)))
            continue
        decided, seen = sorted((other, process), key=lambda p: p.undecided)
        if decided.undecided or not seen.undecided or not set(decided.devices) <= set(seen.devices):
            first, second = sorted(", ".join(p.devices) or "no GPU" for p in (other, process))
            raise TopologyError(f"the documents disagree about rank {process.rank}: it has {first}, or {second}")
        by_rank[process.rank] = decided
    ranked = sorted(rank for rank in by_rank if rank is not None)
    return tuple(by_rank[rank] for rank in ranked) or tuple(by_rank.values())


def _layout(views: Sequence[Host], names: list[Names]) -> Layout:
    layouts = [view.layout for view in views]
    gpus, nics = _gpus(views, names), _nics(views, names)
    nodes, links = overlay(layouts, names, {device.id for parts in (gpus, nics) for device in parts})
    refused = {
        tuple(sorted((renamed[a], renamed[b]), key=natural_order))
        for layout, renamed in zip(layouts, names)
        for a, b in layout.no_peer_access
    }
    assumptions = sorted({item for layout in layouts for item in layout.assumptions.items()})
    for (key, one), (same, other) in pairwise(assumptions):
        if key == same:
            raise TopologyError(f"two views of {views[0].name} assume {key}={one} and {key}={other}")
    whole = Layout(
        cpu=blend([layout.cpu for layout in layouts]),
        gpus=tuple(gpus),
        nics=tuple(nics),
        nodes=tuple(nodes),
        links=tuple(links),
        no_peer_access=tuple((a, b) for a, b in sorted(refused, key=lambda pair: [*map(natural_order, pair)])),
        virtual_machine=any_known(layout.virtual_machine for layout in layouts),
        assumptions=dict(assumptions),
    )
    return with_catalogue_rates(whole)


def _group(lists: Iterable[Iterable[_R]], key: Callable[[_R], str]) -> dict[str, list[tuple[int, _R]]]:
    """Each record with the position of its view, by identity."""
    groups = defaultdict(list)
    for view, records in enumerate(lists):
        for record in records:
            groups[key(record)].append((view, record))
    return groups


def _ids(groups: dict[str, list[tuple[int, Any]]], prefix: str, order: Callable[[str], Any]) -> dict[str, str]:
    """The ids of a view that has them all; failing that, new ones."""
    by_view: dict[int, dict[str, str]] = defaultdict(dict)
    for key, members in groups.items():
        for view, record in members:
            by_view[view][key] = record.id
    whole = [dict(sorted(ids.items())) for ids in by_view.values() if len(ids) == len(groups)]
    return min(whole, key=repr) if whole else {key: f"{prefix}{n}" for n, key in enumerate(sorted(groups, key=order))}


def _gpu_identity(views: Sequence[Host]) -> Callable[[Gpu], str]:
    """A bare matrix names no GPU, and joins by number a view that has as many."""
    address_of = {gpu.uuid: gpu.pci for view in views for gpu in view.gpus if gpu.uuid and gpu.pci}

    def own(gpu: Gpu) -> str | None:
        return gpu.pci or address_of.get(gpu.uuid or "") or gpu.uuid

    numbered = {(gpu.id, own(gpu)) for view in views for gpu in view.gpus}
    known = {name: key for name, key in numbered if key}
    bare = {name for name, key in numbered if not key}
    if known and bare and (bare != known.keys() or len(numbered) != 2 * len(bare)):
        raise TopologyError(f"the GPUs in two views of {views[0].name} cannot be matched; read both with one --from")
    return lambda gpu: own(gpu) or known.get(gpu.id, gpu.id)


def _firmest(records: list[_R], assumed: Callable[[_R], object]) -> list[_R]:
    """An assumption fills a gap in its own view, and must not override what another view was told."""
    return [record for record in records if not assumed(record)] or records


def _gpus(views: Sequence[Host], names: list[Names]) -> list[Gpu]:
    groups = _group((view.gpus for view in views), _gpu_identity(views))
    ids, gpus = _ids(groups, "gpu", address_order), []
    for key, members in groups.items():
        seen = _firmest([gpu for _, gpu in members], lambda gpu: gpu.hidden)
        if len({gpu.uuid for gpu in seen} - {None}) > 1:
            raise TopologyError(f"two views of {views[0].name} have different GPUs at {key}; name them with --hostname")
        for view, gpu in members:
            names[view][gpu.id] = ids[key]
        rated = blend(_firmest(seen, lambda gpu: not gpu.peaks or gpu.peaks.basis in ("assumed", "derived")))
        figures = {name: getattr(rated, name) for name in _FROM_PRODUCT}
        gpu = blend(seen).replace(**figures, id=ids[key], peers_known=any(gpu.peers_known for gpu in seen))
        gpus.append(_with_partitions(gpu, members, names))
    return sorted(gpus, key=lambda gpu: natural_order(gpu.id))


def _with_partitions(gpu: Gpu, members: list[tuple[int, Gpu]], names: list[Names]) -> Gpu:
    """A container numbers the MIG slices that it sees from 0. AMD's partitions keep their numbers."""
    groups = _group((member.partitions for _, member in members), lambda part: part.uuid or part.id)
    rules = vendor_named(gpu.vendor).partitions
    if rules.renumbered_as:
        ids = _ids(groups, rules.renumbered_as, natural_order)
    else:
        ids = {key: found[0][1].id for key, found in groups.items()}
    parts: list[Partition] = []
    for key, found in groups.items():
        parts.append(blend([part for _, part in found]).replace(id=ids[key]))
        for position, part in found:
            view, member = members[position]
            names[view][f"{member.id}/{part.id}"] = f"{gpu.id}/{ids[key]}"
    if parts and rules.add_up:
        sizes = {field: [getattr(part, field) for part in parts] for field in ("sm_count", "memory_bytes")}
        gpu = gpu.replace(**{field: sum(values) for field, values in sizes.items() if all(values)})
    return gpu.replace(partitions=tuple(sorted(parts, key=lambda part: natural_order(part.id))))


def _nics(views: Sequence[Host], names: list[Names]) -> list[Nic]:
    """A pod knows the NICs of other pods by their PCI address alone."""
    named = {nic.pci: nic.id for view in views for nic in view.nics if nic.pci and nic.id != nic.pci}
    nics = []
    for key, members in _group((view.nics for view in views), lambda nic: named.get(nic.id, nic.id)).items():
        nics.append(blend(_firmest([nic for _, nic in members if nic.id == key], lambda nic: nic.basis != "reported")))
        for view, nic in members:
            names[view][nic.id] = key
    return nics
