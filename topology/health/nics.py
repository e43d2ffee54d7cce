"""The NICs that carry a job's traffic. Storage and management NICs raise no alarm."""

from collections.abc import Iterator

from topology.model.finding import Finding, loss
from topology.model.layout import Layout
from topology.model.remedies import how_to_show_nics
from topology.routing.nics import NicChoice
from topology.routing.route_kinds import distance, route_kinds

CABLE_ADVICE = "check the cable, the transceiver and the switch port with `ibstat`, `mlxlink` or `ethtool`"


def down_or_slow(layout: Layout) -> Iterator[Finding]:
    """Report compute NICs that are down, or slower than the fastest of them."""
    nics = [nic for nic in layout.derive(NicChoice).of_role("compute") if nic.rdma or nic.role]
    up = [nic for nic in nics if nic.active is not False]
    fastest = max((nic.rate_gbit_s or 0 for nic in up), default=0)
    for nic in nics:
        if nic.active is False:
            evidence = "this compute NIC is down"
            effect = loss(len(up), len(nics), "the host's network bandwidth")
            yield Finding("error", "nic-down", nic.id, evidence=evidence, effect=effect, advice=CABLE_ADVICE)
        elif nic.rate_gbit_s and nic.rate_gbit_s < fastest:
            evidence = f"it runs at {nic.rate_gbit_s:g} Gbit/s where its peers run at {fastest:g}"
            effect = loss(nic.rate_gbit_s, fastest, "its rate")
            yield Finding("error", "nic-slow", nic.id, evidence=evidence, effect=effect, advice=CABLE_ADVICE)


def down_of_unknown_role(layout: Layout) -> Iterator[Finding]:
    """Warn of a NIC that is down and may be a compute NIC.

    `ibstat` alone shows neither a NIC's place nor its model, and a port that is down has no rate.
    """
    choice = layout.derive(NicChoice)
    networks = {nic.network for nic in choice.of_role("compute") if nic.rdma}
    for nic in choice.of_role("storage"):
        above = [layout.kinds[node] for node in layout.ancestors(nic.id)]
        if nic.active is False and nic.network in networks and not nic.role and above == ["pcie_unknown"]:
            evidence = "this NIC is down, and the evidence does not show whether it is a compute NIC"
            effect = "if it is, the host's network bandwidth is lower"
            yield Finding("warning", "nic-down", nic.id, evidence=evidence, effect=effect, advice=how_to_show_nics())


def no_near_nic(layout: Layout) -> Iterator[Finding]:
    """Warn of GPUs that are far from every compute NIC.

    Far is across sockets, or through a CPU where most other GPUs have a NIC on their own switch.
    """
    choice = layout.derive(NicChoice)
    nics = [nic.id for nic in choice.of_role("compute") if nic.rdma]
    if not nics:
        return
    distances = {}
    for gpu in layout.gpus:
        distances[gpu.id], _ = min(choice.remoteness(gpu.id, nic) for nic in nics)
    with_near_nic = [gpu_id for gpu_id, nearest in distances.items() if nearest <= distance("PXB")]
    too_far = [distance("SYS")]
    if len(with_near_nic) > len(distances) / 2:
        too_far += [distance("PHB"), distance("NODE")]
    for gpu_id, nearest in distances.items():
        if nearest in too_far:
            yield Finding(
                severity="warning",
                rule="no-near-nic",
                device=gpu_id,
                evidence=f"its nearest compute NIC is {route_kinds()[nearest]} away",
                effect="its traffic to other hosts crosses a CPU, at about 60% of the PCIe rate or less",
                advice="look for a missing NIC in `lspci`; if none is missing, move one to a slot beside this GPU",
            )
