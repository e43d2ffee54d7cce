"""PCI addresses, classes and bridges, for every source that shows a PCI tree."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from topology.hardware.links import pcie_generation
from topology.model.devices import Network
from topology.model.vendor_table import VendorFacts, known_vendors
from topology.sources import values
from topology.sources.facts import DeviceFacts, Hop, PcieLink

# "0000:3b:00.0", or NVML's "00000000:3B:00.0": domain, bus, device and function
ADDRESS = r"[0-9A-Fa-f]{4,8}:[0-9A-Fa-f]{2}:[0-9A-Fa-f]{2}\.[0-7]"
HIDDEN_SWITCH = "ffffffff:ff:ff.0"
"""What NVML gives for every NVSwitch that it cannot see, so it tells no two switches apart."""
# "enP2p1s0f1np1": the kind of link; the domain, bus, slot and function in decimal; and the port
_NAME_BY_PATH = re.compile(
    r"(?:en|ib|roce|rdma|iw|op)(?:P([0-9]{1,5}))?p([0-9]{1,3})s([0-9]{1,2})(?:f([0-7]))?(?:np[0-9]+|d[0-9]+)?"
)

# PCI classes: the base class and the subclass, without the programming interface.
CONTROLLER_3D = 0x0302
_DISPLAY = 0x0380
_COPROCESSOR = 0x0B40
_ACCELERATOR = 0x1200
_VAGUE_CLASSES = (0x0880, 0x00FF, 0xFF00)  # a system peripheral, and the two ways of having no class
ACCELERATOR_CLASSES = (CONTROLLER_3D, _DISPLAY, _COPROCESSOR, _ACCELERATOR, *_VAGUE_CLASSES)
_ETHERNET = 0x0200
_INFINIBAND = 0x0207
_FABRIC = 0x0208
_OLD_INFINIBAND = 0x0C06

# Makers of screens for a console: ASPEED, Matrox, QEMU, virtio, Red Hat, VMware and Hyper-V.
_MAKERS_OF_CONSOLES = (0x1A03, 0x102B, 0x1234, 0x1AF4, 0x1B36, 0x15AD, 0x1414)
_TPU_IDS = ("1ae0:0027", "1ae0:005e", "1ae0:0062", "1ae0:0063", "1ae0:006f")  # Google's, as JAX lists them
# How the "vendor:device" id of a NIC starts.
_EFA_ID = "1d0f:efa"
_SLINGSHOT_IDS = ("17db:", "1590:0371", "1590:0372")  # Cassini 1; Cassini 2 and its virtual function
# How the id of a hypervisor's bridge starts: QEMU's root ports, the two sides of its switch, and VMware's.
_EMULATED_BRIDGE_IDS = ("1b36:", "8086:3420", "104c:8232", "104c:8233", "15ad:")


class Port(NamedTuple):
    """A PCI bridge, with the most that its link can do and what it does now."""

    address: str
    max_gen: int | None = None
    max_width: int | None = None
    gen: int | None = None
    width: int | None = None
    pci_id: str | None = None

    @property
    def is_emulated(self) -> bool:
        """Whether a hypervisor made it up, so that its link registers describe no wire."""
        return is_emulated(self.pci_id)

    @property
    def is_inside_a_gpu(self) -> bool:
        """Some GPUs have a switch of their own, whose uplink is the slot's link and idles with the GPU."""
        vendor, _, device = (self.pci_id or "").partition(":")
        maker = _maker(values.hexadecimal(vendor))
        return maker is not None and (maker.pci_devices is None or device.startswith(maker.pci_bridges))


def is_emulated(pci_id: str | None) -> bool:
    """Whether a bridge with this id is a hypervisor's."""
    return (pci_id or "").startswith(_EMULATED_BRIDGE_IDS)


def address(value: object) -> str | None:
    """A PCI address as sysfs spells it, or None if the value is not one."""
    printed = str(value).strip()
    if not re.fullmatch(ADDRESS, printed):
        return None
    domain, _, rest = printed.lower().partition(":")
    if domain.startswith("fffffff"):
        return HIDDEN_SWITCH
    return f"{int(domain, 16):04x}:{rest}"


def address_in_name(name: str | None) -> str | None:
    """The address that udev spelt out in the name of an interface or RDMA device, such as "ibp26s0"."""
    found = _NAME_BY_PATH.fullmatch(name or "")
    if not found:
        return None
    domain, bus, slot, function = (int(number or 0) for number in found.groups())
    return f"{domain:04x}:{bus:02x}:{slot:02x}.{function}"


def bus_address(location: int) -> str:
    """An address without its domain ("3b:00.0"), from the 16 bits in which drivers pack it."""
    bus = (location >> 8) & 0xFF
    device = (location >> 3) & 0x1F
    function = location & 0x7
    return f"{bus:02x}:{device:02x}.{function}"


