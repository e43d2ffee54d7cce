"""Faults of NVLink and of the NVSwitch fabric."""

from collections.abc import Iterator

from topology.hardware.catalogue import identify
from topology.hardware.datasheets import Product
from topology.model.devices import Gpu
from topology.model.finding import Finding, Severity
from topology.model.host import Host
from topology.model.layout import Layout
from topology.vendors.health import HALF_A_CUBE, HealthRules, LinkCounts
from topology.vendors.nvidia import NVIDIA
from topology.vendors.nvidia.links import NVLINK

_WHOLE_BOARD = 8
_NVLINKS = LinkCounts(
    NVIDIA,
    NVLINK,
    rule="nvlink-down",
    advice="reset the GPU or reboot, and look for Xid and SXid errors in dmesg; "
    "if it stays, reseat the board or bridge",
    takes_a_bridge=lambda product: product.wiring in ("pairs", "pcie"),
)


def rules() -> HealthRules:
    """NVIDIA's health rules."""
    return HealthRules(
        names=(_NVLINKS.rule, "fabric-failed", "fabric-degraded"),
        of_layout=(_nvlinks_down, _fabric_not_started),
        against_majority=(_NVLINKS.fewer_than_usual,),
        against_expected=(_NVLINKS.fewer_than_expected,),
        of_host=(_fabric_degraded,),
        lost_gpu_advice="look for Xid 79 in dmesg, then reboot; if it stays, reseat the GPU",
    )


def _nvlinks_down(layout: Layout) -> Iterator[Finding]:
    """Judged by the GPU's siblings and its product, never by how many links it lists as inactive."""
    for gpus in _NVLINKS.siblings(layout):
        active = _NVLINKS.active(layout, gpus)
        most = max(active.values(), default=0)
        product = identify(gpus[0].product)
        wiring = _wiring(layout, product)
        as_sold = "synthetic" not in layout.assumptions  # whoever asks for another wiring means it
        for gpu_id, has in active.items():
            if not has and wiring not in ("switch", "cube", "mesh"):
                continue  # a card without its optional bridge
            if has < most:
                part_of_a_mesh = wiring in ("cube", None) and len(gpus) <= HALF_A_CUBE
                severity: Severity = "warning" if part_of_a_mesh else "error"
                yield _NVLINKS.finding(severity, gpu_id, has, most, "its siblings have")
            elif product and as_sold and has < product.links and len(gpus) > 1:
                yield from _fewer_than_product(layout.gpu_by_id[gpu_id], has, product, len(gpus))


def _wiring(layout: Layout, product: Product | None) -> str | None:
    if product:
        return product.wiring
    return "switch" if layout.switch_links else None


def _fewer_than_product(gpu: Gpu, has: int, product: Product, siblings: int) -> Iterator[Finding]:
    """All siblings lack the same links. Behind a switch that is a fault; elsewhere it can be the design."""
    if gpu.nvlinks is None and siblings < _WHOLE_BOARD:
        return  # a matrix leaves out the links to GPUs that the process does not see
    # A matrix alone proves nothing: without its legend, that of `topo -mp` looks as if every link were down.
    reported_down = bool(gpu.nvlinks_down) or gpu.nvlinks == 0
    severity: Severity = "error" if product.wiring == "switch" and reported_down else "warning"
    yield _NVLINKS.finding(severity, gpu.id, has, product.links, f"the {product.key} has")


def _fabric_not_started(layout: Layout) -> Iterator[Finding]:
    for gpu in layout.gpus:
        if gpu.vendor == NVIDIA.name and gpu.fabric_state in ("failed", "starting"):
            state = "ended in an error" if gpu.fabric_state == "failed" else "has not completed"
            yield Finding(
                "error",
                "fabric-failed",
                gpu.id,
                f"its registration with the NVLink fabric {state}",
                "CUDA does not start, or runs without NVLink",
                "check that nvidia-fabricmanager runs and matches the driver's version, and read its log",
            )


def _fabric_degraded(host: Host) -> Iterator[Finding]:
    for gpu_id, state in host.gpu_states.items():
        if state.fabric_faults:
            yield Finding(
                "error",
                "fabric-degraded",
                gpu_id,
                f"its NVLink fabric reports {' and '.join(state.fabric_faults)}",
                "its NVLink traffic is slower, or fails",
                "read Fabric/Health in `nvidia-smi -q` and the fabric manager's log; look for a switch that is down",
            )
