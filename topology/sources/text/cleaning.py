"""Removing what terminals, loggers, mail and Markdown add to a tool's output."""

import re

from topology.model.encoding import decode
from topology.model.errors import TopologyError
from topology.sources.text.lines import Line

MAX_LINE_CHARS = 1 << 20  # but for a line that starts as JSON or XML does, which may be all of it

_LINE_END = re.compile(r"\r{0,2}\n|\r")
# The escape character is also found spelt out, as a picture, replaced or lost.
_COLOUR = re.compile(r"(?:\x1b|\^\[|\\033|\\x1b|\\e|␛|\ufffd)(?:\[[0-9;?]{0,20}[A-Za-z]|\(B)|\[[0-9;]{1,8}m(?![a-z])")
# What web pages and editors put in: spaces of other widths, invisible characters, and dashes.
_ODD_CHARACTERS = str.maketrans(
    dict.fromkeys("\xa0\u2007\u2009\u202f\u3000", " ")
    | dict.fromkeys("\u200b\ufeff\x1a\0", "")
    | dict.fromkeys("\u2011\u2013\u2212", "-")
)
_CLOCK = r"[0-9]{2}:[0-9]{2}:[0-9]{2}(?:[.,][0-9]+)?(?:Z|[+-][0-9]{2}:?[0-9]{2})?"
_DATE = r"(?:[0-9]{4}[-/])?[0-9]{2}[-/][0-9]{2}[T ]|(?:[A-Z][a-z]{2} ){1,2}[ 0-9]?[0-9] "
_LEVEL = r"\[?(?:INFO|DEBUG|WARNING|stdout [FP])\]?"
# After the time: Python's logging, vLLM's "[file.py:12]", or syslog's "host program[pid]:".
_LOGGER = rf"(?: (?:- [\w.]+ )?(?:- )?{_LEVEL}(?::| -)?| \[[\w.]+:[0-9]+\]| [\w.-]+ [\w.-]+\[[0-9]+\]:)?"
_WHEN = rf"(?:{_DATE})?{_CLOCK}(?: [A-Z]{{2,5}} [0-9]{{4}})?"
TIMESTAMP = re.compile(rf"^(?:{_LEVEL} )?(?:\[(?:{_WHEN}| *[0-9]+\.[0-9]{{6}})\]|{_WHEN}){_LOGGER}(?: |(?=\t)|$)")
QUOTE = re.compile(r"^ {0,8}(?:> ?)+")
QUOTE_OR_COMMENT = re.compile(r"^ {0,8}(?:> ?|(?:#|//)(?: |(?=\t)|$))+")
_TABLE_RULE = re.compile(r"[|+][-:|+= ]*")


def without_decoration(text: str) -> str:
    """A text without colour codes, and with plain characters in place of odd ones."""
    return _COLOUR.sub("", text.translate(_ODD_CHARACTERS))


def split_lines(content: bytes | str, origin: str, most_lines: int) -> list[Line]:
    """The numbered lines of a file, without colour codes, odd characters, quotation marks and timestamps."""
    whole = decode(content, origin) if isinstance(content, bytes) else content
    if max(whole.count("\n"), whole.count("\r") // 2) > most_lines:
        raise TopologyError(f"{origin}: more lines than the limit of {most_lines:,}")
    whole = without_decoration(whole)
    lines = []
    for number, row in enumerate(_LINE_END.split(whole), 1):
        text = TIMESTAMP.sub("", QUOTE.sub("", row))
        if len(text) > MAX_LINE_CHARS and text[0] not in "{[<":
            raise TopologyError(f"{origin}:{number}: longer than the limit of {MAX_LINE_CHARS:,} characters")
        lines.append(Line(number, text))
    return lines


def without_markup(line: Line, prefix: re.Pattern[str]) -> Line:
    """A line without this prefix and without Markdown: fences go, and a table's row becomes tab-separated cells."""
    text = prefix.sub("", line.text)
    row = text.strip()
    if row.startswith(("```", "~~~")):
        # A single word after a fence names a language. More than that is output, pasted on the fence's line.
        holds_output = " " in row or "\t" in row
        return Line(line.number, row.strip("`~") if holds_output else "")
    if _TABLE_RULE.fullmatch(row):
        return Line(line.number, "")
    if row.count("|") >= 2 and not row.startswith(('"', "{", "[", "<")):  # not CSV, JSON or XML
        cells = (cell.strip(" *`").replace("\\_", "_") for cell in row.strip("|").split("|"))
        return Line(line.number, "\t".join(cells))
    return Line(line.number, text.rstrip().strip("`"))