def address_order(pci: str) -> tuple[int, str]:
    """A key that sorts addresses in bus order."""
    return len(pci), pci  # a domain can have five digits


def device_id(vendor: int | None, device: int | None) -> str | None:
    """The id of a kind of device as `lspci -n` prints it, "vendor:device" in hex, if both parts are known."""
    return f"{vendor:04x}:{device:04x}" if vendor and device else None


def generation(speed: object) -> int | None:
    """The PCIe generation of a link speed such as "16.0 GT/s PCIe"."""
    return pcie_generation(values.number(speed))


def _maker(pci_vendor: int | None) -> VendorFacts | None:
    for vendor in known_vendors():
        if pci_vendor is not None and vendor.pci_vendor == pci_vendor:
            return vendor
    return None


def gpu_vendor(pci_vendor: int | None) -> str | None:
    """The name of the maker of GPUs that has this PCI vendor id."""
    maker = _maker(pci_vendor)
    return maker.name if maker else None


def is_gpu(pci_class: int | None, pci_vendor: int | None, pci_id: str | None) -> bool:
    """Whether a device of this class and these ids is a GPU.

    Management displays are VGA devices too, and some makers' CPUs have engines of an accelerator's class.
    """
    if pci_vendor is None:
        return pci_class in (CONTROLLER_3D, _DISPLAY)
    maker = _maker(pci_vendor)
    if maker is None or pci_class not in maker.pci_classes:
        return False
    _, _, device = (pci_id or "").partition(":")
    return maker.pci_devices is None or device.startswith(maker.pci_devices)


def is_other_accelerator(pci_class: int | None, pci_vendor: int | None, pci_id: str | None) -> bool:
    """Whether a device of a maker that no vendor's record knows says, by its class, that it is there to compute."""
    if not pci_vendor or _maker(pci_vendor):
        return False
    if pci_class in _VAGUE_CLASSES:
        return pci_id in _TPU_IDS
    if pci_class == _DISPLAY:
        return pci_vendor not in _MAKERS_OF_CONSOLES
    return pci_class in ACCELERATOR_CLASSES


def is_nic(pci_class: int | None) -> bool:
    """Whether a device of this class is a network adapter."""
    return pci_class in (_ETHERNET, _INFINIBAND, _FABRIC, _OLD_INFINIBAND)


def network(pci_class: int | None, pci_id: str | None) -> Network | None:
    """The network that a NIC's class or maker gives away."""
    if pci_id and pci_id.startswith(_EFA_ID):
        return "efa"
    if pci_id and pci_id.startswith(_SLINGSHOT_IDS):
        return "slingshot"
    if pci_class in (_INFINIBAND, _OLD_INFINIBAND):
        return "infiniband"
    return None


def link_between(lower: Port, upper: Port | None, idles: bool = True) -> PcieLink:
    """The PCIe link between a port and the one above it, which can do what the lesser of its ends can.

    A link that `idles` drops to a low speed when unused, so only its width is taken as it is now.
    """
    ends = [lower]
    if upper and lower.max_gen and not upper.is_emulated:
        ends.append(upper)
    max_gen = min((end.max_gen for end in ends if end.max_gen), default=None)
    max_width = min((end.max_width for end in ends if end.max_width), default=None)
    gen = lower.gen if lower.gen and not idles else max_gen
    return PcieLink(gen, lower.width or max_width, max_gen, max_width)


def place_below(root: str | None, ports: Sequence[Port]) -> tuple[Hop, ...]:
    """The host bridge and the PCIe switches above a device, from the bridges on the way down to it.

    The first port is the host bridge's own. After it, each switch shows as two: upstream, then downstream.
    """
    hops = []
    if root:
        hops.append(Hop(root, "host_bridge"))
    for position in range(1, len(ports), 2):
        upstream = ports[position]
        link = link_between(upstream, ports[position - 1], idles=upstream.is_inside_a_gpu)
        hops.append(switch_hop(upstream.address, link, upstream.is_emulated))
    return tuple(hops)


def switch_hop(address: str | None, link: PcieLink, emulated: bool) -> Hop:
    """A PCIe switch, known by the address of its upstream port."""
    return Hop(f"switch@{address}", "pcie_switch", address, PcieLink() if emulated else link, emulated)


def join_cards(devices: Sequence[DeviceFacts]) -> None:
    """Put the functions of one card below a node of their own, since they share its link."""
    functions_by_slot = Counter(slot_of(device.pci) for device in devices if device.pci)
    for device in devices:
        if not device.pci or device.place is None:
            continue
        slot = slot_of(device.pci)
        if functions_by_slot[slot] > 1:
            link = PcieLink(device.pcie_gen, device.pcie_width, device.pcie_max_gen, device.pcie_max_width)
            device.place += (Hop(f"card@{slot}", "card", f"{slot}.0", link),)


def slot_of(pci: str) -> str:
    """An address without its function."""
    return pci[:-2]
