"""The part of a vendor's record that reads saved evidence."""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from topology.sources.dialects import HwlocDialect, LogDialect, MatrixDialect, NcclDialect, ReportDialect
from topology.sources.facts import Facts
from topology.sources.text import Text

Reader = Callable[[Text], Iterable[Facts]]
"""Finds one tool's outputs in a text, and passes over the rest."""


class Fork(NamedTuple):
    """That a vendor's tools print another's formats. A text that has the `marks` is its own, and any other is not."""

    parent: str
    marks: re.Pattern[str]


class Readers(NamedTuple):
    """A vendor's readers.

    Attributes:
        tools: The readers of its own tools.
        fork: How their outputs are told from those of the tools that they were forked from.
        why_unread: Says why a text from one of those tools gives no facts, if it knows.
        own_lines: For each source that its tools give, a pattern that every line of that output matches. Other lines
            of the same file are then reported as unread.
        matrix: Its words in a matrix of distances.
        unread: Its tools' outputs that are not read: the name of each, and a pattern that gives it away.
        hwloc: Its words in hwloc's XML.
        nccl: Its words in NCCL's topology files.
        report: Its words in frameworks' environment reports.
        nccl_log: Its words in NCCL's log.
    """

    tools: tuple[Reader, ...] = ()
    fork: Fork | None = None
    why_unread: Callable[[Text], str | None] | None = None
    own_lines: Mapping[str, str] = {}
    matrix: MatrixDialect | None = None
    unread: Mapping[str, str] = {}
    hwloc: HwlocDialect | None = None
    nccl: NcclDialect | None = None
    report: ReportDialect | None = None
    nccl_log: LogDialect | None = None
