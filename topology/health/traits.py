"""What `diff` compares, as flat tables. Momentary readings and ranks are left out, since they are no change."""

from collections.abc import Mapping
from typing import NamedTuple

from topology.model.cabling import Cabling
from topology.model.devices import Gpu, Nic
from topology.model.document import Topology
from topology.model.host import Host
from topology.model.layout import Layout, Link
from topology.model.link_types import link_type, vendor_link_types
from topology.model.ranges import format_ranges

PRESENCE = "presence"
"""The name of the trait that a device has just by being there. Its value says what the device is."""

_NIC_STATES = {True: "up", False: "down", None: None}


class Trait(NamedTuple):
    """One thing that can differ between two documents.

    Attributes:
        device: Whose it is, or None if it is the whole host's.
        name: What people call it. That of a link ends in the device at the far end, as in "cables to spine1".
    """

    device: str | None
    name: str


Traits = dict[Trait, object]
"""The value of each trait, as it is printed. An unknown one is None."""


def layout_traits(layout: Layout) -> Traits:
    """What alike hosts share: their CPUs, their devices and the links between those."""
    cpu = layout.cpu
    traits: Traits = {
        Trait(None, "CPU"): cpu.model,
        Trait(None, "sockets"): cpu.sockets,
        Trait(None, "cores"): cpu.cores,
        Trait(None, "threads"): cpu.threads,
        Trait(None, "NUMA nodes"): cpu.numa_nodes,
    }
    for gpu in layout.gpus:
        traits.update(_gpu_traits(gpu))
        traits.update(_slot_traits(layout, gpu.id))
    for nic in layout.nics:
        traits.update(_nic_traits(nic))
        traits.update(_slot_traits(layout, nic.id))
    for link in layout.links:
        its_type = link_type(link.kind)
        if its_type.route_kind:
            traits[Trait(link.a, f"{its_type.label} to {link.b}")] = _describe_link(link)
        elif layout.kinds[link.a] == "pcie_switch" and not link.sideways:
            traits[Trait(link.a, "uplink")] = _describe_link(link)
    for gpu_id, peer in layout.no_peer_access:
        traits[Trait(gpu_id, f"peer access to {peer}")] = "refused"
    return traits


def _gpu_traits(gpu: Gpu) -> Traits:
    partitions = ", ".join(part.profile or part.id for part in gpu.partitions)
    traits: Traits = {
        Trait(gpu.id, PRESENCE): gpu.product or gpu.model or "GPU",
        Trait(gpu.id, "PCI address"): gpu.pci,
        Trait(gpu.id, "NUMA node"): format_ranges(gpu.numa) or None,
        Trait(gpu.id, "memory"): f"{gpu.memory_bytes // 2**20} MiB" if gpu.memory_bytes else None,
        Trait(gpu.id, "fabric state"): gpu.fabric_state,
        Trait(gpu.id, "partitions"): partitions or "none",
    }
    # The driver's counts of active links, for the types whose count is always known.
    for found in vendor_link_types():
        if found.counted and found.count_field:
            traits[Trait(gpu.id, f"active {found.links_label}")] = getattr(gpu, found.count_field)
    return traits


def _nic_traits(nic: Nic) -> Traits:
    return {
        Trait(nic.id, PRESENCE): "NIC",
        Trait(nic.id, "PCI address"): nic.pci,
        Trait(nic.id, "network"): nic.network,
        Trait(nic.id, "state"): _NIC_STATES[nic.active],
        Trait(nic.id, "rate"): f"{nic.rate_gbit_s:g} Gbit/s" if nic.rate_gbit_s else None,
    }


def _slot_traits(layout: Layout, device: str) -> Traits:
    """A device's PCIe link, and the way down the tree to it."""
    way_down = " > ".join(reversed(layout.ancestors(device)))
    return {
        Trait(device, "PCIe link"): _describe_link(layout.slot(device)),
        Trait(device, "PCIe place"): way_down or None,
    }


def _describe_link(link: Link | None) -> str | None:
    if link is None or (link.kind == "pcie" and link.unrated):
        return None
    if link.kind == "pcie" and link.pcie_gen:
        return f"{link.pcie_gen}.0 x{link.pcie_width}"
    rate = f"{link.bandwidth_gbyte_s:g} GB/s" if link.bandwidth_gbyte_s else "rate unknown"
    return f"{link.count} links, {rate}" if link.count else rate


def host_traits(t: Topology, host: Host, names: Mapping[str, str]) -> Traits:
    """What is one host's own: its memory, software, serial numbers and cabling.

    `names` maps the ids of devices to those that they go by in the result.
    """
    # RAM is compared in whole GiB, since the kernel reserves a little more or less at each boot.
    ram = f"{round(host.memory_bytes / 2**30)} GiB" if host.memory_bytes else None
    problems = "; ".join(problem.message for problem in host.problems)
    traits: Traits = {
        Trait(None, "RAM"): ram,
        Trait(None, "NVLink domain"): host.nvlink_domain,
        Trait(None, "problems"): problems or "none",
    }
    for software, version in host.software or ():
        traits[Trait(None, software)] = version
    for gpu_id, gpu_state in host.gpu_states.items():
        device = names.get(gpu_id, gpu_id)
        traits[Trait(device, "UUID")] = gpu_state.uuid
        traits[Trait(device, "VBIOS")] = gpu_state.vbios
    for nic_id, nic_state in host.nic_states.items():
        device = names.get(nic_id, nic_id)
        traits[Trait(device, "GUID")] = nic_state.guids[0] if nic_state.guids else None
        traits[Trait(device, "firmware")] = nic_state.firmware
    cabling = t.derive(Cabling)
    if not cabling.assumed:
        for nic_id, port in cabling.ports(host).items():
            traits[Trait(names.get(nic_id, nic_id), "switch")] = port.switch
    return traits


def fabric_traits(t: Topology) -> Traits:
    """The network's switches, and the cables between them."""
    if t.fabric is None:
        return {}
    traits: Traits = {Trait(switch.id, PRESENCE): "switch" for switch in t.fabric.switches}
    for cable in t.fabric.cables:
        first, second = sorted((cable.a, cable.b))
        description = str(cable.count)
        if cable.rate_gbit_s:
            description += f", {cable.rate_gbit_s:g} Gbit/s"
        traits[Trait(first, f"cables to {second}")] = description
    return traits
