"""The catalogue of products and architectures: the vendors' own files, with a site's laid over them.

`GPUTOPO_CATALOGUE` names a site's files, which are shaped like the vendors'. An entry with a new key is added; one
with a known key corrects the fields that it gives.
"""

import json
import os
import re
from functools import lru_cache
from typing import Any

from pydantic import ValidationError

from topology.hardware.datasheets import Architecture, Entry, Product, checked, shipped
from topology.model.encoding import decode
from topology.model.errors import TopologyError, warn
from topology.model.files import read_file
from topology.model.record import Record, first_fault
from topology.model.vendor_table import VendorFacts, known_vendors

_MAX_FILE_BYTES = 16 << 20
_MOST_SUGGESTIONS = 4
_WORD = re.compile("[a-z0-9]+")
# What only the model of Triton kernels needs, and few sites know. A new architecture has its nearest relative's.
_KERNEL_FIELDS = (
    "wave_size",
    "registers_per_sm",
    "registers_per_thread",
    "async_copy",
    "stages_in_shared_memory",
    "tensor_cores_read_shared_memory",
)


class Catalogue(Record):
    """All known architectures and products."""

    architectures: tuple[Architecture, ...] = ()
    products: tuple[Product, ...] = ()


def catalogue() -> Catalogue:
    """The catalogue, as `GPUTOPO_CATALOGUE` makes it now."""
    return _load(known_vendors(), os.environ.get("GPUTOPO_CATALOGUE", ""))


def shipped_catalogue() -> Catalogue:
    """The catalogue without any site's files, which is the same for whoever writes a document and whoever reads it."""
    return _load(known_vendors(), "")


def identify(
    name: str | None, pci_id: str | None = None, sm_count: int | None = None, within: Catalogue | None = None
) -> Product | None:
    """The product with this whole name or, failing that, this PCI id. "GH200" is never taken for "H200"."""
    index = (within or catalogue()).derive(_products_by_name)
    found = index.get(_plain(name or "")) or index.get(_plain(pci_id or ""))
    if not found:
        return None
    for entry in found:  # the MI250 and MI250X share names and ids, and differ in their CUs
        if entry.sm_count == sm_count:
            return entry
    return found[0]


def product(name: str) -> Product:
    """The product with this key, driver name or PCI id. If there is none, the error suggests some."""
    found = identify(name) or identify(name.lower().replace("0x", ""))
    if found:
        return found
    keys = _nearest_keys(name)
    hint = f"the nearest are {', '.join(keys)}" if keys else "`gputopo specs --list` names them all"
    raise TopologyError(f"no GPU in the catalogue is called {name!r}; {hint}")


def architecture(arch: str | None, within: Catalogue | None = None) -> Architecture | None:
    """The catalogue's entry for an architecture, if it has one."""
    for entry in (within or catalogue()).architectures:
        if entry.arch == arch:
            return entry
    return None


def vendor_of(model: Product) -> str | None:
    """The name of a product's vendor. A site's product of a site's architecture may have none."""
    entry = architecture(model.arch)
    return entry.vendor if entry else _vendor_by_pattern(model.arch)


def _vendor_by_pattern(arch: str) -> str | None:
    for vendor in reversed(known_vendors()):  # a later vendor's names may be a part of an earlier one's
        if vendor.architectures and re.fullmatch(vendor.architectures, arch):
            return vendor.name
    return None


def _plain(name: str) -> str:
    """A name in the form that lookups compare. Old drivers leave the vendor out, and people vary case and dashes."""
    words = _WORD.findall(name.lower())
    prefixes = _name_prefixes(known_vendors())
    while len(words) > 1 and words[0] in prefixes:
        del words[0]
    return "-".join(words)


@lru_cache(maxsize=1)
def _name_prefixes(vendors: tuple[VendorFacts, ...]) -> set[str]:
    return {word for vendor in vendors for word in vendor.name_prefixes}


def _products_by_name(known: Catalogue) -> dict[str, list[Product]]:
    index: dict[str, list[Product]] = {}
    for entry in known.products:
        device_ids = [pci_id.partition(":")[2] for pci_id in entry.pci_ids]
        names = (entry.key, *entry.names, *entry.pci_ids, *device_ids)
        for name in dict.fromkeys(map(_plain, names)):
            index.setdefault(name, []).append(entry)
    return index


def _nearest_keys(name: str) -> list[str]:
    from difflib import get_close_matches

    index = catalogue().derive(_products_by_name)
    plain = _plain(name)
    near = [known for known in index if known.startswith(f"{plain}-")]
    if not near:
        near = get_close_matches(plain, index, n=6, cutoff=0.5)
    keys = dict.fromkeys(index[known][0].key for known in near)
    return list(keys)[:_MOST_SUGGESTIONS]


@lru_cache(maxsize=4)
def _load(vendors: tuple[VendorFacts, ...], site_files: str) -> Catalogue:
    tables = _Tables()
    for vendor in vendors:
        if vendor.catalogue:
            tables.add_shipped(json.loads(read_file(vendor.catalogue, _MAX_FILE_BYTES)), vendor.name)
    for path in filter(None, site_files.split(os.pathsep)):
        content = read_file(path, _MAX_FILE_BYTES)
        try:
            tables.lay_over(json.loads(decode(content, path)))
        except (ValueError, RecursionError) as error:
            raise TopologyError(f"{path}: not a valid catalogue: {error}") from None
    architectures, products = tuple(tables.architectures.values()), tuple(tables.products.values())
    return Catalogue.model_construct(architectures=architectures, products=products)


