"""The NICs that carry a job's traffic. Storage and management NICs raise no alarm."""

from collections.abc import Iterator

from topology.model.finding import Finding, loss
from topology.model.layout import Layout
from topology.model.remedies import how_to_show_nics
from topology.routing.host_routes import KINDS, distance
from topology.routing.nics import NicChoice

CABLE_ADVICE = "check the cable, the transceiver and the switch port with `ibstat`, `mlxlink` or `ethtool`"


def down_or_slow(layout: Layout) -> Iterator[Finding]:
    nics = [nic for nic in layout.derive(NicChoice).of_role("compute") if nic.rdma or nic.role]
    fastest = max((nic.rate_gbit_s or 0 for nic in nics if nic.active is not False), default=0)
    for nic in nics:
        if nic.active is False:
            effect = loss(sum(other.active is not False for other in nics), len(nics), "the host's network bandwidth")
            yield Finding("error", "nic-down", nic.id, "this compute NIC is down", effect, CABLE_ADVICE)
        elif nic.rate_gbit_s and nic.rate_gbit_s < fastest:
            evidence = f"it runs at {nic.rate_gbit_s:g} Gbit/s where its peers run at {fastest:g}"
            yield Finding(
                "error", "nic-slow", nic.id, evidence, loss(nic.rate_gbit_s, fastest, "its rate"), CABLE_ADVICE
            )


def down_of_unknown_role(layout: Layout) -> Iterator[Finding]:
    """`ibstat` alone shows neither a NIC's place nor its model, and a port that is down has no rate."""
    choice = layout.derive(NicChoice)
    networks = {nic.network for nic in choice.of_role("compute") if nic.rdma}
    for nic in choice.of_role("storage"):
        above = [layout.kinds[node] for node in layout.ancestors(nic.id)]
        if nic.active is False and nic.network in networks and not nic.role and above == ["pcie_unknown"]:
            evidence = "this NIC is down, and the evidence does not show whether it is a compute NIC"
            effect = "if it is, the host's network bandwidth is lower"
            yield Finding("warning", "nic-down", nic.id, evidence, effect, how_to_show_nics())


def no_near_nic(layout: Layout) -> Iterator[Finding]:
    """Far is across sockets, or through a CPU where most other GPUs have a NIC on their own switch."""
    choice = layout.derive(NicChoice)
    nics = [nic.id for nic in choice.of_role("compute") if nic.rdma]
    nearest = {gpu.id: min(choice.remoteness(gpu.id, nic)[0] for nic in nics) for gpu in layout.gpus if nics}
    well_served = 2 * sum(far <= distance("PXB") for far in nearest.values()) > len(nearest)
    for gpu, far in nearest.items():
        if far == distance("SYS") or (well_served and far in (distance("PHB"), distance("NODE"))):
            yield Finding(
                "warning",
                "no-near-nic",
                gpu,
                f"its nearest compute NIC is {KINDS[far]} away",
                "its traffic to other hosts crosses a CPU, at about 60% of the PCIe rate or less",
                "look for a missing NIC in `lspci`; if none is missing, move one to a slot beside this GPU",
            )
