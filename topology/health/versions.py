"""Hosts whose software or firmware differs from that of most of their kind."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from topology.health.cohorts import cohorts
from topology.model.document import Topology
from topology.model.finding import Finding
from topology.model.host import Host
from topology.model.vendor_table import known_vendors


class _Component(NamedTuple):
    """Something that has a version, such as a host's kernel or one GPU's VBIOS."""

    label: str
    device: str | None = None


def other_versions(t: Topology) -> Iterator[Finding]:
    """Report each version that differs from the one on more than half of the comparable hosts."""
    for hosts in cohorts(t):
        majority = _majority_versions(hosts)
        if not majority:
            continue
        for host in hosts:
            for component, version in _versions(host):
                if component not in majority:
                    continue
                expected, count = majority[component]
                if version != expected:
                    yield Finding(
                        severity="warning",
                        rule="other-version",
                        host=host.name,
                        device=component.device,
                        evidence=f"its {component.label} is {version} where {count} other hosts have {expected}",
                        effect="no bandwidth is lost as such, but mixed versions cause hangs and stragglers",
                        advice="install the version that the others have",
                    )


def _majority_versions(hosts: list[Host]) -> dict[_Component, tuple[str, int]]:
    """Where versions are mixed but most hosts agree: their version, and how many have it."""
    counts: dict[_Component, Counter[str]] = defaultdict(Counter)
    for host in hosts:
        for component, version in _versions(host):
            counts[component][version] += 1
    majority = {}
    for component, versions in counts.items():
        version, count = versions.most_common(1)[0]
        if len(versions) > 1 and count > versions.total() / 2:
            majority[component] = (version, count)
    return majority


def _versions(host: Host) -> Iterator[tuple[_Component, str]]:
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
