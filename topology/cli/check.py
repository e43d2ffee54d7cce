"""`check`: find faults. It exits with 1 on an error, so that it can gate a job."""

import argparse

from topology.cli import inputs
from topology.health import check, rule_names
from topology.model.finding import SEVERITIES, Finding
from topology.model.hostlists import compress
from topology.render import terminal
from topology.render.plain import counted, listed

_COLOURS = {"error": "bold red", "warning": "bold yellow", "note": "bold"}


def configure(parser: argparse.ArgumentParser) -> None:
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
    t = inputs.subject(args)
    findings = [finding for finding in check(t) if finding.rule not in args.ignore]
    if args.json:
        inputs.emit_json([finding._asdict() | {"message": finding.message} for finding in findings])
    else:
        gpus = sum(len(host.layout.gpus) for host in t.hosts)
        _print(findings, f"{counted(len(t.hosts), 'host')} with {counted(gpus, 'GPU')}")
    return int(any(finding.severity == "error" for finding in findings))


def _print(findings: list[Finding], subject: str) -> None:
    """The same finding on many hosts is printed once."""
    out = terminal.console()
    alike: dict[Finding, list[str]] = {}
    for finding in findings:
        alike.setdefault(finding._replace(host=None), []).extend([finding.host] if finding.host else [])
    for finding, names in alike.items():
        title = terminal.text(f"{finding.severity}: ", _COLOURS[finding.severity])
        where = listed(compress(names), finding.device, separator="/")
        out.print(title + terminal.text(listed(where, f"[{finding.rule}]", separator=" ")))
        terminal.print_pairs(out, (("Seen", finding.evidence), ("Effect", finding.effect), ("Try", finding.advice)))
        out.print()
    counts = ((sum(finding.severity == severity for finding in findings), severity) for severity in SEVERITIES)
    out.print(f"{subject} checked: {listed(*(n and counted(n, s) for n, s in counts)) or 'no findings'}")
