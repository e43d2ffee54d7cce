"""Which NICs carry a job's traffic, and which of them each GPU leaves by."""

from collections import Counter
from collections.abc import Iterable, Sequence

from topology.model.devices import Nic, NicRole
from topology.model.layout import Layout
from topology.routing.host_routes import Routes, distance

_NEAR = distance("PXB")


class NicChoice:
    def __init__(self, layout: Layout) -> None:
        self._layout, self._routes = layout, layout.derive(Routes)
        compute = self._compute_nics()
        self.roles: dict[str, NicRole] = {
            nic.id: nic.role or ("compute" if nic in compute else "storage" if nic.rdma else "management")
            for nic in layout.nics
        }
        """Each NIC's role. A compute NIC keeps its role when it is down or slow."""
        self.working = _fastest_class(self.of_role("compute")) or _fastest_class(layout.nics)
        """The NICs that a path between hosts uses."""
        self.striped = _widest_stripe(self.of_role("compute")) or self.working
        """The NICs that a collective spreads its traffic over."""
        self.carriers = tuple(dict.fromkeys((*(nic.id for nic in self.of_role("compute")), *self.working)))
        """All of those, and the compute NICs that are down or slow."""
        self._shared: dict[tuple[str, ...], dict[str, str]] = {}

    def of_role(self, role: NicRole) -> list[Nic]:
        return [nic for nic in self._layout.nics if self.roles[nic.id] == role]

    def remoteness(self, gpu: str, nic: str) -> tuple[int, bool]:
        """By the route's kind; where that says little, by NUMA node."""
        same_node = set(self._layout.gpu_by_id[gpu].numa) & set(self._layout.nic_by_id[nic].numa)
        kind = self._routes.between(gpu, nic).kind
        return distance("NODE" if kind == "PCIE" and same_node else kind), not same_node

    def nearest(self, gpu: str, nics: Iterable[str]) -> list[str]:
        remoteness = {nic: self.remoteness(gpu, nic) for nic in nics}
        least = min(remoteness.values(), default=None)
        return [nic for nic, value in remoteness.items() if value == least]

    def exits(self, nics: tuple[str, ...] | None = None) -> dict[str, str]:
        """Each GPU's NIC, of these or the working ones. Equally near NICs are shared out evenly."""
        nics = self.working if nics is None else nics
        if nics not in self._shared:
            load: Counter[str] = Counter()
            options = {gpu.id: self.nearest(gpu.id, nics) for gpu in self._layout.gpus} if nics else {}
            self._shared[nics] = chosen = {}
            for gpu in sorted(options, key=lambda gpu: len(options[gpu])):
                chosen[gpu] = min(options[gpu], key=load.__getitem__)
                load[chosen[gpu]] += 1
        return self._shared[nics]

    def shares(self, nics: tuple[str, ...]) -> dict[str, list[str]]:
        """All of each GPU's NICs: its exit, and its part of those that are no GPU's exit."""
        owned = {gpu: [nic] for gpu, nic in self.exits(nics).items()}
        for nic in nics:
            if not any(nic in own for own in owned.values()):
                owned[min(owned, key=lambda gpu: (self.remoteness(gpu, nic), len(owned[gpu])))].append(nic)
        return owned

    def _compute_nics(self) -> list[Nic]:
        """RDMA NICs before others, those beside the GPUs before the rest, and of them the main kind."""
        nics = [nic for nic in self._layout.nics if nic.rdma] or list(self._layout.nics)
        top = max((nic.rate_gbit_s or 0 for nic in nics if nic.active is not False), default=0)
        near = {
            gpu.id: [nic for nic in nics if self.remoteness(gpu.id, nic.id)[0] <= _NEAR] for gpu in self._layout.gpus
        }
        beside = [nic for nic in nics if any(nic in close for close in near.values())]
        if dark := _dark_network(beside, near):
            return dark
        fast_beside = any((nic.rate_gbit_s or 0) == top for nic in beside)
        by_place = fast_beside and 2 * sum(map(bool, near.values())) >= len(near)
        nics = beside if by_place else nics
        capacity: Counter[object] = Counter()
        for nic in nics:
            capacity[nic.network] += 0 if nic.active is False else round(nic.rate_gbit_s or 1)
        main = max(capacity, key=capacity.__getitem__, default=None)
        nics = [nic for nic in nics if nic.network == main]
        sound = [nic for nic in nics if nic.id in _fastest_class(nics)]
        return [nic for nic in nics if nic in sound or self._is_degraded(nic, sound, near, by_place)] or nics

    def _is_degraded(self, nic: Nic, sound: list[Nic], near: dict[str, list[Nic]], beside_gpus: bool) -> bool:
        """Whether a slow or dead NIC is meant to be one of the sound ones, rather than to do something else."""
        if any(nic in close and not any(other in sound for other in close) for close in near.values()):
            return True
        spare_port = any(self._layout.slot(other.id) is self._layout.slot(nic.id) for other in sound)
        same_model = any(other.pci_id == nic.pci_id for other in sound) and (beside_gpus or nic.pci_id is not None)
        return same_model and not spare_port


def _dark_network(beside: list[Nic], near: dict[str, list[Nic]]) -> list[Nic]:
    """After an outage, the NICs that serve most GPUs are all down, and have no rate to be known by."""

    def served(nics: list[Nic]) -> int:
        return sum(any(nic in nics for nic in close) for close in near.values())

    alive = [nic for nic in beside if nic.active is not False]
    dark = [nic for nic in beside if not any(other.network == nic.network for other in alive)]
    return dark if served(dark) > max(served(alive), len(near) / 2, 1) else []


def _widest_stripe(nics: Sequence[Nic]) -> tuple[str, ...]:
    """Each NIC carries an equal share, at the pace of the slowest. So slow ones help only if they are many."""
    rates = {nic.id: nic.rate_gbit_s for nic in nics if nic.active and nic.rate_gbit_s}
    stripes = {least: tuple(nic for nic in rates if rates[nic] >= least) for least in sorted(rates.values())[::-1]}
    return stripes[max(stripes, key=lambda least: least * len(stripes[least]))] if stripes else ()


def _fastest_class(nics: Sequence[Nic]) -> tuple[str, ...]:
    def standing(nic: Nic) -> tuple[bool, bool, float]:
        return bool(nic.rdma), bool(nic.active), nic.rate_gbit_s or 0

    working = [nic for nic in nics if nic.active is not False]
    best = max(map(standing, working), default=None)
    return tuple(nic.id for nic in working if standing(nic) == best)
