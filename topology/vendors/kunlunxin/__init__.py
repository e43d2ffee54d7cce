"""Kunlunxin's XPUs: xpu-smi, and the link that it calls XL."""

from topology.model.link_types import estimated_link
from topology.vendors.runtime import numbered_runtime
from topology.vendors.tools import Tool
from topology.vendors.vendor import Sources, Vendor, deferred

XL = estimated_link("xl", "XL", "XL", route_rank=45)

_READERS = deferred(f"{__name__}.readers:readers")
_TOOL = Tool(
    "Kunlunxin", ("xpu-smi", "xpu-smi topo -m"), _READERS, is_needed=True, older="xpu_smi", device_nodes="xpu[0-9]+"
)

KUNLUNXIN = Vendor(
    name="kunlunxin",
    label="Kunlunxin",
    link_types=(XL,),
    matrix_command="xpu-smi topo -m",
    matrix_shows_nics=True,
    pci_vendor=0x1D22,
    pci_name="Baidu Technology",
    pci_families={"Kunlun": "1d22:3684"},
    pci_classes=(0x1200, 0x0B40, 0x0780, 0x0302, 0x0380),
    pci_devices=("368",),
    architectures="xpu[0-9]+",
    name_prefixes=("kunlunxin",),
    sources=Sources(
        by_trust=("xpu-smi table", "xpu_smi", "xpu-smi -L", "xpu-smi topo"),
        number_without_gaps=True,
        report_lost_gpus=True,
    ),
    probe=_TOOL.probe,
    wanted=_TOOL.wanted,
    readers=_READERS,
    runtime=numbered_runtime("XPU_VISIBLE_DEVICES"),
    device_types={"paddle": "xpu"},
    health=deferred("topology.vendors.peer_health:rules", "kunlunxin"),
    paddle_type="XPU",
)
