"""RDMA and Ethernet adapters, from sysfs."""

from typing import NamedTuple

from topology.model.devices import Network
from topology.sources import pci, values
from topology.sources.facts import NicFacts
from topology.sources.linux.bus import Bus, owner
from topology.sources.linux.cpu import numbered
from topology.system.interface import System

_RDMA = "/sys/class/infiniband"
_NET = "/sys/class/net"
LINK_LAYERS: dict[str | None, Network] = {"InfiniBand": "infiniband", "Ethernet": "roce"}
_IS_UP = {"up": True, "down": False, "lowerlayerdown": False}  # by operstate
_UNKNOWN_MBIT_S = 2**31  # and above: some drivers print -1 as an unsigned number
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
        if pci.is_nic(pci_class) and address not in with_driver:
            nics.append(NicFacts(pci=address))
    kept = []
    for nic in nics:
        if nic.pci:
            # A virtual function is a share of its adapter, and counts only where that itself is out of reach.
            adapter = bus.physical_function(nic.pci)
            if adapter and (adapter in with_driver or nic.pci not in with_driver):
                continue
            _add_pci_facts(nic, nic.pci, bus)
        kept.append(nic)
    return kept


def _nics_with_drivers(system: System) -> list[NicFacts]:
    """The RDMA devices, and the interfaces that are not just another name for one of those."""
    nics = []
    for name in system.entries(_RDMA):
        if device := _rdma_device(system, name):
            nics.append(device)
    for name in system.entries(_NET):
        interface = _interface(system, name)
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


def _interface(system: System, name: str) -> NicFacts | None:
    """Loopback, bridges, tunnels and a container's veth have no device, and are no NICs."""
    folder = f"{_NET}/{name}"
    device = system.resolve(f"{folder}/device")
    address = owner(device or system.resolve(folder))
    if not device and not address:
        return None
    if device and "/usb" in device:  # the management controller's own link
        return None
    mbit_s = values.positive(system.read(f"{folder}/speed"))
    return NicFacts(
        interface=name,
        pci=address,
        rdma=False,
        network="tcp",
        rate_gbit_s=mbit_s / 1000 if mbit_s and mbit_s < _UNKNOWN_MBIT_S else None,
        active=_IS_UP.get(system.read(f"{folder}/operstate") or ""),
    )
