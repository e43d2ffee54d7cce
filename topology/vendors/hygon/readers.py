"""All that reads saved evidence of DCUs: hy-smi's outputs, and Hygon's words in rocminfo's and RCCL's."""

import re
from functools import partial
from typing import TYPE_CHECKING

from topology.sources.dialects import NcclDialect
from topology.sources.facts import GpuFacts
from topology.vendors.amd import rocminfo
from topology.vendors.hygon import HSL, HYGON, hy_smi
from topology.vendors.reading import Fork, Readers

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element


def readers() -> Readers:
    """Hygon's readers."""
    marks = re.compile(rf"{hy_smi.MARKS}|Vendor Name:\s*HYGON\b|Device Type:\s*[DH]CU", re.MULTILINE)
    return Readers(
        tools=(hy_smi.read_hy_smi, partial(rocminfo.read_rocminfo, maker=HYGON, device_types=("DCU", "HCU", "GPU"))),
        fork=Fork("amd", marks),
        own_lines={hy_smi.SOURCE: hy_smi.OWN_LINES},
        unread={"`hy-smi --showhw`": r"^\s*[DH]CU\s+DID\s"},
        nccl=NcclDialect(_describe_in_rccl, HSL, element="xgmi"),
    )


def _describe_in_rccl(gpu: GpuFacts, element: "Element") -> bool:
    """`gcn` is the architecture in some releases, and the PCI device id in decimal in others."""
    if gpu.vendor != HYGON.name:
        return False
    if found := re.fullmatch("(?:gfx)?(9[0-9]{2})(?::.*)?", element.get("gcn", "")):
        gpu.arch = f"gfx{found[1]}"
    return True
