"""Hosts whose hardware differs from that of most of their kind."""

from collections import Counter
from collections.abc import Iterator, Sequence

from topology.health import vendor_rules
from topology.health.cohorts import cohorts
from topology.health.diff import layout_changes
from topology.health.pcie import slower_than_usual
from topology.host.device_matching import names_as_in, renamed
from topology.model.document import Topology
from topology.model.finding import Finding
from topology.model.layout import Layout
from topology.model.names import name_some
from topology.routing.nics import NicChoice

_ADVICE = "run `gputopo diff` against a healthy host's document"


def other_hardware(t: Topology, found: Sequence[Finding]) -> list[Finding]:
    """Compare each host with the layout that more than half of its kind have.

    `found` are the other rules' findings. What those already explain is not reported again.
    """
    explained_hosts = {finding.host for finding in found if finding.rule != "other-version"}
    broken_devices = {(finding.host, finding.device) for finding in found if finding.severity == "error"}
    findings = []
    for hosts in cohorts(t):
        usual_id, usual_count = Counter(host.layout.id for host in hosts).most_common(1)[0]
        if usual_count <= len(hosts) / 2:
            continue
        by_layout: dict[str, list[Finding]] = {usual_id: []}
        for host in hosts:
            if host.layout.id not in by_layout:
                by_layout[host.layout.id] = _against_usual(host.layout, t.layouts[usual_id], usual_count)
            for finding in by_layout[host.layout.id]:
                if (host.name, finding.device) in broken_devices:
                    continue
                if finding.device or host.name not in explained_hosts:
                    findings.append(finding._replace(host=host.name))
    return findings


def _against_usual(own: Layout, usual: Layout, hosts: int) -> list[Finding]:
    """What so many other hosts have and this one lacks is broken. Any other difference is a warning."""
    usual_names = names_as_in(own, usual)
    layout = renamed(own, usual_names)
    losses = [*_gpus_lost(layout, usual, hosts), *_nics_lost(layout, usual, hosts)]
    if layout.cpu == usual.cpu:
        losses.extend(slower_than_usual(layout, usual, hosts))
        losses.extend(vendor_rules.against_majority(layout, usual, hosts))
    if losses:
        return [found._replace(device=_own_name(found.device, usual_names, usual)) for found in losses]

    changes = [str(change) for change in layout_changes(usual, own)]
    if not changes:
        return []
    finding = Finding(
        severity="warning",
        rule="other-layout",
        device=None,
        evidence=f"it differs from {hosts} other hosts: {name_some(changes, most=3)}",
        effect="collectives run at the slowest host's pace",
        advice=_ADVICE,
    )
    return [finding]


def _own_name(device: str | None, usual_names: dict[str, str], usual: Layout) -> str | None:
    """What the host itself calls a device of the usual layout."""
    own_names = {usual_name: own_name for own_name, usual_name in usual_names.items()}
    if device in own_names:
        return own_names[device]
    if device in usual_names:  # it is lost and a sound device has taken its name, so it goes by its address
        return (usual.gpu_by_id.get(device) or usual.nic_by_id[device]).pci
    return device


def _gpus_lost(layout: Layout, usual: Layout, hosts: int) -> Iterator[Finding]:
    # A host with no GPU may be a login node, or known from less evidence, unless the rest is the same.
    rest_is_same = layout.cpu == usual.cpu and bool(usual.nics) and layout.nics == usual.nics
    if not layout.gpus and not rest_is_same:
        return
    shortfall = max(0, len(usual.gpus) - len(layout.gpus))
    absent = [gpu for gpu in usual.gpus if gpu.id not in layout.gpu_by_id]
    for gpu in absent[:shortfall]:
        evidence = f"it has {len(layout.gpus)} GPUs where {hosts} other hosts have {len(usual.gpus)}"
        if gpu.pci:
            evidence += f", and none at {gpu.pci}"
        effect = "jobs that need it fail"
        yield Finding("error", "gpu-lost", gpu.id, evidence=evidence, effect=effect, advice=_ADVICE)


def _nics_lost(layout: Layout, usual: Layout, hosts: int) -> Iterator[Finding]:
    # Likewise, a host with none of the usual NICs is judged only if the rest is the same.
    compute = [nic for nic in usual.derive(NicChoice).of_role("compute") if nic.rdma]
    has_any = any(nic.id in layout.nic_by_id for nic in compute)
    rest_is_same = layout.cpu == usual.cpu and layout.gpus == usual.gpus
    if not has_any and not rest_is_same:
        return
    for nic in compute:
        own = layout.nic_by_id.get(nic.id)
        if own is None:
            rule, state = "nic-down", "missing"
        elif own.active is False:
            rule, state = "nic-down", "down"
        elif own.rate_gbit_s and nic.rate_gbit_s and own.rate_gbit_s < nic.rate_gbit_s:
            rule, state = "nic-slow", "slower"
        else:
            continue
        evidence = f"this compute NIC is {state}, unlike {nic.id} of {hosts} other hosts"
        effect = "the host's network bandwidth is lower"
        yield Finding("error", rule, nic.id, evidence=evidence, effect=effect, advice=_ADVICE)
