"""Hosts whose hardware differs from that of most of their kind."""

from collections import Counter
from collections.abc import Iterator, Sequence
from statistics import median_low
from typing import NamedTuple

from topology.health import vendor_rules
from topology.health.cohorts import cohorts
from topology.health.diff import layout_changes
from topology.health.pcie import slower_than_usual
from topology.host.device_matching import names_as_in, renamed
from topology.model.document import Topology
from topology.model.finding import Finding
from topology.model.host import Host
from topology.model.layout import Layout
from topology.model.names import name_some
from topology.routing.nics import NicChoice

_ADVICE = "run `gputopo diff` against a healthy host's document"
# Where no layout has a majority, each is compared with the commonest few: the more layouts, the fewer of those.
_MOST_COMPARISONS = 20_000
_FEWEST_JUDGES = 5
_RAM_TOLERANCE = 0.02  # kernels reserve up to about 1% more or less; one module of 32 is 3%


class _Judge(NamedTuple):
    """A layout that others are compared with, and how many hosts have it."""

    layout: Layout
    hosts: int


def other_hardware(t: Topology, found: Sequence[Finding]) -> list[Finding]:
    """Report what a host lacks and more than half of its kind have, whatever else is wrong with those.

    `found` are the other rules' findings. What those already explain is not reported again.
    """
    explained_hosts = {finding.host for finding in found if finding.rule != "other-version"}
    broken_devices = {(finding.host, finding.device) for finding in found if finding.severity == "error"}
    findings = []
    for hosts in cohorts(t):
        judges, voters = _judges(t, hosts)
        by_layout: dict[str, list[Finding]] = {}
        for host in hosts:
            if host.layout.id not in by_layout:
                by_layout[host.layout.id] = _against_most(host.layout, judges, voters)
            for finding in by_layout[host.layout.id]:
                if finding.device and (host.name, finding.device) in broken_devices:
                    continue
                if finding.device or host.name not in explained_hosts:
                    findings.append(finding._replace(host=host.name))
    return findings


def less_ram(t: Topology) -> Iterator[Finding]:
    """Report hosts with less RAM than more than half of their kind."""
    for cohort in cohorts(t):
        hosts = [host for host in cohort if bool(host.layout.gpus) == bool(cohort[0].layout.gpus)]  # no login hosts
        sizes = [host.memory_bytes for host in hosts if host.memory_bytes]
        if not sizes:
            continue
        usual_bytes = median_low(sizes)
        short = [host for host in hosts if has_less_ram(host, usual_bytes)]
        for host in short:
            yield ram_low(host, usual_bytes, f"{len(sizes) - len(short)} other hosts have at least")


def has_less_ram(host: Host, wanted_bytes: int) -> bool:
    """Whether a host has less RAM than this, by more than a kernel's reserve explains."""
    return host.memory_bytes is not None and host.memory_bytes < wanted_bytes * (1 - _RAM_TOLERANCE)


def ram_low(host: Host, wanted_bytes: int, who_has: str) -> Finding:
    """That a host has less RAM than `who_has`, as in "the expected host has"."""
    own_gib, wanted_gib = round((host.memory_bytes or 0) / 2**30), round(wanted_bytes / 2**30)
    return Finding(
        severity="error",
        rule="ram-low",
        host=host.name,
        device=None,
        evidence=f"it has {own_gib} GiB of RAM where {who_has} {wanted_gib}",
        effect="a job that fits the others can run out of memory here",
        advice="look for a missing or disabled module in `dmidecode -t memory` and the BMC's log",
    )


def _judges(t: Topology, hosts: list[Host]) -> tuple[list[_Judge], int]:
    """The layouts to compare with, the commonest first, and the number of hosts that a majority is counted among."""
    counts = Counter(host.layout.id for host in hosts).most_common()
    judges = [_Judge(t.layouts[layout_id], count) for layout_id, count in counts]
    if judges[0].hosts > len(hosts) / 2:
        return judges[:1], len(hosts)
    judges = judges[: max(_FEWEST_JUDGES, _MOST_COMPARISONS // len(judges))]
    return judges, sum(judge.hosts for judge in judges)


def _against_most(own: Layout, judges: list[_Judge], voters: int) -> list[Finding]:
    """What most hosts have and this one lacks is broken. Any other difference from a common layout is a warning."""
    witnesses: dict[tuple[str, str | None], list[_Judge]] = {}
    for judge in judges:
        if judge.layout.id != own.id:
            for subject in dict.fromkeys(map(_subject, _losses(own, judge.layout, judge.hosts))):
                witnesses.setdefault(subject, []).append(judge)

    findings = []
    for subject, agreeing in witnesses.items():
        hosts = sum(judge.hosts for judge in agreeing)
        if hosts > voters / 2:
            findings += [loss for loss in _losses(own, agreeing[0].layout, hosts) if _subject(loss) == subject]
    usual = judges[0]
    if findings or usual.hosts <= voters / 2 or usual.layout.id == own.id:
        return findings

    changes = [str(change) for change in layout_changes(usual.layout, own)]
    if not changes:
        return []
    finding = Finding(
        severity="warning",
        rule="other-layout",
        device=None,
        evidence=f"it differs from {usual.hosts} other hosts: {name_some(changes, most=3)}",
        effect="collectives run at the slowest host's pace",
        advice=_ADVICE,
    )
    return [finding]


def _subject(loss: Finding) -> tuple[str, str | None]:
    """What a loss is about. Hosts of different boards agree that a GPU is lost, but not on what it is called."""
    return loss.rule, None if loss.rule == "gpu-lost" else loss.device


def _losses(own: Layout, usual: Layout, hosts: int) -> list[Finding]:
    """What one layout lacks of another, which so many hosts have."""
    usual_names = names_as_in(own, usual)
    layout = renamed(own, usual_names)
    losses = [*_gpus_lost(layout, usual, hosts), *_nics_lost(layout, usual, hosts)]
    if layout.cpu == usual.cpu:
        losses.extend(slower_than_usual(layout, usual, hosts))
        losses.extend(vendor_rules.against_majority(layout, usual, hosts))
    return [found._replace(device=_own_name(found.device, usual_names, usual)) for found in losses]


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
        if own and own.dead_members:
            continue  # which says more than its rate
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
