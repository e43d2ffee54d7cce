"""Which source wins where two give the same field.

The vendors' own tools and drivers go first, each vendor's in the order that its record gives. Some fields have
exceptions, here and in those records.
"""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

from topology.vendors import VENDORS
from topology.vendors.vendor import Vendor

# The sources that belong to no vendor, from the most trusted to the least.
_BY_TRUST = ("sysfs", "ibstat", "lscpu", "hwloc", "nccl", "nccl-log", "report", "error", "combined")
_FIRST_FOR: dict[str, tuple[str, ...]] = {
    # Drivers clip affinities to the job's cpuset, and KFD says node 0 where it does not know.
    "numa": ("sysfs", "hwloc", "lspci"),
    "cpus": ("sysfs", "hwloc"),
    "place": ("sysfs", "hwloc", "lspci", "nccl"),
    # Some vendors' tools give the best mode of a PCIe link, not the one that it runs in.
    "pcie_gen": ("sysfs", "lspci"),
    "pcie_max_width": ("sysfs", "lspci"),
    # Of a CPU, which GPU tools spell in their own ways.
    "model": ("sysfs", "lscpu", "hwloc"),
}


@lru_cache(maxsize=256)
def _order(vendors: tuple[Vendor, ...], field: str) -> list[str]:
    order: list[str] = []
    for vendor in vendors:
        order += vendor.sources.first_for.get(field, ())
    order += _FIRST_FOR.get(field, ())
    for vendor in vendors:
        order += vendor.sources.by_trust
    return [*order, *_BY_TRUST]


def trust(source: str, field: str = "") -> int:
    """A source's place in the order of trust, for one field or in general. Lower is better."""
    order = _order(tuple(VENDORS.values()), field)
    return order.index(source) if source in order else len(order)


def best_values(claims: Iterable[tuple[str, Mapping[str, Any]]]) -> dict[str, Any]:
    """Each field from the most trusted source that has it. A claim is a source and its fields, in any order."""
    offers: dict[str, list[tuple[str, Any]]] = {}
    for source, fields in claims:
        for field, value in fields.items():
            if value is not None:
                offers.setdefault(field, []).append((source, value))
    return {field: _best(field, offered) for field, offered in offers.items()}


def _best(field: str, offers: list[tuple[str, Any]]) -> Any:
    """Equally trusted values are chosen between by their text, so that the order of the evidence does not matter."""
    if len(offers) == 1:
        return offers[0][1]
    best_trust = min(trust(source, field) for source, _ in offers)
    tied = [value for source, value in offers if trust(source, field) == best_trust]
    return tied[0] if len(tied) == 1 else min(tied, key=repr)
