"""The kinds of route, named as `nvidia-smi topo -m` names them, and their order from near to far."""

from collections.abc import Sequence
from functools import lru_cache

from topology.model.layout import Link
from topology.model.link_types import LinkType, link_type, vendor_link_types
from topology.model.vendor_table import known_vendors

# PCIE could be any of the five before it, and so counts as the worst of them.
_BEYOND_VENDOR_LINKS = ("PIX", "PXB", "PHB", "NODE", "SYS", "PCIE", "NET")


def route_kinds() -> tuple[str, ...]:
    """Every kind from the nearest to the farthest, without the count of links that some end in."""
    vendors_kinds = [found.route_kind for found in vendor_link_types() if found.route_kind]
    return ("X", *vendors_kinds, *_BEYOND_VENDOR_LINKS)


def link_type_of_route(kind: str | None) -> LinkType | None:
    """The vendor's link that a route of this kind keeps to. None for PCIe and the network."""
    if kind is None or kind in _BEYOND_VENDOR_LINKS:
        return None
    for found in vendor_link_types():
        if kind == found.route_kind and not found.counted:
            return found
        if found.counted and found.route_kind and kind.startswith(found.route_kind):
            count = kind.removeprefix(found.route_kind)
            if count.isdigit():
                return found
    return None


def over_gpu_links(kind: str | None) -> bool:
    """Whether a route or a path of this kind keeps to the GPUs' own links, such as NVLink or xGMI."""
    found = link_type_of_route(kind)
    return found is not None and found.joins_gpus


def distance(kind: str | None) -> int:
    """A kind's position in `route_kinds()`, so lower is nearer. An unknown route is the farthest."""
    return _distance(kind, known_vendors())


@lru_cache(maxsize=256)
def _distance(kind: str | None, _vendors: object) -> int:
    kinds = route_kinds()
    if kind is None:
        return len(kinds)
    found = link_type_of_route(kind)
    return kinds.index(found.route_kind if found else kind)


def vendor_route_kind(links: Sequence[Link]) -> str | None:
    """The kind of a route whose links are all of one vendor's type, such as NV18 or XGMI. None for any other."""
    if len({link.kind for link in links}) != 1:
        return None
    found = link_type(links[0].kind)
    if found.route_kind and found.counted:
        fewest = min(link.count or 1 for link in links)
        return f"{found.route_kind}{fewest}"
    return found.route_kind
