"""What a fault costs: the predicted rate of a large all-reduce with it and without it."""

import warnings
from collections.abc import Callable, Collection
from itertools import combinations

from topology.cost.collectives.queries import plans_for_query
from topology.model.devices import Nic
from topology.model.document import assemble
from topology.model.errors import TopologyError, TopologyWarning
from topology.model.host import Host, Process
from topology.model.layout import Layout, Link, Node
from topology.model.link_types import link_type
from topology.routing.nics import NicChoice

_SIZE_BYTES = 1 << 30
_SMALLEST_LOSS = 0.03  # that is worth a figure
_FAR_BRIDGE = "a bridge above "


def over_sockets(layout: Layout) -> str:
    """The figure for TCP in place of RDMA. Like all of these it is a clause for an effect, or empty if unknown."""
    return layout.derive(_over_sockets)


def through_host_memory(layout: Layout) -> str:
    """The figure for copies through host memory between GPUs and NICs."""
    return layout.derive(_through_host_memory)


def without_peer_access(layout: Layout) -> str:
    """The figure for copies through host memory between GPUs."""
    return layout.derive(_without_peer_access)


def without_switch_reductions(layout: Layout) -> str:
    """The figure for a switch that may not add up the GPUs' data."""
    return layout.derive(_without_switch_reductions)


def with_only(layout: Layout, nics: Collection[str]) -> str:
    """The figure for using only these NICs."""
    known = layout.derive(_figures_by_nics)
    chosen = frozenset(nics)
    if chosen not in known:
        kept = tuple(nic.replace(role="compute" if nic.id in chosen else "management") for nic in layout.nics)
        known[chosen] = _between_hosts(layout, layout.replace(nics=kept))
    return known[chosen]


def _figures_by_nics(_: Layout) -> dict[frozenset[str], str]:
    return {}


def _over_sockets(layout: Layout) -> str:
    return _between_hosts(layout, layout.replace(nics=tuple(map(_for_tcp, layout.nics))))


def _for_tcp(nic: Nic) -> Nic:
    """An RDMA NIC is taken to have an IP interface too, except for EFA, which carries no IP."""
    if not nic.rdma:
        return nic
    is_up = nic.active and nic.network != "efa"
    return nic.replace(rdma=False, network="tcp", active=is_up, pci_id=nic.pci_id or "unknown")


def _through_host_memory(layout: Layout) -> str:
    """The model copies through host memory for a NIC beyond the GPU's host bridge, so each is moved to such a place."""
    choice = layout.derive(NicChoice)
    nodes = list(layout.nodes)
    uplinks = dict(layout.uplinks)
    for nic in choice.working:
        slot = layout.slot(nic)
        if slot:
            bridge = _FAR_BRIDGE + slot.a
            if bridge not in uplinks:
                nodes.append(Node(id=bridge, kind="host_bridge"))
            uplinks[bridge] = Link(a=bridge, b=layout.ancestors(nic)[-1], kind="internal")
            uplinks[slot.a] = slot.replace(b=bridge)
    others = [link for link in layout.links if layout.uplinks.get(link.a) is not link]
    nics = tuple(nic.replace(role=choice.roles[nic.id]) for nic in layout.nics)
    return _between_hosts(layout, layout.replace(nics=nics, nodes=tuple(nodes), links=(*uplinks.values(), *others)))


def _without_peer_access(layout: Layout) -> str:
    faulty = layout.replace(
        links=tuple(link for link in layout.links if not link_type(link.kind).joins_gpus),
        no_peer_access=tuple(combinations(layout.gpu_by_id, 2)),
    )
    return _figure("in this host", _bus_gbyte_s(faulty, hosts=1), _bus_gbyte_s(layout, hosts=1))


def _without_switch_reductions(layout: Layout) -> str:
    faulty = _bus_gbyte_s(layout, hosts=1, allows=lambda algorithm: not algorithm.startswith("nvls"))
    return _figure("in this host", faulty, _bus_gbyte_s(layout, hosts=1))


def _between_hosts(sound: Layout, faulty: Layout) -> str:
    return _figure("on two such hosts", _bus_gbyte_s(faulty, hosts=2), _bus_gbyte_s(sound, hosts=2))


def _figure(where: str, faulty_gbyte_s: float | None, sound_gbyte_s: float | None) -> str:
    if not faulty_gbyte_s or not sound_gbyte_s or faulty_gbyte_s > sound_gbyte_s * (1 - _SMALLEST_LOSS):
        return ""
    return f": an all-reduce {where} gets about {_rounded(faulty_gbyte_s)} GB/s in place of {_rounded(sound_gbyte_s)}"


def _rounded(gbyte_s: float) -> str:
    return f"{gbyte_s:.0f}" if gbyte_s >= 10 else f"{gbyte_s:.2g}"


def _bus_gbyte_s(layout: Layout, hosts: int, allows: Callable[[str], bool] = bool) -> float | None:
    """The bus bandwidth on all GPUs of so many hosts, by the algorithms allowed. None if a link is unknown."""
    gpus = tuple(gpu.id for gpu in layout.gpus if not gpu.hidden)
    if layout.hides_links(gpus):
        return None
    t = assemble(Host(name=f"host{n}", layout=layout, processes=(Process(devices=gpus),)) for n in range(hosts))
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", TopologyWarning)  # they would be about these made-up hosts
            [plan] = plans_for_query(t, "all_reduce", None, None)
    except TopologyError:
        return None
    time_us = min(curve.time_us(_SIZE_BYTES) for curve in plan.curves if allows(curve.algorithm))
    return _SIZE_BYTES / time_us / 1000 * plan.operation.bus_factor(plan.profile.ranks) if time_us else None
