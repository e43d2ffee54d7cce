"""The legend below a diagram. It is part of the drawing, so that a saved one has it too."""

import textwrap
from collections.abc import Iterable
from typing import NamedTuple

from topology.render.diagram.drawing import LINE_HEIGHT, MARGIN, Box, Drawing
from topology.render.diagram.labels import CHARACTER_WIDTH, text_width

_NARROWEST = 380
_SAMPLE_WIDTH = 22
_ROW_HEIGHT = 20


class Key(NamedTuple):
    """What one style means. Its sample is a line of `line_width` pixels, or without that a box."""

    style: str
    meaning: str
    line_width: float | None = None


FAULT_KEYS = (Key("error", "error"), Key("warning", "warning"))


def draw_legend(drawing: Drawing, keys: Iterable[Key], note: str) -> None:
    """Add each distinct key, and then a note, in rows as wide as the drawing."""
    right = max(drawing.right, _NARROWEST)
    x, y = float(MARGIN), drawing.bottom + _ROW_HEIGHT
    for key in dict.fromkeys(keys):
        width = _SAMPLE_WIDTH + 6 + text_width(key.meaning)
        if x > MARGIN and x + width > right:
            x, y = MARGIN, y + _ROW_HEIGHT
        if key.line_width:
            drawing.line(f"M{x:.0f} {y:.0f} h{_SAMPLE_WIDTH}", key.style, key.line_width)
        else:
            drawing.box(Box(x, y - 6, _SAMPLE_WIDTH, 12), key.style, [])
        drawing.text(x + _SAMPLE_WIDTH + 6, y, key.meaning)
        x += width + 16

    y += _ROW_HEIGHT
    for line in textwrap.wrap(note, int((right - MARGIN) / CHARACTER_WIDTH)):
        drawing.text(MARGIN, y, line)
        y += LINE_HEIGHT
