"""NVLink, xGMI and the NVSwitch fabric."""

from collections.abc import Iterator

from topology.hardware.catalogue import identify
from topology.health.finding import Finding, Severity, loss
from topology.model.devices import Gpu
from topology.model.layout import Layout

_RESET = "reset the GPU or reboot, and look for Xid and SXid errors in dmesg; if it stays, reseat the board or bridge"
_RESET_AMD = "run `amd-smi xgmi`, then reboot; if it stays, reseat the module or bridge"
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


def nvlinks_down(layout: Layout) -> Iterator[Finding]:
    """Judged by the GPU's siblings and its product, never by how many links it lists as inactive."""
    for gpus in _siblings(layout):
        active = {
            gpu.id: _linked(layout, gpu, "nvlink") if gpu.nvlinks is None else gpu.nvlinks
            for gpu in gpus
            if gpu.vendor != "amd" and (gpu.nvlinks is not None or gpu.peers_known)
        }
        product, most = identify(gpus[0].product), max(active.values(), default=0)
        wiring = product.wiring if product else "switch" if layout.switch_links else None
        as_sold = "synthetic" not in layout.assumptions  # whoever asks for another wiring means it
        on_a_board = wiring in ("switch", "cube", "mesh")
        for gpu in (gpu for gpu in gpus if gpu.id in active and (active[gpu.id] or on_a_board)):
            has = active[gpu.id]
            if has < most:
                part_of_a_mesh = wiring in ("cube", None) and len(gpus) <= _HALF_A_CUBE
                yield _down("warning" if part_of_a_mesh else "error", gpu, has, most, "its siblings have")
            elif product and as_sold and has < product.links and len(gpus) > 1 and gpu.nvlinks is not None:
                # All are alike. Behind a switch that is a fault; elsewhere it can be the design.
                broken = wiring == "switch" and (bool(gpu.nvlinks_down) or not has)
                yield _down("error" if broken else "warning", gpu, has, product.links, f"a {product.key} has")


def _down(severity: Severity, gpu: Gpu, has: int, expected: int, who_has: str) -> Finding:
    effect = loss(has, expected, "its NVLink bandwidth") if has else "its traffic falls back to PCIe"
    return Finding(
        severity, "nvlink-down", gpu.id, f"{has} NVLinks are active where {who_has} {expected}", effect, _RESET
    )


def xgmi_links_down(layout: Layout) -> Iterator[Finding]:
    """Only where the product has as many links to each peer: an MI250's dies differ by design."""
    for gpus in _siblings(layout):
        product = identify(gpus[0].product)
        if product and product.links_per_peer:
            active = {gpu.id: _linked(layout, gpu, "xgmi") for gpu in gpus if gpu.peers_known}
            most, takes_a_bridge = max(active.values(), default=0), product.arch in ("gfx908", "gfx90a")
            for name, has in active.items():
                if has < most and (has or not takes_a_bridge):
                    evidence = f"{has} xGMI links are active where its siblings have {most}"
                    yield Finding(
                        "error", "xgmi-down", name, evidence, loss(has, most, "its xGMI bandwidth"), _RESET_AMD
                    )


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
