"""Faults in a cluster, and differences between two documents."""

from collections.abc import Callable, Iterable

from topology.health import cabling, identities, majority, nics, pcie, vendor_rules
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
    nics.down_or_slow,
    nics.down_of_unknown_role,
    nics.no_near_nic,
)
CLUSTER_RULES: tuple[Callable[[Topology], Iterable[Finding]], ...] = (
    identities.unanswered,
    identities.shared_uuids,
    cabling.wrong_rail,
    cabling.slow_cables,
    majority.other_versions,
)


_RULE_NAMES = (
    "gpu-lost",
    "driver",
    "ranks-missing",
    "duplicate-uuid",
    "pcie-degraded",
    "flat-pcie",
    "nic-down",
    "nic-slow",
    "no-near-nic",
    "wrong-rail",
    "other-version",
    "other-layout",
)


def rule_names() -> list[str]:
    """Every `rule` that a finding can have."""
    return [*_RULE_NAMES, *vendor_rules.names()]


def check(t: Topology) -> list[Finding]:
    """Errors are what is broken. What may be by design is a warning at most. The gravest come first."""
    by_layout = {key: [found for rule in LAYOUT_RULES for found in rule(layout)] for key, layout in t.layouts.items()}
    findings = [found._replace(host=host.name) for host in t.hosts for found in by_layout[host.layout.id]]
    findings += (found for rule in CLUSTER_RULES for found in rule(t))
    findings += majority.other_hardware(t, findings)
    broken = {(found.host, found.device, found.rule) for found in findings if found.severity == "error"}
    findings = [f for f in findings if f.severity == "error" or (f.host, f.device, f.rule) not in broken]
    return sorted(findings, key=lambda found: (SEVERITIES.index(found.severity), natural_order(found.host or "")))
