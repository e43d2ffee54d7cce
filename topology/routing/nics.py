"""Which NICs carry a job's traffic, and which of them belong to each GPU.

Paths, costs, bindings, synthetic fabrics and the page all take their NICs from here.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from topology.model.cabling import Cabling
from topology.model.devices import Nic, NicRole
from topology.model.document import Topology
from topology.model.host import Host
from topology.model.layout import Layout
from topology.model.names import natural_order
from topology.model.vendor_table import known_vendors
from topology.routing.host_routes import Routes
from topology.routing.nic_roles import fastest_class, nic_roles
from topology.routing.route_kinds import distance

HCA_VARIABLE = "NCCL_IB_HCA"


class Remoteness(NamedTuple):
    """How far a NIC is from a GPU; lower is nearer. The NUMA node decides between routes of one kind."""

    distance: int
    on_other_numa_node: bool


@lru_cache(maxsize=32)
def _remoteness_in_shape(*_shape: object) -> dict[tuple[str, str], Remoteness]:
    """What is known so far of a graph of this shape. Rates do not bear on it, and layouts mostly differ in those."""
    return {}


class NicChoice:
    """The NICs of one layout. Get it with `layout.derive(NicChoice)`.

    Attributes:
        roles: Each NIC's role. A compute NIC keeps its role when it is down or slow.
        working: The NICs that a job's traffic is striped over.
        carriers: All of those, and the compute NICs that are down or too slow to help.
    """

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._routes = layout.derive(Routes)
        self._remoteness = _remoteness_in_shape(
            tuple((link.a, link.b, link.kind, link.unrated) for link in layout.links),
            tuple(layout.kinds.items()),
            (*(gpu.numa for gpu in layout.gpus), *(nic.numa for nic in layout.nics)),
            known_vendors(),
        )
        self._assignments: dict[tuple[str, ...], NicAssignment] = {}

        near = {}
        for gpu in layout.gpus:
            near[gpu.id] = [nic for nic in layout.nics if self.is_near(gpu.id, nic.id)]
        self.roles = nic_roles(layout, near)

        compute = self.of_role("compute")
        others = [nic for nic in layout.nics if not (nic.rdma and self.roles[nic.id] == "management")]
        working = _widest_stripe(compute) or fastest_class(compute) or fastest_class(others)
        self.working = tuple(nic.id for nic in working)
        self.carriers = tuple(dict.fromkeys(nic.id for nic in (*compute, *working)))

    def of_role(self, role: NicRole) -> list[Nic]:
        """The NICs that have this role."""
        return [nic for nic in self._layout.nics if self.roles[nic.id] == role]

    def remoteness(self, gpu: str, nic: str) -> Remoteness:
        """How far a NIC is from a GPU: by the route's kind and, where that says little, by NUMA node."""
        if (gpu, nic) not in self._remoteness:
            shared_nodes = set(self._layout.gpu_by_id[gpu].numa) & set(self._layout.nic_by_id[nic].numa)
            kind = self._routes.between(gpu, nic).kind
            if kind == "PCIE" and shared_nodes:
                kind = "NODE"
            self._remoteness[gpu, nic] = Remoteness(distance(kind), on_other_numa_node=not shared_nodes)
        return self._remoteness[gpu, nic]

    def is_near(self, gpu: str, nic: str) -> bool:
        """Whether nothing but PCIe switches lies between a GPU and a NIC."""
        return self.remoteness(gpu, nic).distance <= distance("PXB")

    def assignment(self, nics: tuple[str, ...]) -> "NicAssignment":
        """These NICs, shared out among the GPUs."""
        if nics not in self._assignments:
            self._assignments[nics] = NicAssignment(self, list(self._layout.gpu_by_id), nics)
        return self._assignments[nics]


