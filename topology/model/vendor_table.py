"""The vendors that this installation knows, as far as documents, the catalogue and the PCI bus need them.

Vendors are plug-ins. They build on the lower layers, yet those layers need a few plain facts of them: a
document may name only known vendors and link types. So `topology.vendors` is loaded here by name, on first use.
This is the only place where a layer reaches one that comes after it.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from topology.model.link_types import LinkType


class Toolkit(NamedTuple):
    """A vendor's software stack: the field of `Software` that stores its version, and its name for people."""

    field: str
    label: str


class Identifiers(NamedTuple):
    """What identifies a site in a vendor's output, beyond the UUIDs, GUIDs and serials that any output may hold.

    Attributes:
        hex_patterns: Patterns whose only group is an identifier in hex digits, and ends the match.
        decimal_keys: The keys of "key number" lines that give such an identifier in decimal.
        folders: Variables that name a folder, which may hold a user's name. Each maps to the usual folder.
    """

    hex_patterns: tuple[str, ...] = ()
    decimal_keys: tuple[str, ...] = ()
    folders: Mapping[str, str] = {}


@dataclass(init=False, eq=False, repr=False, kw_only=True)
class VendorFacts:
    """The plain data about a maker of GPUs. `topology.vendors.vendor.Vendor` adds its behaviour.

    Attributes:
        name: As documents store it, in lower case.
        label: As people write it.
        format_version: The first version of the document that may hold this vendor and its link types.
        link_types: Its own links, between GPUs or from a GPU to its CPU.
        unread_links: The name of its links between GPUs, if it has some that no reader knows.
        rates_are_published: Whether the catalogue has the peaks and link rates of nearly all its products.
        matrix_command: The command that prints how its GPUs are joined, for advice in messages.
        matrix_shows_nics: Whether that command also shows which NIC is near which GPU.
        toolkit: The field of `Software` that holds the version of its toolkit, if there is one.
        settings: The environment variables that detection reads, other than those that select GPUs.
        identifiers: What an anonymized capture must hide of its output.
        pci_vendor: Its PCI vendor id.
        pci_classes: The PCI classes (class and subclass) under which a device with that id is a GPU. The first is
            that of its data-centre products.
        pci_name: A pattern for the whole of its name in the PCI ID database, by which a plain `lspci` shows its id.
        pci_display_names: If `pci_classes` leaves VGA devices out, a pattern that is found in what `lspci` calls those
            that are GPUs all the same. On a live host, its driver says which they are.
        pci_families: For words in what `lspci` calls a family of its devices, the id of one member.
        pci_devices: For a maker of other things too, how the device ids of its GPUs start, in hex.
        pci_bridges: For such a maker, how the ids start of the PCIe switches that are part of its GPUs.
        models: A pattern for its models' names, which gives it away in an output that another vendor's tool shaped.
        architectures: A pattern that matches the whole name of each of its architectures, future ones included.
        name_prefixes: Words in front of a product's name that do not tell it from others, in lower case.
        halved_tensor_rates: Product lines whose tensor cores run some dtypes at half the architecture's rate. A key
            is a `rate_class` of the catalogue, and the word that marks the line in a product's name.
        catalogue: The JSON file of its architectures and products.
    """

    name: str
    label: str
    format_version: int = 2
    link_types: "tuple[LinkType, ...]" = ()
    unread_links: str | None = None
    rates_are_published: bool = False
    matrix_command: str | None = None
    matrix_shows_nics: bool = False
    toolkit: Toolkit | None = None
    settings: tuple[str, ...] = ()
    identifiers: Identifiers = field(default_factory=Identifiers)
    pci_vendor: int | None = None
    pci_classes: tuple[int, ...] = ()
    pci_name: str | None = None
    pci_display_names: str | None = None
    pci_families: Mapping[str, str] = field(default_factory=dict)
    pci_devices: tuple[str, ...] | None = None
    pci_bridges: tuple[str, ...] = ()
    models: str | None = None
    architectures: str | None = None
    name_prefixes: tuple[str, ...] = ()
    halved_tensor_rates: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    catalogue: str | None = None

    @property
    def gpu_link_type(self) -> "LinkType | None":
        """Its first link type between GPUs, which is the one that its products' and drivers' counts are of."""
        return next((found for found in self.link_types if found.joins_gpus), None)

    @property
    def chip_link_type(self) -> "LinkType | None":
        """Its link type that only joins a GPU to its CPU, chip to chip."""
        return next((found for found in self.link_types if not found.joins_gpus), None)

    def variables(self) -> tuple[str, ...]:
        """All its environment variables that detection may read, and that a capture may therefore hold."""
        return self.settings


@cache
def _table() -> Mapping[str, VendorFacts]:
    table: Mapping[str, VendorFacts] = import_module("topology.vendors").VENDORS
    return table


def known_vendors() -> tuple[VendorFacts, ...]:
    """Every vendor, in the order of `topology.vendors.VENDORS`."""
    return tuple(_table().values())
