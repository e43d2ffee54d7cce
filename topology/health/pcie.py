"""PCIe links and the shape of the tree. A link's generation here is never its idle one."""

from collections.abc import Iterator

from topology.hardware.links import pcie_gbyte_s
from topology.model.finding import Finding, loss
from topology.model.layout import Layout, Link
from topology.routing.nics import NicChoice

_FEWEST_FOR_A_GUESS = 4  # no real board puts this many GPUs on one host bridge without a switch


def _mode(gen: int | None, width: int | None) -> str:
    return f"PCIe {gen or '?'}.0 x{width or '?'}"


def degraded_links(layout: Layout) -> Iterator[Finding]:
    """Worse than most of its siblings is an error. Merely below what its ends allow may be a narrow slot."""
    families: dict[object, dict[str, Link]] = {}
    models = {gpu.id: gpu.product or gpu.model or gpu.pci_id for gpu in layout.gpus}
    models |= {nic.id: nic.pci_id for nic in layout.derive(NicChoice).of_role("compute")}
    for name, model in models.items():
        if (link := layout.slot(name)) and link.basis != "assumed" and not link.unrated:
            families.setdefault((layout.kinds[name], model), {})[name] = link
    for node in layout.nodes:
        if node.kind == "pcie_switch" and node.id in layout.uplinks:
            families[node.id] = {node.id: layout.uplinks[node.id]}
    for links in families.values():
        for name, link in links.items():
            rate = link.bandwidth_gbyte_s or 0
            better = [other for other in links.values() if (other.bandwidth_gbyte_s or 0) > rate]
            allowed = link.max_gen or link.pcie_gen, link.max_width or link.pcie_width
            if 2 * len(better) > len(links):
                yield _degraded(True, name, link, "its siblings run at", (better[0].pcie_gen, better[0].pcie_width))
            elif rate and (link.max_gen or link.max_width):
                yield _degraded(False, name, link, "it could run at", allowed)


def slower_than_usual(layout: Layout, usual: Layout, hosts: int) -> Iterator[Finding]:
    """Against the same link in most other hosts, which shows a fault that many siblings share."""
    compute = {nic.id for nic in usual.derive(NicChoice).of_role("compute")}
    for name, kind in layout.kinds.items():
        if kind == usual.kinds.get(name) and (kind in ("gpu", "pcie_switch") or name in compute):
            own, other = layout.slot(name), usual.slot(name)
            if own and other and own.b == other.b and 0 < (own.bandwidth_gbyte_s or 0) < (other.bandwidth_gbyte_s or 0):
                yield _degraded(True, name, own, f"{hosts} other hosts' runs at", (other.pcie_gen, other.pcie_width))


def _degraded(broken: bool, name: str, link: Link, standard: str, mode: tuple[int | None, int | None]) -> Finding:
    rate = link.bandwidth_gbyte_s or 0
    return Finding(
        "error" if broken else "warning",
        "pcie-degraded",
        name,
        f"its link runs at {_mode(link.pcie_gen, link.pcie_width)} where {standard} {_mode(*mode)}",
        loss(rate, pcie_gbyte_s(*mode) or rate, "its PCIe bandwidth"),
        "compare LnkSta with LnkCap in `lspci -vv`; reseat the card or riser, and check the slot's BIOS settings",
    )


def flat_tree(layout: Layout) -> Iterator[Finding]:
    above = {layout.uplinks[gpu.id].b for gpu in layout.gpus if gpu.id in layout.uplinks}
    direct = bool(above) and all(layout.kinds[node] == "host_bridge" for node in above)
    if layout.virtual_machine is None:
        in_a_guest = len(above) == 1 and len(layout.gpus) >= _FEWEST_FOR_A_GUESS
    else:
        in_a_guest = layout.virtual_machine and len(layout.gpus) > 1
    if direct and in_a_guest:
        yield Finding(
            "warning",
            "flat-pcie",
            None,
            "the PCIe tree is flat, as a virtual machine's is, so which NIC is near which GPU is unknown",
            "NCCL may turn GPUDirect RDMA off, which can halve the bandwidth between hosts",
            "run `gputopo export --to nccl-xml` on the bare host, and set NCCL_TOPO_FILE in the guest",
        )
