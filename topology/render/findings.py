"""What `check` found, for people."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import TypeVar

from rich.console import Console

from topology.model.document import Topology
from topology.model.finding import SEVERITIES, Finding, Gap
from topology.model.hostlists import compress
from topology.render import terminal
from topology.render.plain import counted, listed

_COLOURS = {"error": "bold red", "warning": "bold yellow", "note": "bold"}
_OfHost = TypeVar("_OfHost", Finding, Gap)


def print_report(out: Console, t: Topology, findings: Sequence[Finding], gaps: Sequence[Gap]) -> None:
    """Print the findings, their totals, and what could not be checked."""
    for finding, hosts in _with_hosts(findings).items():
        severity = terminal.text(f"{finding.severity}: ", _COLOURS[finding.severity])
        where = listed(compress(hosts), finding.device, separator="/")
        out.print(severity + terminal.text(listed(where, f"[{finding.rule}]", separator=" ")))
        terminal.print_pairs(out, [("Seen", finding.evidence), ("Effect", finding.effect), ("Try", finding.advice)])
        out.print()
    out.print(_totals(t, findings))

    rows = []
    for gap, hosts in _with_hosts(gaps).items():
        where = f" of {compress(hosts)}" if 0 < len(hosts) < len(t.hosts) else ""
        rows.append(("Not checked", f"{gap.what}{where}: {gap.remedy}"))
    if rows:
        terminal.print_pairs(out, rows, indent=0)


def _with_hosts(items: Iterable[_OfHost]) -> dict[_OfHost, list[str]]:
    """Group the items that differ only in their host, so that each is printed once."""
    hosts_by_item: dict[_OfHost, list[str]] = {}
    for item in items:
        hosts = hosts_by_item.setdefault(item._replace(host=None), [])
        if item.host:
            hosts.append(item.host)
    return hosts_by_item


def _totals(t: Topology, findings: Sequence[Finding]) -> str:
    """What was checked and found, as in "2 hosts with 16 GPUs checked: 1 error, 3 warnings"."""
    gpus = sum(len(host.layout.gpus) for host in t.hosts)
    counts = Counter[str](finding.severity for finding in findings)
    totals = [counted(counts[severity], severity) for severity in SEVERITIES if counts[severity]]
    outcome = ", ".join(totals) or "no findings"
    return f"{counted(len(t.hosts), 'host')} with {counted(gpus, 'GPU')} checked: {outcome}"
