"""MetaX: the PCI bus, and mx-smi's table and matrix."""

from topology.model.link_types import estimated_link
from topology.vendors.runtime import numbered_runtime
from topology.vendors.tools import Tool
from topology.vendors.vendor import Sources, Vendor, deferred

METAXLINK = estimated_link("metaxlink", "MetaXLink", "MX", route_rank=60)

_READERS = deferred(f"{__name__}.readers:readers")
_TOOL = Tool("MetaX", ("mx-smi", "mx-smi topo -m"), _READERS)

METAX = Vendor(
    name="metax",
    label="MetaX",
    link_types=(METAXLINK,),
    matrix_command="mx-smi topo -m",
    pci_vendor=0x9999,
    pci_name="MetaX",
    pci_classes=(0x0380, 0x0302, 0x0300, 0x1200),
    models=r"MetaX|^MX[CN][0-9]",
    architectures="xcore[0-9]+",
    name_prefixes=("metax",),
    sources=Sources(by_trust=("mx-smi table", "mx-smi topo"), bus_suffices=True),
    probe=_TOOL.probe,
    wanted=_TOOL.wanted,
    readers=_READERS,
    runtime=numbered_runtime("MACA_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"),
    device_types={"torch": "cuda", "paddle": "metax_gpu"},
    health=deferred("topology.vendors.peer_health:rules", "metax"),
)