class _Tables:
    """The catalogue while its files are read. Entries are kept under the plain form of their key."""

    def __init__(self) -> None:
        self.architectures: dict[str, Architecture] = {}
        self.products: dict[str, Product] = {}

    def add_shipped(self, data: dict[str, Any], vendor: str) -> None:
        """Add the entries of a vendor's own file."""
        for entry in data.get("architectures", ()):
            fields = self._with_kernel_fields({"vendor": vendor} | entry)
            self.architectures[_plain(entry["arch"])] = shipped(Architecture, fields)
        for entry in data.get("products", ()):
            self.products[_plain(entry["key"])] = shipped(Product, entry)

    def lay_over(self, data: object) -> None:
        """Add the entries of a site's file. Raises ValueError for a file of the wrong shape."""
        if not isinstance(data, dict) or data.keys() - {"sources", "architectures", "products"}:
            raise ValueError('expected an object with "products" or "architectures"')
        for entry in _entries(data, "architectures", "arch"):
            self._warn_of_unknown_generation(entry)
            self._add_architecture(entry)
        products = _entries(data, "products", "key")
        for entry in products:
            self._add_product(entry)
        self._take_names(products)

    def _warn_of_unknown_generation(self, entry: dict[str, Any]) -> None:
        known = list(dict.fromkeys(arch.generation for arch in self.architectures.values()))
        if entry.get("generation") and entry["generation"] not in known:
            cause = f"{entry['arch']}'s generation {entry['generation']!r} is none of {', '.join(known)}"
            warn(f"{cause}, so its costs borrow another generation's parameters")

    def _add_architecture(self, entry: dict[str, Any]) -> None:
        key = _plain(str(entry["arch"]))
        fields = _corrected(self.architectures.get(key), entry, "arch")
        if not fields.get("vendor"):
            fields["vendor"] = _vendor_by_pattern(str(fields["arch"]))
        self.architectures[key] = _validated(Architecture, self._with_kernel_fields(fields), entry["arch"])

    def _with_kernel_fields(self, fields: dict[str, Any]) -> dict[str, Any]:
        relative = self._nearest_relative(fields.get("generation"), fields["vendor"])
        if relative is None:
            return fields
        return {name: getattr(relative, name) for name in _KERNEL_FIELDS} | fields

    def _nearest_relative(self, generation: object, vendor: object) -> Architecture | None:
        """The vendor's newest architecture of this generation, or else its newest of all."""
        own = [known for known in self.architectures.values() if vendor and known.vendor == vendor]
        same_generation = [known for known in own if known.generation == generation]
        relatives = same_generation or own
        return relatives[-1] if relatives else None

    def _add_product(self, entry: dict[str, Any]) -> None:
        key = _plain(str(entry["key"]))
        fields = _corrected(self.products.get(key), entry, "key")
        if "sources" not in entry:
            fields["sources"] = (*fields.get("sources", ()), "the site's catalogue")
        added = _validated(Product, fields, entry["key"])
        if not self._knows(added.arch):
            raise ValueError(f'{entry["key"]}: arch: {added.arch!r} is unknown; add it under "architectures"')
        self.products[key] = added

    def _knows(self, arch: str) -> bool:
        return any(known.arch == arch for known in self.architectures.values()) or bool(_vendor_by_pattern(arch))

    def _take_names(self, entries: list[dict[str, Any]]) -> None:
        """Driver names and PCI ids that a site gives to one product no longer mean another."""
        taken: set[str] = set()
        for entry in entries:
            taken.update(map(_plain, (*entry.get("names", ()), *entry.get("pci_ids", ()))))
        given = {_plain(str(entry["key"])) for entry in entries}
        for key in self.products.keys() - given:
            other = self.products[key]
            names = tuple(name for name in other.names if _plain(name) not in taken)
            pci_ids = tuple(pci_id for pci_id in other.pci_ids if _plain(pci_id) not in taken)
            self.products[key] = other._replace(names=names, pci_ids=pci_ids)


def _entries(data: dict[str, Any], table: str, key_field: str) -> list[dict[str, Any]]:
    entries = data.get(table, [])
    if not isinstance(entries, list) or not all(isinstance(entry, dict) and key_field in entry for entry in entries):
        raise ValueError(f'"{table}" must be a list of objects, each with its "{key_field}"')
    return entries


def _corrected(known: Architecture | Product | None, entry: dict[str, Any], key_field: str) -> dict[str, Any]:
    """A known entry's fields, with those that a later file gives. A table of rates is corrected dtype by dtype."""
    if known is None:
        return dict(entry)
    fields = known._asdict()
    for name, value in entry.items():
        if isinstance(value, dict) and isinstance(fields.get(name), dict):
            fields[name] = fields[name] | value
        elif name != key_field:  # the key keeps its spelling, which other tables know it by
            fields[name] = value
    return fields


def _validated(kind: type[Entry], fields: dict[str, Any], name: object) -> Entry:
    try:
        return checked(kind, fields)
    except ValidationError as error:
        raise ValueError(f"{name}: {first_fault(error)}") from None
