"""Amazon's Trainium and Inferentia, as the PCI bus shows them."""

from topology.vendors.vendor import Sources, Vendor, deferred

AWS = Vendor(
    name="aws",
    label="AWS",
    unread_links="NeuronLink",
    pci_vendor=0x1D0F,
    pci_name=r"Amazon\.com(?:, Inc\.)?",
    pci_families={"NeuronDevice": "1d0f:7064"},
    pci_classes=(0x0880, 0x1200, 0x00FF, 0xFF00),
    pci_devices=("7064", "7164", "7264", "7364"),  # its NICs, disks and consoles have other ids
    architectures="(?:trn|inf)[0-9]+",
    sources=Sources(bus_suffices=True),
    readers=deferred(f"{__name__}.readers:readers"),
    # It has no runtime here: NEURON_RT_VISIBLE_CORES counts cores, and the bus shows devices.
    health=deferred("topology.vendors.peer_health:rules", "aws"),
)
