"""The links between the GPUs of a host that does not exist yet: through a switch, or as a mesh, a cube or pairs."""

from itertools import combinations
from typing import NamedTuple

from topology.hardware.datasheets import Product, Wiring
from topology.model.errors import TopologyError, warn
from topology.model.layout import Link, Node
from topology.model.link_types import LinkType

# The DGX-1's hybrid cube mesh, with a V100's six links. A P100 has one on each of the same edges.
_CUBE = {(0, 1): 1, (0, 2): 1, (0, 3): 2, (0, 4): 2, (1, 2): 2, (1, 3): 1, (1, 5): 2, (2, 3): 2}
_CUBE |= {(2, 6): 1, (3, 7): 1, (4, 5): 1, (4, 6): 1, (4, 7): 2, (5, 6): 2, (5, 7): 1, (6, 7): 2}
_CUBE_GPUS = 8
_CUBE_NEIGHBOURS = 4
_CUBE_LINKS_PER_GPU = 6


class Interconnect(NamedTuple):
    """What joins a host's GPUs apart from PCIe: the links, and the switch if they lead to one."""

    nodes: list[Node]
    links: list[Link]


class _Group(NamedTuple):
    """GPUs that are wired together, and the number of links between each pair of them. A larger host repeats it."""

    size: int
    link_counts: dict[tuple[int, int], int]


def wire_gpus(model: Product, link_type: LinkType | None, gpus: int, wiring: Wiring) -> Interconnect:
    """Join this many GPUs by their vendor's type of link. A wiring that the model cannot have is refused."""
    if wiring == "pcie":
        return Interconnect(nodes=[], links=[])
    if link_type is None or not model.links:
        lacks = link_type.label if link_type else "known type of link between GPUs"
        raise TopologyError(f"{model.key} has no {lacks}, so its only wiring is pcie")
    if wiring == "switch":
        return _through_switch(model, link_type, gpus)

    group = _group(model, gpus, wiring)
    links = []
    for first in range(0, gpus, group.size):
        for (a, b), count in group.link_counts.items():
            if count and first + b < gpus:  # the last group may not be full
                links.append(_link(model, link_type, f"gpu{first + a}", f"gpu{first + b}", count))
    return Interconnect(nodes=[], links=links)


def _through_switch(model: Product, link_type: LinkType, gpus: int) -> Interconnect:
    if link_type.switch is None:
        raise TopologyError(f"{link_type.label} has no switch; {model.key} can be wired as mesh, cube, pairs or pcie")
    if model.wiring in ("pairs", "pcie"):
        warn(f"{model.key} is a card that takes a bridge; nobody sells it behind an {link_type.switch.label}")
    switch = Node(id=f"{link_type.switch.kind}0", kind=link_type.switch.kind)
    links = [_link(model, link_type, f"gpu{number}", switch.id, model.links) for number in range(gpus)]
    return Interconnect(nodes=[switch], links=links)


def _link(model: Product, link_type: LinkType, a: str, b: str, count: int) -> Link:
    rate_gbyte_s = count * model.link_gbyte_s if model.link_gbyte_s else None
    return Link(a=a, b=b, kind=link_type.kind, count=count, bandwidth_gbyte_s=rate_gbyte_s, basis="assumed")


def _group(model: Product, gpus: int, wiring: Wiring) -> _Group:
    if wiring == "pairs":
        return _Group(2, {(0, 1): model.links})
    if wiring == "cube":
        return _cube(model)
    if model.mesh:  # the catalogue has the board's own wiring
        link_counts = {(min(a, b), max(a, b)): count for a, b, count in model.mesh}
        last_gpu = max(b for _, b in link_counts)
        return _Group(last_gpu + 1, link_counts)
    return _full_mesh(model, gpus)


def _cube(model: Product) -> _Group:
    if model.links < _CUBE_NEIGHBOURS:
        raise TopologyError(f"a cube mesh takes {_CUBE_NEIGHBOURS} links a GPU, and {model.key} has {model.links}")
    scale = model.links // _CUBE_LINKS_PER_GPU
    return _Group(_CUBE_GPUS, {pair: max(1, count * scale) for pair, count in _CUBE.items()})


def _full_mesh(model: Product, gpus: int) -> _Group:
    """The largest full mesh that a GPU has the links for, and if possible one that divides the host evenly."""
    most_peers = model.links // (model.links_per_peer or 1)
    largest = min(gpus, most_peers + 1)
    dividing = [size for size in range(2, largest + 1) if gpus % size == 0]
    size = max(dividing) if dividing else max(2, largest)
    links_per_peer = model.links_per_peer or model.links // (size - 1)
    return _Group(size, dict.fromkeys(combinations(range(size), 2), links_per_peer))
