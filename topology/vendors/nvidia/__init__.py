"""NVIDIA."""

from topology.vendors.nvidia.links import C2C, NVLINK
from topology.vendors.vendor import Vendor

NVIDIA = Vendor(
    name="nvidia",
    label="NVIDIA",
    format_version=1,
    link_types=(NVLINK, C2C),
    matrix_command="nvidia-smi topo -m",
    switch_reduces=lambda arch: int((arch or "sm_0")[3:]) >= 90,
)
