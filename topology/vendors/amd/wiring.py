"""xGMI in one host."""

from collections.abc import Sequence

from topology.hardware.catalogue import architecture, identify
from topology.sources.facts import GpuFacts, Pair
from topology.vendors.amd.links import XGMI
from topology.vendors.wiring import Wire


def wires(gpus: Sequence[GpuFacts], pairs: Sequence[Pair]) -> list[Wire]:
    """The direct links of these GPUs. Some sources also say XGMI of a pair that another shows to be ROUTED."""
    routed = {(pair.a, pair.b) for pair in pairs if pair.kind == "ROUTED"}
    found = []
    for pair in pairs:
        if pair.kind == XGMI.kind and (pair.gbyte_s or (pair.a, pair.b) not in routed):
            found.append(direct_wire(pair))
    for gpu in gpus:
        if gpu.cpu_links:
            found.append(Wire(gpu, None, XGMI, None, None))
    return found


def direct_wire(pair: Pair) -> Wire:
    """The links of a pair that xGMI joins directly. Their number and rate depend on its first GPU alone."""
    gpu = pair.a
    assert isinstance(gpu, GpuFacts)
    count, arch_name = pair.count, gpu.arch
    if product := identify(gpu.model, gpu.pci_id, gpu.sm_count):
        count, arch_name = count or product.links_per_peer, arch_name or product.arch
    arch = architecture(arch_name)
    rate = pair.gbyte_s
    if count and gpu.link_gbyte_s:
        rate = count * gpu.link_gbyte_s
    elif count and arch and arch.link_gbyte_s and count * arch.link_gbyte_s != rate:
        rate = None  # the kernel's figure is a constant, which was too low until after Linux 6.12
    return Wire(gpu, pair.b, XGMI, count, rate)
