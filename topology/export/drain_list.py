"""The hosts to take out of service, for a script that reads `while read host reason`."""

import textwrap
from collections.abc import Iterable, Iterator

from topology.model.finding import Finding
from topology.model.names import printable

_REASON_CHARS = 120


def lines(findings: Iterable[Finding]) -> Iterator[str]:
    """One line for each host with an error: its name, a space, and its first error in brief."""
    errors_by_host: dict[str, list[Finding]] = {}
    for finding in findings:
        if finding.severity == "error" and finding.host:
            errors_by_host.setdefault(finding.host, []).append(finding)
    for host, (first, *others) in errors_by_host.items():
        name = printable(host).replace(" ", r"\x20")  # or its first word could be taken for another host's name
        subject = f"{first.rule} {first.device}" if first.device else first.rule
        reason = textwrap.shorten(printable(f"{subject}: {first.evidence}"), _REASON_CHARS, placeholder=" ...")
        yield f"{name} {reason} (and {len(others)} more)\n" if others else f"{name} {reason}\n"
