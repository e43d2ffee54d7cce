"""What `check` found, for people."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from rich.console import Console

from topology.model.document import Topology
from topology.model.finding import SEVERITIES, Finding, Gap
from topology.model.hostlists import compress
from topology.render import terminal
from topology.render.plain import counted, listed

if TYPE_CHECKING:
    from topology.health.logs import LogReport

_COLOURS = {"error": "bold red", "warning": "bold yellow", "note": "bold"}
_OfHost = TypeVar("_OfHost", Finding, Gap)


class Report(NamedTuple):
    """What was checked, and the outcome.

    Attributes:
        t: The hosts that were checked, if any were.
        log: What a job's log showed, if one was given.
        findings: All that is to be printed, the log's included.
        gaps: What could not be checked of the hosts. The log has its own.
    """

    t: Topology | None
    log: "LogReport | None"
    findings: Sequence[Finding]
    gaps: Sequence[Gap]


def print_report(out: Console, report: Report) -> None:
    """Print the findings, their totals, and what could not be checked."""
    for finding, hosts in _with_hosts(report.findings).items():
        severity = terminal.text(f"{finding.severity}: ", _COLOURS[finding.severity])
        where = listed(compress(hosts), finding.device, separator="/")
        out.print(severity + terminal.text(listed(where, f"[{finding.rule}]", separator=" ")))
        terminal.print_pairs(out, [("Seen", finding.evidence), ("Effect", finding.effect), ("Try", finding.advice)])
        out.print()
    out.print(_totals(report))

    rows = _gap_rows(report.log.gaps, len(report.log.hosts)) if report.log else []
    rows += _gap_rows(report.gaps, len(report.t.hosts)) if report.t else []
    if rows:
        terminal.print_pairs(out, rows, indent=0)


def _gap_rows(gaps: Sequence[Gap], host_count: int) -> list[tuple[str, str]]:
    """A row for each gap, which names its hosts unless it is a gap of all."""
    rows = []
    for gap, hosts in _with_hosts(gaps).items():
        where = f" of {compress(hosts)}" if 0 < len(hosts) < host_count else ""
        rows.append(("Not checked", f"{gap.what}{where}: {gap.remedy}"))
    return rows


def _with_hosts(items: Iterable[_OfHost]) -> dict[_OfHost, list[str]]:
    """Group the items that differ only in their host, so that each is printed once."""
    hosts_by_item: dict[_OfHost, list[str]] = {}
    for item in items:
        hosts = hosts_by_item.setdefault(item._replace(host=None), [])
        if item.host:
            hosts.append(item.host)
    return hosts_by_item


def _totals(report: Report) -> str:
    """What was checked and found, as in "2 hosts with 16 GPUs checked: 1 error, 3 warnings"."""
    t, log = report.t, report.log
    subjects = []
    if t:
        gpus = sum(len(host.layout.gpus) for host in t.hosts)
        subjects.append(f"{counted(len(t.hosts), 'host')} with {counted(gpus, 'GPU')}")
    if log:
        subjects.append(f"{'the' if t else 'The'} log of {counted(len(log.hosts), 'host')}")
    counts = Counter[str](finding.severity for finding in report.findings)
    totals = [counted(counts[severity], severity) for severity in SEVERITIES if counts[severity]]
    nothing = "too little evidence to tell" if log and log.doubt else "no findings"
    return f"{' and '.join(subjects)} checked: {', '.join(totals) or nothing}"
