"""The words of a matrix of distances: its labels and cells in one dialect, and which dialect a matrix is in."""

import re
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from topology.sources.dialects import MatrixDialect
from topology.sources.facts import PCIE_DISTANCES
from topology.sources.text import Line

LEGEND_ENTRY = re.compile(r"\s*(\S+)\s+= ")
"""As in "  PIX  = Connection traversing at most a single PCIe bridge"."""
AFFINITY_HEADING = re.compile(r"CPU[\s_]*Affinity|(?:NUMA|Node)\s*Affinity|GPU\s*NUMA\s*ID")
_COUNT = "#"


class Cell(NamedTuple):
    """What a cell says: the kind of a `Pair`, or None if the tool does not know; and the count of links, if any."""

    kind: str | None
    links: int | None = None


class Words:
    """One dialect's patterns."""

    def __init__(self, dialect: MatrixDialect) -> None:
        self.dialect = dialect
        self.tool = dialect.source.split()[0]
        self._distances = dict(zip(PCIE_DISTANCES, PCIE_DISTANCES)) | dict(dialect.distances)
        self.label = re.compile(dialect.label)

    @cached_property
    def cell(self) -> re.Pattern[str]:
        """Any cell, after any spaces."""
        return re.compile(rf"\s*({_any_of([self.dialect.diagonal, *self.dialect.links, *self._distances])})")

    @cached_property
    def header(self) -> re.Pattern[str]:
        """The start of a header: "GPU0  GPU1", or "GPU0GPU1". In some pastes the affinities' headings come first."""
        label = self.dialect.label
        return re.compile(rf"\s*(?:(?:{AFFINITY_HEADING.pattern})\s+)*(?:{label})(?:\s|{label}|NIC|mlx|$)")

    @cached_property
    def gpu_row(self) -> re.Pattern[str]:
        """The start of a GPU's row, up to its first cell off the diagonal: "GPU0   X   NV18"."""
        known = [word for word, distance in self._distances.items() if distance]
        cells = _any_of([*self.dialect.links, *known])
        return re.compile(rf"\s*(?:{self.dialect.label})\s+(?:{self.dialect.diagonal}\s+)?(?:{cells})")

    @cached_property
    def diagonal(self) -> re.Pattern[str]:
        """The diagonal's cell, anywhere in a line."""
        return re.compile(rf"\s{self.dialect.diagonal}(\s|$)")

    def meaning(self, cell: str) -> Cell:
        """What a cell off the diagonal says."""
        if cell in self._distances:
            return Cell(self._distances[cell])
        if cell in self.dialect.links:
            return Cell(self.dialect.links[cell])
        stem = cell.rstrip("0123456789")
        return Cell(self.dialect.links[stem + _COUNT], int(cell.removeprefix(stem)))

    def is_in(self, lines: Sequence[Line]) -> bool:
        """Whether a row or the legend of a matrix has a word that is this dialect's own."""
        own = [*self.dialect.links, *(word for word, distance in self.dialect.distances.items() if distance)]
        in_a_row = re.compile(rf"\s(?:{_any_of(own)})(?:\s|$)")
        for line in lines:
            entry = LEGEND_ENTRY.match(line.text)
            if entry and entry[1] in own:
                return True
            if own and self.label.match(line.text.lstrip()) and in_a_row.search(line.text):
                return True
        return False


def _any_of(cells: Sequence[str]) -> str:
    """A pattern for these cells. The longest come first, so that XL is not taken for X."""
    patterns = []
    for cell in sorted(cells, key=len, reverse=True):
        patterns.append(re.escape(cell.removesuffix(_COUNT)) + ("[0-9]{1,2}" if cell.endswith(_COUNT) else ""))
    return "|".join(patterns)


def dialect_of(lines: Sequence[Line], whole: str, candidates: Sequence[Words]) -> Words | None:
    """Which of the dialects that share its labels a matrix is in, or None if nothing tells.

    Its own cells and legend decide. Failing those, the rest of the text may name one tool.
    """
    if len(candidates) == 1:
        return candidates[0]
    for words in candidates:
        if words.is_in(lines):
            return words
    named = [words for words in candidates if words.dialect.marks and re.search(words.dialect.marks, whole)]
    return named[0] if len(named) == 1 else None
