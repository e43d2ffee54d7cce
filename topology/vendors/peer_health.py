"""Health rules for vendors whose tools show which GPUs are linked, but not by how many links or in what state."""

from collections.abc import Iterator
from typing import NamedTuple

from topology.model.finding import Finding
from topology.model.layout import Layout
from topology.model.link_types import link_type
from topology.model.remedies import how_to_show_links, name_gpu_links
from topology.vendors import vendor_named
from topology.vendors.health import HealthRules

_LINK_DOWN, _LINKS_UNREAD = "link-down", "links-unread"
_GPUS_ON_A_BOARD = 8


def rules(vendor: str) -> HealthRules:
    """The rules for one vendor's GPUs."""
    peers = _Peers(vendor)
    return HealthRules(
        names=(_LINK_DOWN, _LINKS_UNREAD),
        of_layout=(peers.unread, peers.fewer_than_siblings),
        against_majority=(peers.fewer_than_usual,),
        against_expected=(peers.fewer_than_expected,),
    )


class _Peers(NamedTuple):
    """Judges a vendor's GPUs by the number of others that their own links reach."""

    vendor: str

    def _counts(self, layout: Layout) -> dict[str, int]:
        """For each GPU whose links are known, how many it reaches directly or through a switch."""
        neighbours: dict[str, set[str]] = {}
        for link in layout.links:
            if link_type(link.kind).joins_gpus and layout.kinds[link.b] != "cpu":
                neighbours.setdefault(link.a, set()).add(link.b)
                neighbours.setdefault(link.b, set()).add(link.a)
        counts = {}
        for gpu in layout.gpus:
            if gpu.vendor == self.vendor and gpu.peers_known and not gpu.hidden:
                reached = set()
                for neighbour in neighbours.get(gpu.id, ()):
                    reached |= {neighbour} if layout.kinds[neighbour] == "gpu" else neighbours[neighbour]
                counts[gpu.id] = len(reached - {gpu.id})
        return counts

    def _finding(self, gpu: str, has: int, expected: int, who_has: str) -> Finding:
        command = vendor_named(self.vendor).matrix_command
        return Finding(
            severity="error",
            rule=_LINK_DOWN,
            device=gpu,
            evidence=f"{name_gpu_links([self.vendor])} joins it to {has} GPUs where {who_has} {expected}",
            effect="its traffic to the others takes a longer way, or PCIe",
            advice=f"run `{command}`, then reboot; if it stays, reseat the module or bridge",
        )

    def unread(self, layout: Layout) -> Iterator[Finding]:
        """A note where routes and costs rest on PCIe alone, though the GPUs may have links of their own."""
        if layout.hides_links(gpu.id for gpu in layout.gpus if gpu.vendor == self.vendor and not gpu.hidden):
            evidence = f"the GPUs' own links ({name_gpu_links([self.vendor])}) were not read"
            effect = "routes and costs between them assume PCIe, which may be far slower"
            yield Finding("note", _LINKS_UNREAD, None, evidence, effect, how_to_show_links([self.vendor]))

    def fewer_than_siblings(self, layout: Layout) -> Iterator[Finding]:
        """Only on whole boards, of which most GPUs are linked: a container's share is uneven without a fault."""
        counts = self._counts(layout)
        linked = [count for count in counts.values() if count]
        is_whole = len(counts) == len(layout.gpus) and len(counts) % _GPUS_ON_A_BOARD == 0
        if is_whole and len(linked) > len(counts) / 2:
            yield from self._fewest(counts, dict.fromkeys(counts, max(linked)), "its siblings have")

    def fewer_than_usual(self, layout: Layout, usual: Layout, hosts: int) -> Iterator[Finding]:
        """Compare each GPU with the same one in most other hosts."""
        counts, usual_counts = self._counts(layout), self._counts(usual)
        if counts.keys() == usual_counts.keys():
            yield from self._fewest(counts, usual_counts, f"{hosts} other hosts have")

    def fewer_than_expected(self, layout: Layout, expected: Layout) -> Iterator[Finding]:
        """Compare the GPU that reaches the fewest with the expected one that reaches the fewest, and so on up."""
        counts, wanted = self._counts(layout), sorted(self._counts(expected).values())
        if len(counts) == len(wanted):
            ascending = sorted(counts, key=lambda gpu: counts[gpu])
            yield from self._fewest(counts, dict(zip(ascending, wanted)), "the expected host has")

    def _fewest(self, counts: dict[str, int], expected: dict[str, int], who_has: str) -> Iterator[Finding]:
        """The GPUs that lack the most. One that has lost all its links costs each of its peers one, too."""
        worst = max((expected[gpu] - has for gpu, has in counts.items()), default=0)
        for gpu, has in counts.items():
            if worst > 0 and expected[gpu] - has == worst:
                yield self._finding(gpu, has, expected[gpu], who_has)