class NicAssignment:
    """A host's NICs in use, shared out among its GPUs.

    Attributes:
        nics: The NICs in use.
        by_gpu: Each GPU's own NICs. A path leaves by the first. GPUs share a NIC where there are too few, and have
            none only if the host has none.
    """

    def __init__(self, choice: NicChoice, gpus: Sequence[str], nics: tuple[str, ...]) -> None:
        self._choice = choice
        self.nics = nics
        self.by_gpu: dict[str, list[str]] = {gpu: [] for gpu in gpus}
        if gpus and nics:
            self._share_out()

    def _share_out(self) -> None:
        # GPUs with the fewest options choose first, each the least used of its nearest NICs.
        options = {gpu: self._nearest(gpu) for gpu in self.by_gpu}
        choosing_order = sorted(options, key=lambda gpu: len(options[gpu]))
        users: Counter[str] = Counter()
        for gpu in choosing_order:
            nic = min(options[gpu], key=lambda nic: users[nic])
            self.by_gpu[gpu].append(nic)
            users[nic] += 1
        # A NIC that is left over goes to the nearest GPU, and of those to the one that has the fewest.
        for nic in self.nics:
            if not users[nic]:
                owner = min(choosing_order, key=lambda gpu: (self._choice.remoteness(gpu, nic), len(self.by_gpu[gpu])))
                self.by_gpu[owner].append(nic)

    def _nearest(self, gpu: str) -> list[str]:
        least = min(self._choice.remoteness(gpu, nic) for nic in self.nics)
        return [nic for nic in self.nics if self._choice.remoteness(gpu, nic) == least]

    def by_preference(self, gpu: str) -> list[str]:
        """All NICs in use: the GPU's own, and then the others from the nearest to the farthest."""
        own = self.by_gpu[gpu]
        others = [nic for nic in self.nics if nic not in own]
        return own + sorted(others, key=lambda nic: self._choice.remoteness(gpu, nic))

    def feeders(self, gpus: Iterable[str]) -> dict[str, str]:
        """The NICs of a group's GPUs, each with the nearest of the members that it belongs to."""
        owners: dict[str, list[str]] = {}
        for gpu in gpus:
            for nic in self.by_gpu[gpu]:
                owners.setdefault(nic, []).append(gpu)
        feeders = {}
        for nic in sorted(owners, key=natural_order):
            feeders[nic] = min(owners[nic], key=lambda gpu: self._choice.remoteness(gpu, nic))
        return feeders


def assigned_nics(t: Topology, host: Host) -> NicAssignment:
    """The NICs of a host's GPUs.

    Those that cannot be opened, and then those that the fabric does not show, are left out unless that leaves none.
    """
    choice = host.layout.derive(NicChoice)
    ports = t.derive(Cabling).ports(host)
    closed = {nic for nic, state in host.nic_states.items() if state.lacks}
    usable = tuple(nic for nic in choice.working if nic not in closed) or choice.working
    plugged_in = tuple(nic for nic in usable if nic in ports)
    return choice.assignment(plugged_in or usable)


def _widest_stripe(nics: Sequence[Nic]) -> list[Nic]:
    """The set of NICs that carries the most. Empty if none is known to be up at a known rate.

    Each NIC carries an equal share, at the pace of the slowest. So slow ones help only if they are many.
    """
    rates = {nic.rate_gbit_s for nic in nics if nic.active and nic.rate_gbit_s}
    widest: list[Nic] = []
    widest_gbit_s = 0.0
    for slowest in sorted(rates, reverse=True):
        stripe = [nic for nic in nics if nic.active and (nic.rate_gbit_s or 0) >= slowest]
        if slowest * len(stripe) > widest_gbit_s:
            widest, widest_gbit_s = stripe, slowest * len(stripe)
    return widest


def is_named_hca(nic: Nic) -> bool:
    """Whether a NIC is an InfiniBand or RoCE device whose id is its real name, the only one that NCCL knows."""
    if not nic.rdma or nic.network not in ("infiniband", "roce", None):
        return False
    is_stand_in = nic.id in (nic.pci, nic.interface) or nic.id.removeprefix("nic").isdigit()
    return not is_stand_in
