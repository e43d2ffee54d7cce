"""`nvidia-smi --query-gpu=... --format=csv`, as it is printed or as a spreadsheet saved it again."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from topology.model.errors import warn
from topology.model.host import lost_gpu
from topology.sources import values
from topology.sources.facts import Facts, GpuFacts
from topology.sources.text import Line, Text
from topology.vendors.nvidia.query_readings import ERROR_CELL, READINGS, gpu_from_readings

_SEPARATORS = ",;\t|"  # nvidia-smi's own, and those that a spreadsheet may have put in its place
_MAX_LINE_CHARS = 100_000  # below the csv module's limit for a cell
_MAX_PROMPT_CHARS = 200

_KNOWN_COLUMNS = {names.csv for names in READINGS.values() if names.csv} | {"index", "driver_version"}
_IDENTIFYING_COLUMNS = {"index", "uuid", "pci.bus_id"}
# The starts of the names of readings that change by the second, which people log with `--loop`.
_MOMENTARY_COLUMNS = ("memory.used", "memory.free", "utilization.", "temperature.", "power.draw", "clocks.current.")
# How a cell of these columns begins.
_CELL_STARTS = {
    "index": "[0-9]",
    "memory.total": "[0-9]",
    "driver_version": "[0-9]",
    "pcie.link.gen.max": "[0-9]",
    "name": r"(?=.*[A-Za-z]).*[0-9]|NVIDIA|Tesla|Quadro|GeForce|TITAN|GRID|Graphics",
    "uuid": r"GPU-|\W|[xX]{3}|(?i:redacted|removed|hidden|masked)",
    "pci.bus_id": "[0-9A-Fa-f]+:",
}

# "memory.total [MiB]"
_HEADING = re.compile(r"[a-z][\w.]*(?: \[[^\]]*\])?", re.IGNORECASE)
# A header is of use only if it has one of these.
_TELLING_COLUMN = re.compile(r"\b(?:name|uuid|pci\.bus_id|memory\.total)\b", re.IGNORECASE)
# "[N/A]" or "[Unknown Error]", in place of a reading
_UNAVAILABLE = re.compile(r"\[[^]]*\]")
_LOST = re.compile(r"\[(GPU is lost|GPU requires reset)\]")
# "me@box:~$ "
_PROMPT = re.compile(r"\w@[\w.-]+[: ].*[$#]")
# "0, NVIDIA L4, 23034 MiB"
_ROW_WITH_MODEL = re.compile(r"\s*(?:[0-9]+, )?(?:NVIDIA|Tesla|Quadro|GeForce) [^,:]+, ")
# The comma in "81,559". Memory is a whole number of MiB, so a mark before three digits is no decimal point.
_THOUSANDS_MARK = re.compile(r"(?<=[0-9])[,.' ](?=[0-9]{3}(?![0-9]))")


class _Header(NamedTuple):
    """A table's first line. `columns` are named as in READINGS, without units."""

    line: Line
    columns: list[str]
    separator: str


class _Row(NamedTuple):
    """One GPU's line, with its cells by column."""

    line: Line
    cells: dict[str, str]


def read_csv(text: Text) -> Iterator[Facts]:
    """The facts of each table in a text."""
    for position, line in enumerate(text.lines):
        header = _header(line)
        if header:
            yield _table(text, header, text.lines[position + 1 :])


def is_headerless_csv(text: Text) -> bool:
    """Whether a text that no reader took looks like the output of `--format=csv,noheader`."""
    return any(_ROW_WITH_MODEL.match(line.text) for line in text.lines)


def _split(line: Line, separator: str) -> list[str]:
    reader = csv.reader([line.text[:_MAX_LINE_CHARS].strip(" ")], delimiter=separator, skipinitialspace=True)
    return [" ".join(cell.split()) for cell in next(reader, [])]


def _header(line: Line) -> _Header | None:
    """The header that this line is, if it is one."""
    if not _TELLING_COLUMN.search(line.text):
        return None
    # Any table may have a column "name", but few others have a dot in a heading.
    known_columns_needed = 1 if "." in line.text else 2
    for separator in _SEPARATORS:
        headings = _split(line, separator)
        if len(headings) < 2 or not all(_HEADING.fullmatch(heading) for heading in headings if heading):
            continue
        columns = [heading.partition(" [")[0].lower().removeprefix("gpu_") for heading in headings]
        lists_processes = "pid" in columns  # as `--query-compute-apps` does
        if not lists_processes and len(_KNOWN_COLUMNS.intersection(columns)) >= known_columns_needed:
            return _Header(line, columns, separator)
    return None


def _table(text: Text, header: _Header, following: list[Line]) -> Facts:
    """The GPUs in the rows below a header, and a problem for each row of a GPU that did not answer."""
    facts = Facts("nvidia-smi --query-gpu", text.at(header.line))
    for position, row in enumerate(_rows(text, header, following)):
        gpu = _gpu(row, position)
        failure = _failure(row.cells)
        if failure:
            name = None if gpu.index is None else f"gpu{gpu.index}"
            facts.problems.append(lost_gpu(name, gpu.pci, failure))
            continue
        earlier = next((other for other in facts.gpus if _is_same_gpu(gpu, other)), None)
        if earlier:
            if earlier.model != gpu.model:
                raise text.error(row.line, "a second, different GPU of this number: is this evidence of two hosts?")
            continue  # `--loop` prints the same GPUs again
        facts.gpus.append(gpu)
        facts.software["driver"] = values.text(row.cells.get("driver_version"))

    if not facts.gpus and not facts.problems:
        raise text.error(header.line, "an nvidia-smi CSV header without rows")
    if len(facts.gpus) > 1:
        _check_rows_are_not_samples(text, header)
    return facts


