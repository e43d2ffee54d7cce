"""Several views of one host, made into one. Each may have seen other GPUs, and numbered them its own way.

Every choice between views goes by content alone, so the result depends on neither order nor grouping.
"""

from collections.abc import Iterable, Sequence
from itertools import chain, pairwise
from typing import Any, TypeVar

from topology.cluster.blending import any_known, blend, blend_setups
from topology.cluster.contradictions import refuse_contradictions
from topology.cluster.loose_links import join_loose_links
from topology.cluster.overlay import Names, overlay
from topology.cluster.union_devices import unite_gpus, unite_nics
from topology.host.catalogue_rates import with_catalogue_rates
from topology.model.errors import TopologyError
from topology.model.host import Host, Problem, Process, make_host
from topology.model.layout import Layout
from topology.model.names import natural_order
from topology.model.record import Record

_State = TypeVar("_State", bound=Record)
_FIELDS_FROM_ANY_VIEW = ("reported_name", "boot_id", "instance_id", "address", "memory_bytes", "nvlink_domain")


def unite(views: Sequence[Host]) -> Host:
    """One host with all that these views of it show. Views that contradict each other are refused."""
    if len(views) == 1:
        return views[0]
    own_fields = _own_fields(views)
    if all(_sees_the_same(view, views[0]) for view in views):  # the usual case, which needs no new layout
        return views[0].replace(
            **own_fields,
            gpu_states=_blend_states([view.gpu_states for view in views]),
            nic_states=_blend_states([view.nic_states for view in views]),
            processes=_unite_processes(chain.from_iterable(view.processes for view in views)),
        )

    names: list[Names] = [{} for _ in views]
    layout = _unite_layouts(views, names)
    processes = []
    for view, new_ids in zip(views, names):
        for process in view.processes:
            processes.append(process.replace(devices=tuple(new_ids[device] for device in process.devices)))
    return make_host(layout, **own_fields, named=views[0].named, processes=_unite_processes(processes))


def _own_fields(views: Sequence[Host]) -> dict[str, Any]:
    """The united host's fields that do not depend on its devices."""
    fields: dict[str, Any] = {}
    for field in _FIELDS_FROM_ANY_VIEW:
        fields[field] = any_known(getattr(view, field) for view in views)
    fields["name"] = min((view.name for view in views), key=natural_order)
    software = [view.software for view in views if view.software]
    fields["software"] = blend(software) if software else None
    setups = [view.setup for view in views if view.setup]
    fields["setup"] = blend_setups(setups) if setups else None
    problems: set[Problem] = set()
    for view in views:
        problems.update(view.problems)
    fields["problems"] = tuple(sorted(problems, key=lambda problem: natural_order(problem.message)))
    return fields


def _sees_the_same(view: Host, other: Host) -> bool:
    return view.layout.id == other.layout.id and _identifiers(view) == _identifiers(other)


def _identifiers(host: Host) -> list[object]:
    of_gpus = [(gpu, state.uuid, state.partition_uuids, state.peer_numbers) for gpu, state in host.gpu_states.items()]
    of_nics = [(nic, state.guids) for nic, state in host.nic_states.items()]
    return [*of_gpus, *of_nics]


def _blend_states(states_of_views: list[dict[str, _State]]) -> dict[str, _State]:
    accounts: dict[str, list[_State]] = {}
    for states in states_of_views:
        for device, state in states.items():
            accounts.setdefault(device, []).append(state)
    return {device: blend(accounts[device]) for device in sorted(accounts, key=natural_order)}


def _unite_processes(processes: Iterable[Process]) -> tuple[Process, ...]:
    """One process for each launcher rank. Those without a rank become one, which counts only if there is no other."""
    by_rank: dict[int | None, Process] = {}
    for process in processes:
        earlier = by_rank.setdefault(process.rank, process)
        if earlier == process:
            continue
        if process.rank is None:
            devices = {*earlier.devices, *process.devices}
            by_rank[None] = Process(devices=tuple(sorted(devices, key=natural_order)))
        else:
            by_rank[process.rank] = _decided_account(earlier, process)
    ranks = sorted(rank for rank in by_rank if rank is not None)
    if not ranks:
        return tuple(by_rank.values())
    return tuple(by_rank[rank] for rank in ranks)


def _decided_account(one: Process, other: Process) -> Process:
    """Two accounts of a rank may differ only in that one has decided on some of the devices that the other sees."""
    if one.undecided != other.undecided:
        decided, undecided = (other, one) if one.undecided else (one, other)
        if set(decided.devices) <= set(undecided.devices):
            return decided
    first, second = sorted(", ".join(process.devices) or "no GPU" for process in (one, other))
    raise TopologyError(f"the documents disagree about rank {one.rank}: it has {first}, or {second}")


def _unite_layouts(views: Sequence[Host], names: list[Names]) -> Layout:
    """A layout of all devices, still with their states. Each view's entry of `names` gains its new ids."""
    layouts = [view.layout for view in views]
    gpus = unite_gpus(views, names)
    nics = unite_nics(views, names)
    refuse_contradictions(views, names)
    nodes, links = overlay(layouts, names, {gpu.id for gpu in gpus} | {nic.id for nic in nics})
    gpus, links = join_loose_links(gpus, links, views, names)
    whole = Layout(
        cpu=blend([layout.cpu for layout in layouts]),
        gpus=tuple(gpus),
        nics=tuple(nics),
        nodes=tuple(nodes),
        links=tuple(links),
        no_peer_access=_no_peer_access(layouts, names),
        virtual_machine=any_known(layout.virtual_machine for layout in layouts),
        assumptions=_unite_assumptions(views),
        other_accelerators=dict(sorted(chain.from_iterable(layout.other_accelerators.items() for layout in layouts))),
    )
    return with_catalogue_rates(whole)


def _no_peer_access(layouts: list[Layout], names: list[Names]) -> tuple[tuple[str, str], ...]:
    pairs = set()
    for layout, new_ids in zip(layouts, names):
        for a, b in layout.no_peer_access:
            first, second = sorted((new_ids[a], new_ids[b]), key=natural_order)
            pairs.add((first, second))
    return tuple(sorted(pairs, key=lambda pair: [natural_order(gpu) for gpu in pair]))


def _unite_assumptions(views: Sequence[Host]) -> dict[str, str]:
    assumed: set[tuple[str, str]] = set()
    for view in views:
        assumed.update(view.layout.assumptions.items())
    in_order = sorted(assumed)
    for (key, value), (next_key, next_value) in pairwise(in_order):
        if key == next_key:
            raise TopologyError(f"two views of {views[0].name} assume {key}={value} and {key}={next_value}")
    return dict(in_order)
