"""Intel's GPUs: the PCI bus, and the matrix of its xpu-smi, which is not Kunlunxin's."""

from topology.model.link_types import estimated_link
from topology.vendors.runtime import numbered_runtime
from topology.vendors.tools import Tool
from topology.vendors.vendor import Sources, Vendor, deferred

MDF = estimated_link("mdf", "MDF", "MDF", route_rank=63)  # between the two tiles of a card
XE_LINK = estimated_link("xelink", "Xe Link", "XL", route_rank=64)._replace(counted=True, plural="Xe Link lanes")

_READERS = deferred(f"{__name__}.readers:readers")
_TOOL = Tool("Intel", ("xpu-smi topology -m",), _READERS)

INTEL = Vendor(
    name="intel",
    label="Intel",
    link_types=(XE_LINK, MDF),
    matrix_command="xpu-smi topology -m",
    pci_vendor=0x8086,
    pci_name="Intel(?: Corporation)?",
    # By the chip's name, since the displays of its CPUs are sold as Arc too.
    pci_families=dict.fromkeys(("Ponte Vecchio", "Data Center GPU", "DG2 [", "Battlemage G"), "8086:0bd5"),
    pci_classes=(0x0380, 0x0300, 0x0302),
    pci_devices=("0bd", "0b6", "56", "e2"),  # Max; Flex and Arc A; Arc B. Its other displays are part of a CPU.
    pci_bridges=("0bdd", "0bde", "4fa", "e2f"),
    models=r"^Intel\(R\) (?:Arc|Data Center GPU)",
    architectures="xe[0-9a-z_]*",
    sources=Sources(by_trust=("xpu-smi topology",), bus_suffices=True),
    probe=_TOOL.probe,
    wanted=_TOOL.wanted,
    readers=_READERS,
    runtime=numbered_runtime("ZE_AFFINITY_MASK", may_be_a_display=True),
    device_types={"torch": "xpu", "paddle": "intel_gpu"},
    health=deferred("topology.vendors.peer_health:rules", "intel"),
)
