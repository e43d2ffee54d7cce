"""Products and architectures, as validated data that a site can extend.

`GPUTOPO_CATALOGUE` names files shaped like those in `data/`. An entry with a new key is added; one with a
known key corrects the fields that it gives.
"""

import json
import os
import re
from functools import lru_cache
from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field, ValidationError

from topology.model.encoding import decode
from topology.model.errors import TopologyError
from topology.model.files import read_file
from topology.model.record import Count, Index, Name, Positive, Record, first_fault

Dtype = Literal["fp64", "fp32", "tf32", "fp16", "bf16", "fp8", "fp4", "int8", "int4"]
Wiring = Literal["switch", "mesh", "cube", "pairs", "pcie"]
DATA = os.path.join(os.path.dirname(__file__), "data")
_VENDOR_WORDS = re.compile(r"^((nvidia|amd|tesla|instinct|geforce)-)+")


class Architecture(Record):
    """Operations are per SM (or CU) and clock, and a multiply-add is two. `l2_mib` is the largest part's."""

    model_config = ConfigDict(extra="forbid")

    arch: Name
    generation: Name
    cores_per_sm: Count
    vector_ops: dict[Dtype, Positive]
    tensor_ops: dict[Dtype, Positive]
    shared_kib_per_sm: Count
    shared_kib_per_block: Count
    shared_banks: Count = 32
    memory_transfers: Count = 2
    link_gbyte_s: Positive | None = None
    l2_mib: Positive | None = None
    l2_banks: Count | None = None
    l2_mib_per_die: Count | None = None
    cus_per_sqc: Count | None = None


class Product(Record):
    """A datasheet. Rates are dense, and links are NVLink or xGMI, each in one direction.

    `mhz` and `tensor_mhz` are the clocks behind the published peaks, which can be below the driver's
    maximum. `wiring` is the usual one: a "pcie" product with links takes an optional bridge.
    `rack_nvlink` marks a GPU whose NVLink can span hosts. `unconfirmed` lists the fields that no
    source confirms.
    """

    model_config = ConfigDict(extra="forbid")

    key: Name
    names: tuple[str, ...] = ()
    pci_ids: tuple[str, ...] = ()
    arch: Annotated[str, Field(pattern=r"^(sm_[0-9]+|gfx[0-9a-f]+)$")]
    sm_count: Count | None = None
    compute_dies: Count | None = None
    mhz: Positive | None = None
    tensor_mhz: Positive | None = None
    rate_class: Literal["full", "geforce", "half", "capped"] = "full"
    memory_gib: Positive
    memory_gbyte_s: Positive
    vector_tflops: dict[Dtype, Positive]
    tensor_tflops: dict[Dtype, Positive] = {}
    pcie_gen: Count | None = None
    links: Index = 0
    link_gbyte_s: Positive | None = None
    links_per_peer: Count | None = None
    wiring: Wiring = "pcie"
    c2c_gbyte_s: Positive | None = None
    rack_nvlink: bool = False
    sources: tuple[str, ...] = ()
    unconfirmed: tuple[str, ...] = ()


class Catalogue(Record):
    model_config = ConfigDict(extra="forbid")

    sources: tuple[str, ...] = ()
    architectures: tuple[Architecture, ...] = ()
    products: tuple[Product, ...] = ()


def catalogue() -> Catalogue:
    return _load(os.environ.get("GPUTOPO_CATALOGUE", ""))


@lru_cache(maxsize=4)
def _load(site_files: str) -> Catalogue:
    tables: dict[str, dict[str, Any]] = {"architectures": {}, "products": {}}
    ours = [os.path.join(DATA, f"{table}.json") for table in tables]
    for path in (*ours, *filter(None, site_files.split(os.pathsep))):
        try:
            _overlay(tables, json.loads(decode(read_file(path, 16 << 20))), site=path not in ours)
        except (ValueError, RecursionError) as error:
            cause = first_fault(error) if isinstance(error, ValidationError) else error
            raise TopologyError(f"{path}: not a valid catalogue: {cause}") from None
    return Catalogue.model_construct(None, **{name: tuple(table.values()) for name, table in tables.items()})


