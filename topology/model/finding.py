"""What a health rule reports."""

from typing import Literal, NamedTuple, get_args

Severity = Literal["error", "warning", "note"]
SEVERITIES: tuple[str, ...] = get_args(Severity)


class Finding(NamedTuple):
    """What was seen, what it does to a job, and what to try. `rule` is a stable name to filter by."""

    severity: Severity
    rule: str
    device: str | None
    evidence: str
    effect: str
    advice: str
    host: str | None = None

    @property
    def message(self) -> str:
        where = "/".join(filter(None, (self.host, self.device)))
        return f"{where}{': ' * bool(where)}{self.evidence}; {self.effect}. Try: {self.advice}"


def loss(has: float, should_have: float, what: str) -> str:
    return f"{what} is {1 - has / should_have:.0%} lower"
