"""Logs of nccl-tests and rccl-tests, in their old and new layouts."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from topology.model.errors import TopologyError
from topology.model.files import FilePath, read_file
from topology.sources.text import Line, Text, texts

_MAX_LOG_BYTES = 64 << 20
_MOST_INFERRED_RANKS = 1024
_NUMBER = r"[0-9]{1,12}(?:\.[0-9]+)?(?:e\+[0-9]{1,2})?"
_WRONG = r"N/A|[0-9.e+-]+\*?"
_ROW = re.compile(
    r"\s*(?P<size>[0-9]{1,15})\s+(?P<count>[0-9]+)\s+(?P<type>[a-z]\w*)"
    r"(?:\s+(?P<reduction>[a-z]+))?(?:\s+(?P<root>-?[0-9]+))?"  # where the layout has them
    rf"\s+(?P<time>{_NUMBER})\s+{_NUMBER}\s+(?P<busbw>{_NUMBER})\s+(?P<wrong>{_WRONG})"  # out of place
    rf"\s+{_NUMBER}\s+{_NUMBER}\s+{_NUMBER}\s+(?P<wrong_in_place>{_WRONG})"
)
# A count of wrong values, or an error that is starred. Old layouts print the largest error, which may be above 0.
_SOME_WRONG = re.compile(r"[1-9][0-9]*|[1-9][0-9.]*e\+0*[1-9][0-9]?|.*\*")
_DEVICE = re.compile(
    r"\s*Rank\s+(?P<rank>[0-9]+)\s.*?\bon\s+(?P<host>\S+)\s+device\s+(?P<device>[0-9]+)\s+\[\S+\]\s+(?P<model>.+)"
)
_HEADER = re.compile(r"\s*(nThread|nccl-tests version|Collective test starting|size\s+count)")
_FAILED = re.compile(r"Out of bounds values\s*:\s*[0-9]+\s+FAILED")
_BROKE = re.compile(r"Test [A-Z]{3,4} failure")  # of NCCL, or of the GPU's runtime, such as CUDA or HIP
_TYPE_BYTES = {"double": 8, "int64": 8, "uint64": 8, "float": 4, "int32": 4, "uint32": 4, "half": 2, "bfloat16": 2}
# Recognised by name even if the caller has no use for them, since their rows pass for those of other programs.
_ROOTED_PROGRAMS = ("reduce", "scatter", "gather")
# The one program whose rows give its number of ranks by the bus bandwidth alone.
_PROGRAM_WITH_RANKS_IN_BUSBW = "all_reduce"


class Sweep(NamedTuple):
    """One run of one program over a range of sizes.

    Attributes:
        origin: The log's file.
        op: The caller's name for the operation, or the program's own if the caller has none.
        ranks: How many ranks it ran on, if the log shows that.
        devices: The device numbers that the header lists, by host.
        models: The GPU models that the header lists.
        rows: Rising sizes in bytes, each with its out-of-place time in microseconds.
    """

    origin: str
    op: str
    ranks: int | None
    devices: dict[str, list[int]]
    models: set[str]
    rows: list[tuple[int, float]]

    @property
    def listed_ranks(self) -> int:
        """How many ranks the header lists, which is fewer than `ranks` if it was cut short."""
        return sum(len(devices) for devices in self.devices.values())


class _Row(NamedTuple):
    size: int
    elements: int
    dtype: str
    reduces: bool
    rooted: bool
    time_us: float
    bus_gbyte_s: float
    in_place_checked: bool

    @property
    def pieces(self) -> int:
        """How many pieces the buffer is in: the ranks, for an operation whose count is one rank's piece."""
        return round(self.size / max(1, self.elements * _TYPE_BYTES.get(self.dtype, 1)))


def read_log(path: FilePath) -> list[Text]:
    """A benchmark's log as plain text, or one for each process whose lines a launcher labelled."""
    return texts(read_file(path, _MAX_LOG_BYTES), str(path))


def sweeps_in(log: list[Text], op_by_program: Mapping[str, str], op: str | None = None) -> list[Sweep]:
    """The runs in a log.

    Args:
        log: What `read_log` returns.
        op_by_program: The caller's name for the operation of each program, such as "all_to_all" for "alltoall".
        op: The operation, for a log whose rows fit several.
    """
    return [_sweep(run, op_by_program, op) for text in log for run in _runs(text)]


def read_sweeps(path: FilePath, op_by_program: Mapping[str, str], op: str | None = None) -> list[Sweep]:
    """The runs in a file, which must have some."""
    sweeps = sweeps_in(read_log(path), op_by_program, op)
    if not sweeps:
        raise TopologyError(f"{path}: holds no result rows of nccl-tests or rccl-tests")
    return sweeps


def _runs(text: Text) -> Iterator[Text]:
    """A header after result rows starts another run."""
    lines: list[Line] = []
    has_rows = False
    for line in text.lines:
        if has_rows and _HEADER.match(line.text):
            yield Text(text.origin, lines)
            lines = []
            has_rows = False
        lines.append(line)
        if _ROW.match(line.text):
            has_rows = True
    if has_rows:
        yield Text(text.origin, lines)


