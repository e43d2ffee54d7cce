"""Faults that a job's own NCCL log shows, by itself or against the topology of its hosts."""

import os
import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from typing import NamedTuple

from topology.evidence.job_logs import log_dialects
from topology.health.logs import failures, gaps, inside_host, network, nic_choice, odd_hosts
from topology.health.logs.subject import Subject, subjects_of
from topology.model.document import Topology
from topology.model.errors import TopologyError, warn
from topology.model.files import FilePath
from topology.model.finding import SEVERITIES, Finding, Gap
from topology.model.names import natural_order
from topology.sources.dialects import FailureSign
from topology.sources.nccl_log.host_log import HostLog
from topology.sources.nccl_log.reading import LogReader

__all__ = ["LogReport", "check_log", "judge_logs"]

HOST_RULES: tuple[Callable[[Subject], Iterable[Finding]], ...] = (
    network.sockets,
    network.no_gpudirect,
    inside_host.no_peer_to_peer,
    inside_host.no_nvls,
    nic_choice.unused_nics,
    nic_choice.far_nics,
)


class LogReport(NamedTuple):
    """What a job's log shows and what it cannot.

    Attributes:
        hosts: Its hosts, named as the topology names them where it has them.
        findings: What the rules found.
        gaps: What they could not judge.
        doubt: Where the gaps are so large that no findings would mislead, a sentence that says so.
    """

    hosts: list[str]
    findings: list[Finding]
    gaps: list[Gap]
    doubt: str | None


def check_log(path: FilePath, t: Topology | None = None) -> list[Finding]:
    """Find out from a job's log why its collectives are slow, or why it stopped.

    The log is what NCCL 2.18 to 2.30 or RCCL prints under NCCL_DEBUG=INFO, among any other output and behind any
    launcher's prefixes. It may be of any length. One that has no channel line, or whose hosts are not in `t`, gets a
    warning; the command `check --log` lists all that could not be checked.

    Args:
        path: The log, or "-" for standard input.
        t: The job's hosts. With them, the choice of NICs and the use of NVLS are judged too, and an effect is a
            figure. A single host that has no name stands for each host of the log.

    Returns:
        The findings, the gravest first and then by host.

    Raises:
        TopologyError: The file cannot be read, or holds no message of NCCL's.

    Example:
        >>> import topology
        >>> [(finding.rule, finding.host) for finding in topology.check_log("examples/nccl.log")]
        [('nccl-no-gdr', 'node1')]
    """
    if not isinstance(path, str | os.PathLike):
        raise TopologyError(f"{path!r} is not the path of a log")
    if t is not None and not isinstance(t, Topology):
        raise TopologyError(f"{t!r} is not a Topology; `load` or `read` gives one")
    report = judge_logs([path], t)
    if report.doubt:
        warn(report.doubt)
    return report.findings


def judge_logs(paths: Sequence[FilePath], t: Topology | None = None) -> LogReport:
    """Apply every rule to the files of one job, such as one for each rank."""
    signs = failures.all_signs()
    subjects = subjects_of(_read(paths, signs), t)
    findings: list[Finding] = []
    not_checked: list[Gap] = []
    for subject in subjects:
        found = list(failures.failures(subject.log, signs))
        for rule in HOST_RULES:
            found.extend(rule(subject))
        findings += [finding._replace(host=subject.name) for finding in found]
        not_checked += [gap._replace(host=subject.name) for gap in gaps.of_host(subject)]
    findings.extend(odd_hosts.odd_hosts(subjects))
    findings.sort(key=lambda found: (SEVERITIES.index(found.severity), natural_order(found.host or "")))
    names = [subject.name for subject in subjects]
    return LogReport(names, findings, [*gaps.of_job(subjects), *not_checked], gaps.doubt(subjects))


def _read(paths: Sequence[FilePath], signs: Sequence[FailureSign]) -> list[HostLog]:
    reader = LogReader(log_dialects(), signs)
    for path in paths:
        origin = "standard input" if path == "-" else path
        try:
            with nullcontext(sys.stdin.buffer) if path == "-" else open(path, "rb") as file:
                is_a_log = reader.read(file)
        except OSError as error:
            raise TopologyError(f"cannot read {origin}: {error.strerror}") from None
        if not is_a_log:
            raise TopologyError(
                f"{origin}: not an NCCL log, since no line has NCCL INFO or NCCL WARN; "
                "run the job with NCCL_DEBUG=INFO, and unpack a log that is compressed"
            )
    return reader.hosts()
