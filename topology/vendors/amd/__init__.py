"""AMD: KFD and ROCm's tools, xGMI, compute partitions, and HIP's visibility rules."""

import os

from topology.model.vendor_table import Identifiers, Toolkit
from topology.vendors.amd import hip
from topology.vendors.amd.links import XGMI
from topology.vendors.vendor import Partitions, Sources, Vendor, deferred

KFD_NODES = "/sys/class/kfd/kfd/topology/nodes"

# Each of the tools has its own name for a product, and some give partitions their own ids.
_SOURCES = Sources(
    by_trust=("kfd", "amd-smi xgmi", "amd-smi", "rocminfo", "amd-smi table", "rocm-smi"),
    first_for={
        # On an APU the SMI tools give only the BIOS's carve-out.
        "memory_bytes": ("kfd", "rocminfo"),
        # KFD's name comes from the board's EEPROM, and is clumsy.
        "model": ("sysfs", "lscpu", "hwloc", "rocminfo", "amd-smi"),
    },
)

AMD = Vendor(
    name="amd",
    label="AMD",
    format_version=1,
    link_types=(XGMI,),
    rates_are_published=True,
    matrix_command="rocm-smi --showtopo",
    toolkit=Toolkit("rocm", "ROCm"),
    settings=("ROCM_PATH", "ROCM_VER"),
    identifiers=Identifiers(
        hex_patterns=(r"GPU-([0-9a-f][0-9a-f-]*)",),
        decimal_keys=("unique_id", "hive_id"),
        folders={"ROCM_PATH": "/opt/rocm"},
    ),
    pci_vendor=0x1002,
    # Other display, 3D, accelerator. Some management displays are AMD's VGA devices; its real GPUs show up in KFD.
    pci_classes=(0x0380, 0x0302, 0x1200),
    # Its processors and chipsets have another id, whose name ends in "[AMD]".
    pci_name=r"Advanced Micro Devices,? (?:Inc\. \[AMD/ATI\]|\[AMD\] nee ATI)|ATI Technologies",
    pci_display_names=r"Navi|Vega|Instinct|Radeon (?:RX|P[Rr][Oo]|AI|Graphics|[0-9]{3,4}[MS])|\] Device ",
    architectures="gfx[0-9a-f]+",
    name_prefixes=("amd", "instinct"),
    catalogue=os.path.join(os.path.dirname(__file__), "data", "catalogue.json"),
    sources=_SOURCES,
    gpu_addresses=deferred(f"{__name__}.probe:gpu_addresses"),
    probe=deferred(f"{__name__}.probe:probe"),
    wanted=deferred(f"{__name__}.wanted:wanted"),
    readers=deferred(f"{__name__}.readers:readers"),
    wiring=deferred(f"{__name__}.wiring:wires"),
    runtime=hip.HIP,
    partitions=Partitions(
        share=deferred(f"{__name__}.partitions:partition_share"),
        fold=deferred(f"{__name__}.partitions:fold_partitions"),
        add_up=True,
    ),
    partitions_have_peer_access=True,
    activity=deferred(f"{__name__}.activity:activity"),
    device_types={"torch": "cuda", "paddle": "gpu"},
    health=deferred(f"{__name__}.health:rules"),
    sheet=deferred(f"{__name__}.sheet:sheet"),
)
