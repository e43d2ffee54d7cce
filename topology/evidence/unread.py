"""The parts of a text that no reader knew: the outputs of tools that are known but not read, and any other."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby

from topology.sources.facts import Facts
from topology.sources.linux import ibdev2netdev, ibstatus, ibv_devinfo, lspci, numactl, rdma_link
from topology.sources.text import Line, Text
from topology.vendors import VENDORS

_FEWEST_LINES = 3  # fewer are a prompt, a warning or a sentence
_SHOWN_CHARS = 40
_ANY_LINE = ""
_MATRIX_LINES = r"PIX|PXB|PHB|NODE|SYS|Affinity|Legend:|\s= |^\s*NIC[0-9]+:"
# For each source that belongs to no vendor, what the lines of its output have in them.
_OWN_LINES = {
    "lscpu": r"^\s*[A-Z][^:]{1,45}:|^\s+[a-z0-9_ ]+$",
    "ibstat": r"^\s*(?:CA |[A-Z][\w ]{1,25}:)",
    "lspci": lspci.OWN_LINES,
    "ibv_devinfo": ibv_devinfo.OWN_LINES,
    "ibstatus": ibstatus.OWN_LINES,
    "ibdev2netdev": ibdev2netdev.OWN_LINES,
    "rdma link": rdma_link.OWN_LINES,
    "numactl": numactl.OWN_LINES,
    "hwloc": r"^\s*<",
    "nccl": r"^\s*<",
}


def unread_tools(text: Text) -> dict[str, str]:
    """For each vendor that has an output in this text which gputopo does not read: what to tell the user."""
    messages = {}
    for name, vendor in VENDORS.items():
        for output, pattern in vendor.readers().unread.items() if vendor.readers else ():
            if re.search(pattern, text.whole, re.MULTILINE):
                instead = f"`{vendor.matrix_command}` or " if vendor.matrix_command else ""
                advice = f"give the output of {instead}`lspci -nnvv`, or run `gputopo detect` on the host"
                messages[name] = f"{text.origin}: {output} is {vendor.label}'s, and is not read; {advice}"
    return messages


def unread_parts(text: Text, found: Sequence[Facts]) -> Iterator[str]:
    """Say where a text has several lines in a row that are of none of the outputs that were `found` in it."""
    patterns = dict(_OWN_LINES)
    for vendor in VENDORS.values():
        if vendor.readers:
            readers = vendor.readers()
            patterns.update(readers.own_lines)
            if readers.matrix:
                around = readers.own_lines.get(readers.matrix.source)
                of_matrix = (readers.matrix.label, _MATRIX_LINES, around)
                patterns[readers.matrix.source] = "|".join(filter(None, of_matrix))
    # A source without a pattern, such as a bug report, may have any line.
    own = [re.compile(patterns.get(source, _ANY_LINE)) for source in {facts.source for facts in found}]
    parsed = {number for first, last in text.parsed for number in range(first, last + 1)}
    if parsed:
        parsed.update(_lines_of_xml_comments(text))

    def is_known(line: Line) -> bool:
        return line.number in parsed or any(pattern.search(line.text[:1000]) for pattern in own)

    for known, group in groupby((line for line in text.lines if line.text.strip()), key=is_known):
        lines = list(group)
        if not known and len(lines) >= _FEWEST_LINES:
            start = " ".join(lines[0].text.split())[:_SHOWN_CHARS]
            yield f"{text.at(lines[0])}-{lines[-1].number} ({start!r} ...): not the output of a tool that gputopo reads"


def _lines_of_xml_comments(text: Text) -> Iterator[int]:
    """The numbers of the lines of closed comments, such as the licence above a published file's root."""
    opened_at = None
    for line in text.lines:
        if opened_at is None and line.text.lstrip().startswith("<!--"):
            opened_at = line.number
        if opened_at is not None and "-->" in line.text:
            yield from range(opened_at, line.number + 1)
            opened_at = None
