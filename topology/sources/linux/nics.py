"""RDMA and Ethernet adapters, from sysfs."""

from topology.model.devices import Network
from topology.sources import pci, values
from topology.sources.facts import NicFacts
from topology.sources.linux.bus import Bus, owner
from topology.sources.linux.cpu import numbered
from topology.system.interface import System

_RDMA = "/sys/class/infiniband"
_NET = "/sys/class/net"
LINK_LAYERS: dict[str | None, Network] = {"InfiniBand": "infiniband", "Ethernet": "roce"}


def read_nics(system: System, bus: Bus) -> list[NicFacts]:
    nics = [nic for name in system.entries(_RDMA) if (nic := _rdma_device(system, name))]
    for name in system.entries(_NET):
        if interface := _interface(system, name):
            twin = next((nic for nic in nics if nic.name and nic.pci and nic.pci == interface.pci), None)
            if twin:
                twin.interface = twin.interface or name
            else:
                nics.append(interface)
    named = {nic.pci for nic in nics}
    nics += (NicFacts(pci=a) for a, pci_class in bus.classes.items() if pci.is_nic(pci_class) and a not in named)
    kept = []
    for nic in nics:
        if nic.pci:
            # A virtual function is a share of its adapter, and counts only where that itself is out of reach.
            adapter = bus.physical_function(nic.pci)
            if adapter and (adapter in named or nic.pci not in named):
                continue
            bus.describe(nic, nic.pci)
            special = pci.network(bus.classes.get(nic.pci), nic.pci_id)
            if special in ("efa", "slingshot") or (special and not nic.name):
                nic.network, nic.rdma = special, True
        kept.append(nic)
    return kept


def _rdma_device(system: System, name: str) -> NicFacts | None:
    """With several ports, the best one speaks for the device. A port that is down still shows a rate."""
    folder = f"{_RDMA}/{name}"
    real = system.resolve(folder) or ""
    ports = [f"{folder}/ports/{number}" for number in numbered(system, f"{folder}/ports")]
    if not ports or "/virtual/" in real:  # RDMA in software
        return None

    def reading(port: str) -> tuple[bool | None, float | None]:
        state = system.read(f"{port}/state")
        return "ACTIVE" in state if state else None, values.positive(system.read(f"{port}/rate"))

    readings = {port: reading(port) for port in ports}
    port = max(ports, key=lambda port: (bool(readings[port][0]), readings[port][1] or 0))
    layer = system.read(f"{port}/link_layer") or "InfiniBand"  # kernels from before RoCE do not say
    gid = system.read(f"{port}/gids/0") if layer == "InfiniBand" else None  # RoCE's holds an address
    return NicFacts(
        name=name,
        pci=owner(system.resolve(f"{folder}/device") or real),
        rdma=True,
        network=LINK_LAYERS.get(layer),
        active=readings[port][0],
        rate_gbit_s=readings[port][1],
        guids=values.guids(system.read(f"{folder}/node_guid"), gid and gid[-19:]),
        firmware=values.text(system.read(f"{folder}/fw_ver")),
    )


def _interface(system: System, name: str) -> NicFacts | None:
    """Loopback, bridges, tunnels and a container's veth have no device, and are no NICs."""
    folder = f"{_NET}/{name}"
    device = system.resolve(f"{folder}/device")
    address = owner(device or system.resolve(folder))
    if not (device or address) or "/usb" in (device or ""):  # USB: the management controller's own link
        return None
    mbit_s = values.positive(system.read(f"{folder}/speed"))
    states = {"up": True, "down": False, "lowerlayerdown": False}
    return NicFacts(
        interface=name,
        pci=address,
        rdma=False,
        network="tcp",
        rate_gbit_s=mbit_s / 1000 if mbit_s and mbit_s < 2**31 else None,
        active=states.get(system.read(f"{folder}/operstate") or ""),
    )
