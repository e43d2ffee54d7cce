"""The GPU-by-GPU tables of rocm-smi and amd-smi: link type, weight, bandwidth and access."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations

from topology.sources import values
from topology.sources.facts import GpuFacts, Pair
from topology.sources.text import Line, Text
from topology.vendors.amd import fields

Table = list[list[str]]


def read_table(text: Text, lines: Sequence[Line], label: str) -> tuple[list[str], Table]:
    """The column labels and the cells of the square table that follows a title."""
    rows = [(line, line.text.split()) for line in lines[1:] if line.text]
    if not rows or not all(re.fullmatch(label, word) for word in rows[0][1]):
        raise text.error(lines[0], "the table has no header line, or is cut off")
    labels = rows[0][1]
    if len(rows) <= len(labels):
        raise text.error(rows[-1][0], f"the table is cut off before {labels[len(rows) - 1]}")
    for name, (line, words) in zip(labels, rows[1:]):
        if words[0] != name or len(words) != len(labels) + 1:
            raise text.error(line, f"expected {name} and {len(labels)} cells: the table is cut off or fused")
    return labels, [words[1:] for _, words in rows[1 : len(labels) + 1]]


def pairs(gpus: Sequence[GpuFacts], tables: Mapping[str, Table]) -> Iterator[Pair]:
    """From any of the tables "type", "weight", "bandwidth" and "access"."""
    every = list(combinations(range(len(gpus)), 2))
    rated = any(_span(tables["bandwidth"][a][b])[1] for a, b in every) if "bandwidth" in tables else False
    for gpu in gpus:
        gpu.peers_known = "type" in tables or rated or None
    for a, b in every:
        cell = {name: table[a][b] for name, table in tables.items()}
        one, total = _span(cell.get("bandwidth", ""))
        if cell.get("type") == "PCIE":
            yield Pair(gpus[a], gpus[b], "PCIE")
        elif total or cell.get("type") == "XGMI":
            pair = fields.xgmi_pair(gpus[a], gpus[b], values.index(cell.get("weight")), one, total)
            yield pair._replace(kind="ROUTED") if rated and not total else pair
        elif rated:  # "0-0" beside real figures: not linked directly
            yield Pair(gpus[a], gpus[b], "ROUTED")
        if cell.get("access") in ("DISABLED", "False"):
            yield Pair(gpus[a], gpus[b], "NO_PEER")


def _span(cell: str) -> tuple[int | None, int | None]:
    """ "50000-200000" is one link and all the links, in MB/s."""
    one, _, total = cell.partition("-")
    return values.count(one), values.count(total)