def _rows(text: Text, header: _Header, following: list[Line]) -> Iterator[_Row]:
    """The rows up to the next header. Other lines are passed over, but a row that is cut off is an error."""
    columns = header.columns
    last_known_column = max(position for position, name in enumerate(columns) if name in _KNOWN_COLUMNS)
    sizes_have_unit = False  # `nounits` leaves it out of every row
    past_other_output = False
    next_index = 0
    for line in following:
        if _header(line):
            return
        cells = _split(line, header.separator)
        past_other_output = past_other_output or _starts_other_output(line, cells)
        # The message about a lost GPU stands in place of its row, and `failures` reads it.
        if not any(cells) or "Unable to determine" in line.text:
            continue
        row = _Row(line, dict(zip(columns, cells)))
        if len(cells) == 1 and not text.ends_with(line):
            continue
        if not _fits_columns(row.cells):
            if len(cells) == len(columns) and not past_other_output and _fits_columns(row.cells, _at_least_half):
                raise text.error(line, "a cell of this row does not fit its column")
            continue

        too_few = len(cells) <= last_known_column
        too_many = any(cells[len(columns) :])  # a spreadsheet adds empty ones
        if past_other_output and (too_few or too_many or not _continues_table(text, row, next_index)):
            continue
        next_index = (values.index(row.cells.get("index")) or 0) + 1
        if too_few or too_many:
            raise text.error(line, f"{len(cells)} cells, where the header has {len(columns)}")
        memory = row.cells.get("memory.total", "")
        if memory[:1].isdigit():
            if memory.endswith("B"):
                sizes_have_unit = True
            elif sizes_have_unit:
                raise text.error(line, "the row is cut off inside its memory size")
        yield row


def _starts_other_output(line: Line, cells: list[str]) -> bool:
    """Whether a line is a prompt, or the header of another table."""
    is_header = len(cells) > 1 and all(_HEADING.fullmatch(cell) and cell[:2].islower() for cell in cells)
    return is_header or bool(_PROMPT.search(line.text[:_MAX_PROMPT_CHARS]))


def _continues_table(text: Text, row: _Row, next_index: int) -> bool:
    """Whether a row that fits the table, but comes after the start of other output, shows that it is the table's."""
    if "index" in row.cells:
        return (values.index(row.cells["index"]) or 0) <= next_index
    if _IDENTIFYING_COLUMNS.intersection(row.cells):
        return True
    warn(f"{text.at(row.line)}: this row follows other output, and so is not taken for one more GPU")
    return False


def _at_least_half(verdicts: Iterable[object]) -> bool:
    found = [bool(verdict) for verdict in verdicts]
    return 2 * sum(found) >= len(found)


def _fits_columns(cells: dict[str, str], enough: Callable[[Iterable[object]], bool] = all) -> bool:
    """Whether `enough` cells could be of their columns, as those of a sentence with commas could not."""
    checkable = {column: cell for column, cell in cells.items() if column in _CELL_STARTS and values.text(cell)}
    if len(checkable) > 1:
        checkable.pop("uuid", None)  # which people mask in any way
    if checkable:
        return enough(re.match(_CELL_STARTS[column], cell) for column, cell in checkable.items())
    if _failure(cells):
        return True
    return len(cells) > 1 and all(_UNAVAILABLE.fullmatch(cell) or cell == ERROR_CELL for cell in cells.values())


def _failure(cells: dict[str, str]) -> str | None:
    """Why a row's GPU did not answer, if it did not. A reading or two may fail on a sound GPU, but not its name."""
    for cell in cells.values():
        if lost := _LOST.fullmatch(cell):
            return lost[1]
    if cells.get("name") == "[Unknown Error]":
        return "Unknown Error"
    return None


def _gpu(row: _Row, position: int) -> GpuFacts:
    """A row's GPU. A spreadsheet may have written the numbers in its locale's way."""
    printed = {reading: row.cells.get(names.csv, "") if names.csv else "" for reading, names in READINGS.items()}
    printed["memory"] = _THOUSANDS_MARK.sub("", printed["memory"])
    printed["capability"] = printed["capability"].replace(",", ".")
    return gpu_from_readings(values.index(row.cells.get("index", position)), printed)


def _is_same_gpu(gpu: GpuFacts, other: GpuFacts) -> bool:
    if gpu.uuid != other.uuid or gpu.pci != other.pci:
        return False
    return gpu.pci is not None or gpu.index == other.index


def _check_rows_are_not_samples(text: Text, header: _Header) -> None:
    """Without a column that tells GPUs apart, several rows may be one GPU at several times."""
    if _IDENTIFYING_COLUMNS.intersection(header.columns):
        return
    doubt = text.error(header.line, "is the second row a GPU or a second sample? Query index, uuid or pci.bus_id too")
    if "timestamp" in header.columns:
        raise doubt
    if any(column.startswith(_MOMENTARY_COLUMNS) for column in header.columns):
        warn(str(doubt))
