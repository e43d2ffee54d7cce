"""Text as people save and paste it, made plain enough for the parsers. Line numbers are kept."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from topology.model.encoding import decode
from topology.model.errors import TopologyError

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element

MAX_LINE_CHARS = 1 << 20  # but for a line that starts as JSON or XML does, which may be all of it
MAX_LINES = 200_000
MAX_FABRIC_LINES = 10_000_000  # kubectl prints several hundred for each node
MAX_NESTING = 100

_COLOUR = re.compile(r"(?:\x1b|\^\[|\\033|\\x1b|\\e|␛|\ufffd)(?:\[[0-9;?]{0,20}[A-Za-z]|\(B)|\[[0-9;]{1,8}m(?![a-z])")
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
_TIMESTAMP = re.compile(rf"^(?:{_LEVEL} )?(?:\[(?:{_WHEN}| *[0-9]+\.[0-9]{{6}})\]|{_WHEN}){_LOGGER}(?: |(?=\t)|$)")
_QUOTE = re.compile(r"^ {0,8}(?:> ?)+")
_QUOTE_OR_COMMENT = re.compile(r"^ {0,8}(?:> ?|(?:#|//)(?: |(?=\t)|$))+")
# srun -l, pdsh and clush; mpirun --tag-output; torchrun --tee; docker compose.
_LABEL = re.compile(r"^(?: {0,6}([\w.-]{1,64}):(?: |$)|\[([\w, ./-]{1,80})\](?:<std\w+>)?: ?|([\w.-]{1,64}) {1,20}\| )")
_TABLE_RULE = re.compile(r"[|+][-:|+= ]*")


class Line(NamedTuple):
    number: int
    text: str


class Text:
    """`host` is the name with which a parallel shell labelled these lines."""

    def __init__(self, origin: str, lines: list[Line], host: str | None = None) -> None:
        self.origin, self.lines, self.host = origin, lines, host
        self.whole = "\n".join(line.text for line in lines)

    def at(self, line: Line) -> str:
        return f"{self.origin}:{line.number}"

    def error(self, line: Line, cause: str) -> TopologyError:
        return TopologyError(f"{self.at(line)}: {cause}")

    def ends_with(self, line: Line) -> bool:
        return next(last.number for last in reversed(self.lines) if last.text) <= line.number

    def _line_at(self, offset: int) -> Line:
        return self.lines[self.whole.count("\n", 0, offset)]

    def sections(self, start: str) -> Iterator[list[Line]]:
        """The lines from each that begins with this pattern up to the next."""
        begins = re.compile(rf"\s*(?:{start})").match
        starts = [position for position, line in enumerate(self.lines) if begins(line.text)]
        return (self.lines[first:end] for first, end in zip(starts, [*starts[1:], None]))

    def xml(self, tag: str) -> Iterator[tuple[str, "Element"]]:
        """Each element of this name that starts a document, with where it starts."""
        opening, end = re.compile(rf"<{tag}(?:\s+version=[^<>]*)?\s*>"), 0
        while start := opening.search(self.whole, end):
            line = self._line_at(start.start())
            if "<!ENTITY" in self.whole:
                raise self.error(line, "XML with entities is refused")
            if (end := self.whole.find(f"</{tag}>", start.start())) < 0:
                raise self.error(line, f"the XML is cut off: <{tag}> is never closed")
            yield self.at(line), self._parse_xml(self.whole[start.start() : end] + f"</{tag}>", line)

    def _parse_xml(self, source: str, line: Line) -> "Element":
        from defusedxml.ElementTree import ParseError, fromstring

        try:
            root: Element = fromstring(source)
        except ParseError as error:
            faulty = Line(line.number + error.position[0] - 1, "")
            raise self.error(faulty, f"broken XML: {str(error).partition(':')[0]}") from None
        level = [root]
        for _ in range(MAX_NESTING):
            if not (level := [child for element in level for child in element]):
                return root
        raise self.error(line, f"the XML nests deeper than the limit of {MAX_NESTING}")

    def json(self, mark: str) -> Iterator[tuple[str, Any]]:
        """Each JSON value that starts a line and has a key matching this pattern near its start."""
        opening, key, end = re.compile(r'(?m)^[ \t]*(?=(?:\[\s*)?\{\s*")'), re.compile(f'"(?:{mark})" *:'), 0
        while key.search(self.whole, end) and (start := opening.search(self.whole, end)):
            end = start.end() + 1
            if key.search(self.whole, end, end + 400):
                line = self._line_at(start.end())
                try:
                    value, end = json.JSONDecoder().raw_decode(self.whole, start.end())
                except (ValueError, RecursionError) as error:
                    cause = getattr(error, "msg", "it nests too deeply")
                    at = self._line_at(error.pos) if isinstance(error, json.JSONDecodeError) else line
                    raise self.error(at, f"broken or cut-off JSON: {cause}") from None
                yield self.at(line), value


def texts(content: bytes | str, origin: str) -> list[Text]:
    """The plain text; or one for each process, where a launcher labelled and interleaved their lines."""
    streams = _streams(_lines(content, origin, MAX_LINES))
    return [
        Text(origin, [_plain(line, _QUOTE_OR_COMMENT) for line in stream], host)
        for (_, host), stream in streams.items()
    ]


def configuration(content: bytes, origin: str) -> Text:
    """For formats in which "#" starts a comment, and "key:" is no launcher's label."""
    return Text(origin, [_plain(line, _QUOTE) for line in _lines(content, origin, MAX_FABRIC_LINES)])


