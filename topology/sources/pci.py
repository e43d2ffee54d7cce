"""PCI addresses, classes and bridges, for every source that shows a PCI tree."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from topology.hardware.links import pcie_generation
from topology.model.devices import Network
from topology.model.vendor_table import known_vendors
from topology.sources import values
from topology.sources.facts import DeviceFacts, Hop, PcieLink

ADDRESS = r"[0-9A-Fa-f]{4,8}:[0-9A-Fa-f]{2}:[0-9A-Fa-f]{2}\.[0-7]"
HIDDEN_SWITCH = "ffffffff:ff:ff.0"
"""What NVML gives for every NVSwitch that it cannot see, so it tells no two switches apart."""

CONTROLLER_3D, _DISPLAY = 0x0302, 0x0380
_ETHERNET, _INFINIBAND, _FABRIC, _OLD_INFINIBAND = 0x0200, 0x0207, 0x0208, 0x0C06


class Port(NamedTuple):
    """A PCI bridge, with the most that its link can do and what it does now."""

    address: str
    max_gen: int | None = None
    max_width: int | None = None
    gen: int | None = None
    width: int | None = None


def address(value: object) -> str | None:
    """An address as sysfs spells it."""
    if not re.fullmatch(ADDRESS, printed := str(value).strip()):
        return None
    domain, _, rest = printed.lower().partition(":")
    return HIDDEN_SWITCH if domain.startswith("fffffff") else f"{int(domain, 16):04x}:{rest}"


def bus_address(location: int) -> str:
    """From the 16 bits of bus, device and function that KFD and rocminfo give."""
    return f"{location >> 8 & 0xFF:02x}:{location >> 3 & 0x1F:02x}.{location & 7}"


def address_order(pci: str) -> tuple[int, str]:
    return len(pci), pci  # a domain can have five digits


def device_id(vendor: int | None, device: int | None) -> str | None:
    return f"{vendor:04x}:{device:04x}" if vendor and device else None


def generation(speed: object) -> int | None:
    return pcie_generation(values.number(speed))


def gpu_vendor(pci_vendor: int | None) -> str | None:
    """The name of the maker of GPUs that has this PCI vendor id."""
    for vendor in known_vendors():
        if pci_vendor is not None and vendor.pci_vendor == pci_vendor:
            return vendor.name
    return None


def is_gpu(pci_class: int | None, pci_vendor: int | None) -> bool:
    """Whether a device of this class and vendor id is a GPU. Management displays are VGA devices too."""
    if pci_vendor is None:
        return pci_class in (CONTROLLER_3D, _DISPLAY)
    return any(vendor.pci_vendor == pci_vendor and pci_class in vendor.pci_classes for vendor in known_vendors())


def is_nic(pci_class: int | None) -> bool:
    return pci_class in (_ETHERNET, _INFINIBAND, _FABRIC, _OLD_INFINIBAND)


def network(pci_class: int | None, pci_id: str | None) -> Network | None:
    """The network that a NIC's class or maker gives away."""
    if (pci_id or "").startswith("1d0f:efa"):
        return "efa"
    if (pci_id or "").startswith("17db:"):
        return "slingshot"
    return "infiniband" if pci_class in (_INFINIBAND, _OLD_INFINIBAND) else None


def link_between(lower: Port, upper: Port | None, idles: bool = True) -> PcieLink:
    """A link that `idles` drops to a low speed when unused, so only its width is taken as it is now."""
    ends = (lower, upper) if upper and lower.max_gen else (lower,)
    max_gen = min((end.max_gen for end in ends if end.max_gen), default=None)
    max_width = min((end.max_width for end in ends if end.max_width), default=None)
    return PcieLink(max_gen if idles else lower.gen or max_gen, lower.width or max_width, max_gen, max_width)


def place_below(root: str | None, ports: Sequence[Port]) -> tuple[Hop, ...]:
    """The first port is the host bridge's own. After it, each switch shows as two: up, then down."""
    switches = (
        Hop(f"switch@{upstream.address}", "pcie_switch", upstream.address, link_between(upstream, above))
        for above, upstream in zip(ports[::2], ports[1::2])
    )
    return (*([Hop(root, "host_bridge")] if root else []), *switches)


def join_cards(devices: Sequence[DeviceFacts]) -> None:
    """Put the functions of one card below a node of their own, since they share its link."""
    slots = Counter(device.pci[:-2] for device in devices if device.pci)
    for device in devices:
        if device.pci and device.place is not None and slots[slot := device.pci[:-2]] > 1:
            link = PcieLink(device.pcie_gen, device.pcie_width, device.pcie_max_gen, device.pcie_max_width)
            device.place += (Hop(f"card@{slot}", "card", f"{slot}.0", link),)
