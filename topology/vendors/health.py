"""The part of a vendor's record that judges its hardware, and what vendors' rules about their links share."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import NamedTuple

from topology.hardware.catalogue import identify
from topology.hardware.datasheets import Product
from topology.model.devices import Gpu
from topology.model.finding import Finding, Severity, loss
from topology.model.host import Host
from topology.model.layout import Layout
from topology.model.link_types import LinkType
from topology.vendors.vendor import Vendor

HALF_A_CUBE = 4
"""A VM with this many GPUs of a cube mesh has the links to the others turned off."""


class GpuDirect(NamedTuple):
    """What a vendor says of other PCIe devices' access to its GPUs' memory.

    Attributes:
        is_offered_by: Whether a GPU is known to be of a kind that allows it.
        evidence: What was seen on a host whose driver gives a NIC no way to do it.
        advice: What to try there.
    """

    is_offered_by: Callable[[Gpu], bool]
    evidence: str
    advice: str


class HealthRules(NamedTuple):
    """A vendor's health rules.

    Attributes:
        names: The `rule` of every finding that they can give.
        of_layout: Rules that judge one kind of host by itself.
        against_majority: Rules that compare a layout with the usual one. They also get how many hosts have that.
        of_host: Rules that judge what is one host's own, such as its GPUs' states.
        against_expected: Rules that compare a layout with an expected one, whose devices may have other names.
        gpu_direct: Which of its GPUs a NIC can reach, where that takes more than their driver.
        lost_gpu_advice: What to try for one of its GPUs that does not answer.
        how_to_show_errors: How to supply its GPUs' error counters, where the evidence lacks them.
    """

    names: tuple[str, ...] = ()
    of_layout: tuple[Callable[[Layout], Iterable[Finding]], ...] = ()
    against_majority: tuple[Callable[[Layout, Layout, int], Iterable[Finding]], ...] = ()
    of_host: tuple[Callable[[Host], Iterable[Finding]], ...] = ()
    against_expected: tuple[Callable[[Layout, Layout], Iterable[Finding]], ...] = ()
    gpu_direct: GpuDirect | None = None
    lost_gpu_advice: str | None = None
    how_to_show_errors: str | None = None


class LinkCounts(NamedTuple):
    """Counts the links of one type that a vendor's GPUs have up, and words the findings about them.

    Attributes:
        vendor: Whose GPUs are judged.
        link_type: Which links are counted.
        rule: The name of the findings.
        advice: What to try.
        takes_a_bridge: Whether a product's links are an option, so that having none is no fault.
    """

    vendor: Vendor
    link_type: LinkType
    rule: str
    advice: str
    takes_a_bridge: Callable[[Product], bool]

    def siblings(self, layout: Layout) -> list[list[Gpu]]:
        """The vendor's GPUs, by model. Those whose partitioning turns their links off have no say."""
        by_model: dict[str | None, list[Gpu]] = {}
        for gpu in layout.gpus:
            if gpu.vendor != self.vendor.name or gpu.hidden or gpu.virtual:
                continue
            if not gpu.partitions or self.vendor.partitions.keep_links:
                by_model.setdefault(gpu.product or gpu.model, []).append(gpu)
        return list(by_model.values())

    def active(self, layout: Layout, gpus: Iterable[Gpu]) -> dict[str, int]:
        """The links of each GPU for which that is known: as a driver reported, or else as the graph has them."""
        counts = {}
        for gpu in gpus:
            reported = getattr(gpu, self.link_type.count_field) if self.link_type.count_field else None
            if reported is not None:
                counts[gpu.id] = reported
            elif gpu.peers_known:
                counts[gpu.id] = self._in_graph(layout, gpu)
        return counts

    def _in_graph(self, layout: Layout, gpu: Gpu) -> int:
        total = 0
        for link in layout.links:
            if link.kind != self.link_type.kind or gpu.id not in (link.a, link.b):
                continue
            if layout.kinds[link.b] != "cpu" or self.link_type.same_to_cpu:
                total += link.count or 1
        return total

    def _peers(self, layout: Layout, gpus: Iterable[Gpu]) -> dict[str, int]:
        """How many GPUs each is linked to, for evidence that does not count parallel links."""
        edges = [link for link in layout.links if link.kind == self.link_type.kind and layout.kinds[link.b] == "gpu"]
        return {gpu.id: sum(gpu.id in (link.a, link.b) for link in edges) for gpu in gpus if gpu.peers_known}

    def finding(self, severity: Severity, gpu_id: str, has: int, expected: int, who_has: str) -> Finding:
        """That a GPU has fewer links up than `who_has`, as in "its siblings have"."""
        evidence = f"{has} {self.link_type.links_label} are active where {who_has} {expected}"
        if has:
            effect = loss(has, expected, f"its {self.link_type.label} bandwidth")
        else:
            effect = "its traffic falls back to PCIe"
        return Finding(severity, self.rule, gpu_id, evidence, effect, self.advice)

    def fewer_than_usual(self, layout: Layout, usual: Layout, hosts: int) -> Iterator[Finding]:
        """Compare each GPU with the same one in most other hosts, which shows a fault that all siblings share."""
        if layout.gpu_by_id.keys() != usual.gpu_by_id.keys():
            return
        for gpus in self.siblings(layout):
            product = identify(gpus[0].product)
            if product is None:
                continue  # GPUs of unknown model may be of another generation
            if product.wiring == "cube" and len(gpus) <= HALF_A_CUBE:
                continue  # parts of a cube mesh differ by design
            twins = [usual.gpu_by_id[gpu.id] for gpu in gpus]
            expected = self.active(usual, (twin for twin in twins if twin.product == gpus[0].product))
            for gpu_id, has in self.active(layout, gpus).items():
                if has < expected.get(gpu_id, 0) and (has or not self.takes_a_bridge(product)):
                    yield self.finding("error", gpu_id, has, expected[gpu_id], f"{hosts} other hosts have")

    def fewer_than_expected(self, layout: Layout, expected: Layout) -> Iterator[Finding]:
        """Compare the GPU that has the fewest links with the expected one that has the fewest, and so on up."""
        field = self.link_type.count_field
        is_counted = self.link_type.counted or (field and all(getattr(gpu, field) is not None for gpu in layout.gpus))
        count_of = self.active if is_counted else self._peers
        own = count_of(layout, chain.from_iterable(self.siblings(layout)))
        wanted = sorted(count_of(expected, chain.from_iterable(self.siblings(expected))).values())
        if len(own) != len(wanted):
            if not wanted or not expected.switch_links:
                return  # the links to a GPU that is lost or hidden have gone with it
            wanted = wanted[:1] * len(own)
        for gpu_id, count in zip(sorted(own, key=lambda gpu_id: own[gpu_id]), wanted):
            if own[gpu_id] < count:
                yield self.finding("error", gpu_id, own[gpu_id], count, "the expected host has")
