"""Logs of nccl-tests and rccl-tests, in their old and new layouts."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from topology.model.errors import TopologyError
from topology.model.files import FilePath, read_file
from topology.sources.text import Line, Text, texts

_MAX_LOG_BYTES = 64 << 20
_NUMBER = r"([0-9]{1,12}(?:\.[0-9]+)?(?:e\+[0-9]{1,2})?)"
_RESULT = rf"\s+{_NUMBER}\s+{_NUMBER}\s+{_NUMBER}\s+(N/A|[0-9.e+-]+\*?)"
# Size, count and type; a reduction and a root, where the layout has them; then out-of-place and in-place results.
_ROW = re.compile(rf"\s*([0-9]{{1,15}})\s+([0-9]+)\s+([a-z]\w*)(?:\s+([a-z]+))?(?:\s+(-?[0-9]+))?{_RESULT}{_RESULT}")
_DEVICE = re.compile(r"\s*Rank\s+([0-9]+)\s.*?\bon\s+(\S+)\s+device\s+([0-9]+)\s+\[\S+\]\s+(.+)")
_NAMED = re.compile(r"\b(all_reduce|all_gather|reduce_scatter|alltoall|broadcast|sendrecv|reduce|scatter|gather)_perf")
_FAILED = re.compile(r"Out of bounds values\s*:\s*[0-9]+\s+FAILED")
_BROKE = re.compile(r"Test (?:NCCL|CUDA|HIP) failure")
_TYPE_BYTES = {"double": 8, "int64": 8, "uint64": 8, "float": 4, "int32": 4, "uint32": 4, "half": 2, "bfloat16": 2}


class Sweep(NamedTuple):
    """`rows` are sizes with their out-of-place times. `devices` are those that the header lists, by host."""

    origin: str
    op: str
    ranks: int | None
    devices: dict[str, list[int]]
    models: set[str]
    rows: list[tuple[int, float]]


class _Row(NamedTuple):
    size: int
    elements: int
    dtype: str
    reduces: bool
    rooted: bool
    time_us: float
    bus_gbyte_s: float
    in_place_checked: bool


def read_sweeps(path: FilePath, op: str | None = None) -> list[Sweep]:
    """`op` is for a log whose rows fit several operations."""
    runs = (run for text in texts(read_file(path, _MAX_LOG_BYTES), str(path)) for run in _runs(text))
    sweeps = [_sweep(run, op) for run in runs]
    if not sweeps:
        raise TopologyError(f"{path}: holds no result rows of nccl-tests or rccl-tests")
    return sweeps


def _runs(text: Text) -> Iterator[Text]:
    """A header after result rows starts another run."""
    lines: list[Line] = []
    has_rows = False
    for line in text.lines:
        if has_rows and re.match(r"\s*(nThread|nccl-tests version|Collective test starting|size\s+count)", line.text):
            yield Text(text.origin, lines)
            lines, has_rows = [], False
        lines.append(line)
        has_rows = has_rows or bool(_ROW.match(line.text))
    if has_rows:
        yield Text(text.origin, lines)


def _rows(text: Text) -> Iterator[_Row]:
    for line in text.lines:
        found = _ROW.match(line.text)
        wrong = found and any(
            re.fullmatch(r"[1-9][0-9]*|[1-9][0-9.]*e\+0*[1-9][0-9]?|.*\*", found[column]) for column in (9, 13)
        )
        if wrong or _FAILED.search(line.text):
            raise text.error(line, "the run failed its validation, so its times cannot be trusted")
        if _BROKE.search(line.text):
            raise text.error(line, "the run ended in an error, so its times cannot be trusted")
        if found and int(found[1]) and float(found[6]):
            reduces, rooted = found[4] not in (None, "none"), found[5] not in (None, "-1")
            checked = found[13] != "N/A" or found[9] == "N/A"
            yield _Row(
                int(found[1]), int(found[2]), found[3], reduces, rooted, float(found[6]), float(found[8]), checked
            )


def _sweep(text: Text, given_op: str | None) -> Sweep:
    rows = sorted(_rows(text))
    if not rows:
        raise TopologyError(f"{text.origin}: has no rows of a size above 0")
    listed = {int(found[1]): found for line in text.lines if (found := _DEVICE.match(line.text))}
    devices: dict[str, list[int]] = {}
    for _, found in sorted(listed.items()):
        devices.setdefault(found[2], []).append(int(found[3]))
    named = _NAMED.search(text.whole)
    op = named[1].replace("alltoall", "all_to_all") if named else given_op or _operation(text, rows[-1])
    if given_op and op != given_op:
        raise TopologyError(f"{text.origin}: is a log of {op}, not of {given_op}")
    models = {" ".join(found[4].split()) for found in listed.values()}
    ranks = _ranks(op, rows, max(listed, default=-1) + 1)
    return Sweep(text.origin, op, ranks, devices, models, [(row.size, row.time_us) for row in rows])


def _chunks(row: _Row) -> int:
    """How many pieces the buffer is in: the ranks, for an operation whose count is one rank's piece."""
    return round(row.size / max(1, row.elements * _TYPE_BYTES.get(row.dtype, 1)))


def _operation(text: Text, row: _Row) -> str:
    """Old logs never name it, but its columns, its count and its bus bandwidth nearly always give it away."""
    has_reduction_column = "redop" in text.whole
    if _chunks(row) > 1 and not row.rooted:
        # All-to-all has no in-place form to check, and old layouts give only it an empty reduction column.
        if not row.in_place_checked or (has_reduction_column and not row.reduces and "root" not in text.whole):
            return "all_to_all"
        if row.reduces:
            return "reduce_scatter"
        if ("#wrong" in text.whole and "validation: 0" not in text.whole) or not has_reduction_column:
            return "all_gather"
    elif row.rooted and _chunks(row) == 1:
        return "reduce" if row.reduces else "broadcast"
    elif not row.rooted:
        return "all_reduce" if row.in_place_checked else "sendrecv"
    raise TopologyError(f"{text.origin}: does not say which operation it is of; name it with --op")


def _ranks(op: str, rows: list[_Row], listed: int) -> int | None:
    """The header may be cut short, so the rows have the last word where they are precise enough."""
    row = max(rows, key=lambda row: row.bus_gbyte_s)
    if _chunks(rows[-1]) > 1:
        return _chunks(rows[-1])
    if op != "all_reduce":
        return listed or None
    # The bus bandwidth is 2(n-1)/n of the algorithm's, and is printed to a hundredth.
    rate = row.size / row.time_us / 1000
    slack = 0.005 / rate + 2 * (0.05 if row.time_us < 1e4 else 0.5) / row.time_us
    fitting = [n for n in range(2, 1025) if abs(2 * (n - 1) / n - row.bus_gbyte_s / rate) <= slack]
    if listed in fitting or not fitting or fitting[-1] == 1024:
        return listed or None
    return fitting[0] if len(fitting) == 1 else None
