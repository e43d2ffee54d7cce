"""`check`: find faults. It exits with 1 on an error, so that it can gate a job."""

import argparse
import io
import json
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from rich.console import Console

from topology.cli import arguments, inputs, numbers
from topology.export import drain_list, prometheus
from topology.health import OUTDATED_RULE, check, rule_names
from topology.health.gaps import not_checked
from topology.model.document import Topology
from topology.model.errors import TopologyError, warn
from topology.model.finding import SEVERITIES, Finding
from topology.render import terminal
from topology.render.findings import Report, print_report

if TYPE_CHECKING:
    from topology.health.logs import LogReport

_DEFAULT_TIMEOUT_S = 50  # Slurm kills a health check at 60
_PROBES_SHARE = 0.8  # the rest is for starting, for giving up on a driver, and for the rules


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    arguments.add_file(parser)
    add = parser.add_argument
    add("--expect", metavar="FILE", help="hold every host to this sound or synthetic one")
    add(
        "--log",
        action="append",
        default=[],
        metavar="LOG",
        help="also judge what a job printed under NCCL_DEBUG=INFO, or without a FILE only that; - is standard input; "
        "may be repeated for the files of one job",
    )
    add(
        "--ignore",
        action="append",
        default=[],
        choices=rule_names(),
        metavar="RULE",
        help="leave out one of %(choices)s; may be repeated",
    )
    add(
        "--timeout",
        type=numbers.seconds,
        default=_DEFAULT_TIMEOUT_S,
        metavar="S",
        help="without a FILE: end by then, and report a driver that has not answered (default: %(default)s)",
    )
    add("--format", choices=("text", "json", "prometheus", "drain"), help="drain lists the hosts with an error")
    add("--out", default="-", metavar="F", help="the file to replace, all at once (default: standard output)")
    arguments.add_json(parser)


def run(args: argparse.Namespace) -> int:
    """Print the findings, and return 1 if any of them is an error."""
    _refuse_contradictions(args)
    expect = inputs.open_files([args.expect]) if args.expect is not None else None
    t = None
    if args.files:
        t = inputs.subject(args)
    elif not args.log:
        t = _this_machine(args)
    log = _judge_logs(args.log, t) if args.log else None
    found = [*_outdated(args.files), *(check(t, expect) if t else ()), *(log.findings if log else ())]
    findings = [finding for finding in found if finding.rule not in args.ignore]
    findings.sort(key=lambda finding: SEVERITIES.index(finding.severity))

    form = "json" if args.json else args.format or "text"
    if form != "text" and log and log.doubt:
        warn(log.doubt)
    if form == "json":
        records = [finding._asdict() | {"message": finding.message} for finding in findings]
        inputs.emit([json.dumps(records, indent=1), "\n"], args.out)
    elif form == "prometheus":
        inputs.emit(prometheus.lines(t, findings, log.hosts if log else ()), args.out)
    elif form == "drain":
        _warn_of_errors_without_a_host(findings)
        inputs.emit(drain_list.lines(findings), args.out)
    else:
        _report(Report(t, log, findings, not_checked(t, expect) if t else []), args.out)
    has_error = any(finding.severity == "error" for finding in findings)
    return 1 if has_error else 0


def _refuse_contradictions(args: argparse.Namespace) -> None:
    if args.json and args.format not in (None, "json"):
        raise TopologyError(f"--json and --format {args.format} ask for different things")
    if args.log and not args.files and (args.expect is not None or args.assume):
        raise TopologyError("--expect and --assume are about a FILE, and --log without one judges the log alone")
    if "-" in args.log and [*args.files, *args.log, args.expect].count("-") > 1:
        raise TopologyError("standard input can be read only once")


def _judge_logs(paths: list[str], t: Topology | None) -> "LogReport":
    from topology.health.logs import judge_logs

    return judge_logs(paths, t)


def _this_machine(args: argparse.Namespace) -> Topology:
    from topology.host.detection import discover

    inputs.assumptions(args)  # a bad one is refused before any waiting
    return inputs.with_assumptions(discover(timeout_s=_PROBES_SHARE * args.timeout), args)


def _report(report: Report, out: str) -> None:
    if out == "-":
        print_report(terminal.console(), report)
    else:
        text = io.StringIO()
        print_report(Console(file=text, markup=False, emoji=False, highlight=False, color_system=None), report)
        inputs.emit([text.getvalue()], out)


def _warn_of_errors_without_a_host(findings: Iterable[Finding]) -> None:
    """They make the command fail, and the list has no line for them."""
    for finding in findings:
        if finding.severity == "error" and not finding.host:
            warn(finding.message)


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