def _rows(text: Text) -> Iterator[_Row]:
    for line in text.lines:
        found = _ROW.match(line.text)
        if _FAILED.search(line.text) or (found and _has_wrong_values(found)):
            raise text.error(line, "the run failed its validation, so its times cannot be trusted")
        if _BROKE.search(line.text):
            raise text.error(line, "the run ended in an error, so its times cannot be trusted")
        if found and int(found["size"]) > 0 and float(found["time"]) > 0:
            yield _Row(
                size=int(found["size"]),
                elements=int(found["count"]),
                dtype=found["type"],
                reduces=found["reduction"] not in (None, "none"),
                rooted=found["root"] not in (None, "-1"),
                time_us=float(found["time"]),
                bus_gbyte_s=float(found["busbw"]),
                # With validation off both columns say N/A, which tells nothing about the operation.
                in_place_checked=found["wrong_in_place"] != "N/A" or found["wrong"] == "N/A",
            )


def _has_wrong_values(row: re.Match[str]) -> bool:
    return any(_SOME_WRONG.fullmatch(row[column]) for column in ("wrong", "wrong_in_place"))


def _sweep(text: Text, op_by_program: Mapping[str, str], given_op: str | None) -> Sweep:
    rows = sorted(_rows(text))
    if not rows:
        raise TopologyError(f"{text.origin}: has no rows of a size above 0")

    listed = {}
    for line in text.lines:
        if found := _DEVICE.match(line.text):
            listed[int(found["rank"])] = found
    devices: dict[str, list[int]] = {}
    models = set()
    for _, found in sorted(listed.items()):
        devices.setdefault(found["host"], []).append(int(found["device"]))
        models.add(" ".join(found["model"].split()))

    op = _operation(text, rows[-1], op_by_program, given_op)
    header_ranks = max(listed) + 1 if listed else None
    # The header may be cut short, so the rows have the last word where they are precise enough.
    ranks: int | None
    if rows[-1].pieces > 1:
        ranks = rows[-1].pieces
    elif op == op_by_program.get(_PROGRAM_WITH_RANKS_IN_BUSBW):
        ranks = _ranks_from_busbw(rows, header_ranks)
    else:
        ranks = header_ranks
    return Sweep(text.origin, op, ranks, devices, models, [(row.size, row.time_us) for row in rows])


def _operation(text: Text, largest: _Row, op_by_program: Mapping[str, str], given_op: str | None) -> str:
    """What the log says; failing that, what the caller says; failing that, what the rows give away."""
    program = _named_program(text, [*op_by_program, *_ROOTED_PROGRAMS])
    if program is None:
        if given_op:
            return given_op
        program = _inferred_program(text, largest)
    op = op_by_program.get(program, program)
    if given_op and op != given_op:
        raise TopologyError(f"{text.origin}: is a log of {op}, not of {given_op}")
    return op


def _named_program(text: Text, programs: Iterable[str]) -> str | None:
    choices = "|".join(re.escape(program) for program in programs)
    found = re.search(rf"\b({choices})_perf", text.whole)
    return found[1] if found else None


def _inferred_program(text: Text, row: _Row) -> str:
    """Old logs never name their program, but their columns and counts nearly always give it away."""
    has_reduction_column = "redop" in text.whole
    if row.pieces > 1 and not row.rooted:
        # All-to-all has no in-place form to check, and old layouts give only it an empty reduction column.
        empty_reduction_column = has_reduction_column and not row.reduces and "root" not in text.whole
        if not row.in_place_checked or empty_reduction_column:
            return "alltoall"
        if row.reduces:
            return "reduce_scatter"
        validated = "#wrong" in text.whole and "validation: 0" not in text.whole
        if validated or not has_reduction_column:
            return "all_gather"
    elif row.rooted and row.pieces == 1:
        return "reduce" if row.reduces else "broadcast"
    elif not row.rooted:
        return "all_reduce" if row.in_place_checked else "sendrecv"
    raise TopologyError(f"{text.origin}: does not say which operation it is of; name it with --op")


def _ranks_from_busbw(rows: list[_Row], header_ranks: int | None) -> int | None:
    """An all-reduce on n ranks has a bus bandwidth of 2(n-1)/n of its algorithm bandwidth."""
    row = max(rows, key=lambda row: row.bus_gbyte_s)
    algorithm_gbyte_s = row.size / row.time_us / 1000
    bus_factor = row.bus_gbyte_s / algorithm_gbyte_s
    # The bus bandwidth is printed to a hundredth, and the time to a tenth or, if it is long, to a whole number.
    time_rounding_us = 0.05 if row.time_us < 1e4 else 0.5
    slack = 0.005 / algorithm_gbyte_s + 2 * time_rounding_us / row.time_us
    fitting = [n for n in range(2, _MOST_INFERRED_RANKS + 1) if abs(2 * (n - 1) / n - bus_factor) <= slack]
    if not fitting or header_ranks in fitting or _MOST_INFERRED_RANKS in fitting:
        return header_ranks
    return fitting[0] if len(fitting) == 1 else None
