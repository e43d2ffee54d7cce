"""Hygon's DCUs, lately called HCUs. Their stack is a fork of ROCm, so this folder builds on AMD's."""

from topology.model.link_types import SwitchType, estimated_link
from topology.vendors.amd.hip import HIP
from topology.vendors.runtime import Runtime
from topology.vendors.vendor import Sources, Vendor, deferred

HSL = estimated_link("hsl", "HSL", "HSL", route_rank=50)
HSW = estimated_link("hsw", "switched HSL", "HSW", route_rank=51)._replace(
    switch=SwitchType("hsl_switch", "HSL switch"), only_switched=True
)

HYGON = Vendor(
    name="hygon",
    label="Hygon",
    link_types=(HSL, HSW),
    matrix_command="hy-smi --showbus --showtopo",
    pci_vendor=0x1D94,
    pci_name=r"Chengdu (?:Haiguang|C-3000) IC Design(?: Co\., Ltd\.)?",
    pci_classes=(0x0B40, 0x0380, 0x0302, 0x1200),  # the bridges and engines of its CPUs have other classes
    pci_devices=("",),
    pci_bridges=("23",),
    models=r"^(?:DCU|HCU|K[15]00(?:[-_SA ]|$)|Z100|BW(?:[0-9]|$))",
    architectures="gfx9(?:26|28|36|38)",
    name_prefixes=("hygon", "dcu"),
    sources=Sources(
        by_trust=("hy-smi",),
        needed_for_order="hy-smi --showbus",
        number_without_gaps=True,
        report_lost_gpus=True,
    ),
    probe=deferred(f"{__name__}.probe:probe"),
    wanted=deferred(f"{__name__}.probe:wanted"),
    readers=deferred(f"{__name__}.readers:readers"),
    # No source shows that its runtime takes UUIDs, so a GPU is always selected by its number.
    runtime=Runtime(HIP.selectors, HIP.visible, select_by_number=HIP.select_by_number),
    activity=deferred("topology.vendors.amd.activity:activity"),
    device_types={"torch": "cuda", "paddle": "gpu"},
    health=deferred("topology.vendors.peer_health:rules", "hygon"),
    paddle_type="DCU",
)
