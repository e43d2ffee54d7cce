"""RoCE NICs that are set up unlike the others on their rail."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple, TypeVar

from topology.health.setup.case import cases_of, reaches_of
from topology.model.document import Topology
from topology.model.finding import Finding
from topology.model.host import Host
from topology.routing.nics import NicChoice
from topology.routing.rails import rail_numbers

_Value = TypeVar("_Value", int, str)


class _Port(NamedTuple):
    """A NIC of a host."""

    host: Host
    nic: str


def _strays_of_rail(ports: list[tuple[_Port, _Value]]) -> Iterator[tuple[_Port, _Value, str]]:
    """Each port that differs from most, its value, and theirs in words. Of two as common, the greater stands."""
    counts = Counter(value for _, value in ports)
    usual = max(counts, key=lambda value: (counts[value], value))
    others = "another host has" if counts[usual] == 1 else f"{counts[usual]} other hosts have"
    for port, value in ports:
        if value != usual:
            yield port, value, f"{others} {usual}"


def _strays(t: Topology, values: Iterable[tuple[_Port, _Value]]) -> Iterator[tuple[_Port, _Value, str]]:
    """Hosts of another model of GPU may be on another network, and are compared among themselves."""
    rails: dict[object, list[tuple[_Port, _Value]]] = {}
    for port, value in values:
        layout = port.host.layout
        if t.derive(reaches_of)[port.host.name].may_use_network:
            rail = (layout.gpus[0].product, t.derive(rail_numbers)[layout.id][port.nic])
            rails.setdefault(rail, []).append((port, value))
    for ports in rails.values():
        yield from _strays_of_rail(ports)


def _mtus(t: Topology) -> Iterator[tuple[_Port, int]]:
    for host in t.hosts:
        for nic, state in host.nic_states.items():
            if state.rdma_mtu_bytes and not state.lacks and host.layout.gpus:
                is_roce = host.layout.nic_by_id[nic].network == "roce"
                if is_roce and nic in host.layout.derive(NicChoice).working:
                    yield _Port(host, nic), state.rdma_mtu_bytes


def other_mtus(t: Topology) -> Iterator[Finding]:
    """Warn of a RoCE NIC whose RDMA packets have another size than most on its rail. 4200 and 9000 give the same."""
    for port, mtu_bytes, usual in _strays(t, _mtus(t)):
        yield Finding(
            severity="warning",
            rule="roce-mtu",
            device=port.nic,
            evidence=f"its RDMA MTU is {mtu_bytes} where, on the same rail, {usual}",
            effect="its connections fail with completion errors, or run at the smaller size",
            advice="give the rail's interfaces and switch ports one MTU; `ip link set IF mtu 4200` or more gives 4096",
            host=port.host.name,
        )


def _gid_kinds(t: Topology) -> Iterator[tuple[_Port, str]]:
    for case, hosts in t.derive(cases_of):
        kinds = {}
        for process in case.setup.processes:
            for nic in case.nics_in_use(process):
                if process.gid_kinds.get(nic.id, "empty") != "empty" and not process.collector:
                    kinds[nic.id] = process.gid_kinds[nic.id]
        for host in hosts:
            yield from ((_Port(host, nic), kind) for nic, kind in kinds.items())


def other_gids(t: Topology) -> Iterator[Finding]:
    """Warn where NCCL_IB_GID_INDEX selects another kind of address than on most hosts. The index itself may differ."""
    for port, kind, usual in _strays(t, _gid_kinds(t)):
        yield Finding(
            severity="warning",
            rule="roce-gid",
            device=port.nic,
            evidence=f"NCCL_IB_GID_INDEX selects {kind} where, on the same rail, {usual}",
            effect="its connections fail at once, with completion error 12",
            advice="unset it, since NCCL 2.21 and later choose by themselves; or compare the hosts' `show_gids`",
            host=port.host.name,
        )
