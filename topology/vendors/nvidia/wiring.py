"""NVLink, NVSwitch and C2C in one host, from sources that show more or less of them."""

from collections.abc import Mapping, Sequence
from itertools import combinations

from topology.hardware.catalogue import identify
from topology.hardware.datasheets import Product
from topology.sources.facts import DeviceFacts, GpuFacts, Pair, connected_groups
from topology.sources.pci import HIDDEN_SWITCH
from topology.vendors.nvidia.links import C2C, NVLINK
from topology.vendors.wiring import GpuSwitch, Wire, counted_wire, reported_wires

_MOST_NVLINKS = 18  # of any GPU so far
_FEWEST_SWITCHES = 4  # on a board whose switches are visible


def wires(gpus: Sequence[GpuFacts], pairs: Sequence[Pair]) -> list[Wire]:
    """The links of these GPUs, from the best evidence there is.

    That is far ends of known type; failing that a matrix; then bare addresses; then the state of the fabric.
    """
    reported = reported_wires((NVLINK, C2C), gpus, pairs)
    if any(wire.far_end is not None for wire in reported):
        return reported
    matrix_cells = [pair for pair in pairs if pair.kind == "NV"]
    inferred = _from_matrix(gpus, matrix_cells) if matrix_cells else _from_addresses(gpus)
    if not inferred:
        inferred = _from_fabric_state(gpus)
    return inferred + reported


def _product(gpu: GpuFacts) -> Product | None:
    return identify(gpu.model, gpu.pci_id, gpu.sm_count)


def _through_switch(links: Mapping[GpuFacts, int]) -> list[Wire]:
    """Wires from each GPU, with its count of links, to one NVSwitch that no source shows."""
    switch = GpuSwitch(inferred=True)
    return [counted_wire(gpu, switch, NVLINK, count) for gpu, count in links.items()]


def _from_matrix(gpus: Sequence[GpuFacts], cells: Sequence[Pair]) -> list[Wire]:
    """Wires from the NV cells of `nvidia-smi topo -m`.

    A cell counts links, but does not say whether they are direct or go through a switch.
    """
    found = []
    for group in connected_groups(gpus, cells):
        group_cells = [cell for cell in cells if cell.a in group]
        rows = {gpu: _row(gpu, group_cells) for gpu in group}
        switched = _only_a_switch_explains(rows, group_cells)
        if group_cells and not switched:
            switched = _is_a_pair_of_a_board(gpus, cells)
        if switched:
            found += _through_switch({gpu: max(row) for gpu, row in rows.items()})
        else:
            for cell in group_cells:
                found.append(counted_wire(cell.a, cell.b, NVLINK, cell.count or 1))
    return found


def _row(gpu: GpuFacts, cells: Sequence[Pair]) -> list[int]:
    """The link counts in a GPU's row of the matrix."""
    return [cell.count or 0 for cell in cells if gpu in (cell.a, cell.b)]


def _only_a_switch_explains(rows: Mapping[GpuFacts, list[int]], cells: Sequence[Pair]) -> bool:
    """Whether these cells cannot be direct links, and are what a switch would give.

    Direct links are private to a pair, so a row adds up to at most the GPU's links. Behind a switch every pair has a
    cell, which is the smaller of the two GPUs' totals.
    """
    totals: dict[DeviceFacts, int] = {gpu: max(row, default=0) for gpu, row in rows.items()}
    every_pair = len(cells) == len(rows) * (len(rows) - 1) // 2
    smaller_totals = all(cell.count == min(totals[cell.a], totals[cell.b]) for cell in cells)
    too_many = any(sum(row) > _most_links(gpu) for gpu, row in rows.items())
    return every_pair and smaller_totals and too_many


def _most_links(gpu: GpuFacts) -> int:
    """The most NVLinks that a GPU can be using: as reported, or else as its product has."""
    if gpu.active_links:
        return gpu.active_links
    product = _product(gpu)
    return product.links if product and product.links else _MOST_NVLINKS


def _is_a_pair_of_a_board(gpus: Sequence[GpuFacts], cells: Sequence[Pair]) -> bool:
    """Whether the only cell joins two GPUs of an NVSwitch board. The matrix cannot tell, so the product decides."""
    return len(cells) == 1 and all(map(_is_sold_behind_a_switch, gpus))


def _is_sold_behind_a_switch(gpu: GpuFacts) -> bool:
    product = _product(gpu)
    return product is not None and product.wiring == "switch"


def _from_addresses(gpus: Sequence[GpuFacts]) -> list[Wire]:
    """Wires from `nvidia-smi nvlink -R`, which gives the far ends' addresses alone."""
    switches = _switch_addresses(gpus)
    switch_links = {}
    for gpu in gpus:
        to_switches = [remote for remote in gpu.remotes or () if remote in switches]
        if to_switches:
            switch_links[gpu] = len(to_switches)
    found = _through_switch(switch_links)

    for gpu, peer in combinations(gpus, 2):
        count = (gpu.remotes or ()).count(peer.pci)
        if count:
            gpu.peers_known = peer.peers_known = True
            found.append(counted_wire(gpu, peer, NVLINK, count))
    return found


def _switch_addresses(gpus: Sequence[GpuFacts]) -> set[str]:
    """The far ends that are NVSwitches. No GPU names itself, so an address that all of them name is a switch's."""
    named = [set(gpu.remotes) for gpu in gpus if gpu.remotes]
    shared = set.intersection(*named) if named else set()
    if len(named) < 2 and len(shared) < _FEWEST_SWITCHES:
        shared = set()  # one GPU's few far ends could as well be its peers
    return (shared - {gpu.pci for gpu in gpus}) | {HIDDEN_SWITCH}


def _from_fabric_state(gpus: Sequence[GpuFacts]) -> list[Wire]:
    """Wires for GPUs that have completed their registration, which only an NVSwitch fabric lets them do."""
    attached = {}
    for gpu in gpus:
        if gpu.fabric_state != "ready" or gpu.partitions:
            continue
        if gpu.peers_known and len(gpus) > 1:
            continue  # a source shows that it has no links to the others
        product = _product(gpu)
        count = gpu.active_links
        if count is None and product:
            count = product.links
        if count and (gpu.nvlink_domain or _is_sold_behind_a_switch(gpu)):
            attached[gpu] = count
    return _through_switch(attached)
