"""Hosts that differ from most of their kind."""

from collections import Counter
from collections.abc import Iterator, Sequence

from topology.health import vendor_rules
from topology.health.diff import layout_changes
from topology.health.pcie import slower_than_usual
from topology.host.device_matching import names_as_in, renamed
from topology.model.document import Topology
from topology.model.finding import Finding
from topology.model.host import Host
from topology.model.layout import Layout
from topology.model.names import name_some
from topology.model.vendor_table import known_vendors
from topology.routing.nics import NicChoice

_ADVICE = "run `gputopo diff` against a healthy host's document"
_SMALLEST_PARTITION = 0.1  # of the cluster; fewer hosts of one GPU model are strays, not a kind of their own


def _cohorts(t: Topology) -> list[list[Host]]:
    """A cluster may have several kinds of host on purpose, so each is compared with its own."""
    by_model: dict[object, list[Host]] = {}
    models = {key: frozenset(gpu.product or gpu.model for gpu in layout.gpus) for key, layout in t.layouts.items()}
    for host in t.hosts:
        by_model.setdefault(models[host.layout.id], []).append(host)
    main, *others = sorted(by_model.values(), key=len, reverse=True)
    few = max(2, _SMALLEST_PARTITION * len(t.hosts))
    strays = [host for hosts in others if len(hosts) < few for host in hosts]
    return [main + strays, *(hosts for hosts in others if len(hosts) >= few)]


def other_hardware(t: Topology, found: Sequence[Finding]) -> list[Finding]:
    """`found` are the other rules' findings, which already explain some of the differences."""
    explained = {finding.host for finding in found if finding.rule != "other-version"}
    broken = {(finding.host, finding.device) for finding in found if finding.severity == "error"}
    findings: list[Finding] = []
    for hosts in _cohorts(t):
        key, count = Counter(host.layout.id for host in hosts).most_common(1)[0]
        if 2 * count > len(hosts):
            odd = {host.layout.id: host.layout for host in hosts if host.layout.id != key}
            by_layout = {name: list(_against(layout, t.layouts[key], count)) for name, layout in odd.items()}
            for host in hosts:
                findings += (
                    finding._replace(host=host.name)
                    for finding in by_layout.get(host.layout.id, ())
                    if (host.name, finding.device) not in broken and (finding.device or host.name not in explained)
                )
    return findings


def _against(own: Layout, usual: Layout, hosts: int) -> Iterator[Finding]:
    """What the others have and this host lacks is broken. Any other difference is a warning."""
    names = names_as_in(own, usual)
    layout, own_names = renamed(own, names), {theirs: ours for ours, theirs in names.items()}
    losses = [*_gpus_lost(layout, usual, hosts), *_nics_lost(layout, usual, hosts)]
    if layout.cpu == usual.cpu:
        losses += (*slower_than_usual(layout, usual, hosts), *vendor_rules.against_majority(layout, usual, hosts))
    for found in losses:
        device = own_names.get(found.device or "", found.device)
        if found.device not in own_names and found.device in names:  # a sound device has taken its name
            device = (usual.gpu_by_id.get(found.device) or usual.nic_by_id[found.device]).pci
        yield found._replace(device=device)
    if not losses and (changes := layout_changes(usual, own)):
        evidence = f"it differs from {hosts} other hosts: {name_some([str(change) for change in changes], 3)}"
        yield Finding("warning", "other-layout", None, evidence, "collectives run at the slowest host's pace", _ADVICE)


def _gpus_lost(layout: Layout, usual: Layout, hosts: int) -> Iterator[Finding]:
    """A host with no GPU may be a login node, or known from less evidence, unless the rest is the same."""
    if layout.gpus or (layout.cpu == usual.cpu and usual.nics and layout.nics == usual.nics):
        gone = [gpu for gpu in usual.gpus if gpu.id not in layout.gpu_by_id]
        for gpu in gone[: max(0, len(usual.gpus) - len(layout.gpus))]:
            evidence = f"it has {len(layout.gpus)} GPUs where {hosts} other hosts have {len(usual.gpus)}"
            evidence += f", and none at {gpu.pci}" if gpu.pci else ""
            yield Finding("error", "gpu-lost", gpu.id, evidence, "jobs that need it fail", _ADVICE)


def _nics_lost(layout: Layout, usual: Layout, hosts: int) -> Iterator[Finding]:
    """Likewise for a host with none of the usual NICs."""
    compute = [nic for nic in usual.derive(NicChoice).of_role("compute") if nic.rdma]
    if any(nic.id in layout.nic_by_id for nic in compute) or (layout.cpu, layout.gpus) == (usual.cpu, usual.gpus):
        for nic in compute:
            own = layout.nic_by_id.get(nic.id)
            if own is None or own.active is False or (own.rate_gbit_s or 1e9) < (nic.rate_gbit_s or 0):
                state = "missing" if own is None else "down" if own.active is False else "slower"
                evidence = f"this compute NIC is {state}, unlike {nic.id} of {hosts} other hosts"
                rule = "nic-slow" if state == "slower" else "nic-down"
                yield Finding("error", rule, nic.id, evidence, "the host's network bandwidth is lower", _ADVICE)


def _versions(host: Host) -> Iterator[tuple[str, str | None, str]]:
    """What it is the version of, the device, and the version."""
    labels = {"bios": "BIOS", **dict(vendor.toolkit for vendor in known_vendors() if vendor.toolkit)}
    for name, version in host.software or ():
        if version and name != "distribution":
            yield labels.get(name, name), None, version
    yield from (("VBIOS", gpu, state.vbios) for gpu, state in host.gpu_states.items() if state.vbios)
    yield from (("firmware", nic, state.firmware) for nic, state in host.nic_states.items() if state.firmware)


def other_versions(t: Topology) -> Iterator[Finding]:
    for hosts in _cohorts(t):
        counts: dict[tuple[str, str | None], Counter[str]] = {}
        for (what, device, version), count in Counter(found for host in hosts for found in _versions(host)).items():
            counts.setdefault((what, device), Counter())[version] = count
        mixed = {key: found.most_common(1)[0] for key, found in counts.items() if len(found) > 1}
        usual = {key: common for key, common in mixed.items() if 2 * common[1] > counts[key].total()}
        for host in hosts if usual else ():
            for what, device, version in _versions(host):
                expected, count = usual.get((what, device), (version, 0))
                if version != expected:
                    yield Finding(
                        "warning",
                        "other-version",
                        device,
                        f"its {what} is {version} where {count} other hosts have {expected}",
                        "no bandwidth is lost as such, but mixed versions cause hangs and stragglers",
                        "install the version that the others have",
                        host.name,
                    )
