"""AMD."""

from topology.vendors.amd.links import XGMI
from topology.vendors.vendor import Vendor

AMD = Vendor(
    name="amd",
    label="AMD",
    format_version=1,
    link_types=(XGMI,),
    matrix_command="rocm-smi --showtopo",
    partitions_have_peer_access=True,
)
