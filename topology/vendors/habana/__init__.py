"""Intel's Gaudi, as the PCI bus shows it, under the id of Habana Labs."""

from topology.vendors.vendor import Sources, Vendor, deferred

HABANA = Vendor(
    name="habana",
    label="Habana",
    unread_links="Gaudi's RoCE ports",
    pci_vendor=0x1DA3,
    pci_name="Habana Labs",
    pci_classes=(0x1200,),
    models="^HL-[0-9]{3}|Gaudi",
    architectures="gaudi[0-9]*",
    sources=Sources(bus_suffices=True),
    readers=deferred(f"{__name__}.readers:readers"),
    # It has no runtime here: HABANA_VISIBLE_MODULES takes the modules' ids, which the bus does not show.
    device_types={"torch": "hpu", "paddle": "intel_hpu"},
    health=deferred("topology.vendors.peer_health:rules", "habana"),
)
