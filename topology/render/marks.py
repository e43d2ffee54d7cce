"""Which of a host's parts the findings are about."""

from collections.abc import Iterable

from topology.model.finding import Finding
from topology.model.layout import Layout


def parts_named(finding: Finding, layout: Layout) -> list[str]:
    """The ids that a finding's `device` stands for. It may name several NICs, a partition, or a GPU that is gone."""
    if finding.device is None:
        return []
    if finding.device in layout.kinds:
        return [finding.device]
    names = (name.partition("/")[0] for name in finding.device.split("+"))
    return [name for name in names if name in layout.kinds]


def marks_of(findings: Iterable[Finding], layout: Layout) -> dict[str, str]:
    """The gravest severity of each part, from one host's findings in the order that `check` gives them."""
    marks: dict[str, str] = {}
    for finding in findings:
        for part in parts_named(finding, layout):
            marks.setdefault(part, finding.severity)
    return marks
