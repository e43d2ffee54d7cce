"""The table of link types: those that every host has, and those that the vendors add.

The rest of the package asks this table what a link is like, and names no vendor's link itself.
"""

from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from topology.model.vendor_table import VendorFacts, known_vendors

SWITCH_HOP_US = 0.3
"""One more network switch and its cable. An estimate: a round figure, and no measurement."""


class SwitchType(NamedTuple):
    """The switch that a link type can run through: its node kind in documents, and its name for people."""

    kind: str
    label: str


class LinkType(NamedTuple):
    """What all links of one kind have in common.

    Attributes:
        kind: As documents store it.
        label: As people write it.
        latency_us: A planning figure for one edge.
        route_kind: What a route is called that uses only such links. Only a vendor's own links have one, and
            routes prefer those to PCIe.
        route_rank: Among the vendors' links, routes try the lowest rank first.
        joins_gpus: Whether it runs between GPUs, rather than only from a GPU to its CPU.
        relays: Whether a GPU forwards other GPUs' traffic over it, without any help from software.
        switch: The switch that it can run through.
        only_switched: Whether two GPUs that a tool shows as so linked are in truth each linked to that switch.
        counted: Whether the number of parallel links is always known. Every edge then has a `count`, and a
            route's kind ends in it, as in NV18.
        same_to_cpu: Whether a link to a CPU is one of the GPU's ordinary links, and so has their rate.
        count_field: The field of `Gpu` in which a driver's count of active links is stored, if there is one.
        down_field: Likewise for the count of links that are down.
        plural: What several links are called, if not the label and "links".
    """

    kind: str
    label: str
    latency_us: float
    route_kind: str | None = None
    route_rank: int = 0
    joins_gpus: bool = False
    relays: bool = False
    switch: SwitchType | None = None
    only_switched: bool = False
    counted: bool = False
    same_to_cpu: bool = False
    count_field: str | None = None
    down_field: str | None = None
    plural: str | None = None

    @property
    def links_label(self) -> str:
        """What several links of this type are called."""
        return self.plural or f"{self.label} links"

    @property
    def assumption(self) -> str:
        """For a vendor's link, the key of the assumption that supplies its rate."""
        return f"{self.kind}_gbyte_s" if self.joins_gpus else "gpu"


# NCCL's tuning.cc charges a low-latency hop 1.0 us over PCIe and 2.7 us over a network. Each is two edges here.
PCIE = LinkType(kind="pcie", label="PCIe", latency_us=0.5)
INTERNAL = LinkType(kind="internal", label="internal", latency_us=0.0)
SMP = LinkType(kind="smp", label="CPU interconnect", latency_us=0.5)
NET = LinkType(kind="net", label="network", latency_us=1.35)


@lru_cache(maxsize=1)
def _table(vendors: tuple[VendorFacts, ...]) -> dict[str, LinkType]:
    own = [found for vendor in vendors for found in vendor.link_types]
    own.sort(key=lambda found: found.route_rank)
    return {found.kind: found for found in (*own, PCIE, INTERNAL, SMP, NET)}


def link_types() -> Mapping[str, LinkType]:
    """Every link type by its kind. The vendors' come first, in the order in which routes try them."""
    return _table(known_vendors())


def link_type(kind: str) -> LinkType:
    """The type of a link of this kind."""
    return link_types()[kind]


def vendor_link_types() -> list[LinkType]:
    """The vendors' own link types, in the order in which routes try them."""
    return [found for found in link_types().values() if found.route_kind]


def gpu_link_types() -> list[LinkType]:
    """Those of the vendors' link types that run between GPUs."""
    return [found for found in link_types().values() if found.joins_gpus]


def switch_types() -> Mapping[str, SwitchType]:
    """The switches between GPUs, by their node kind."""
    return _switch_table(known_vendors())


@lru_cache(maxsize=1)
def _switch_table(vendors: tuple[VendorFacts, ...]) -> dict[str, SwitchType]:
    return {found.switch.kind: found.switch for found in _table(vendors).values() if found.switch}


def estimated_link(kind: str, label: str, route_kind: str, route_rank: int) -> LinkType:
    """A link between GPUs of which no latency is published. It takes what NCCL charges a hop over NVLink."""
    return LinkType(kind, label, latency_us=0.6, route_kind=route_kind, route_rank=route_rank, joins_gpus=True)
