"""Iluvatar CoreX: the PCI bus, and ixsmi's matrix."""

from topology.model.link_types import estimated_link
from topology.vendors.runtime import numbered_runtime
from topology.vendors.tools import Tool
from topology.vendors.vendor import Sources, Vendor, deferred

IXLINK = estimated_link("ixlink", "IXLink", "IX", route_rank=61)._replace(counted=True, plural="IXLinks")

_READERS = deferred(f"{__name__}.readers:readers")
_TOOL = Tool("Iluvatar", ("ixsmi topo -m",), _READERS)

ILUVATAR = Vendor(
    name="iluvatar",
    label="Iluvatar",
    link_types=(IXLINK,),
    matrix_command="ixsmi topo -m",
    pci_vendor=0x1E3E,
    pci_name="(?:Shanghai )?Iluvatar",
    pci_classes=(0x1200, 0x0302, 0x0380, 0x0300, 0x0B40),
    models=r"Iluvatar|^(?:BI|MR|TG)-V[0-9]",  # its tool's other outputs are nvidia-smi's, and BI-V100 is no V100
    architectures="ivcore[0-9]+",
    name_prefixes=("iluvatar",),
    sources=Sources(by_trust=("ixsmi topo",), bus_suffices=True),
    probe=_TOOL.probe,
    wanted=_TOOL.wanted,
    readers=_READERS,
    runtime=numbered_runtime("CUDA_VISIBLE_DEVICES"),
    device_types={"torch": "cuda", "paddle": "iluvatar_gpu"},
    health=deferred("topology.vendors.peer_health:rules", "iluvatar"),
)
