"""From the names that `lspci` prints back to the numbers by which devices are told apart.

The names are those of the PCI ID database (pciutils/pciids). Makers of GPUs give theirs in their vendor's record.
"""

import re
from typing import NamedTuple

from topology.model.vendor_table import known_vendors
from topology.sources import pci

UNLISTED_MAKER = 0xFFFF
"""Stands for the id of a maker whose name is in no table here. No real maker has it."""
HOST_BRIDGE = 0x0600
PCI_BRIDGE = 0x0604
_VGA = 0x0300

_CLASSES = {
    "Ethernet controller": 0x0200,
    "Infiniband controller": 0x0207,
    "Fabric controller": 0x0208,
    "VGA compatible controller": _VGA,
    "3D controller": 0x0302,
    "Display controller": 0x0380,
    "Host bridge": HOST_BRIDGE,
    "PCI bridge": PCI_BRIDGE,
    "Communication controller": 0x0780,
    "System peripheral": 0x0880,
    "Co-processor": 0x0B40,
    "InfiniBand": 0x0C06,
    "Processing accelerators": 0x1200,
}
# How the name starts of each other maker that `sources/pci.py` knows by its id.
_MAKERS = {
    "ASPEED": 0x1A03,
    "Cray": 0x17DB,
    "Google": 0x1AE0,
    "Hewlett Packard Enterprise": 0x1590,
    "Matrox": 0x102B,
    "Mellanox": 0x15B3,
    "Microsoft": 0x1414,
    "Red Hat": 0x1B36,
    "Texas Instruments": 0x104C,
    "VMware": 0x15AD,
}
# Words in the name of each family of devices that `sources/pci.py` knows by its ids, and the id of one member.
_FAMILIES = {
    "Elastic Fabric Adapter": "1d0f:efa0",
    "Cassini": "1590:0371",
    "XIO3130": "104c:8232",
}

# "3D controller [0302]", or where the name is left out or unknown "0302" and "Class 0302"
_CLASS_NUMBER = re.compile(r"(?:.* \[|Class |)([0-9a-f]{4})\]?")
# "... [10de:20b2]", or where the names are left out or unknown "10de:20b2" and "Device 10de:20b2"
_BOTH_IDS = re.compile(r"(?:\[|^|^Device )([0-9a-f]{4}:[0-9a-f]{4})\b")
# A device that is newer than the host's copy of the database.
_DEVICE_ID = re.compile(r" [Dd]evice ([0-9a-f]{4})\b")
_BRACKETED = re.compile(r"\[([^\[\]]+)\]")


class Kind(NamedTuple):
    """What a line of `lspci` says that a device is.

    Attributes:
        pci_class: Its class and subclass. None for a class, such as storage, that is given by a name of no interest.
        vendor: Its maker's id, or `UNLISTED_MAKER`.
        pci_id: Its own ids, as "10de:2330", if the line gives them away.
        like: Its ids, or else enough to classify it by: those of a relative, or its maker's alone.
        name: All the words for its maker and itself.
    """

    pci_class: int | None
    vendor: int
    pci_id: str | None
    like: str
    name: str

    @property
    def product(self) -> str | None:
        """The name that it is sold by, which the database puts in brackets after that of its chip."""
        without_maker = re.sub(_maker_patterns().get(self.vendor, ""), "", self.name, count=1)
        names = _BRACKETED.findall(without_maker.partition("(prog-if")[0])
        return next((name.strip() for name in names if name != self.pci_id), None)

    @property
    def is_gpu(self) -> bool:
        """Whether it is a GPU of a known vendor, and not a bridge, an audio function or a console's screen."""
        if self.pci_class != _VGA or pci.is_gpu(_VGA, self.vendor, self.like):
            return pci.is_gpu(self.pci_class, self.vendor, self.like)
        patterns = [vendor.pci_display_names for vendor in known_vendors() if vendor.pci_vendor == self.vendor]
        return any(pattern and re.search(pattern, self.name) for pattern in patterns)


def kind_of(class_words: str, name: str) -> Kind:
    """A device's kind, from the two sides of the colon in "3D controller: NVIDIA Corporation Device 2330"."""
    numbered = _CLASS_NUMBER.fullmatch(class_words)
    pci_class = int(numbered[1], 16) if numbered else _CLASSES.get(class_words)
    if ids := _BOTH_IDS.search(name):
        return Kind(pci_class, int(ids[1][:4], 16), ids[1], ids[1], name)
    vendor = _maker(name)
    device = _DEVICE_ID.search(name)
    pci_id = f"{vendor:04x}:{device[1]}" if device and vendor != UNLISTED_MAKER else None
    relative = next((member for words, member in _families(vendor).items() if words in name), None)
    return Kind(pci_class, vendor, pci_id, pci_id or relative or f"{vendor:04x}:", name)


def _families(pci_vendor: int) -> dict[str, str]:
    makers = [vendor for vendor in known_vendors() if vendor.pci_vendor == pci_vendor]
    return _FAMILIES | dict(makers[0].pci_families) if makers else _FAMILIES


def _maker_patterns() -> dict[int, str]:
    return {vendor.pci_vendor: vendor.pci_name for vendor in known_vendors() if vendor.pci_vendor and vendor.pci_name}


def _maker(name: str) -> int:
    for vendor, pattern in _maker_patterns().items():
        if re.match(pattern, name):
            return vendor
    return next((vendor for start, vendor in _MAKERS.items() if name.startswith(start)), UNLISTED_MAKER)
