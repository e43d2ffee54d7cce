"""PCIe links and the shape of the tree. A link's generation here is never its idle one."""

from collections.abc import Iterator
from typing import NamedTuple

from topology.hardware.links import pcie_gbyte_s
from topology.model.finding import Finding, Severity, loss
from topology.model.layout import Layout, Link
from topology.routing.nics import NicChoice

_FEWEST_FOR_A_GUESS = 4  # no real board puts this many GPUs on one host bridge without a switch


class _Mode(NamedTuple):
    """A PCIe link's generation and number of lanes."""

    gen: int | None
    width: int | None

    def __str__(self) -> str:
        return f"PCIe {self.gen or '?'}.0 x{self.width or '?'}"


def _mode(link: Link) -> _Mode:
    return _Mode(link.pcie_gen, link.pcie_width)


def _rate(link: Link) -> float:
    return link.bandwidth_gbyte_s or 0


def degraded_links(layout: Layout) -> Iterator[Finding]:
    """Report slow PCIe links.

    One that is slower than most of its siblings is an error. One merely below what its ends allow is a warning,
    since it may be in a narrow slot.
    """
    for siblings in _sibling_links(layout):
        for name, link in siblings.items():
            faster = [other for other in siblings.values() if _rate(other) > _rate(link)]
            may_be_another_model = name in layout.nic_by_id and not layout.nic_by_id[name].pci_id
            is_below_its_ends = bool(link.max_gen or link.max_width)
            if len(faster) > len(siblings) / 2 and (is_below_its_ends or not may_be_another_model):
                yield _degraded("error", name, link, "its siblings run at", _mode(faster[0]))
            elif _rate(link) and is_below_its_ends:
                allowed = _Mode(link.max_gen or link.pcie_gen, link.max_width or link.pcie_width)
                yield _degraded("warning", name, link, "it could run at", allowed)


def _sibling_links(layout: Layout) -> list[dict[str, Link]]:
    """The links that should be alike, by device: those of one model of GPU or compute NIC. A switch stands alone."""
    models = {gpu.id: gpu.product or gpu.model or gpu.pci_id for gpu in layout.gpus}
    models |= {nic.id: nic.pci_id for nic in layout.derive(NicChoice).of_role("compute")}
    by_model: dict[tuple[str, str | None], dict[str, Link]] = {}
    for name, model in models.items():
        link = layout.slot(name)
        if link and link.basis != "assumed" and not link.unrated:
            by_model.setdefault((layout.kinds[name], model), {})[name] = link
    groups = list(by_model.values())
    for node in layout.nodes:
        if node.kind == "pcie_switch" and node.id in layout.uplinks:
            groups.append({node.id: layout.uplinks[node.id]})
    return groups


def slower_than_usual(layout: Layout, usual: Layout, hosts: int) -> Iterator[Finding]:
    """Compare each link with the same one in most other hosts, which shows a fault that many siblings share."""
    compute = {nic.id for nic in usual.derive(NicChoice).of_role("compute")}
    for name, kind in layout.kinds.items():
        carries_job = kind in ("gpu", "pcie_switch") or name in compute
        if not carries_job or kind != usual.kinds.get(name):
            continue
        own, other = layout.slot(name), usual.slot(name)
        if own and other and own.b == other.b:
            yield from slower_than(name, own, other, f"{hosts} other hosts' runs at")


def slower_than(name: str, link: Link, other: Link, compared_with: str) -> Iterator[Finding]:
    """An error, if a device's link is slower than another that it should equal."""
    if 0 < _rate(link) < _rate(other):
        yield _degraded("error", name, link, compared_with, _mode(other))


def _degraded(severity: Severity, name: str, link: Link, compared_with: str, expected: _Mode) -> Finding:
    expected_rate = pcie_gbyte_s(expected.gen, expected.width) or _rate(link)
    return Finding(
        severity=severity,
        rule="pcie-degraded",
        device=name,
        evidence=f"its link runs at {_mode(link)} where {compared_with} {expected}",
        effect=loss(_rate(link), expected_rate, "its PCIe bandwidth"),
        advice="compare LnkSta with LnkCap in `lspci -vv`; reseat the card or riser, "
        "and check the slot's BIOS settings",
    )


def flat_tree(layout: Layout) -> Iterator[Finding]:
    """Report a virtual machine whose GPUs all sit right on host bridges, which hides the real tree."""
    parents = {layout.uplinks[gpu.id].b for gpu in layout.gpus if gpu.id in layout.uplinks}
    if not parents or any(layout.kinds[node] != "host_bridge" for node in parents):
        return
    if layout.virtual_machine is None:
        in_a_guest = len(parents) == 1 and len(layout.gpus) >= _FEWEST_FOR_A_GUESS
    else:
        in_a_guest = layout.virtual_machine and len(layout.gpus) > 1
    if any(nic.network == "efa" for nic in layout.nics):
        advice = "use AWS's plugin for NCCL, which writes its own topology file unless NCCL_TOPO_FILE is set"
    else:
        advice = (
            "set NCCL_TOPO_FILE to the cloud's file for this machine type; on your own hypervisor, "
            "`gputopo export --to nccl-xml --allow-incomplete --remap ...` writes one"
        )
    if in_a_guest:
        yield Finding(
            severity="warning",
            rule="flat-pcie",
            device=None,
            evidence="the PCIe tree is flat, as a virtual machine's is, so which NIC is near which GPU is unknown",
            effect="NCCL may turn GPUDirect RDMA off, which can halve the bandwidth between hosts",
            advice=advice,
        )


def unknown_accelerators(layout: Layout) -> Iterator[Finding]:
    """Report what sits on the bus as an accelerator, but is of no maker that is known."""
    if layout.other_accelerators:
        yield Finding(
            severity="warning",
            rule="unknown-accelerator",
            device=None,
            evidence=f"it has accelerators that gputopo does not know: {layout.name_other_accelerators()}",
            effect="they are not checked, and get no ranks and no costs",
            advice="if jobs use them, send in the result of `gputopo capture --anonymize`",
        )
