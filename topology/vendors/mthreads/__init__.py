"""Moore Threads: the PCI bus, and mthreads-gmi's matrix."""

from topology.model.link_types import estimated_link
from topology.vendors.runtime import numbered_runtime
from topology.vendors.tools import Tool
from topology.vendors.vendor import Sources, Vendor, deferred

MTLINK = estimated_link("mtlink", "MTLink", "MT", route_rank=62)._replace(counted=True, plural="MTLinks")

_READERS = deferred(f"{__name__}.readers:readers")
_TOOL = Tool("Moore Threads", ("mthreads-gmi topo -m",), _READERS)

MTHREADS = Vendor(
    name="mthreads",
    label="Moore Threads",
    link_types=(MTLINK,),
    matrix_command="mthreads-gmi topo -m",
    matrix_shows_nics=True,
    pci_vendor=0x1ED5,
    pci_name="Moore Threads",
    pci_classes=(0x0302, 0x0300, 0x0380, 0x1200),
    models=r"^MTT [A-Z]",
    architectures="mp_[0-9]+",
    sources=Sources(by_trust=("mthreads-gmi topo",), bus_suffices=True),
    probe=_TOOL.probe,
    wanted=_TOOL.wanted,
    readers=_READERS,
    runtime=numbered_runtime("MUSA_VISIBLE_DEVICES"),
    device_types={"torch": "musa"},
    health=deferred("topology.vendors.peer_health:rules", "mthreads"),
)
