"""Reading one host among many. Whatever is wrong with its evidence is its own problem, and stops no other."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from topology.evidence.pieces import Piece
from topology.evidence.saved import Evidence
from topology.evidence.sorting import Said
from topology.host.build import build_view
from topology.model.devices import Cpu
from topology.model.errors import TopologyError, warn
from topology.model.host import UNNAMED, Host, Problem
from topology.model.layout import Layout
from topology.model.names import printable

_MOST_SKIPS_SHOWN = 10
_MAX_QUOTED_CHARS = 160


@dataclass
class Reading:
    """A host's evidence, and why some of its pieces could not be read."""

    evidence: Evidence = field(default_factory=Evidence)
    errors: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, piece: Piece) -> "Reading":
        """Read one piece."""
        reading = cls()
        try:
            piece.add_to(reading.evidence)
        except TopologyError as error:
            return cls(errors=[str(error)])
        if not reading.evidence.facts and (last_line := _last_line(piece.content)):
            reading.evidence.skipped = [f"{cause} (it ends in {last_line!r})" for cause in reading.evidence.skipped]
        return reading

    @classmethod
    def of_output(cls, said: Said) -> "Reading":
        """Read what a host printed through a parallel shell, and weigh what the shell said of it."""
        reading = cls.of(said.piece())
        failure = said.output.failure
        if not reading.evidence.facts and not reading.errors:
            causes = [failure or "it printed no evidence", _last_line(said.output.content)]
            return cls(errors=[": ".join(filter(None, causes))])
        if said.output.was_cut_short and not reading.evidence.is_known_whole:
            errors = reading.errors or ["its output may be cut off"]
            reading.errors = [f"{error} ({failure})" for error in errors]
        elif failure and not reading.errors and not reading.evidence.problems:
            reading.evidence.skipped.append(f"a part of the command on {said.host}, which failed: {failure}")
        return reading

    @classmethod
    def pooled(cls, readings: Sequence["Reading"]) -> "Reading":
        """All of these, as of one host."""
        whole = cls()
        for reading in readings:
            whole.evidence.include(reading.evidence)
            whole.errors += reading.errors
        return whole


def _last_line(content: bytes | bytearray) -> str:
    """It most often has the cause, as in "ssh: connect to host n3 port 22: No route to host"."""
    line = content.strip().rpartition(b"\n")[2][:_MAX_QUOTED_CHARS].decode(errors="replace").strip()
    return line if line.isprintable() else ""


class HostMaker:
    """Makes hosts of readings. Alike hosts share a layout at once, and warnings are kept to a few."""

    def __init__(self) -> None:
        self._layouts: dict[str, Layout] = {}
        self._skipped: list[str] = []

    def make(self, reading: Reading) -> Host:
        """The host. Evidence that contradicts itself raises a TopologyError."""
        evidence = reading.evidence
        problems = [_host_problem(error) for error in reading.errors]
        if evidence.describes_hardware:
            host = build_view(evidence.facts, evidence.environment, None).host
            self._skipped += evidence.skipped
        else:
            problems = [*dict.fromkeys(evidence.problems), *problems] or [_host_problem(evidence.why_empty())]
            host = _bare_host()
        layout = self._layouts.setdefault(host.layout.id, host.layout)
        return host.replace(layout=layout, problems=(*host.problems, *problems))

    def make_or_fail(self, reading: Reading) -> Host:
        """The host, or one without hardware whose problem says why."""
        try:
            return self.make(reading)
        except TopologyError as error:
            return _bare_host().replace(problems=(_host_problem(str(error)),))

    def skip(self, cause: str) -> None:
        """Note an input that gave nothing."""
        self._skipped.append(cause)

    def warn_of_skipped(self) -> None:
        """Say what was passed over, without a line for each of thousands of hosts."""
        for cause in self._skipped[:_MOST_SKIPS_SHOWN]:
            warn(f"skipped {cause}")
        if len(self._skipped) > _MOST_SKIPS_SHOWN:
            warn(f"skipped {len(self._skipped) - _MOST_SKIPS_SHOWN:,} more such parts of the evidence")


def _host_problem(message: str) -> Problem:
    return Problem(kind="host", message=printable(message))


def _bare_host() -> Host:
    return Host(name=UNNAMED, layout=Layout(cpu=Cpu()))
