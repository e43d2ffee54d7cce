"""Huawei's Ascend NPUs: npu-smi, HCCS and SIO."""

import os

from topology.model.link_types import SwitchType, estimated_link
from topology.vendors.runtime import numbered_runtime
from topology.vendors.tools import Tool
from topology.vendors.vendor import Sources, Vendor, deferred

SIO = estimated_link("sio", "SIO", "SIO", route_rank=40)  # between the two dies of a module
HCCS = estimated_link("hccs", "HCCS", "HCCS", route_rank=41)
SWITCHED_HCCS = estimated_link("hccs_sw", "switched HCCS", "HCCS_SW", route_rank=42)._replace(
    switch=SwitchType("hccs_switch", "HCCS switch"), only_switched=True
)

_READERS = deferred(f"{__name__}.readers:readers")
_TOOL = Tool("Huawei", ("npu-smi info", "npu-smi info -t topo"), _READERS, is_needed=True, device_nodes="davinci[0-9]+")

ASCEND = Vendor(
    name="ascend",
    label="Huawei",
    link_types=(HCCS, SWITCHED_HCCS, SIO),
    matrix_command="npu-smi info -t topo",
    pci_vendor=0x19E5,
    pci_name=r"Huawei Technologies(?: Co\., Ltd\.)?",
    pci_families={"Ascend": "19e5:d801"},
    pci_classes=(0x1200,),
    pci_devices=("d",),  # d100, d500, d801 and on. The engines of its Kunpeng CPUs, a250 and on, have the same class.
    models="Ascend",
    architectures="ascend[0-9a-z]+",
    name_prefixes=("huawei",),
    catalogue=os.path.join(os.path.dirname(__file__), "data", "catalogue.json"),
    sources=Sources(by_trust=("npu-smi info", "npu-smi topo"), needed_for_order="npu-smi info", report_lost_gpus=True),
    probe=_TOOL.probe,
    wanted=_TOOL.wanted,
    readers=_READERS,
    reconcile=deferred(f"{__name__}.table:fit_matrices_to_table"),
    runtime=numbered_runtime("ASCEND_RT_VISIBLE_DEVICES"),
    device_types={"torch": "npu", "paddle": "npu"},
    health=deferred("topology.vendors.peer_health:rules", "ascend"),
)
