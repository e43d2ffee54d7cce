"""The GPUs, partitions and NICs of several views of one host: which are the same, and what each is now called."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from topology.cluster.blending import blend
from topology.cluster.overlay import Names
from topology.model.devices import Gpu, Nic, Partition
from topology.model.errors import TopologyError
from topology.model.host import Host
from topology.model.names import natural_order
from topology.sources.pci import address_order
from topology.vendors import vendor_named

_Device = TypeVar("_Device", Gpu, Nic, Partition)
# These follow from the catalogue's product together, so they must all come from the same accounts.
_FIELDS_FROM_PRODUCT = ("product", "vendor", "arch", "sm_count", "sm_count_basis", "peaks")


@dataclass
class _Account(Generic[_Device]):
    """One view's record of a device. `view` is the position of the list that it came from."""

    view: int
    device: _Device


def unite_gpus(views: Sequence[Host], names: list[Names]) -> list[Gpu]:
    """Every GPU that some view shows. Each view's entry of `names` gains the new ids of its GPUs and partitions."""
    groups = _by_identity((view.gpus for view in views), _gpu_identity(views))
    ids = _choose_ids(groups, "gpu", address_order)
    gpus = []
    for identity, accounts in groups.items():
        records = [account.device for account in accounts]
        described = [gpu for gpu in records if not gpu.hidden] or records
        uuids = {gpu.uuid for gpu in described if gpu.uuid is not None}
        if len(uuids) > 1:
            raise TopologyError(
                f"two views of {views[0].name} have different GPUs at {identity}; name them with --hostname"
            )
        for account in accounts:
            names[account.view][account.device.id] = ids[identity]
        gpu = _blend_gpu(described).replace(id=ids[identity])
        gpus.append(_with_partitions(gpu, accounts, names))
    return sorted(gpus, key=lambda gpu: natural_order(gpu.id))


def unite_nics(views: Sequence[Host], names: list[Names]) -> list[Nic]:
    """Every NIC that some view shows. Each view's entry of `names` gains the new ids of its NICs."""
    # A pod knows the NICs of other pods by their PCI address alone.
    name_at: dict[str, str] = {}
    for view in views:
        name_at.update((nic.pci, nic.id) for nic in view.nics if nic.pci and nic.id != nic.pci)

    groups = _by_identity((view.nics for view in views), lambda nic: name_at.get(nic.id, nic.id))
    nics = []
    for name, accounts in groups.items():
        named = [account.device for account in accounts if account.device.id == name]
        # An assumption fills a gap in its own view, and must not override what another view was told.
        reported = [nic for nic in named if nic.basis == "reported"]
        nics.append(blend(reported or named))
        for account in accounts:
            names[account.view][account.device.id] = name
    return nics


def _by_identity(
    devices_of_views: Iterable[Iterable[_Device]], identity: Callable[[_Device], str]
) -> dict[str, list[_Account[_Device]]]:
    groups = defaultdict(list)
    for view, devices in enumerate(devices_of_views):
        for device in devices:
            groups[identity(device)].append(_Account(view, device))
    return groups


def _choose_ids(groups: dict[str, list[_Account[_Device]]], prefix: str, order: Callable[[str], Any]) -> dict[str, str]:
    """An id for each identity: those of a view that has all the devices, or else new numbers in this order."""
    ids_by_view: dict[int, dict[str, str]] = defaultdict(dict)
    for identity in sorted(groups):
        for account in groups[identity]:
            ids_by_view[account.view][identity] = account.device.id
    complete = [ids for ids in ids_by_view.values() if len(ids) == len(groups)]
    if complete:
        return min(complete, key=repr)
    return {identity: f"{prefix}{number}" for number, identity in enumerate(sorted(groups, key=order))}


def _gpu_identity(views: Sequence[Host]) -> Callable[[Gpu], str]:
    """A function that gives the same text for a GPU in every view: its PCI address, or else its UUID.

    A bare matrix has neither. It joins the other views by number, if they have as many GPUs and number them alike.
    """
    all_gpus: list[Gpu] = []
    for view in views:
        all_gpus += view.gpus
    address_of_uuid = {gpu.uuid: gpu.pci for gpu in all_gpus if gpu.uuid and gpu.pci}

    def own_identity(gpu: Gpu) -> str | None:
        return gpu.pci or address_of_uuid.get(gpu.uuid or "") or gpu.uuid

    numberings = {(gpu.id, own_identity(gpu)) for gpu in all_gpus}
    identity_of_id = {name: identity for name, identity in numberings if identity}
    bare_ids = {name for name, identity in numberings if not identity}
    if identity_of_id and bare_ids:
        numbered_alike = len(numberings) == len(identity_of_id) + len(bare_ids)
        if bare_ids != identity_of_id.keys() or not numbered_alike:
            raise TopologyError(
                f"the GPUs in two views of {views[0].name} cannot be matched; read both with one --from"
            )
    return lambda gpu: own_identity(gpu) or identity_of_id.get(gpu.id, gpu.id)


def _blend_gpu(records: list[Gpu]) -> Gpu:
    """An assumption fills a gap in its own view, and must not override what another view was told."""
    identified = [gpu for gpu in records if gpu.peaks and gpu.peaks.basis not in ("assumed", "derived")]
    best = blend(identified or records)
    from_product = {field: getattr(best, field) for field in _FIELDS_FROM_PRODUCT}
    return blend(records).replace(**from_product, peers_known=any(gpu.peers_known for gpu in records))


def _with_partitions(gpu: Gpu, gpu_accounts: list[_Account[Gpu]], names: list[Names]) -> Gpu:
    """A container numbers the MIG slices that it sees from 0. AMD's partitions keep their numbers."""
    groups = _by_identity((account.device.partitions for account in gpu_accounts), lambda part: part.uuid or part.id)
    rules = vendor_named(gpu.vendor).partitions
    if rules.renumbered_as:
        ids = _choose_ids(groups, rules.renumbered_as, natural_order)
    else:
        ids = {identity: accounts[0].device.id for identity, accounts in groups.items()}

    partitions: list[Partition] = []
    for identity, accounts in groups.items():
        partitions.append(blend([account.device for account in accounts]).replace(id=ids[identity]))
        for account in accounts:
            owner = gpu_accounts[account.view]
            names[owner.view][f"{owner.device.id}/{account.device.id}"] = f"{gpu.id}/{ids[identity]}"
    if partitions and rules.add_up:
        gpu = _as_sum_of(gpu, partitions)
    return gpu.replace(partitions=tuple(sorted(partitions, key=lambda part: natural_order(part.id))))


def _as_sum_of(gpu: Gpu, partitions: list[Partition]) -> Gpu:
    """The GPU with the SMs and the memory of all its partitions, of which each view may have counted only some."""
    totals = {}
    for field in ("sm_count", "memory_bytes"):
        sizes = [getattr(partition, field) for partition in partitions]
        if all(sizes):
            totals[field] = sum(sizes)
    return gpu.replace(**totals)
