"""Numbered lines of plain text, and the ways in which parsers find their part of them."""

import json
import re
from bisect import bisect_right
from collections.abc import Iterator
from functools import cached_property
from itertools import accumulate, groupby, pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

from topology.model.errors import TopologyError

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element

MAX_NESTING = 100
_JSON_START = re.compile(r'(?m)^[ \t]*(?=(?:\[\s*)?\{\s*")')  # an object, or a list of them
_JSON_HEAD_CHARS = 400  # how far into a value its telling key may be


class Line(NamedTuple):
    """A line of text, with its number in the file, counted from 1."""

    number: int
    text: str


class Text:
    """The plain lines of a file, or those of one process in it.

    Attributes:
        origin: The file's name, for messages.
        lines: The lines, in order.
        host: The name with which a parallel shell labelled them, if one did.
        whole: The lines as one string.
        parsed: The numbers of the first and the last line of each XML or JSON value that was read from it.
    """

    def __init__(self, origin: str, lines: list[Line], host: str | None = None) -> None:
        self.origin = origin
        self.lines = lines
        self.host = host
        self.whole = "\n".join(line.text for line in lines)
        self.parsed: list[tuple[int, int]] = []

    def at(self, line: Line) -> str:
        """Where a line is, as "file:number"."""
        return f"{self.origin}:{line.number}"

    def error(self, line: Line, cause: str) -> TopologyError:
        """An error that names the file and the line, for the caller to raise."""
        return TopologyError(f"{self.at(line)}: {cause}")

    def ends_with(self, line: Line) -> bool:
        """Whether only empty lines follow this one, so that it may have been cut off."""
        last = next(other for other in reversed(self.lines) if other.text)
        return last.number <= line.number

    def _line_at(self, offset: int) -> Line:
        return self.lines[bisect_right(self._line_ends, offset)]

    @cached_property
    def _line_ends(self) -> list[int]:
        """The offset in `whole` just past each line's end."""
        return list(accumulate(len(line.text) + 1 for line in self.lines))

    def sections(self, *headings: str) -> Iterator[list[Line]]:
        """The lines from each that begins with one of these patterns up to the next. A doubled heading is one."""
        starts: set[int] = set()
        for pattern in headings:
            heading = re.compile(rf"\s*(?:{pattern})")
            starts.update(position for position, line in enumerate(self.lines) if heading.match(line.text))
        firsts = sorted(starts)
        for first, end in zip(firsts, [*firsts[1:], len(self.lines)]):
            is_doubled = end == first + 1 < len(self.lines) and self.lines[first].text == self.lines[end].text
            if not is_doubled:
                yield self.lines[first:end]

    def xml(self, tag: str) -> Iterator[tuple[str, "Element"]]:
        """Each XML document whose root has this tag: where it starts, and the root."""
        opening = re.compile(rf"<{tag}(?:\s+version=[^<>]*)?\s*>")
        closing = f"</{tag}>"
        end = 0
        while start := opening.search(self.whole, end):
            line = self._line_at(start.start())
            if "<!ENTITY" in self.whole:
                raise self.error(line, "XML with entities is refused")
            end = self.whole.find(closing, start.start())
            if end < 0:
                raise self.error(line, f"the XML is cut off: <{tag}> is never closed")
            self.parsed.append((line.number, self._line_at(end).number))
            yield self.at(line), self._parse_xml(self.whole[start.start() : end] + closing, line)

    def _parse_xml(self, source: str, line: Line) -> "Element":
        from defusedxml.ElementTree import ParseError, fromstring

        try:
            root: Element = fromstring(source)
        except ParseError as error:
            faulty = Line(line.number + error.position[0] - 1, "")
            cause = str(error).partition(":")[0]
            # A tag that is opened twice shows only where its parent is closed, which can be far below.
            for before, after in pairwise(self.lines):
                opens_a_tag = after.text.count("<") > 2 * after.text.count("</") + after.text.count("/>")
                if line.number <= after.number <= faulty.number and opens_a_tag and after.text == before.text:
                    cause += f"; line {after.number} repeats the one before it"
                    break
            raise self.error(faulty, f"broken XML: {cause}") from None
        if _nests_too_deeply(root):
            raise self.error(line, f"the XML nests deeper than the limit of {MAX_NESTING}")
        return root

    def json(self, mark: str) -> Iterator[tuple[str, Any]]:
        """Each JSON value that starts a line and has an early key matching `mark`: where it starts, and the value."""
        key = re.compile(f'"(?:{mark})" *:')
        position = 0
        while key.search(self.whole, position):
            start = _JSON_START.search(self.whole, position)
            if not start:
                return
            position = start.end() + 1
            if key.search(self.whole, position, position + _JSON_HEAD_CHARS):
                line = self._line_at(start.end())
                value, position = self._parse_json(start.end(), line)
                self.parsed.append((line.number, self._line_at(position).number))
                yield self.at(line), value

    def _parse_json(self, offset: int, line: Line) -> tuple[Any, int]:
        """The value that starts at this offset, and the offset of its end."""
        try:
            return json.JSONDecoder().raw_decode(self.whole, offset)
        except json.JSONDecodeError as error:
            raise self.error(self._line_at(error.pos), f"broken or cut-off JSON: {error.msg}") from None
        except (ValueError, RecursionError):
            raise self.error(line, "broken or cut-off JSON: it nests too deeply") from None


def _nests_too_deeply(root: "Element") -> bool:
    level = [root]
    for _ in range(MAX_NESTING):
        children: list[Element] = []
        for element in level:
            children.extend(element)
        if not children:
            return False
        level = children
    return True


def key_and_value(line: Line) -> tuple[str, str | None]:
    """The two sides of a line's first colon. A line without one is all key, and its value is None."""
    key, colon, value = line.text.partition(":")
    return " ".join(key.split()), value.strip() if colon else None


def first_values(lines: list[Line]) -> dict[str, str]:
    """The first value that each key has in lines of the form "key: value". Empty values do not count."""
    found = {}
    for line in reversed(lines):  # so that earlier lines overwrite later ones
        key, value = key_and_value(line)
        if value:
            found[key] = value
    return found


def without_repeats(lines: list[Line]) -> list[Line]:
    """The lines, without each that is the same as the one before. For tables in which every row has its own label."""
    return [next(same) for _, same in groupby(lines, key=lambda line: line.text)]
