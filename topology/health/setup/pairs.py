"""Which of a host's devices write straight into each other's memory, and by which links."""

from itertools import combinations
from typing import NamedTuple

from topology.hardware.catalogue import identify
from topology.health.setup.case import Case
from topology.model.devices import Gpu, Nic
from topology.model.layout import Layout
from topology.model.link_types import vendor_link_types
from topology.routing.host_routes import Routes
from topology.routing.nics import NicChoice
from topology.routing.route_kinds import distance, over_gpu_links
from topology.vendors import vendor_named
from topology.vendors.health import GpuDirect


class PeerPair(NamedTuple):
    """A GPU, and a GPU or a NIC with which it has traffic over PCIe that does not pass through host memory."""

    gpu: Gpu
    peer: Gpu | Nic


def gpu_direct_of(gpu: Gpu) -> GpuDirect | None:
    """What a GPU's vendor says of direct access to its memory."""
    health = vendor_named(gpu.vendor).health
    return health().gpu_direct if health else None


def offers_its_memory(gpu: Gpu) -> bool:
    """Whether a GPU is of a kind that other PCIe devices can reach."""
    known = gpu_direct_of(gpu)
    return not gpu.virtual and (known is None or known.is_offered_by(gpu))


def needs_isolation(layout: Layout) -> bool:
    """Whether a host is meant to have an IOMMU and ACS: a virtual machine, or one whose GPUs are part of its CPUs."""
    to_cpus = {link.kind for link in layout.links if layout.kinds[link.b] == "cpu"}
    has_own_link_to_cpu = any(own.kind in to_cpus for own in vendor_link_types())
    return bool(layout.virtual_machine) or layout.cpu.arch == "aarch64" or has_own_link_to_cpu


def pairs_on_pcie(case: Case) -> list[PeerPair]:
    """The pairs among the GPUs in use and the NICs that a job can open."""
    in_use = {*case.gpus, *(nic.id for nic in case.rdma_nics)}
    pairs = case.layout.derive(_all_pairs)
    return [pair for pair in pairs if pair.gpu.id in in_use and pair.peer.id in in_use]


def _all_pairs(layout: Layout) -> list[PeerPair]:
    pairs = [PeerPair(a, b) for a, b in combinations(layout.gpus, 2) if _are_peers_on_pcie(layout, a, b)]
    choice = layout.derive(NicChoice)
    for gpu in filter(offers_its_memory, layout.gpus):
        for nic in choice.working:
            if choice.remoteness(gpu.id, nic).distance <= distance("PHB"):  # beyond that, NCCL copies
                pairs.append(PeerPair(gpu, layout.nic_by_id[nic]))
    return pairs


def _are_peers_on_pcie(layout: Layout, a: Gpu, b: Gpu) -> bool:
    if a.partitions or b.partitions or a.virtual or {(a.id, b.id), (b.id, a.id)} & set(layout.no_peer_access):
        return False
    if layout.hides_links((a.id, b.id)):  # no driver was asked, so only the product can tell
        product = identify(a.product)
        return product is not None and product.wiring == "pcie" and offers_its_memory(a)
    route = layout.derive(Routes).between(a.id, b.id, relay=True)
    return route.kind is not None and not over_gpu_links(route.kind)


def gpus_beside_nics(case: Case, nics: list[Nic]) -> list[Gpu]:
    """The GPUs in use for which NCCL would use GPUDirect RDMA with one of these NICs."""
    choice = case.layout.derive(NicChoice)
    gpus = [case.layout.gpu_by_id[gpu] for gpu in case.gpus]
    return [gpu for gpu in gpus if offers_its_memory(gpu) and any(choice.is_near(gpu.id, nic.id) for nic in nics)]
