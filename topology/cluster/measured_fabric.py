"""What measurements add to a document's fabric: a fabric where it has none, and the rates that a given one lacks."""

from topology.model.cabling import Cabling
from topology.model.document import Topology, has_host
from topology.model.fabric import Cable, Fabric, Port, Switch
from topology.model.measurements import Measurement
from topology.routing.carried import uplink_rates
from topology.routing.measured import stands_for_network
from topology.routing.uplinks import with_leaf_rates

_SPINE = "spine"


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
    searches = [found for found in t.measurements if found.leaves is not None and is_of_the_network(t, found)]
    if searches and searches[-1].leaves:
        return t.replace(fabric=_fabric_of(t, searches[-1]))
    return t


def is_of_the_network(t: Topology, measurement: Measurement) -> bool:
    """Whether a measurement's traffic between the document's hosts took the network that a job's does."""
    ends = [end for end in measurement.ends if has_host(t, end.host)]
    return bool(ends) and all(stands_for_network(t, measurement, end) for end in ends)


def carried_by_switch(t: Topology, measurement: Measurement) -> dict[str, float]:
    """The GB/s that each leaf of the document's fabric was seen to exchange with the others."""
    if not is_of_the_network(t, measurement):
        return {}
    cabling = t.derive(Cabling)
    switches: dict[int, str] = {}
    for position, end in enumerate(measurement.ends):
        if has_host(t, end.host):
            host = t.host(end.host)
            ports = cabling.ports(host)
            leaves = [ports[nic].switch for nic in end.nics if nic in ports] or cabling.leaves_by_name(host)
            if leaves:
                switches[position] = leaves[0]
    return uplink_rates(measurement.rounds, switches.get)


def _gbit_s(gbyte_s: dict[str, float]) -> dict[str, float]:
    return {switch: float(f"{8 * rate:.4g}") for switch, rate in gbyte_s.items()}


def _fabric_of(t: Topology, measurement: Measurement) -> Fabric:
    """A switch for each leaf, and one spine. Contention does not show which NIC of a host is on which switch."""
    leaves = {f"leaf{number}": leaf for number, leaf in enumerate(measurement.leaves or ())}
    rates = _gbit_s({name: leaf.uplink_gbyte_s for name, leaf in leaves.items()})
    ports = []
    for name, leaf in leaves.items():
        ports += [Port(switch=name, host=host) for host in leaf.hosts if has_host(t, host)]
    return (t.fabric or Fabric()).replace(
        switches=tuple(Switch(id=name) for name in (*leaves, _SPINE)),
        cables=tuple(Cable(a=name, b=_SPINE, rate_gbit_s=rates[name], basis="measured") for name in leaves),
        ports=tuple(ports),
        basis="measured",
    )
