"""What a health rule reports."""

from typing import Literal, NamedTuple, get_args

Severity = Literal["error", "warning", "note"]
SEVERITIES: tuple[str, ...] = get_args(Severity)


class Finding(NamedTuple):
    """One thing that `check` found wrong: what was seen, what it does to a job, and what to try.

    Attributes:
        severity: "error", "warning" or "note".
        rule: The name of the rule that found it. Names are stable, so that scripts can filter by them.
        device: The id of the device, or None if it is not about one device.
        evidence: What was seen.
        effect: What that does to a job.
        advice: What to try.
        host: The name of the host, or None if it is not about one host.

    Example:
        >>> import topology
        >>> finding = topology.check(topology.read("examples/matrix.txt"))[0]
        >>> finding.rule, finding.device, finding.evidence
        ('no-near-nic', 'gpu2', 'its nearest compute NIC is SYS away')
    """

    severity: Severity
    rule: str
    device: str | None
    evidence: str
    effect: str
    advice: str
    host: str | None = None

    @property
    def message(self) -> str:
        """The whole finding on one line, after the host and the device that it is about.

        Example:
            >>> import topology
            >>> topology.check(topology.read("examples/matrix.txt"))[0].message
            'host/gpu2: its nearest compute NIC is SYS away; its traffic ... Try: look for a missing NIC ...'
        """
        text = f"{self.evidence}; {self.effect}. Try: {self.advice}"
        where = "/".join(name for name in (self.host, self.device) if name)
        return f"{where}: {text}" if where else text


class Gap(NamedTuple):
    """Something that the evidence about a host could not show, and so was not checked; and how to supply it."""

    what: str
    remedy: str
    host: str | None = None


def loss(has: float, should_have: float, what: str) -> str:
    """A shortfall in words, for a finding's effect: "its bandwidth is 50% lower"."""
    return f"{what} is {1 - has / should_have:.0%} lower"
