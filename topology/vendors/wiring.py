"""A vendor's own links in one host, as its wiring rule hands them to the graph."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from topology.model.link_types import LinkType
from topology.sources.facts import DeviceFacts, GpuFacts, Pair, connected_groups


@dataclass(eq=False, repr=False)
class GpuSwitch:
    """The switches that join some GPUs, as one node. It is `inferred` where no source showed it as such."""

    inferred: bool


class Wire(NamedTuple):
    """All the links of one type from a GPU to one far end.

    Attributes:
        gpu: The near end.
        far_end: Another GPU or a switch. None is the GPU's own CPU.
        link_type: What links these are.
        links: How many there are, if that is known.
        gbyte_s: Their rate in all, if a source reported it. Otherwise the catalogue may fill it in later.
    """

    gpu: DeviceFacts
    far_end: DeviceFacts | GpuSwitch | None
    link_type: LinkType
    links: int | None
    gbyte_s: float | None


def counted_wire(gpu: DeviceFacts, far_end: DeviceFacts | GpuSwitch | None, link_type: LinkType, links: int) -> Wire:
    """A wire of so many links, each at the lower of the rates that its ends report for one link."""
    rates = [end.link_gbyte_s for end in (gpu, far_end) if isinstance(end, GpuFacts) and end.link_gbyte_s]
    return Wire(gpu, far_end, link_type, links, min(rates) * links if rates else None)


def reported_wires(link_types: Sequence[LinkType], gpus: Sequence[GpuFacts], pairs: Sequence[Pair]) -> list[Wire]:
    """The links that the sources report in so many words: between pairs, to a switch, and to the CPU."""
    wires = []
    by_kind = {link_type.kind: link_type for link_type in link_types}
    for pair in pairs:
        if pair.kind in by_kind and not by_kind[pair.kind].only_switched:
            wires.append(_pair_wire(pair, by_kind[pair.kind]))
    for link_type in link_types:
        if link_type.only_switched:
            wires += _wires_to_switches(link_type, gpus, pairs)
        switch = GpuSwitch(inferred=False)
        for gpu in gpus:
            if link_type.switch and gpu.switch_links:
                wires.append(counted_wire(gpu, switch, link_type, gpu.switch_links))
            if link_type.same_to_cpu and gpu.cpu_links:
                wires.append(counted_wire(gpu, None, link_type, gpu.cpu_links))
            if not link_type.joins_gpus and gpu.on_chip_link:
                wires.append(Wire(gpu, None, link_type, gpu.chip_links, gpu.chip_link_gbyte_s))
    return wires


def _wires_to_switches(link_type: LinkType, gpus: Sequence[GpuFacts], pairs: Sequence[Pair]) -> list[Wire]:
    """One switch for each set of GPUs that such pairs connect."""
    wires = []
    for group in connected_groups(gpus, (pair for pair in pairs if pair.kind == link_type.kind)):
        if len(group) > 1:
            switch = GpuSwitch(inferred=False)
            wires += [Wire(gpu, switch, link_type, None, None) for gpu in group]
    return wires


def _pair_wire(pair: Pair, link_type: LinkType) -> Wire:
    links = pair.count or (1 if link_type.counted else None)
    if links and not pair.gbyte_s:
        return counted_wire(pair.a, pair.b, link_type, links)
    return Wire(pair.a, pair.b, link_type, links, pair.gbyte_s)
