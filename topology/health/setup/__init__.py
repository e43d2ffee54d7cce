"""Faults in how hosts are set up: sound hardware that a job cannot use, or only slowly."""

from collections.abc import Callable, Iterable, Iterator

from topology.health.setup import allowances, nic_settings, peer_traffic, rails, settings
from topology.health.setup.case import Case, cases_of
from topology.model.document import Topology
from topology.model.finding import Finding
from topology.model.setup import ProcessSetup

RULE_NAMES = (
    "iommu",
    "acs",
    "no-gpu-direct",
    "no-net-plugin",
    "no-imex",
    "memlock-low",
    "shm-small",
    "roce-mtu",
    "roce-gid",
    "nccl-setting",
)
_OF_HOST: tuple[Callable[[Case], Iterable[Finding]], ...] = (
    peer_traffic.translating_iommu,
    peer_traffic.redirecting_bridges,
    peer_traffic.no_gpu_direct,
)
_OF_PROCESS: tuple[Callable[[Case, ProcessSetup], Iterable[Finding]], ...] = (
    allowances.no_verbs,
    allowances.no_net_plugin,
    allowances.no_domain_channel,
    allowances.low_memlock,
    allowances.small_shm,
    settings.rdma_off,
    settings.gpu_direct_off,
    settings.gpu_links_off,
    settings.shared_memory_off,
    settings.switch_reductions_off,
    settings.tuning_overridden,
    nic_settings.nics_left_out,
    nic_settings.no_socket_interface,
    nic_settings.empty_gid,
)


def setup_faults(t: Topology) -> Iterator[Finding]:
    """Judge each host's set-up, once for all the hosts that are alike, and then compare the hosts along their rails."""
    for case, hosts in t.derive(cases_of):
        findings = list(dict.fromkeys(_judge(case)))
        for host in hosts:
            yield from (finding._replace(host=host.name) for finding in findings)
    yield from rails.other_mtus(t)
    yield from rails.other_gids(t)


def _judge(case: Case) -> Iterator[Finding]:
    for host_rule in _OF_HOST:
        yield from host_rule(case)
    for process in case.setup.processes:
        for process_rule in _OF_PROCESS:
            findings = process_rule(case, process)
            yield from map(_as_remark, findings) if process.collector else findings


def _as_remark(finding: Finding) -> Finding:
    """A login's limits, libraries and variables are often not a job's."""
    evidence = f"{finding.evidence} (as the collector ran; a job may differ)"
    return finding._replace(severity="note", evidence=evidence)
