"""RDMA and Ethernet adapters, from sysfs."""

from typing import NamedTuple

from topology.model.devices import Network
from topology.model.names import natural_order
from topology.sources import pci, values
from topology.sources.facts import NicFacts
from topology.sources.linux.bus import Bus, owner
from topology.sources.linux.cpu import numbered
from topology.sources.linux.interfaces import NET, fold_bonds, read_interface
from topology.sources.linux.product_data import read_product_data
from topology.system.interface import System
from topology.system.process import ask_process

_RDMA = "/sys/class/infiniband"
_VERBS = "/sys/class/infiniband_verbs"
DEVICE_NODES = "/dev/infiniband"
LINK_LAYERS: dict[str | None, Network] = {"InfiniBand": "infiniband", "Ethernet": "roce"}
_GUID_CHARS = len("0000:0000:0000:0000")  # the lower half of a GID


class _Port(NamedTuple):
    """A port of an RDMA device, with its folder in sysfs."""

    folder: str
    active: bool | None
    rate_gbit_s: float | None


def read_nics(system: System, bus: Bus) -> list[NicFacts]:
    """Every adapter once, whether it shows as an RDMA device, as a network interface, or only on the PCI bus."""
    nics = _nics_with_drivers(system)
    with_driver = {nic.pci for nic in nics}
    for address, pci_class in bus.classes.items():
        if pci.is_nic(pci_class) and address not in with_driver and not bus.physical_function(address):
            nics.append(NicFacts(pci=address))
    _mark_missing_device_nodes(system, nics)
    nics = _one_side_of_each_adapter(nics, bus)
    for nic in nics:
        if nic.pci:
            _add_pci_facts(nic, nic.pci, bus)
    nics = fold_bonds(system, nics)
    _mark_shared_ports(system, nics)
    read_product_data(bus, nics)
    return nics


def _mark_missing_device_nodes(system: System, nics: list[NicFacts]) -> None:
    """libibverbs drops a device whose node is not in /dev/infiniband, though a container's sysfs may list it."""
    devices = [nic for nic in nics if nic.name]
    if not devices or not system.resolve("/dev"):  # a copy of /sys cannot tell
        return
    node_of = {}
    for node in system.entries(DEVICE_NODES):
        if node.startswith("uverbs"):
            node_of[system.read(f"{_VERBS}/{node}/ibdev")] = node
    if None in node_of:  # some node is of an unknown device
        return
    closed = (ask_process(system, "closed", DEVICE_NODES) or "").split()
    for nic in devices:
        if nic.name not in node_of:
            nic.lacks = "device_node"
        elif node_of[nic.name] in closed:
            nic.lacks = "permission"


def _one_side_of_each_adapter(nics: list[NicFacts], bus: Bus) -> list[NicFacts]:
    """An SR-IOV adapter is either its physical function or its virtual ones, whichever this process can use better."""
    by_address = {nic.pci: nic for nic in nics if nic.pci}
    virtual_functions: dict[str, list[NicFacts]] = {}
    for nic in nics:
        if nic.pci and (adapter := bus.physical_function(nic.pci)):
            virtual_functions.setdefault(adapter, []).append(nic)

    dropped = []
    for adapter, functions in virtual_functions.items():
        physical = by_address.get(adapter)
        best = max(map(_usefulness, functions))
        if physical and _usefulness(physical) >= best:
            dropped += functions
            continue
        for function in functions:
            function.port_of = adapter  # which is the same in the views of pods that each have another function
        dropped += [function for function in functions if _usefulness(function) < best]
        if physical:
            dropped.append(physical)
    return [nic for nic in nics if nic not in dropped]


def _usefulness(nic: NicFacts) -> tuple[bool, bool, bool]:
    """Whether it can be opened for RDMA, is an RDMA device at all, and is an interface."""
    return bool(nic.name) and not nic.lacks, bool(nic.name), bool(nic.interface)


def _mark_shared_ports(system: System, nics: list[NicFacts]) -> None:
    """A Socket Direct card shows each port on two buses: with one system image GUID, and the same function number."""
    first_with: dict[object, NicFacts] = {}
    for nic in sorted(nics, key=lambda nic: natural_order(nic.id)):
        if not nic.name or not nic.pci or nic.port_of:
            continue
        card = values.guids(system.read(f"{_RDMA}/{nic.name}/sys_image_guid"))
        if not card:
            continue
        bus, _, device_and_function = nic.pci.rpartition(":")
        first = first_with.setdefault((card, device_and_function), nic)
        if not (first.pci or "").startswith(bus):
            nic.port_of = first.id


def _nics_with_drivers(system: System) -> list[NicFacts]:
    """The RDMA devices, and the interfaces that are not just another name for one of those."""
    nics = []
    for name in system.entries(_RDMA):
        if device := _rdma_device(system, name):
            nics.append(device)
    for name in system.entries(NET):
        interface = read_interface(system, name)
        if not interface:
            continue
        same_device = [nic for nic in nics if nic.name and nic.pci and nic.pci == interface.pci]
        if not same_device:
            nics.append(interface)
        elif not same_device[0].interface:
            same_device[0].interface = name
    return nics


def _add_pci_facts(nic: NicFacts, address: str, bus: Bus) -> None:
    bus.describe(nic, address)
    # EFA and Slingshot are known by their PCI ids alone. For the rest, an RDMA device's link layer says more.
    network = pci.network(bus.classes.get(address), nic.pci_id)
    if network in ("efa", "slingshot") or (network and not nic.name):
        nic.network = network
        nic.rdma = True
    if network == "infiniband" and not nic.name:
        nic.lacks = "rdma_device"


def _rdma_device(system: System, name: str) -> NicFacts | None:
    """With several ports, the best one speaks for the device. A port that is down still shows a rate."""
    folder = f"{_RDMA}/{name}"
    real = system.resolve(folder) or ""
    ports = [f"{folder}/ports/{number}" for number in numbered(system, f"{folder}/ports")]
    if not ports or "/virtual/" in real:  # RDMA in software
        return None
    readings = [_read_port(system, port) for port in ports]
    port = max(readings, key=lambda port: (bool(port.active), port.rate_gbit_s or 0))
    layer = system.read(f"{port.folder}/link_layer") or "InfiniBand"  # kernels from before RoCE do not say
    gid = system.read(f"{port.folder}/gids/0") if layer == "InfiniBand" else None  # RoCE's holds an address
    port_guid = gid[-_GUID_CHARS:] if gid else None
    return NicFacts(
        name=name,
        pci=owner(system.resolve(f"{folder}/device") or real),
        rdma=True,
        network=LINK_LAYERS.get(layer),
        active=port.active,
        rate_gbit_s=port.rate_gbit_s,
        guids=values.guids(system.read(f"{folder}/node_guid"), port_guid),
        firmware=values.text(system.read(f"{folder}/fw_ver")),
    )


def _read_port(system: System, folder: str) -> _Port:
    state = system.read(f"{folder}/state")
    active = "ACTIVE" in state if state else None
    return _Port(folder, active, values.positive(system.read(f"{folder}/rate")))
