"""Which views are of the same host, and new names for different hosts that have the same name."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import count

from topology.model.disjoint_sets import DisjointSets
from topology.model.errors import warn
from topology.model.host import Host
from topology.model.names import name_some

_Identity = tuple[str, ...]  # a kind of evidence, and its values


def group_by_host(views: list[Host]) -> Iterable[list[Host]]:
    """The views of each host. Names that an earlier merge gave to namesakes are taken back first."""
    views = [_as_reported(view) for view in views]
    uses = Counter(view.name for view in views)
    same: DisjointSets[int] = DisjointSets()
    first_with: dict[_Identity, int] = {}
    for position, view in enumerate(views):
        if uses[view.name] > 1:
            identities = _identities(view)
        elif view.boot_id and not view.named:  # with a name that no other view has, nothing else could join it
            identities = [("boot", view.boot_id)]
        else:
            continue
        for identity in identities:
            same.join(position, first_with.setdefault(identity, position))
    groups: dict[int, list[Host]] = {}
    for position, view in enumerate(views):
        groups.setdefault(same.find(position), []).append(view)
    return groups.values()


def _as_reported(view: Host) -> Host:
    return view.replace(name=view.reported_name, reported_name=None) if view.reported_name else view


def _identities(view: Host) -> list[_Identity]:
    """Views that share any one of these are of one host.

    A name that the user gave is a host's whole identity. Other names prove little: containers on one host differ in
    theirs, and cloned hosts agree. So views join by the kernel's boot id, or by their name together with a GPU's
    UUID. The name alone counts only for a view that has neither, such as pasted output.
    """
    if view.named:
        return [("named", view.name)]
    identities: list[_Identity] = []
    if view.boot_id:
        identities.append(("boot", view.boot_id))
    for state in view.gpu_states.values():
        if state.uuid and not _is_zeros(state.uuid):
            identities.append(("gpu", view.name, state.uuid))
    return identities or [("name", view.name)]


def _is_zeros(uuid: str) -> bool:
    return not uuid[len("GPU-") :].strip("0-")


def rename_namesakes(hosts: list[Host]) -> list[Host]:
    """The hosts with distinct names: of three that are called "node", two become "node-2" and "node-3"."""
    positions_of: dict[str, list[int]] = {}
    for position, host in enumerate(hosts):
        positions_of.setdefault(host.name, []).append(position)
    renamed = list(hosts)
    taken = set(positions_of)
    for name, positions in positions_of.items():
        if len(positions) == 1:
            continue
        keeper, *others = sorted((hosts[position] for position in positions), key=_claim_to_name)
        namesakes = [keeper]
        for host, new_name in zip(others, _free_names(name, taken)):
            namesakes.append(host.replace(name=new_name, reported_name=name))
            taken.add(new_name)
        for position, host in zip(positions, namesakes):
            renamed[position] = host
        names = name_some([host.name for host in namesakes])
        warn(f"{len(positions)} different hosts are called {name}; they are now {names}")
    return renamed


def _free_names(name: str, taken: set[str]) -> Iterator[str]:
    for number in count(2):
        if f"{name}-{number}" not in taken:
            yield f"{name}-{number}"


def _claim_to_name(host: Host) -> tuple[object, ...]:
    """A sort key that does not depend on the order of the input: lowest rank first, then a host that the user named."""
    ranks = [process.rank for process in host.processes if process.rank is not None]
    return not ranks, ranks, not host.named, sorted(_identities(host))
