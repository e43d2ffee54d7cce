"""The GPU-by-GPU tables of rocm-smi and amd-smi: link type, weight, bandwidth and access."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

from topology.sources import values
from topology.sources.facts import GpuFacts, Pair
from topology.sources.text import Line, Text, without_repeats
from topology.vendors.amd import fields

Table = list[list[str]]


class _Row(NamedTuple):
    line: Line
    words: list[str]


class _Bandwidth(NamedTuple):
    """A cell of the bandwidth table, such as "50000-200000", in MB/s."""

    one_link: int | None
    all_links: int | None


def read_table(text: Text, lines: list[Line], label: str) -> tuple[list[str], Table]:
    """The column labels and the cells of the square table that follows a title. `label` is a label's pattern."""
    rows = [_Row(line, line.text.split()) for line in without_repeats(lines[1:]) if line.text.strip()]
    rows = [row for row in rows if re.fullmatch(label, row.words[0])]  # and not other programs' messages
    if not rows or not all(re.fullmatch(label, word) for word in rows[0].words):
        raise text.error(lines[0], "the table has no header line, or is cut off")
    labels = rows[0].words
    body = rows[1:]
    if len(body) < len(labels):
        raise text.error(rows[-1].line, f"the table is cut off before {labels[len(body)]}")
    table = []
    for name, row in zip(labels, body):
        row_label, cells = row.words[0], row.words[1:]
        if row_label != name or len(cells) != len(labels):
            raise text.error(row.line, f"expected {name} and {len(labels)} cells: the table is cut off or fused")
        table.append(cells)
    return labels, table


def pairs(gpus: Sequence[GpuFacts], tables: Mapping[str, Table]) -> Iterator[Pair]:
    """How each two GPUs are connected, from any of the tables "type", "weight", "bandwidth" and "access"."""
    positions = list(combinations(range(len(gpus)), 2))
    has_rates = False
    if "bandwidth" in tables:
        has_rates = any(_bandwidth(tables["bandwidth"][a][b]).all_links for a, b in positions)
    shows_links = "type" in tables or has_rates
    for gpu in gpus:
        gpu.peers_known = True if shows_links else None

    for a, b in positions:
        cells = {name: table[a][b] for name, table in tables.items()}
        connection = _connection(gpus[a], gpus[b], cells, has_rates)
        if connection:
            yield connection
        if cells.get("access") in ("DISABLED", "False"):
            yield Pair(gpus[a], gpus[b], "NO_PEER")


def _connection(a: GpuFacts, b: GpuFacts, cells: Mapping[str, str], has_rates: bool) -> Pair | None:
    """What a pair's cell in each table says. `has_rates` is whether any pair has a bandwidth."""
    bandwidth = _bandwidth(cells.get("bandwidth", ""))
    if cells.get("type") == "PCIE":
        return Pair(a, b, "PCIE")
    if has_rates and not bandwidth.all_links:  # "0-0" beside real figures: not linked directly
        return Pair(a, b, "ROUTED")
    if bandwidth.all_links or cells.get("type") == "XGMI":
        return fields.xgmi_pair(a, b, values.index(cells.get("weight")), bandwidth.one_link, bandwidth.all_links)
    return None


def _bandwidth(cell: str) -> _Bandwidth:
    one_link, _, all_links = cell.partition("-")
    return _Bandwidth(values.count(one_link), values.count(all_links))
