"""The makers of GPUs. Each has a folder here, and the rest of the package knows it only by its `Vendor` record."""

from topology.vendors.amd import AMD
from topology.vendors.ascend import ASCEND
from topology.vendors.aws import AWS
from topology.vendors.cambricon import CAMBRICON
from topology.vendors.habana import HABANA
from topology.vendors.hygon import HYGON
from topology.vendors.iluvatar import ILUVATAR
from topology.vendors.intel import INTEL
from topology.vendors.kunlunxin import KUNLUNXIN
from topology.vendors.metax import METAX
from topology.vendors.mthreads import MTHREADS
from topology.vendors.nvidia import NVIDIA
from topology.vendors.vendor import Vendor

_ALL = (NVIDIA, AMD, ASCEND, KUNLUNXIN, HYGON, METAX, ILUVATAR, MTHREADS, INTEL, CAMBRICON, HABANA, AWS)
VENDORS: dict[str, Vendor] = {vendor.name: vendor for vendor in _ALL}

# Some evidence names no vendor, as the skeletons that clouds write for NCCL do not. Its GPUs are selected by
# CUDA_VISIBLE_DEVICES, which AMD's runtime obeys too.
_UNNAMED = Vendor(
    name="", label="unknown", runtime=NVIDIA.runtime, device_types=NVIDIA.device_types, sheet=NVIDIA.sheet
)


def vendor_named(name: str | None) -> Vendor:
    """The record of a GPU's `vendor`. A GPU whose evidence names no vendor gets a neutral one."""
    return VENDORS[name] if name else _UNNAMED
