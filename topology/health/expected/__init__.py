"""Holding every host to a sound or a synthetic one, which finds the faults that all hosts share.

Only what the expectation states is compared, and by counts and rates: never by names or addresses.
"""

from collections.abc import Iterator, Sequence

from topology.health.expected import hardware, readings
from topology.health.expected.expectation import Expectation
from topology.health.majority import has_less_ram, ram_low
from topology.model.document import Topology
from topology.model.finding import Finding

__all__ = ["Expectation", "shortfalls"]


def shortfalls(t: Topology, expectation: Expectation, found: Sequence[Finding]) -> list[Finding]:
    """What each host lacks of its expected one. What `found`, the other rules' findings, has already is left out."""
    reported = set()
    for finding in found:
        if finding.severity == "error" and finding.host:
            reported.add((finding.host, finding.device, finding.rule))
            if finding.device not in t.host(finding.host).layout.kinds:  # an absent device, which we only count
                reported.add((finding.host, None, finding.rule))
    findings = [*_of_hosts(t, expectation), *readings.slower_than_expected(t, expectation)]
    return [finding for finding in findings if (finding.host, finding.device, finding.rule) not in reported]


def _of_hosts(t: Topology, expectation: Expectation) -> Iterator[Finding]:
    by_layout: dict[str, list[Finding]] = {}
    for host in t.hosts:
        expected = expectation.for_layout(host.layout)
        if host.layout.id not in by_layout:
            by_layout[host.layout.id] = list(hardware.differences(host.layout, expected.layout))
        yield from (finding._replace(host=host.name) for finding in by_layout[host.layout.id])
        if expected.memory_bytes and has_less_ram(host, expected.memory_bytes):
            yield ram_low(host, expected.memory_bytes, "the expected host has")
