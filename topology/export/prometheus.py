"""Findings in Prometheus's text format, as node_exporter's textfile collector wants it.

That collector drops a whole file for a timestamp or a repeated series, so there are none. It exports the file's age.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from topology.model.document import Topology
from topology.model.finding import SEVERITIES, Finding
from topology.model.names import printable
from topology.routing.nics import NicChoice

_Sample = tuple[dict[str, str], float]


def lines(t: Topology | None, findings: Sequence[Finding], logged: Sequence[str] = ()) -> Iterator[str]:
    """The whole file. A finding that is about no host has an empty `host`. `logged` are the hosts of a job's log."""
    hosts = t.hosts if t else ()
    names = dict.fromkeys([*(host.name for host in hosts), *logged])
    totals = Counter[tuple[str | None, str]]((finding.host, finding.severity) for finding in findings)
    each = Counter((finding.host or "", finding.device or "", finding.rule, finding.severity) for finding in findings)

    healthy = [({"host": name}, int(not totals[name, "error"])) for name in names]
    yield from _gauge("healthy", "1 if check finds no error in the host, and otherwise 0.", healthy)
    by_severity = []
    for name in names:  # with zeros, so that an alert can tell a sound host from one that is not reported
        by_severity += [({"host": name, "severity": severity}, totals[name, severity]) for severity in SEVERITIES]
    yield from _gauge("findings", "How many findings of this severity the host has.", by_severity)
    by_rule = [(dict(zip(("host", "device", "rule", "severity"), key)), count) for key, count in each.items()]
    yield from _gauge("finding", "How many findings this rule has about the device.", by_rule)

    gpus, nics = [], []
    for host in hosts:
        if host.layout.gpus or not host.problems:  # a host that did not answer has an unknown number, not 0
            working = [nic for nic in host.layout.derive(NicChoice).of_role("compute") if nic.active]
            gpus.append(({"host": host.name}, len(host.layout.gpus)))
            if host.layout.nics and all(nic.active is not None for nic in host.layout.nics if nic.rdma):
                nics.append(({"host": host.name}, len(working)))
    yield from _gauge("gpus", "How many GPUs the host has.", gpus)
    yield from _gauge("compute_nics_up", "How many of the host's compute NICs have a link.", nics)


def _gauge(name: str, meaning: str, samples: Iterable[_Sample]) -> Iterator[str]:
    yield f"# HELP gputopo_{name} {meaning}\n# TYPE gputopo_{name} gauge\n"
    for labels, value in samples:
        pairs = ",".join(f'{label}="{_escaped(text)}"' for label, text in labels.items())
        yield f"gputopo_{name}{{{pairs}}} {value}\n"


def _escaped(text: str) -> str:
    """The format has escapes for a backslash, a quote and a line feed, and none for other control characters."""
    parts = (printable(line).replace("\\", r"\\").replace('"', r"\"") for line in text.split("\n"))
    return r"\n".join(parts)
