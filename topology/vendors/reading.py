"""The part of a vendor's record that reads saved evidence."""

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from topology.sources.dialects import HwlocDialect, LogDialect, NcclDialect, ReportDialect
from topology.sources.facts import Facts
from topology.sources.text import Text

Reader = Callable[[Text], Iterable[Facts]]
"""Finds one tool's outputs in a text, and passes over the rest."""


class Readers(NamedTuple):
    """A vendor's readers.

    Attributes:
        tools: The readers of its own tools.
        why_unread: Says why a text from one of those tools gives no facts, if it knows.
        own_lines: For each source that its tools give, a pattern that every line of that output matches. Other lines
            of the same file are then reported as unread.
        hwloc: Its words in hwloc's XML.
        nccl: Its words in NCCL's topology files.
        report: Its words in frameworks' environment reports.
        nccl_log: Its words in NCCL's log.
    """

    tools: tuple[Reader, ...] = ()
    why_unread: Callable[[Text], str | None] | None = None
    own_lines: Mapping[str, str] = {}
    hwloc: HwlocDialect | None = None
    nccl: NcclDialect | None = None
    report: ReportDialect | None = None
    nccl_log: LogDialect | None = None
