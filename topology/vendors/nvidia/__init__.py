"""NVIDIA."""

import os

from topology.vendors.nvidia.links import C2C, NVLINK
from topology.vendors.vendor import Vendor

NVIDIA = Vendor(
    name="nvidia",
    label="NVIDIA",
    format_version=1,
    link_types=(NVLINK, C2C),
    matrix_command="nvidia-smi topo -m",
    architectures="sm_[0-9]+",
    name_prefixes=("nvidia", "tesla", "geforce"),
    halved_tensor_rates={"geforce": ("tf32", "fp16", "bf16", "fp8")},
    catalogue=os.path.join(os.path.dirname(__file__), "data", "catalogue.json"),
    switch_reduces=lambda arch: int((arch or "sm_0")[3:]) >= 90,
)
