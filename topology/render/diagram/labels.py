"""The width of a label, and shorter forms of names that still tell them apart.

Diagrams use a monospaced font, so that a label's width is known without a browser.
"""

import re
import unicodedata
from collections.abc import Sequence

from topology.model.names import printable

CHARACTER_WIDTH = 7.3
"""In pixels. Monospaced fonts advance by at most 0.61 of their size, which diagram.css sets to 12."""

_CUT = "…"


def text_width(text: str) -> float:
    """The pixels that a label takes. A Chinese or Japanese character takes the room of two."""
    columns = sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in printable(text))
    return columns * CHARACTER_WIDTH


def rate_label(gbyte_s: float) -> str:
    """A rate to three digits, or whole from 1,000 on."""
    return f"{gbyte_s:,.0f}" if gbyte_s >= 999.5 else f"{gbyte_s:.3g}"


def fitted(text: str, width: float, head_share: float = 0.5) -> str:
    """The text, cut if it is wider than `width`. `head_share` of what is kept comes from its start."""
    text = printable(text)
    shown = text
    kept = min(len(text), int(width / CHARACTER_WIDTH))
    while text_width(shown) > width and kept > 0:
        kept -= 1
        head = round(kept * head_share)
        shown = text[:head] + _CUT + text[len(text) - (kept - head) :]
    return shown


def short_names(names: Sequence[str], width: float) -> dict[str, str]:
    """A label for each name. Long ones lose what all have in common first, and then what tells them apart least."""
    if all(text_width(name) <= width for name in names):
        return {name: name for name in names}
    distinct_parts = _without_common_ends(names)
    attempts = [[_last_words(part, width) for part in distinct_parts]]
    for head_share in (0, 0.5, 1):
        attempts.append([fitted(part, width, head_share) for part in distinct_parts])
    return dict(zip(names, max(attempts, key=lambda labels: len(set(labels)))))


def _last_words(text: str, width: float) -> str:
    """The end of a text that is too wide, from the start of a word if there is one."""
    if text_width(text) <= width:
        return text
    return re.sub(rf"^{_CUT}[^\W_]*[\W_]+(?=\w)", _CUT, fitted(text, width, head_share=0))


def _without_common_ends(names: Sequence[str]) -> list[str]:
    """The names without the words that all start and end with, but for one word before the first difference."""
    words = [re.findall(r"[^\W_]+[\W_]*|[\W_]+", name) for name in names]
    fewest = min(len(own) for own in words)
    if len(names) < 2 or fewest < 2:
        return list(names)
    start = max(0, min(_common_words(words), fewest - 1) - 1)
    end = min(_common_words([own[::-1] for own in words]), fewest - start - 1)
    parts = []
    for own in words:
        middle = "".join(own[start : len(own) - end])
        parts.append((_CUT if start else "") + (middle[:-1] + _CUT if end else middle))
    return parts


def _common_words(words: list[list[str]]) -> int:
    """The number of words that all these lists start with."""
    common = 0
    for at_one_position in zip(*words):
        if len(set(at_one_position)) > 1:
            break
        common += 1
    return common
