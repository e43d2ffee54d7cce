"""Finding the collector's outputs in a file, however it was saved, labelled or pasted."""

import re

from topology.model.encoding import decode
from topology.sources.text import MAX_LINES, cleaning
from topology.sources.text.streams import split_streams
from topology.system.collected import NAME, split_outputs

_MARK = NAME.encode()
# Its first or last line, with more than indentation before it.
_PREFIXED = re.compile(rf"\S[ \t]*{NAME} [0-9]+ (?:begins|ends)")


def collector_outputs(content: bytes, origin: str) -> tuple[list[str], str]:
    """Each output of the collector in a file, and the text around them. Both are empty if there is none."""
    if _MARK in content:
        text = content.decode(errors="replace")  # as a live host's files are, whose odd bytes it hands on
    elif b"\0" in content and _MARK in content.replace(b"\0", b""):
        text = decode(content, origin)
    else:
        return [], ""
    text = text.removeprefix("\ufeff")
    if "\r" in text:
        text = re.sub(r"\r+\n?", "\n", text)
    if _has_prefixes(text):
        streams = split_streams(cleaning.split_lines(text, origin, MAX_LINES)).values()
        text = "\n".join(cleaning.QUOTE_OR_COMMENT.sub("", line.text) for stream in streams for line in stream)
    outputs, around = split_outputs(text)
    return (outputs, around) if outputs else ([], "")


def _has_prefixes(text: str) -> bool:
    """It is enough to look at the first and the last mention of the collector."""
    places = (text.find(NAME), text.rfind(NAME))
    return any(_PREFIXED.search(text, max(0, place - 80), place + 40) for place in places)
