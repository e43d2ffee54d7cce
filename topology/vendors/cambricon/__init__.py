"""Cambricon's MLUs, as the PCI bus shows them."""

from topology.vendors.runtime import numbered_runtime
from topology.vendors.vendor import Sources, Vendor, deferred

CAMBRICON = Vendor(
    name="cambricon",
    label="Cambricon",
    unread_links="MLU-Link",
    pci_vendor=0xCABC,
    pci_name="Cambricon",
    pci_classes=(0x1200, 0x0B40, 0x0302, 0x0380, 0x0480),
    models="^MLU[0-9]",
    architectures="mtp_[0-9]+",
    name_prefixes=("cambricon",),
    sources=Sources(bus_suffices=True),
    readers=deferred(f"{__name__}.readers:readers"),
    runtime=numbered_runtime("MLU_VISIBLE_DEVICES"),
    device_types={"torch": "mlu", "paddle": "mlu"},
    health=deferred("topology.vendors.peer_health:rules", "cambricon"),
)
