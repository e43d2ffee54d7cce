"""Links between GPUs that no single view shows whole, because each rank's cgroup hides the others' GPUs."""

from collections.abc import Sequence

from topology.cluster.overlay import Names
from topology.model.devices import Gpu, LooseLink
from topology.model.host import Host
from topology.model.layout import Link
from topology.model.names import natural_order


def join_loose_links(
    gpus: list[Gpu], links: list[Link], views: Sequence[Host], names: list[Names]
) -> tuple[list[Gpu], list[Link]]:
    """The united host's GPUs and links, with an edge for each loose link whose far end some view describes."""
    loose: dict[str, set[LooseLink]] = {}
    numbers: dict[str, set[int]] = {}
    seen_whole = set()
    for view, new_ids in zip(views, names):
        for gpu in view.gpus:
            if gpu.peer_numbers:
                loose.setdefault(new_ids[gpu.id], set()).update(gpu.loose_links)
                numbers.setdefault(new_ids[gpu.id], set()).update(gpu.peer_numbers)
            elif gpu.peers_known and not gpu.hidden:
                seen_whole.add(new_ids[gpu.id])
    if not numbers:
        return gpus, links

    gpu_numbered = {number: gpu for gpu in numbers for number in numbers[gpu]}
    edges = {(link.a, link.b, link.kind): link for link in links}
    still_loose: dict[str, list[LooseLink]] = {}
    joined: set[str] = set()
    for gpu_id in sorted(loose, key=natural_order):
        for link in sorted(loose[gpu_id], key=lambda link: link.peer):
            peer = gpu_numbered.get(link.peer)
            if peer is None and gpu_id not in seen_whole:
                still_loose.setdefault(gpu_id, []).append(link)
            elif peer and peer != gpu_id:  # and not another partition of the same GPU
                edge = _edge(gpu_id, peer, link)
                edges.setdefault((edge.a, edge.b, edge.kind), edge)
                joined.update((gpu_id, peer))

    settled = [
        gpu.replace(
            loose_links=tuple(still_loose.get(gpu.id, ())),
            peer_numbers=tuple(sorted(numbers.get(gpu.id, ()))) if still_loose else (),
            peers_known=gpu.peers_known or gpu.id in joined,
        )
        for gpu in gpus
    ]
    return settled, list(edges.values())


def _edge(one: str, other: str, link: LooseLink) -> Link:
    a, b = sorted((one, other), key=natural_order)
    rate_gbyte_s = link.bandwidth_gbyte_s
    basis = "reported" if rate_gbyte_s else None
    return Link.model_validate(
        {"a": a, "b": b, "kind": link.kind, "count": link.count, "bandwidth_gbyte_s": rate_gbyte_s, "basis": basis}
    )
