"""The record behind which a vendor's folder hides all that is particular to its hardware."""

from collections.abc import Callable
from dataclasses import dataclass

from topology.model.vendor_table import VendorFacts


@dataclass(frozen=True, eq=False, kw_only=True)
class Vendor(VendorFacts):
    """A maker of GPUs.

    Attributes:
        partitions_have_peer_access: Whether two partitions of a GPU reach each other through its memory. If not,
            their traffic is copied through the host.
        switch_reduces: Whether the switch between GPUs of this architecture can add up their data (NCCL's NVLS).
    """

    partitions_have_peer_access: bool = False
    switch_reduces: Callable[[str | None], bool] = lambda arch: False