def _lines(content: bytes | str, origin: str, most: int) -> list[Line]:
    whole = decode(content, origin) if isinstance(content, bytes) else content
    if max(whole.count("\n"), whole.count("\r") // 2) > most:
        raise TopologyError(f"{origin}: more lines than the limit of {most:,}")
    rows = re.split(r"\r{0,2}\n|\r", _COLOUR.sub("", whole.translate(_ODD_CHARACTERS)))
    lines = [Line(number, _TIMESTAMP.sub("", _QUOTE.sub("", row))) for number, row in enumerate(rows, 1)]
    if long := next((line for line in lines if len(line.text) > MAX_LINE_CHARS and line.text[0] not in "{[<"), None):
        raise TopologyError(f"{origin}:{long.number}: longer than the limit of {MAX_LINE_CHARS:,} characters")
    return lines


def _is_label(name: str, uses: int, lines: int) -> bool:
    """ "Key: value" looks like a label too. Tools capitalise their keys, and reports use each only once."""
    if name.isdigit() or "," in name:
        return True
    return uses > 1 and (name[0].islower() or (name[-1].isdigit() and 3 * uses > lines))


def _host_in(label: re.Match[str]) -> str | None:
    """pdsh and clush write a host's name and a colon; launchers write a process's number, or use brackets."""
    name = label[1] or ""
    return name if re.search("[0-9]", name) and not re.fullmatch(r"(?:rank|task)?[0-9]+", name) else None


def _streams(lines: list[Line]) -> dict[tuple[str | None, str | None], list[Line]]:
    """By their label, and the host that it names."""
    labels = [_LABEL.match(line.text) for line in lines]
    uses = Counter(label[label.lastindex or 0] for label in labels if label)
    streams: dict[tuple[str | None, str | None], list[Line]] = {}
    for line, label in zip(lines, labels):
        if label and _is_label(name := label[label.lastindex or 0], uses[name], len(lines)):
            rest = _TIMESTAMP.sub("", line.text[label.end() :])
            streams.setdefault((name, _host_in(label)), []).append(Line(line.number, rest))
        else:
            streams.setdefault((None, None), []).append(line)
    return streams


def _plain(line: Line, quote: re.Pattern[str]) -> Line:
    """Markdown's fences go, and its tables become rows of tab-separated cells."""
    line = Line(line.number, quote.sub("", line.text))
    row = line.text.strip()
    if row.startswith(("```", "~~~")):
        return Line(line.number, row.strip("`~") if " " in row or "\t" in row else "")
    if _TABLE_RULE.fullmatch(row):
        return Line(line.number, "")
    if row.count("|") >= 2 and not row.startswith(('"', "{", "[", "<")):
        cells = (cell.strip(" *`").replace("\\_", "_") for cell in row.strip("|").split("|"))
        return Line(line.number, "\t".join(cells))
    return Line(line.number, line.text.rstrip().strip("`"))


def key_and_value(line: Line) -> tuple[str, str | None]:
    """Split at the first colon. A line without one has no value."""
    key, colon, value = line.text.partition(":")
    return " ".join(key.split()), value.strip() if colon else None


def first_values(lines: list[Line]) -> dict[str, str]:
    return {key: value for key, value in map(key_and_value, reversed(lines)) if value}
