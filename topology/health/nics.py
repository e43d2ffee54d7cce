"""The NICs that carry a job's traffic. Storage and management NICs raise no alarm."""

from collections.abc import Iterator, Mapping

from topology.health.fault_rates import FaultRates
from topology.health.setup.case import reaches_of
from topology.model.document import Topology
from topology.model.finding import Finding, loss
from topology.model.layout import Layout
from topology.model.names import name_some
from topology.model.remedies import how_to_show_nics
from topology.routing.nics import NicChoice
from topology.routing.route_kinds import distance, route_kinds

CABLE_ADVICE = "check the cable, the transceiver and the switch port with `ibstat`, `mlxlink` or `ethtool`"
_NO_DEVICE_ADVICE = "load the cards' RDMA driver, such as mlx5_ib, and read dmesg; in a pod, ask for the RDMA resource"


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
        elif nic.rate_gbit_s and nic.rate_gbit_s < fastest and not nic.dead_members:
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
            yield Finding(
                "warning", "nic-down", nic.id, evidence=evidence, effect=effect, advice=how_to_show_nics(layout.vendors)
            )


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


def dead_bond_members(layout: Layout) -> Iterator[Finding]:
    """Report a compute NIC whose bond has lost some of its links. With all of them lost, the NIC itself is down."""
    for nic in layout.derive(NicChoice).of_role("compute"):
        alive = len(nic.bond_members) - len(nic.dead_members)
        if nic.dead_members and alive:
            yield Finding(
                severity="error" if nic.rdma or nic.role else "warning",
                rule="nic-down",
                device=nic.id,
                evidence=f"{name_some(nic.dead_members)} of its bond {nic.interface} is down or slow",
                effect=f"it has {alive} of its {len(nic.bond_members)} links, and so less bandwidth or no spare",
                advice=CABLE_ADVICE,
            )


def rdma_out_of_reach(t: Topology) -> Iterator[Finding]:
    """Report compute NICs that the processes which described a host could not open for RDMA."""
    for host in t.hosts:
        lacking = {nic: state.lacks for nic, state in host.nic_states.items() if state.lacks}
        if lacking and host.layout.gpus:
            for finding in _out_of_reach(host.layout, lacking):
                if finding.severity == "error" or t.derive(reaches_of)[host.name].may_use_network:
                    yield finding._replace(host=host.name)


def _out_of_reach(layout: Layout, lacking: Mapping[str, str]) -> Iterator[Finding]:
    choice = layout.derive(NicChoice)
    compute = [nic.id for nic in choice.of_role("compute")]
    closed = [nic for nic in compute if nic in lacking]
    without_device = [nic for nic in closed if lacking[nic] == "rdma_device"]
    if closed and closed == compute:
        effect = "NCCL does not find them, and falls back to slower NICs or to sockets"
        if not any(nic.rdma and nic.active and nic.id not in lacking for nic in layout.nics):
            figure = FaultRates(layout, tuple(layout.gpu_by_id)).over_sockets()
            effect = f"NCCL does not find them, and falls back to sockets{figure}"
        if without_device == closed:
            evidence = f"none of its {len(closed)} InfiniBand cards has an RDMA device"
            yield Finding("error", "no-rdma", None, evidence, effect, _NO_DEVICE_ADVICE)
        elif any(lacking[nic] == "permission" for nic in closed):
            evidence = "none of its compute NICs has a node in /dev/infiniband that this process may open"
            advice = "let the job's user read and write the uverbs nodes; give a container them as devices, not a mount"
            yield Finding("warning", "no-rdma", None, evidence, effect, advice)
        else:
            evidence = "none of its compute NICs has a node in /dev/infiniband"
            advice = "load ib_uverbs; in a container, pass /dev/infiniband in or ask for the RDMA resource"
            yield Finding("warning", "no-rdma", None, evidence, effect, advice)
        return
    # A container that has a part of a host sees the other GPUs' cards without their devices, which is no fault.
    in_use = [gpu.id for gpu in layout.gpus if not gpu.hidden]
    for nic in without_device:
        if len(in_use) == len(layout.gpus) or any(choice.is_near(gpu, nic) for gpu in in_use):
            evidence = "this InfiniBand card has no RDMA device"
            yield Finding("warning", "no-rdma", nic, evidence, "NCCL cannot use it", _NO_DEVICE_ADVICE)
