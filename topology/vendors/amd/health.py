"""Faults of xGMI."""

from collections.abc import Iterator

from topology.hardware.catalogue import identify
from topology.hardware.datasheets import Product
from topology.model.finding import Finding
from topology.model.layout import Layout
from topology.vendors.amd import AMD
from topology.vendors.amd.links import XGMI
from topology.vendors.health import HealthRules, LinkCounts


def _takes_a_bridge(product: Product) -> bool:
    """The MI100 and MI210 are cards, although their usual wiring is a mesh."""
    return product.wiring in ("pairs", "pcie") or product.arch in ("gfx908", "gfx90a")


_XGMI_LINKS = LinkCounts(
    AMD,
    XGMI,
    rule="xgmi-down",
    advice="run `amd-smi xgmi`, then reboot; if it stays, reseat the module or bridge",
    takes_a_bridge=_takes_a_bridge,
)


def rules() -> HealthRules:
    """AMD's health rules."""
    return HealthRules(
        names=(_XGMI_LINKS.rule,),
        of_layout=(_xgmi_links_down,),
        against_majority=(_XGMI_LINKS.fewer_than_usual,),
        against_expected=(_XGMI_LINKS.fewer_than_expected,),
        how_to_show_errors="run `gputopo detect` on the host; only GPUs with RAS support count them",
    )


def _xgmi_links_down(layout: Layout) -> Iterator[Finding]:
    """Only where the product has as many links to each peer: an MI250's dies differ by design."""
    for gpus in _XGMI_LINKS.siblings(layout):
        product = identify(gpus[0].product)
        if not product or not product.links_per_peer:
            continue
        active = _XGMI_LINKS.active(layout, gpus)
        most = max(active.values(), default=0)
        for gpu_id, has in active.items():
            if has < most and (has or not _takes_a_bridge(product)):
                yield _XGMI_LINKS.finding("error", gpu_id, has, most, "its siblings have")
