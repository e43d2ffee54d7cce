"""Whose GPUs an output shows, where its format does not settle that. Several vendors' tools copy one another's."""

import re
from collections.abc import Sequence

from topology.sources.facts import Facts
from topology.vendors import VENDORS


def settle_vendors(sources: Sequence[Facts]) -> None:
    """Correct the vendor of GPUs by their models' names, and that of a bare matrix by the other sources."""
    for facts in sources:
        for gpu in facts.gpus:
            maker = _maker_of(gpu.model)
            if maker and maker != gpu.vendor:
                gpu.vendor = maker
                gpu.arch = gpu.pci_id = None  # which were read as the other vendor's
    certain = {gpu.vendor for facts in sources if not facts.vendor_is_guessed for gpu in facts.gpus} - {None}
    if len(certain) != 1:
        return
    (maker,) = certain
    for facts in sources:
        if facts.vendor_is_guessed:
            for gpu in facts.gpus:
                gpu.vendor = maker


def _maker_of(model: str | None) -> str | None:
    for name, vendor in VENDORS.items():
        if model and vendor.models and re.search(vendor.models, model):
            return name
    return None
