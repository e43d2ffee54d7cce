"""Faults of NVLink and of the NVSwitch fabric, and memory that has run out of spares."""

from collections.abc import Iterator

from topology.hardware.catalogue import identify
from topology.hardware.datasheets import Product
from topology.model.counters import COUNTERS
from topology.model.devices import Gpu
from topology.model.finding import Finding, Severity
from topology.model.host import Host
from topology.model.layout import Layout
from topology.vendors.health import HALF_A_CUBE, GpuDirect, HealthRules, LinkCounts
from topology.vendors.nvidia import NVIDIA
from topology.vendors.nvidia.links import NVLINK

_WHOLE_BOARD = 8
# The counts from which DCGM's health checks complain. Fewer are repairs that have worked, and no fault.
_WORN_FROM = {"pages_retired": 63, "rows_remapped": 512}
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
        names=(_NVLINKS.rule, "fabric-failed", "fabric-degraded", "gpu-worn"),
        of_layout=(_nvlinks_down, _fabric_not_started),
        against_majority=(_NVLINKS.fewer_than_usual,),
        against_expected=(_NVLINKS.fewer_than_expected,),
        of_host=(_fabric_degraded, _worn_memory),
        gpu_direct=GpuDirect(
            _offers_gpu_direct,
            evidence="nvidia-peermem is not loaded, and dma-buf needs the open kernel module and Linux 5.12",
            advice="run `sudo modprobe nvidia-peermem`, or install the open kernel module",
        ),
        lost_gpu_advice="look for Xid 79 in dmesg, then reboot; if it stays, reseat the GPU",
        how_to_show_errors="add the output of `nvidia-smi -q`",
    )


def _offers_gpu_direct(gpu: Gpu) -> bool:
    """GeForce and Titan cards and the GB10 do not."""
    name = (gpu.model or gpu.product or "").lower()
    product = identify(gpu.product)
    is_for_games = product is not None and product.rate_class == "geforce"
    return bool(name) and not is_for_games and not any(word in name for word in ("geforce", "titan", "gb10"))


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


def _worn_memory(host: Host) -> Iterator[Finding]:
    for gpu_id, state in host.gpu_states.items():
        if state.errors is None or host.layout.gpu_by_id[gpu_id].vendor != NVIDIA.name:
            continue
        for name, limit in _WORN_FROM.items():
            if state.errors.get(name, 0) >= limit:
                yield Finding(
                    "warning",
                    "gpu-worn",
                    gpu_id,
                    f"it has {state.errors[name]} {COUNTERS[name].label}",
                    "its memory has few spares left, or none, for the next fault",
                    "run NVIDIA's field diagnostic, and ask for a replacement",
                )
