"""Hosts with fewer GPUs than their board has, which shows without any other host to compare with."""

from collections.abc import Sequence

from topology.hardware.catalogue import identify
from topology.health import vendor_rules
from topology.model.document import Topology
from topology.model.finding import Finding, Severity
from topology.model.layout import Layout

_COMMON_SHARE = 3  # GPUs that a container may well have asked for


def short_of_a_board(t: Topology, found: Sequence[Finding]) -> list[Finding]:
    """Report such hosts, unless `found`, the other rules' findings, already says that they have lost a GPU."""
    explained = {finding.host for finding in found if finding.rule == "gpu-lost"}
    findings = []
    for host in t.hosts:
        finding = host.layout.derive(_shortfall)
        if finding and host.name not in explained:
            findings.append(finding._replace(host=host.name))
    return findings


def _shortfall(layout: Layout) -> Finding | None:
    """Clouds sell a board's halves and quarters, and a container can have any part. Hardly anyone takes all but one."""
    keys = {gpu.product for gpu in layout.gpus if gpu.product and not gpu.virtual}
    product = identify(keys.pop()) if len(keys) == 1 else None
    if not product or not product.gpus_per_host or product.wiring not in ("switch", "mesh"):
        return None
    gpus = len([gpu for gpu in layout.gpus if gpu.product == product.key or gpu.hidden])
    if gpus >= product.gpus_per_host or product.gpus_per_host % gpus == 0:
        return None

    severity: Severity
    if (
        gpus == product.gpus_per_host - 1
        and (gpus > _COMMON_SHARE or layout.shows_bus)
        and "synthetic" not in layout.assumptions
    ):
        severity = "error"
    elif gpus == product.gpus_per_host - 1 or layout.shows_bus:
        severity = "warning"
    else:
        return None
    return Finding(
        severity=severity,
        rule="gpu-lost",
        device=None,
        evidence=f"it has {gpus} GPUs where a board of the {product.key} has {product.gpus_per_host}",
        effect="jobs that need the whole board fail",
        advice=f"unless this is a container's or a guest's share, {vendor_rules.lost_gpu_advice(layout)}",
    )
