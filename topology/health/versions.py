"""Hosts whose software or firmware differs from the expected host's, or else from that of most of their kind."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from topology.health.cohorts import cohorts
from topology.health.expected import Expectation
from topology.model.document import Topology
from topology.model.finding import Finding
from topology.model.host import Host
from topology.model.vendor_table import known_vendors


class _Component(NamedTuple):
    """Something that has a version, such as a host's kernel or one GPU's VBIOS."""

    label: str
    device: str | None = None


class _Standard(NamedTuple):
    """The versions that a component may have, and whose they are, as in "60 other hosts have"."""

    versions: frozenset[str]
    who_has: str


def other_versions(t: Topology, expectation: Expectation | None) -> Iterator[Finding]:
    """Report each version that the expected host does not have. Where that states none, the majority decides."""
    for hosts in cohorts(t):
        of_majority = _majority_versions(hosts)
        expected = _stated_versions(expectation.for_layout(hosts[0].layout)) if expectation else {}
        for host in hosts if of_majority or expected else ():
            for component, version in versions_of(host):
                standard = expected.get((component.label, _model(host, component))) or of_majority.get(component)
                if standard and version not in standard.versions:
                    wanted = " or ".join(sorted(standard.versions))
                    yield Finding(
                        severity="warning",
                        rule="other-version",
                        host=host.name,
                        device=component.device,
                        evidence=f"its {component.label} is {version} where {standard.who_has} {wanted}",
                        effect="no bandwidth is lost as such, but mixed versions cause hangs and stragglers",
                        advice="install the version that the others have",
                    )


def _majority_versions(hosts: list[Host]) -> dict[_Component, _Standard]:
    """Where versions are mixed but more than half of the hosts agree, their version."""
    counts: dict[_Component, Counter[str]] = defaultdict(Counter)
    for host in hosts:
        for component, version in versions_of(host):
            counts[component][version] += 1
    majority = {}
    for component, versions in counts.items():
        version, count = versions.most_common(1)[0]
        if len(versions) > 1 and count > versions.total() / 2:
            majority[component] = _Standard(frozenset([version]), f"{count} other hosts have")
    return majority


def _stated_versions(expected: Host) -> dict[tuple[str, str | None], _Standard]:
    """An expected host's versions by their label and their device's model, since devices may have other names."""
    stated = defaultdict(set)
    for component, version in versions_of(expected):
        stated[component.label, _model(expected, component)].add(version)
    return {key: _Standard(frozenset(versions), "the expected host has") for key, versions in stated.items()}


def _model(host: Host, component: _Component) -> str | None:
    if gpu := host.layout.gpu_by_id.get(component.device or ""):
        return gpu.product or gpu.model
    nic = host.layout.nic_by_id.get(component.device or "")
    return nic.pci_id if nic else None


def versions_of(host: Host) -> Iterator[tuple[_Component, str]]:
    """Each version that is known of a host."""
    labels = dict(vendor.toolkit for vendor in known_vendors() if vendor.toolkit)
    labels["bios"] = "BIOS"
    for name, version in host.software or ():
        if version and name != "distribution":
            yield _Component(labels.get(name, name)), version
    for gpu, gpu_state in host.gpu_states.items():
        if gpu_state.vbios:
            yield _Component("VBIOS", gpu), gpu_state.vbios
    for nic, nic_state in host.nic_states.items():
        if nic_state.firmware:
            yield _Component("firmware", nic), nic_state.firmware
