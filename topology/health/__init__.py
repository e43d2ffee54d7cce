"""Faults in a cluster, and differences between two documents."""

from collections.abc import Callable, Iterable

from topology.health import (
    boards,
    cabling,
    cohorts,
    identities,
    majority,
    measured,
    measured_cluster,
    measured_gpus,
    nics,
    pcie,
    setup,
    sick,
    vendor_rules,
    versions,
)
from topology.health.expected import Expectation, shortfalls
from topology.model.document import Topology
from topology.model.finding import SEVERITIES, Finding
from topology.model.layout import Layout
from topology.model.names import natural_order

__all__ = ["check", "rule_names"]

# Each of these is asked once for a layout, and what it finds holds for every host of that layout.
LAYOUT_RULES: tuple[Callable[[Layout], Iterable[Finding]], ...] = (
    vendor_rules.of_layout,
    pcie.degraded_links,
    pcie.flat_tree,
    pcie.unknown_accelerators,
    nics.down_or_slow,
    nics.down_of_unknown_role,
    nics.dead_bond_members,
    nics.no_near_nic,
)
CLUSTER_RULES: tuple[Callable[[Topology], Iterable[Finding]], ...] = (
    identities.unanswered,
    identities.shared_uuids,
    nics.rdma_out_of_reach,
    setup.setup_faults,
    cabling.wrong_rail,
    cabling.slow_cables,
    vendor_rules.of_hosts,
    sick.sick_devices,
    majority.less_ram,
    cohorts.strays,
    measured.slow_nics,
    measured.slow_gpu_links,
    measured_gpus.slow_gpus,
    measured_gpus.all_gpus_slow,
    measured_gpus.all_copies_slow,
    measured_cluster.slow_links,
    measured_cluster.slow_collectives,
    measured_cluster.contradicted_fabric,
)


OUTDATED_RULE = "outdated"
"""The rule about files rather than documents, which the command applies."""
_RULE_NAMES = (
    OUTDATED_RULE,
    "gpu-lost",
    "driver",
    "host-failed",
    "ranks-missing",
    "duplicate-uuid",
    "pcie-degraded",
    "flat-pcie",
    "unknown-accelerator",
    "ram-low",
    "nic-down",
    "nic-slow",
    "no-rdma",
    "no-near-nic",
    "wrong-rail",
    "other-version",
    "other-layout",
    "unexpected",
    "measured-gpu",
    "measured-link",
    "measured-nic",
    "measured-low",
    "fabric-contradicted",
)
# Those of `logs/`, which is imported only where there is a log to read.
_LOG_RULE_NAMES = (
    "nccl-sockets",
    "nccl-no-gdr",
    "nccl-no-p2p",
    "nccl-no-nvls",
    "nccl-nics-unused",
    "nccl-far-nic",
    "nccl-odd-host",
    "nccl-shm",
    "nccl-memlock",
    "nccl-unreachable",
    "nccl-imex",
    "nccl-fabric",
)


def rule_names() -> list[str]:
    """Every `rule` that a finding can have."""
    return [*_RULE_NAMES, *setup.RULE_NAMES, *sick.RULE_NAMES, *vendor_rules.names(), *_LOG_RULE_NAMES]


def check(t: Topology, expect: Topology | None = None) -> list[Finding]:
    """Find the faults in a machine or a cluster: lost GPUs, links that are down or slow, and hosts that differ.

    An error is something broken. What may be by design is a warning at most.

    Args:
        t: The document, which may be incomplete.
        expect: A sound host or a synthetic one, to which every host is also held. That finds a fault which all hosts
            share. Only what it states is compared. If it has several models of GPU, a host is held to its own.

    Returns:
        The findings, the gravest first and then by host. It is empty if no rule found anything.

    Raises:
        TopologyError: Something did not answer in `expect`.

    Example:
        >>> import topology
        >>> finding = topology.check(topology.read("examples/matrix.txt"))[0]
        >>> finding.severity, finding.rule, finding.device
        ('warning', 'no-near-nic', 'gpu2')
        >>> delivered = topology.synthesize("H100-SXM", nics_per_host=4)
        >>> topology.check(delivered, expect=topology.synthesize("H100-SXM"))[0].evidence
        'it has 4 compute NICs where the expected host has 8'
    """
    expectation = None if expect is None else Expectation(expect)
    findings = _layout_findings(t)
    for rule in CLUSTER_RULES:
        findings.extend(rule(t))
    findings.extend(versions.other_versions(t, expectation))
    findings.extend(majority.other_hardware(t, findings))
    if expectation:
        expectation.warn_if_faulty(check(expectation.t))
        findings.extend(shortfalls(t, expectation, findings))
    findings.extend(boards.short_of_a_board(t, findings))
    return sorted(_without_superseded(findings), key=_gravest_first)


def _layout_findings(t: Topology) -> list[Finding]:
    by_layout: dict[str, list[Finding]] = {}
    for layout_id, layout in t.layouts.items():
        by_layout[layout_id] = []
        for rule in LAYOUT_RULES:
            by_layout[layout_id].extend(rule(layout))
    findings: list[Finding] = []
    for host in t.hosts:
        findings.extend(found._replace(host=host.name) for found in by_layout[host.layout.id])
    return findings


def _without_superseded(findings: list[Finding]) -> list[Finding]:
    """Drop a warning where the same rule has an error about the same device."""
    errors = {(found.host, found.device, found.rule) for found in findings if found.severity == "error"}
    kept = []
    for found in findings:
        if found.severity == "error" or (found.host, found.device, found.rule) not in errors:
            kept.append(found)
    return kept


def _gravest_first(found: Finding) -> tuple[int, object]:
    return SEVERITIES.index(found.severity), natural_order(found.host or "")
