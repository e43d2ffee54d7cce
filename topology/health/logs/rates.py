"""What a fault in a log costs: the rate of a large all-reduce with it and without it, by the cost model.

The job stands in as its GPUs on one such host, or on two where the fault is on the way between hosts. Each function
gives None where the topology lacks a figure, or where the model sees no loss.
"""

import warnings
from collections.abc import Callable, Sequence
from itertools import combinations

from topology.cost.collectives.answers import cost_of
from topology.cost.collectives.groups import GroupProfile, profiles_of
from topology.cost.collectives.loads import Limit, slowest
from topology.cost.collectives.operations import operation_named
from topology.cost.collectives.parameters import PLAIN_TCP
from topology.cost.collectives.plans import plans_of
from topology.hardware.fits import constant
from topology.health.logs.subject import Subject
from topology.model.document import Topology, assemble
from topology.model.errors import TopologyError, TopologyWarning
from topology.model.host import Host, Process
from topology.model.layout import Layout
from topology.model.link_types import link_type, switch_types

_SIZE_BYTES = 1 << 30
_NOTICEABLE_SHARE = 0.95  # a loss of less than 5% is within the model's error
_Change = Callable[[GroupProfile], GroupProfile]


def over_sockets(subject: Subject) -> str | None:
    """TCP is bound by the CPUs, and by the interfaces that the log names where the topology has their rates."""
    nics = subject.host.layout.nics if subject.host else ()
    rate_of = {nic.interface: nic.rate_gbit_s for nic in nics}
    rates_gbit_s = [rate_of.get(name) for name in subject.log.interfaces]

    def change(profile: GroupProfile) -> GroupProfile:
        if rates_gbit_s and all(rates_gbit_s):
            profile = _with_egress(profile, sum(filter(None, rates_gbit_s)) / 8)
        return profile._replace(network=PLAIN_TCP, offloads_tcp=False)

    return _between_hosts(subject, change)


def through_host_memory(subject: Subject) -> str | None:
    """Each NIC then gets the model's share for a copy over its GPU's PCIe link."""
    if not subject.host or not subject.nics or not subject.gpus:
        return None
    layout = subject.host.layout
    total_gbyte_s = 0.0
    for gpu in set(subject.nics.feeders(subject.gpus).values()):
        slot = layout.slot(gpu)
        if not slot or not slot.bandwidth_gbyte_s:
            return None
        total_gbyte_s += constant("staged_share") * slot.bandwidth_gbyte_s
    return _between_hosts(subject, lambda profile: _with_egress(profile, total_gbyte_s))


def with_fewer_nics(subject: Subject, share: float) -> str | None:
    """With this share of the NICs that the job's GPUs have."""
    return _between_hosts(subject, lambda profile: _with_egress(profile, share * profile.egress.gbyte_s))


def are_enough(subject: Subject, share: float) -> bool:
    """Whether this share of its NICs carries all that the PCIe links of the job's GPUs can, as one port of two may."""
    if not subject.host or not subject.nics:
        return False
    layout = subject.host.layout
    slots = [layout.slot(gpu) for gpu in subject.gpus]
    gpus_gbyte_s = [slot.bandwidth_gbyte_s if slot else None for slot in slots]
    nics_gbit_s = [layout.nic_by_id[nic].rate_gbit_s for nic in subject.nics.feeders(subject.gpus)]
    if not all(gpus_gbyte_s) or not all(nics_gbit_s):
        return False
    return share * sum(filter(None, nics_gbit_s)) / 8 >= _NOTICEABLE_SHARE * sum(filter(None, gpus_gbyte_s))


def without_nvls(subject: Subject) -> str | None:
    """With rings and trees alone."""
    if not subject.host:
        return None
    slow = _bus_gbyte_s(subject.host.layout, subject.gpus, 1, lambda profile: profile._replace(nvls=False))
    return _in_words("inside the host", slow, _bus_gbyte_s(subject.host.layout, subject.gpus, 1))


def without_peer_access(subject: Subject) -> str | None:
    """With every pair of GPUs copying through host memory."""
    if not subject.host:
        return None
    slow = _bus_gbyte_s(subject.host.layout.derive(_without_peer_access), subject.gpus, 1)
    return _in_words("inside the host", slow, _bus_gbyte_s(subject.host.layout, subject.gpus, 1))


def _without_peer_access(layout: Layout) -> Layout:
    return layout.replace(
        links=tuple(link for link in layout.links if not link_type(link.kind).joins_gpus),
        nodes=tuple(node for node in layout.nodes if node.kind not in switch_types()),
        no_peer_access=tuple(combinations(layout.gpu_by_id, 2)),
    )


def _with_egress(profile: GroupProfile, gbyte_s: float) -> GroupProfile:
    limit = Limit(gbyte_s, None)
    return profile._replace(egress=slowest([profile.egress, limit]), border=slowest([profile.border, limit]))


def _between_hosts(subject: Subject, change: _Change) -> str | None:
    if not subject.host:
        return None
    layout, gpus = subject.host.layout, subject.gpus
    return _in_words("over two such hosts", _bus_gbyte_s(layout, gpus, 2, change), _bus_gbyte_s(layout, gpus, 2))


def _in_words(where: str, slow_gbyte_s: float | None, sound_gbyte_s: float | None) -> str | None:
    if not slow_gbyte_s or not sound_gbyte_s or slow_gbyte_s > _NOTICEABLE_SHARE * sound_gbyte_s:
        return None
    return f"a large all-reduce {where} reaches about {slow_gbyte_s:.3g} GB/s in place of {sound_gbyte_s:.3g}"


class _StandIns(dict[tuple[tuple[str, ...], int], Topology]):
    """The small clusters of one layout, by the GPUs in use and the number of hosts. Alike hosts share them."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout

    def __missing__(self, key: tuple[tuple[str, ...], int]) -> Topology:
        gpus, hosts = key
        processes = (Process(devices=gpus),)
        self[key] = assemble(Host(name=f"host{n}", layout=self._layout, processes=processes) for n in range(hosts))
        return self[key]


def _bus_gbyte_s(layout: Layout, gpus: Sequence[str], hosts: int, change: _Change | None = None) -> float | None:
    if len(gpus) * hosts < 2:
        return None
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", TopologyWarning)
            t = layout.derive(_StandIns)[tuple(gpus), hosts]
            groups = [range(len(t.ranks))]
            (profile,) = profiles_of(t, groups)
            plans = plans_of(t, operation_named("all_reduce"), groups, [change(profile) if change else profile])
            return cost_of(plans, _SIZE_BYTES).bus_gbyte_s
    except TopologyError:
        return None
