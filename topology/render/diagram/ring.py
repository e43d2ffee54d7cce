"""The direct links between a host's GPUs, as chords of a ring.

A mesh has too many links to label each. So alike links share a colour, and the legend gives their rate.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

from topology.model.layout import Layout, Link
from topology.model.link_types import link_type
from topology.render.diagram.drawing import LINE_HEIGHT, MARGIN, PADDING, WIDEST, Box, Drawing, label
from topology.render.diagram.labels import rate_label, text_width
from topology.render.diagram.legend import Key
from topology.render.diagram.tree import BOX_HEIGHT, Tree
from topology.render.plain import listed

_SMALLEST_RADIUS = 60
_COLOURS = 4  # of diagram.css
_GAP = 28  # between the tree and the ring


class _Sort(NamedTuple):
    """What alike links have in common. A figure that is unknown is 0."""

    gbyte_s: float
    parallel: int
    kind: str


def _sort_of(link: Link) -> _Sort:
    return _Sort(link.bandwidth_gbyte_s or 0, link.count or 0, link.kind)


def draw_ring(drawing: Drawing, layout: Layout, tree: Tree, marks: Mapping[str, str]) -> list[Key]:
    """Add the ring beside what is drawn, or below it if that is wide. Returns the keys for the legend."""
    links = [link for link in layout.links if layout.kinds[link.b] == "gpu"]
    if not links:
        return []
    names = {gpu: tree.labels[gpu].name for gpu in layout.gpu_by_id}
    width = max(text_width(name) for name in names.values()) + 2 * PADDING
    radius = max(_SMALLEST_RADIUS, 11 * len(names), len(names) * (width + 6) / (2 * math.pi))
    left, top = drawing.right + _GAP, float(MARGIN)
    if left + 2 * (radius + width) > WIDEST:
        left, top = MARGIN, drawing.bottom + _GAP
    drawing.text(left, top + LINE_HEIGHT / 2, "Direct links between GPUs")
    middle_x, middle_y = left + width + radius, top + 2 * LINE_HEIGHT + BOX_HEIGHT + radius

    points = {}
    for number, (gpu, name) in enumerate(names.items()):
        angle = 2 * math.pi * (number + 0.5) / len(names)  # clockwise from the top
        across, down = math.sin(angle), -math.cos(angle)
        x, y = middle_x + radius * across, middle_y + radius * down
        points[gpu] = f"{x:.0f} {y:.0f}"
        # The box touches the ring from outside, so that no chord passes behind it.
        outwards = 1 / max(abs(across), abs(down))
        box_x, box_y = x + across * outwards * width / 2, y + down * outwards * BOX_HEIGHT / 2
        box = Box(box_x - width / 2, box_y - BOX_HEIGHT / 2, width, BOX_HEIGHT)
        drawing.box(box, f"gpu twin {marks.get(gpu, '')}", [label(box.x, box.y, name, "middle")], gpu)

    fastest_first = sorted({_sort_of(link) for link in links}, reverse=True)
    keys = {sort: _key(sort, number, len(fastest_first)) for number, sort in enumerate(fastest_first)}
    for link in links:
        key = keys[_sort_of(link)]
        tip = f"{link.a} to {link.b}: {key.meaning}"
        drawing.line(f"M{points[link.a]} L{points[link.b]}", key.style, key.line_width or 1, (link.a, link.b), tip)
    return list(keys.values())


def _key(sort: _Sort, number: int, sorts: int) -> Key:
    """A faster sort is thicker too, so that colour is not all that tells them apart."""
    name = link_type(sort.kind).label
    if sort.parallel > 1:
        name = f"{sort.parallel} x {name}"
    meaning = listed(name, f"{rate_label(sort.gbyte_s)} GB/s" if sort.gbyte_s else "rate unknown")
    style = f"own colour{number % _COLOURS}" if sort.gbyte_s else f"own colour{number % _COLOURS} unknown"
    return Key(style, meaning, min(5.0, 1.6 + 1.3 * (sorts - 1 - number)))
