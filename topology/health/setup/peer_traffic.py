"""What keeps GPUs and NICs from writing straight into each other's memory: the IOMMU, ACS and the driver."""

from collections.abc import Iterator

from topology.health.setup.case import VERBS_NETWORKS, Case
from topology.health.setup.pairs import PeerPair, gpu_direct_of, gpus_beside_nics, needs_isolation, pairs_on_pcie
from topology.model.devices import Nic
from topology.model.finding import Finding
from topology.model.names import name_some, natural_order


def translating_iommu(case: Case) -> Iterator[Finding]:
    """Warn where the IOMMU translates the addresses of a device that writes to a peer over PCIe."""
    translated = case.setup.iommu_translates
    if not translated or needs_isolation(case.layout):
        return
    devices = {device.id for pair in pairs_on_pcie(case) for device in pair if device.pci in translated}
    if devices:
        yield Finding(
            severity="warning",
            rule="iommu",
            device=None,
            evidence=f"the IOMMU translates the DMA of {name_some(sorted(devices, key=natural_order))}",
            effect="their traffic to peers on PCIe goes through the CPU, and is slow or hangs",
            advice="boot with `iommu=pt`, or turn the IOMMU (VT-d) off in the BIOS",
        )


def redirecting_bridges(case: Case) -> Iterator[Finding]:
    """Warn of ACS on a bridge between two peers. One that is above both of them, or neither, is not on their way."""
    if needs_isolation(case.layout):
        return
    bridges: set[str] = set()
    pairs: list[PeerPair] = []
    for pair in filter(lambda pair: not _may_pass_acs(case, pair), pairs_on_pcie(case) if case.setup.below_acs else ()):
        between = [
            bridge
            for bridge, below in case.setup.below_acs.items()
            if (pair.gpu.pci in below) != (pair.peer.pci in below)
        ]
        if between:
            bridges.update(between)
            pairs.append(pair)
    if not pairs:
        return
    has_nic = any(isinstance(pair.peer, Nic) for pair in pairs)
    figure = case.rates.through_host_memory() if has_nic else _between_gpus(case)
    effect = "their traffic takes a detour through the CPU, and is slow or hangs"
    yield Finding(
        severity="warning",
        rule="acs",
        device=None,
        evidence=f"ACS redirects peer traffic at {name_some(sorted(bridges), most=3)}, "
        f"as between {pairs[0].gpu.id} and {pairs[0].peer.id}",
        effect=f"{effect}; costed as a copy through host memory{figure}" if figure else effect,
        advice="turn ACS off in the BIOS, or until the next boot with `sudo setpci -s BRIDGE ECAP_ACS+0x6.w=0000`",
    )


def _may_pass_acs(case: Case, pair: PeerPair) -> bool:
    """A NIC with ATS is let through, and one with a DMA function of its own even needs ACS."""
    if not pair.gpu.pci or not pair.peer.pci:
        return True
    return isinstance(pair.peer, Nic) and (pair.peer.pci in case.setup.ats or bool(pair.peer.dma_pci))


def _between_gpus(case: Case) -> str:
    """The figure is for the loss of all peer access, which is too much where some GPUs have links of their own."""
    count = len(case.gpus)
    all_on_pcie = sum(not isinstance(pair.peer, Nic) for pair in pairs_on_pcie(case)) == count * (count - 1) // 2
    return case.rates.without_peer_access() if all_on_pcie else ""


def no_gpu_direct(case: Case) -> Iterator[Finding]:
    """Warn where the driver gives no way for an InfiniBand or RoCE NIC to reach the GPU beside it."""
    if case.setup.gpu_direct != "none":
        return
    gpus = gpus_beside_nics(case, [nic for nic in case.rdma_nics if nic.network in VERBS_NETWORKS])
    if words := next(filter(None, map(gpu_direct_of, gpus)), None):
        effect = f"traffic to other hosts is copied through host memory{case.rates.through_host_memory()}"
        yield Finding("warning", "no-gpu-direct", None, words.evidence, effect, words.advice)
