"""NVLink, xGMI and the NVSwitch fabric."""

from collections.abc import Iterator

from topology.hardware.catalogue import identify
from topology.hardware.datasheets import Product
from topology.model.devices import Gpu
from topology.model.finding import Finding, Severity, loss
from topology.model.layout import Layout

_RESET = "reset the GPU or reboot, and look for Xid and SXid errors in dmesg; if it stays, reseat the board or bridge"
_RESET_AMD = "run `amd-smi xgmi`, then reboot; if it stays, reseat the module or bridge"
_WHOLE_BOARD = 8
_HALF_A_CUBE = 4  # a VM with this many GPUs of a cube mesh has the links to the others turned off


def _siblings(layout: Layout) -> Iterator[list[Gpu]]:
    """GPUs of one model. MIG turns NVLink off, so partitioned ones have no say."""
    by_model: dict[object, list[Gpu]] = {}
    for gpu in layout.gpus:
        if not gpu.hidden and not (gpu.partitions and gpu.vendor == "nvidia"):
            by_model.setdefault(gpu.product or gpu.model, []).append(gpu)
    return iter(by_model.values())


def _linked(layout: Layout, gpu: Gpu, kind: str) -> int:
    links = (link for link in layout.links if link.kind == kind and gpu.id in (link.a, link.b))
    return sum(link.count or 1 for link in links if kind == "nvlink" or layout.kinds[link.b] == "gpu")


def _active(layout: Layout, gpus: list[Gpu], kind: str) -> dict[str, int]:
    """The links of each GPU for which that is known: as reported, or else as the graph has them."""
    reported = {gpu.id: gpu.nvlinks if kind == "nvlink" else gpu.xgmi_links for gpu in gpus}
    return {
        gpu.id: _linked(layout, gpu, kind) if (count := reported[gpu.id]) is None else count
        for gpu in gpus
        if (gpu.vendor == "amd") == (kind == "xgmi") and (reported[gpu.id] is not None or gpu.peers_known)
    }


def nvlinks_down(layout: Layout) -> Iterator[Finding]:
    """Judged by the GPU's siblings and its product, never by how many links it lists as inactive."""
    for gpus in _siblings(layout):
        active = _active(layout, gpus, "nvlink")
        product, most = identify(gpus[0].product), max(active.values(), default=0)
        wiring = product.wiring if product else "switch" if layout.switch_links else None
        as_sold = "synthetic" not in layout.assumptions  # whoever asks for another wiring means it
        on_a_board = wiring in ("switch", "cube", "mesh")
        for gpu in (gpu for gpu in gpus if gpu.id in active and (active[gpu.id] or on_a_board)):
            has = active[gpu.id]
            if has < most:
                part_of_a_mesh = wiring in ("cube", None) and len(gpus) <= _HALF_A_CUBE
                yield _down("warning" if part_of_a_mesh else "error", gpu, has, most, "its siblings have")
            elif product and as_sold and has < product.links and len(gpus) > 1:
                if gpu.nvlinks is None and len(gpus) < _WHOLE_BOARD:
                    continue  # a matrix leaves out the links to GPUs that the process does not see
                # All are alike. Behind a switch that is a fault; elsewhere it can be the design. A matrix alone
                # proves nothing: without its legend, that of `topo -mp` looks as if every link were down.
                broken = wiring == "switch" and (bool(gpu.nvlinks_down) or gpu.nvlinks == 0)
                yield _down("error" if broken else "warning", gpu, has, product.links, f"the {product.key} has")


def _down(severity: Severity, gpu: Gpu, has: int, expected: int, who_has: str) -> Finding:
    if gpu.vendor == "amd":
        rule, links, name, advice = "xgmi-down", "xGMI links", "xGMI", _RESET_AMD
    else:
        rule, links, name, advice = "nvlink-down", "NVLinks", "NVLink", _RESET
    effect = loss(has, expected, f"its {name} bandwidth") if has else "its traffic falls back to PCIe"
    return Finding(severity, rule, gpu.id, f"{has} {links} are active where {who_has} {expected}", effect, advice)


def _takes_a_bridge(product: Product) -> bool:
    return product.wiring in ("pairs", "pcie") or product.arch in ("gfx908", "gfx90a")


def xgmi_links_down(layout: Layout) -> Iterator[Finding]:
    """Only where the product has as many links to each peer: an MI250's dies differ by design."""
    for gpus in _siblings(layout):
        product = identify(gpus[0].product)
        if product and product.links_per_peer:
            active = _active(layout, gpus, "xgmi")
            most = max(active.values(), default=0)
            for name, has in active.items():
                if has < most and (has or not _takes_a_bridge(product)):
                    yield _down("error", layout.gpu_by_id[name], has, most, "its siblings have")


def fewer_than_usual(layout: Layout, usual: Layout, hosts: int) -> Iterator[Finding]:
    """Against the same GPU in most other hosts, which shows a fault that all siblings share.

    GPUs of unknown model may be of another generation, and parts of a cube mesh differ by design.
    """
    for gpus in _siblings(layout) if layout.gpu_by_id.keys() == usual.gpu_by_id.keys() else ():
        product, kind = identify(gpus[0].product), "xgmi" if gpus[0].vendor == "amd" else "nvlink"
        if not product or (product.wiring == "cube" and len(gpus) <= _HALF_A_CUBE):
            continue
        twins = [twin for gpu in gpus if (twin := usual.gpu_by_id[gpu.id]).product == gpu.product]
        expected = _active(usual, twins, kind)
        for name, has in _active(layout, gpus, kind).items():
            if has < expected.get(name, 0) and (has or not _takes_a_bridge(product)):
                yield _down("error", layout.gpu_by_id[name], has, expected[name], f"{hosts} other hosts have")


def fabric_not_started(layout: Layout) -> Iterator[Finding]:
    for gpu in layout.gpus:
        if gpu.fabric_state in ("failed", "starting"):
            state = "ended in an error" if gpu.fabric_state == "failed" else "has not completed"
            yield Finding(
                "error",
                "fabric-failed",
                gpu.id,
                f"its registration with the NVLink fabric {state}",
                "CUDA does not start, or runs without NVLink",
                "check that nvidia-fabricmanager runs and matches the driver's version, and read its log",
            )
