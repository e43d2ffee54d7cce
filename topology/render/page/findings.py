"""The findings as the page lists them: each once, with all the hosts that have it."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import islice
from typing import Any

from topology.health import check
from topology.health.gaps import not_checked
from topology.model.document import Topology, with_hosts
from topology.model.finding import SEVERITIES, Finding
from topology.model.host import Host
from topology.render.marks import marks_of, parts_named
from topology.render.plain import counted

MOST_FINDINGS = 2000
"""Those that differ only in their host count as one."""

_RULES_OF_SLOW_NICS = ("nic-slow", "pcie-degraded", "measured-nic")


class PageFindings:
    """What `check` finds in a whole cluster, as far as it is about some of its hosts or about none in particular.

    Only the list has a limit. The counts, and the marks on hosts and devices, are of all findings.
    """

    def __init__(self, t: Topology, hosts: Sequence[Host]) -> None:
        self._t = t
        self._hosts = hosts
        self._numbers = {host.name: number for number, host in enumerate(hosts)}
        of_cluster = check(t)
        self._findings = [found for found in of_cluster if found.host is None or found.host in self._numbers]
        self._elsewhere = len(of_cluster) - len(self._findings)

        self._by_host: dict[str, list[Finding]] = defaultdict(list)
        self._hosts_with: dict[Finding, list[int]] = {}
        for finding in self._findings:
            hosts_with_it = self._hosts_with.setdefault(finding._replace(host=None), [])
            if finding.host is not None:
                self._by_host[finding.host].append(finding)
                hosts_with_it.append(self._numbers[finding.host])
        self._positions = {finding: number for number, finding in enumerate(islice(self._hosts_with, MOST_FINDINGS))}

    def severity(self, host: Host) -> str | None:
        """That of a host's gravest finding."""
        findings = self._by_host.get(host.name)
        return findings[0].severity if findings else None

    def of_host(self, host: Host) -> dict[str, Any]:
        """A host's findings as positions in the list, the number that the list lacks, and its marked devices."""
        findings = self._by_host.get(host.name)
        if not findings:
            return {}
        positions = [self._positions.get(finding._replace(host=None)) for finding in findings]
        slow = []
        for finding in findings:
            if finding.rule in _RULES_OF_SLOW_NICS:
                slow += parts_named(finding, host.layout)
        return {
            "severity": self.severity(host),
            "findings": [position for position in positions if position is not None],
            "unlisted": positions.count(None),
            "marks": list(marks_of(findings, host.layout).items()),
            "slow": slow,
        }

    def of_page(self) -> dict[str, Any]:
        """The totals, the list, how many findings it leaves out, and what could not be checked."""
        counts = Counter[str](finding.severity for finding in self._findings)
        listed = []
        unlisted = len(self._findings)
        for finding in self._positions:
            hosts = self._hosts_with[finding]
            parts = parts_named(finding, self._hosts[hosts[0]].layout) if hosts else []
            listed.append({**finding._asdict(), "hosts": hosts, "part": parts[0] if parts else finding.device})
            unlisted -= len(hosts) or self._findings.count(finding)
        return {
            "totals": ", ".join(counted(counts[severity], severity) for severity in SEVERITIES if counts[severity]),
            "findings": listed,
            "unlisted": unlisted,
            "elsewhere": self._elsewhere,
            "gaps": self._gaps(),
        }

    def _gaps(self) -> list[str]:
        hosts_with_gap = Counter((gap.what, gap.remedy) for gap in not_checked(with_hosts(self._t, self._hosts)))
        lines = []
        for (what, remedy), hosts in hosts_with_gap.items():
            where = f" of {counted(hosts, 'host')}" if hosts < len(self._hosts) else ""
            lines.append(f"{what}{where}: {remedy}")
        return lines
