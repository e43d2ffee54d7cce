"""Telling a host's compute NICs from those for storage and management, where the user has not said."""

from collections import Counter
from collections.abc import Mapping, Sequence

from topology.hardware.catalogue import identify
from topology.model.devices import Nic, NicRole
from topology.model.layout import Layout
from topology.sources.pci import slot_of

NearNics = Mapping[str, Sequence[Nic]]
"""For each GPU, the NICs that it reaches through PCIe switches alone."""


def nic_roles(layout: Layout, near: NearNics) -> dict[str, NicRole]:
    """Each NIC's role, by its id. A compute NIC keeps its role when it is down or slow."""
    switch_ports = _switch_management_ports(layout)
    compute = _compute_nics(layout, [nic for nic in layout.nics if nic not in switch_ports], near)
    roles: dict[str, NicRole] = {}
    for nic in layout.nics:
        if nic.role:
            roles[nic.id] = nic.role
        elif nic in compute:
            roles[nic.id] = "compute"
        elif nic.rdma and nic not in switch_ports:
            roles[nic.id] = "storage"
        else:
            roles[nic.id] = "management"
    return roles


def fastest_class(nics: Sequence[Nic]) -> list[Nic]:
    """The best of the NICs that are not down: RDMA before others, then those known to be up, then the fastest."""

    def standing(nic: Nic) -> tuple[bool, bool, float]:
        return bool(nic.rdma), bool(nic.active), nic.rate_gbit_s or 0

    alive = _not_down(nics)
    best = max(map(standing, alive), default=None)
    return [nic for nic in alive if standing(nic) == best]


def _switch_management_ports(layout: Layout) -> list[Nic]:
    """The InfiniBand ports that a board has only to manage its switches. They are up, but reach no other host.

    The ports say so only to root. Otherwise they are known by the board's product, their number and their rate.
    """
    marked = [nic for nic in layout.nics if nic.rdma and nic.role == "management"]
    product = identify(layout.gpus[0].product) if layout.gpus else None
    if marked or not product or not product.management_ports or "synthetic" in layout.assumptions:
        return marked
    count, rate_gbit_s = product.management_ports
    candidates = [nic for nic in layout.nics if nic.rdma and nic.network in ("infiniband", None)]
    candidates = [nic for nic in candidates if nic.rate_gbit_s == rate_gbit_s and nic.basis == "reported"]
    above_gpus = {
        node for gpu in layout.gpus for node in layout.ancestors(gpu.id) if layout.kinds[node] == "pcie_switch"
    }
    if len(candidates) == count and not any(above_gpus.intersection(layout.ancestors(nic.id)) for nic in candidates):
        return candidates  # a hypervisor or a matrix may hide that they are one card
    functions_by_card: dict[str, list[Nic]] = {}
    for nic in candidates:
        functions_by_card.setdefault(slot_of(nic.pci or nic.id), []).append(nic)
    return next((functions for functions in functions_by_card.values() if len(functions) == count), [])


def _compute_nics(layout: Layout, nics: Sequence[Nic], near: NearNics) -> list[Nic]:
    """RDMA NICs come before others, those beside the GPUs before the rest, and of those the main network's."""
    candidates = [nic for nic in nics if nic.rdma] or list(nics)
    beside_gpus = [nic for nic in candidates if _gpus_served([nic], near) > 0]

    failed = _network_that_is_down(beside_gpus, near)
    if failed:
        return failed

    # Their place marks the compute NICs only if half of the GPUs have one, and no faster NIC sits elsewhere.
    top_gbit_s = max((nic.rate_gbit_s or 0 for nic in _not_down(candidates)), default=0)
    fastest_is_beside = any((nic.rate_gbit_s or 0) == top_gbit_s for nic in beside_gpus)
    chosen_by_place = fastest_is_beside and _gpus_served(candidates, near) >= len(near) / 2
    if chosen_by_place:
        candidates = beside_gpus

    candidates = _on_main_network(candidates)
    sound = fastest_class(candidates)
    compute = []
    for nic in candidates:
        if nic in sound or _is_degraded(layout, nic, sound, near, chosen_by_place):
            compute.append(nic)
    return compute or candidates


def _not_down(nics: Sequence[Nic]) -> list[Nic]:
    return [nic for nic in nics if nic.active is not False]


def _gpus_served(nics: Sequence[Nic], near: NearNics) -> int:
    """How many GPUs have one of these NICs beside them."""
    ids = {nic.id for nic in nics}
    served = 0
    for beside_gpu in near.values():
        if any(nic.id in ids for nic in beside_gpu):
            served += 1
    return served


def _network_that_is_down(beside_gpus: Sequence[Nic], near: NearNics) -> list[Nic]:
    """After an outage, the NICs that serve most GPUs are all down, and have no rate to be known by."""
    alive = _not_down(beside_gpus)
    live_networks = {nic.network for nic in alive}
    down = [nic for nic in beside_gpus if nic.network not in live_networks]
    if _gpus_served(down, near) > max(_gpus_served(alive, near), len(near) / 2, 1):
        return down
    return []


def _on_main_network(nics: Sequence[Nic]) -> list[Nic]:
    """The NICs of the type of network that has the most bandwidth. A NIC of unknown rate counts as 1 Gbit/s."""
    gbit_s: Counter[str | None] = Counter()
    for nic in nics:
        gbit_s[nic.network] += 0 if nic.active is False else round(nic.rate_gbit_s or 1)
    main = max(gbit_s, key=lambda network: gbit_s[network], default=None)
    return [nic for nic in nics if nic.network == main]


def _is_degraded(layout: Layout, nic: Nic, sound: Sequence[Nic], near: NearNics, chosen_by_place: bool) -> bool:
    """Whether a slow or dead NIC is meant to be one of the sound ones, rather than to do something else."""
    for beside_gpu in near.values():
        if nic in beside_gpu and not any(other in sound for other in beside_gpu):
            return True  # without it, this GPU would have no NIC of its own
    if any(layout.slot(other.id) is layout.slot(nic.id) for other in sound):
        return False  # the spare port of a sound card
    if nic.pci_id is None and not chosen_by_place:
        return False  # neither its model nor its place says what it is for
    return any(other.pci_id == nic.pci_id for other in sound)