def _overlay(tables: dict[str, dict[str, Any]], data: object, site: bool) -> None:
    if not isinstance(data, dict) or data.keys() - Catalogue.model_fields.keys():
        raise ValueError('expected an object with "products" or "architectures"')
    for name, identity, model in (("architectures", "arch", Architecture), ("products", "key", Product)):
        entries = data.get(name, [])
        if not isinstance(entries, list) or not all(isinstance(e, dict) and identity in e for e in entries):
            raise ValueError(f'"{name}" must be a list of objects, each with its "{identity}"')
        for entry in entries:
            key = _plain(str(entry[identity]))
            fields = dict(tables[name].get(key, ()))
            for field, value in entry.items():
                both_tables = isinstance(value, dict) and isinstance(fields.get(field), dict)
                fields[field] = fields[field] | value if both_tables else value
            if known := tables[name].get(key):  # it keeps its spelling, which other tables know it by
                fields[identity] = getattr(known, identity)
            if site and model is Product and "sources" not in entry:
                fields["sources"] = (*fields.get("sources", ()), "the site's catalogue")
            try:
                tables[name][key] = model.model_validate(fields)
            except ValidationError as error:
                raise ValueError(f"{entry[identity]}: {first_fault(error)}") from None
    if site:
        _take_names(tables["products"], data.get("products", []))


def _take_names(products: dict[str, Product], entries: list[dict[str, Any]]) -> None:
    """Driver names and PCI ids that a site gives to one product no longer mean another."""
    taken = {_plain(name) for entry in entries for name in (*entry.get("names", ()), *entry.get("pci_ids", ()))}

    def left(names: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(name for name in names if _plain(name) not in taken)

    for key in products.keys() - {_plain(str(entry["key"])) for entry in entries}:
        products[key] = products[key].replace(names=left(products[key].names), pci_ids=left(products[key].pci_ids))


def _plain(name: str) -> str:
    """Old drivers leave the vendor out of a name, and people vary its case and separators."""
    return _VENDOR_WORDS.sub("", "-".join(re.findall(r"[a-z0-9]+", name.lower())))


def _index(known: Catalogue) -> dict[str, list[Product]]:
    index: dict[str, list[Product]] = {}
    for entry in known.products:
        bare_ids = (pci_id.partition(":")[2] for pci_id in entry.pci_ids)
        for name in dict.fromkeys(map(_plain, (entry.key, *entry.names, *entry.pci_ids, *bare_ids))):
            index.setdefault(name, []).append(entry)
    return index


def identify(name: str | None, pci_id: str | None = None, sm_count: int | None = None) -> Product | None:
    """The product with this whole name or, failing that, this PCI id. "GH200" is never taken for "H200"."""
    index = catalogue().derive(_index)
    found = index.get(_plain(name or "")) or index.get(_plain(pci_id or "")) or []
    # The MI250 and MI250X share names and ids, and differ in their CUs.
    return next((entry for entry in found if entry.sm_count == sm_count), found[0] if found else None)


def product(name: str) -> Product:
    """The product with this key, driver name or PCI id."""
    if found := identify(name) or identify(name.lower().replace("0x", "")):
        return found
    from difflib import get_close_matches

    index, plain = catalogue().derive(_index), _plain(name)
    near = [known for known in index if known.startswith(f"{plain}-")] or get_close_matches(plain, index, 6, 0.5)
    keys = list(dict.fromkeys(index[known][0].key for known in near))[:4]
    hint = f"the nearest are {', '.join(keys)}" if keys else "`gputopo specs --list` names them all"
    raise TopologyError(f"no GPU in the catalogue is called {name!r}; {hint}")


def architecture(arch: str | None) -> Architecture | None:
    return next((entry for entry in catalogue().architectures if entry.arch == arch), None)
