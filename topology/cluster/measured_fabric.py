"""What measurements add to a document's fabric: a fabric where it has none, and the rates that a given one lacks."""

import math

from topology.model.cabling import Cabling
from topology.model.document import Topology, has_host
from topology.model.fabric import Cable, Fabric, Port, Switch
from topology.model.host import Host
from topology.model.measurements import Leaf, Measurement
from topology.model.names import natural_order
from topology.routing.carried import uplink_rates
from topology.routing.flow_rates import Outlet, outlet_of
from topology.routing.measured import MeasuredLinks, stands_for_network
from topology.routing.nics import assigned_nics
from topology.routing.uplinks import with_leaf_rates

_SPINE = "spine"
_OTHERS = "others"


def given_fabric(fabric: Fabric | None) -> Fabric | None:
    """A fabric without the switches that a measurement showed, which follow from that measurement again."""
    if fabric is None or fabric.basis != "measured":
        return fabric
    rest = fabric.replace(switches=(), cables=(), ports=(), basis=None)
    return None if rest == Fabric() else rest


def with_measured_fabric(t: Topology) -> Topology:
    """The document with the fabric that follows from its own and from its measurements."""
    t = t.replace(fabric=given_fabric(t.fabric))
    if t.fabric and t.fabric.switches:
        for measurement in t.measurements:
            t = t.replace(fabric=with_leaf_rates(t, _gbit_s(carried_by_switch(t, measurement)), "measured"))
        return t
    leaves = _leaves(t)
    return t.replace(fabric=_fabric_of(t, leaves)) if leaves else t


def standing_searches(t: Topology) -> list[Measurement]:
    """The measurements that looked for the network's leaves, but for those whose hosts a later one took in too."""
    standing: list[Measurement] = []
    later_hosts: list[set[str]] = []
    for measurement in reversed(t.measurements):
        if measurement.leaves is not None and is_of_the_network(t, measurement):
            hosts = {end.host for end in measurement.ends if has_host(t, end.host)}
            if not any(hosts <= later for later in later_hosts):
                standing.append(measurement)
                later_hosts.append(hosts)
    return standing


def is_of_the_network(t: Topology, measurement: Measurement) -> bool:
    """Whether a measurement's traffic between the document's hosts took the network that a job's does."""
    ends = [end for end in measurement.ends if has_host(t, end.host)]
    return bool(ends) and all(stands_for_network(t, measurement, end) for end in ends)


def carried_by_switch(t: Topology, measurement: Measurement) -> dict[str, float]:
    """The GB/s that each leaf of the document's fabric was seen to exchange with the others."""
    if not is_of_the_network(t, measurement):
        return {}
    switches: dict[int, str | None] = {}
    for position, end in enumerate(measurement.ends):
        if has_host(t, end.host):
            switches[position] = leaf_of_outlet(t, outlet_of(end))
    return uplink_rates(measurement.rounds, switches.get)


def leaf_of_outlet(t: Topology, outlet: Outlet) -> str | None:
    """The switch that these NICs are plugged into, or else their host."""
    cabling, host = t.derive(Cabling), t.host(outlet.host)
    ports = cabling.ports(host)
    leaves = [ports[nic].switch for nic in outlet.nics if nic in ports] or cabling.leaves_by_name(host)
    return leaves[0] if leaves else None


def _gbit_s(gbyte_s: dict[str, float]) -> dict[str, float]:
    return {switch: float(f"{8 * rate:.4g}") for switch, rate in gbyte_s.items()}


def _leaves(t: Topology) -> list[Leaf]:
    """The leaves of all searches, with the document's hosts alone. Where two overlap, the wider one counts."""
    leaves = []
    placed: set[str] = set()
    for search in sorted(standing_searches(t), key=lambda search: -len({end.host for end in search.ends})):
        for leaf in search.leaves or ():
            if hosts := tuple(host for host in leaf.hosts if has_host(t, host) and host not in placed):
                leaves.append(leaf.replace(hosts=hosts))
                placed.update(hosts)
    return sorted(leaves, key=lambda leaf: natural_order(leaf.hosts[0]))


def _fabric_of(t: Topology, leaves: list[Leaf]) -> Fabric:
    """A switch for each leaf, and one spine. Contention does not show which NIC of a host is on which switch.

    The hosts that are on no leaf keep what was assumed of them before: a switch that holds nothing back.
    """
    hosts_on = {f"leaf{number}": leaf.hosts for number, leaf in enumerate(leaves)}
    rates = _gbit_s({name: leaf.uplink_gbyte_s for name, leaf in zip(hosts_on, leaves)})
    cables = [Cable(a=name, b=_SPINE, rate_gbit_s=rate, basis="measured") for name, rate in rates.items()]
    placed = {host for leaf in leaves for host in leaf.hosts}
    if others := [host for host in t.hosts if host.name not in placed]:
        hosts_on[_OTHERS] = tuple(host.name for host in others)
        gbit_s = sum(_most_sent_gbit_s(t, host) for host in others)
        cables.append(Cable(a=_OTHERS, b=_SPINE, rate_gbit_s=gbit_s or None, basis="assumed" if gbit_s else None))
    return (t.fabric or Fabric()).replace(
        switches=tuple(Switch(id=name) for name in (*hosts_on, _SPINE)),
        cables=tuple(cables),
        ports=tuple(Port(switch=name, host=host) for name, hosts in hosts_on.items() for host in hosts),
        basis="measured",
    )


def _most_sent_gbit_s(t: Topology, host: Host) -> float:
    """What a host can send: by its NICs' labels, or else by their readings."""
    labelled = sum(host.layout.nic_by_id[nic].rate_gbit_s or 0 for nic in assigned_nics(t, host).nics)
    links = t.derive(MeasuredLinks)
    readings = (links.through(outlet, "send") for outlet in {links.outlet(host, gpu.id) for gpu in host.layout.gpus})
    return labelled or 8 * math.fsum(reading.rate.gbyte_s for reading in readings if reading)
