"""AMD."""

import os

from topology.vendors.amd.links import XGMI
from topology.vendors.vendor import Vendor

AMD = Vendor(
    name="amd",
    label="AMD",
    format_version=1,
    link_types=(XGMI,),
    matrix_command="rocm-smi --showtopo",
    architectures="gfx[0-9a-f]+",
    name_prefixes=("amd", "instinct"),
    catalogue=os.path.join(os.path.dirname(__file__), "data", "catalogue.json"),
    partitions_have_peer_access=True,
)
