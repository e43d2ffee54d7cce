"""What a fault costs: the predicted rate of a large all-reduce with it and without it.

A job stands in as its GPUs on one such host, or on four where the fault is on the way between hosts. The fault is a
changed copy of the host's layout, so that the figures are the cost model's own.
"""

import warnings
from collections.abc import Callable, Collection
from functools import partial
from itertools import combinations
from typing import NamedTuple

from topology.cost.collectives.queries import plans_for_query
from topology.model.document import assemble
from topology.model.errors import TopologyError, TopologyWarning
from topology.model.host import Host, Process
from topology.model.layout import Layout, Link, Node
from topology.model.link_types import link_type
from topology.routing.nics import NicChoice

_SIZE_BYTES = 1 << 30
SMALLEST_LOSS = 0.05
"""Less is within the model's error."""
_SOME_HOSTS = 4  # on two, a tree crosses the network only once, and hides a slow one
_FAR_BRIDGE = "a bridge above "


class FaultRates(NamedTuple):
    """The figures for a job on these GPUs of a layout, which is None where the hardware is unknown.

    Each is a clause to end an effect with. It is empty where the layout lacks a rate, or the model sees no loss.
    """

    layout: Layout | None
    gpus: tuple[str, ...]

    def over_sockets(self, interfaces: Collection[str] = ()) -> str:
        """With TCP in place of RDMA: through these interfaces if the layout has them, and otherwise through any."""
        return self._once(("sockets", frozenset(interfaces)), _SOME_HOSTS, partial(_over_tcp, interfaces=interfaces))

    def through_host_memory(self) -> str:
        """With copies through host memory between GPUs and NICs."""
        return self._once("far NICs", _SOME_HOSTS, _with_far_nics)

    def with_only(self, nics: Collection[str]) -> str:
        """With only these NICs."""
        return self._once(("NICs", frozenset(nics)), _SOME_HOSTS, partial(_with_only, nics=nics))

    def without_peer_access(self) -> str:
        """With copies through host memory between GPUs."""
        return self._once("no peer access", 1, _without_peer_access)

    def without_switch_reductions(self) -> str:
        """With a switch that may not add up the GPUs' data."""
        return self._once("no reductions", 1, lambda layout: layout, banned="nvls")

    def _once(self, fault: object, hosts: int, spoil: Callable[[Layout], Layout], banned: str | None = None) -> str:
        if self.layout is None:
            return ""
        known = self.layout.derive(_clauses)
        if (fault, self.gpus) not in known:
            sound = _bus_gbyte_s(self.layout, self.gpus, hosts)
            faulty = _bus_gbyte_s(spoil(self.layout), self.gpus, hosts, banned) if sound else None
            known[fault, self.gpus] = _clause(hosts, faulty, sound)
        return known[fault, self.gpus]


def _clauses(_: Layout) -> dict[object, str]:
    return {}


def _with_only(layout: Layout, nics: Collection[str]) -> Layout:
    kept = tuple(nic.replace(role="compute" if nic.id in nics else "management") for nic in layout.nics)
    return layout.replace(nics=kept)


def _over_tcp(layout: Layout, interfaces: Collection[str]) -> Layout:
    """An RDMA NIC is taken to have an IP interface too, except for EFA, which carries no IP."""
    nics = []
    for nic in layout.nics:
        is_up = nic.active and nic.network != "efa"
        plain = nic.replace(rdma=False, network="tcp", active=is_up, pci_id=nic.pci_id or "unknown")
        nics.append(plain if nic.rdma else nic)
    over_any = layout.replace(nics=tuple(nics))
    named = [nic.id for nic in nics if nic.interface in interfaces]
    return _with_only(over_any, named) if named else over_any


def _with_far_nics(layout: Layout) -> Layout:
    """The model copies through host memory for a NIC beyond the GPU's host bridge, so each is moved to such a place."""
    choice = layout.derive(NicChoice)
    nodes = list(layout.nodes)
    uplinks = dict(layout.uplinks)
    # NCCL's XML shows no host bridges, and without them no NIC is known to be far.
    to_move = [link for link in uplinks.values() if link.kind == "pcie" and layout.kinds[link.b] == "cpu"]
    to_move += filter(None, map(layout.slot, choice.working))
    for slot in to_move:
        bridge = _FAR_BRIDGE + slot.a
        if bridge not in uplinks:
            nodes.append(Node(id=bridge, kind="host_bridge"))
        uplinks[bridge] = Link(a=bridge, b=layout.ancestors(slot.a)[-1], kind="internal")
        uplinks[slot.a] = slot.replace(b=bridge)
    others = [link for link in layout.links if layout.uplinks.get(link.a) is not link]
    nics = tuple(nic.replace(role=choice.roles[nic.id]) for nic in layout.nics)
    return layout.replace(nics=nics, nodes=tuple(nodes), links=(*uplinks.values(), *others))


def _without_peer_access(layout: Layout) -> Layout:
    return layout.replace(
        links=tuple(link for link in layout.links if not link_type(link.kind).joins_gpus),
        no_peer_access=tuple(combinations(layout.gpu_by_id, 2)),
    )


def _clause(hosts: int, faulty_gbyte_s: float | None, sound_gbyte_s: float | None) -> str:
    if not faulty_gbyte_s or not sound_gbyte_s or faulty_gbyte_s > sound_gbyte_s * (1 - SMALLEST_LOSS):
        return ""
    where = "in this host" if hosts == 1 else f"on {hosts} such hosts"
    return f": an all-reduce {where} gets about {_rounded(faulty_gbyte_s)} GB/s in place of {_rounded(sound_gbyte_s)}"


def _rounded(gbyte_s: float) -> str:
    return f"{gbyte_s:.0f}" if gbyte_s >= 10 else f"{gbyte_s:.2g}"


def _bus_gbyte_s(layout: Layout, gpus: tuple[str, ...], hosts: int, banned: str | None = None) -> float | None:
    """The bus bandwidth on so many hosts, without the algorithms whose names start with `banned`."""
    if len(gpus) * hosts < 2 or layout.hides_links(gpus):
        return None
    t = assemble(Host(name=f"host{n}", layout=layout, processes=(Process(devices=gpus),)) for n in range(hosts))
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", TopologyWarning)  # they would be about these made-up hosts
            [plan] = plans_for_query(t, "all_reduce", None, None)
    except TopologyError:
        return None
    allowed = [curve for curve in plan.curves if not (banned and curve.algorithm.startswith(banned))]
    time_us = min(curve.time_us(_SIZE_BYTES) for curve in allowed)
    return _SIZE_BYTES / time_us / 1000 * plan.operation.bus_factor(plan.profile.ranks) if time_us else None
