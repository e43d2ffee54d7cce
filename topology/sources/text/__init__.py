"""Text as people save and paste it, made plain enough for the parsers. Line numbers are kept."""

from topology.sources.text import cleaning
from topology.sources.text.lines import Line, Text, first_values, key_and_value, without_repeats
from topology.sources.text.streams import split_streams

__all__ = ["Line", "Text", "configuration", "first_values", "key_and_value", "texts", "without_repeats"]

MAX_LINES = 200_000
MAX_FABRIC_LINES = 10_000_000  # kubectl prints several hundred for each node


def texts(content: bytes | str, origin: str) -> list[Text]:
    """Tools' output as plain text; or one for each process, where a launcher labelled and interleaved their lines."""
    found = []
    for label, stream in split_streams(cleaning.split_lines(content, origin, MAX_LINES)).items():
        lines = [cleaning.without_markup(line, cleaning.QUOTE_OR_COMMENT) for line in stream]
        found.append(Text(origin, lines, label.host if label else None))
    return found


def configuration(content: bytes | str, origin: str, host: str | None = None) -> Text:
    """A configuration file as plain text. In these, "#" starts a comment, and "key:" is no launcher's label."""
    lines = cleaning.split_lines(content, origin, MAX_FABRIC_LINES)
    return Text(origin, [cleaning.without_markup(line, cleaning.QUOTE) for line in lines], host)
