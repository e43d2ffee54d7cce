"""The vendors that this installation knows, as far as documents, the catalogue and the PCI bus need them.

Vendors are plug-ins. They build on the lower layers, yet those layers need a few plain facts of them: a
document may name only known vendors and link types. So `topology.vendors` is loaded here by name, on first use.
This is the only place where a layer reaches one that comes after it.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from topology.model.link_types import LinkType


@dataclass(frozen=True, eq=False, kw_only=True)
class VendorFacts:
    """The plain data about a maker of GPUs. `topology.vendors.vendor.Vendor` adds its behaviour.

    Attributes:
        name: As documents store it, in lower case.
        label: As people write it.
        format_version: The first version of the document that may hold this vendor and its link types.
        link_types: Its own links, between GPUs or from a GPU to its CPU.
        matrix_command: The command that prints how its GPUs are joined, for advice in messages.
        pci_vendor: Its PCI vendor id.
        pci_classes: The PCI classes (class and subclass) under which a device with that id is a GPU.
        architectures: A pattern that matches the whole name of each of its architectures, future ones included.
        name_prefixes: Words in front of a product's name that do not tell it from others, in lower case.
        catalogue: The JSON file of its architectures and products.
    """

    name: str
    label: str
    format_version: int = 2
    link_types: "tuple[LinkType, ...]" = ()
    matrix_command: str | None = None
    pci_vendor: int | None = None
    pci_classes: tuple[int, ...] = ()
    architectures: str | None = None
    name_prefixes: tuple[str, ...] = ()
    catalogue: str | None = None


@cache
def _table() -> Mapping[str, VendorFacts]:
    table: Mapping[str, VendorFacts] = import_module("topology.vendors").VENDORS
    return table


def known_vendors() -> tuple[VendorFacts, ...]:
    """Every vendor, in the order of `topology.vendors.VENDORS`."""
    return tuple(_table().values())
