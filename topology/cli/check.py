"""`check`: find faults. It exits with 1 on an error, so that it can gate a job."""

import argparse
from collections import Counter
from collections.abc import Iterator

from rich.console import Console

from topology.cli import inputs
from topology.health import OUTDATED_RULE, check, rule_names
from topology.model.document import Topology
from topology.model.finding import SEVERITIES, Finding
from topology.model.hostlists import compress
from topology.render import terminal
from topology.render.plain import counted, listed

_COLOURS = {"error": "bold red", "warning": "bold yellow", "note": "bold"}


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    inputs.add_file(parser)
    parser.add_argument(
        "--ignore",
        action="append",
        default=[],
        choices=rule_names(),
        metavar="RULE",
        help="leave out one of %(choices)s; may be repeated",
    )
    inputs.add_json(parser)


def run(args: argparse.Namespace) -> int:
    """Print the findings, and return 1 if any of them is an error."""
    t = inputs.subject(args)
    found = [*_outdated(args.files), *check(t)]
    findings = [finding for finding in found if finding.rule not in args.ignore]
    if args.json:
        inputs.emit_json([finding._asdict() | {"message": finding.message} for finding in findings])
    else:
        out = terminal.console()
        for finding, hosts in _hosts_by_finding(findings).items():
            _print_finding(out, finding, hosts)
        out.print(_closing_line(t, findings))
    has_error = any(finding.severity == "error" for finding in findings)
    return 1 if has_error else 0


def _outdated(paths: list[str]) -> Iterator[Finding]:
    """An error for each file that a later run failed to replace. It must not pass for the cluster's present state."""
    for path in paths:
        if partial := inputs.newer_partial(path):
            yield Finding(
                severity="error",
                rule=OUTDATED_RULE,
                host=None,
                device=None,
                evidence=f"{partial} is newer than {path}: a later run did not complete",
                effect=f"{path} may list hosts and GPUs that no longer answer",
                advice=f"run `check` on {partial} to see what is missing, or remove it",
            )


def _hosts_by_finding(findings: list[Finding]) -> dict[Finding, list[str]]:
    """Group the findings that differ only in their host, so that each is printed once."""
    hosts_by_finding: dict[Finding, list[str]] = {}
    for finding in findings:
        hosts = hosts_by_finding.setdefault(finding._replace(host=None), [])
        if finding.host:
            hosts.append(finding.host)
    return hosts_by_finding


def _print_finding(out: Console, finding: Finding, hosts: list[str]) -> None:
    severity = terminal.text(f"{finding.severity}: ", _COLOURS[finding.severity])
    where = listed(compress(hosts), finding.device, separator="/")
    title = listed(where, f"[{finding.rule}]", separator=" ")
    out.print(severity + terminal.text(title))
    terminal.print_pairs(out, [("Seen", finding.evidence), ("Effect", finding.effect), ("Try", finding.advice)])
    out.print()


def _closing_line(t: Topology, findings: list[Finding]) -> str:
    """What was checked and found, as in "2 hosts with 16 GPUs checked: 1 error, 3 warnings"."""
    gpus = sum(len(host.layout.gpus) for host in t.hosts)
    counts = Counter[str](finding.severity for finding in findings)
    totals = [counted(counts[severity], severity) for severity in SEVERITIES if counts[severity]]
    outcome = ", ".join(totals) or "no findings"
    return f"{counted(len(t.hosts), 'host')} with {counted(gpus, 'GPU')} checked: {outcome}"
