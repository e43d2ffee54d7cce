"""The diagram of a fabric: a row for each tier with the leaves at the bottom, and a box for each group of switches."""

import math
from collections import defaultdict
from typing import NamedTuple

from topology.model.document import Topology
from topology.model.fabric import Cable
from topology.render.diagram.drawing import LINE_HEIGHT, MARGIN, PADDING, WIDEST, Box, Drawing, Element, label, stacked
from topology.render.diagram.labels import fitted, rate_label, short_names, text_width
from topology.render.diagram.legend import Key, draw_legend
from topology.render.diagram.switch_groups import SwitchGroups
from topology.render.plain import counted, listed

_LEFT = MARGIN + 56  # the tiers' names are to the left of this
_GAP = 6
_BETWEEN_TIERS = 56
_WIDEST_NAME = 300
_MOST_NAMED = 48  # switches of a tier; more are squares
_MOST_SQUARES = 72  # switches of a tier's largest group; more are only counted
_MOST_NAMES_IN_A_ROW = 4
_NAME_HEIGHT = 18
_SQUARE = 10
_SPACING = 3


class _Panel(NamedTuple):
    """A group's box before it has a place: some lines of text, and below them a grid with a cell for each switch.

    Attributes:
        switches: The group's switches.
        lines: The text.
        cells: The label of each cell, by its switch. It is empty where the group has no grid.
        cell: The size of a cell.
        columns: The number of cells in a row.
    """

    switches: list[str]
    lines: list[str]
    cells: dict[str, str]
    cell: Box
    columns: int

    @property
    def width(self) -> float:
        grid_width = min(self.columns, len(self.cells)) * (self.cell.width + _SPACING) - _SPACING
        return max(grid_width, *map(text_width, self.lines)) + 2 * _SPACING + 2

    @property
    def text_height(self) -> float:
        return len(self.lines) * LINE_HEIGHT + 6

    @property
    def height(self) -> float:
        return self.text_height + math.ceil(len(self.cells) / self.columns) * (self.cell.height + _SPACING)


def draw_fabric(t: Topology) -> Element:
    """The diagram of a document's fabric, which must have switches."""
    assert t.fabric
    groups = t.derive(SwitchGroups)
    uplinks = _uplinks(t, groups)
    rows = [_panels(tier, groups, uplinks) for tier in groups.tiers]
    roomiest = max(sum(panel.width + 4 * _GAP for panel in row) for row in rows)
    width = min(WIDEST - _LEFT - MARGIN, roomiest)

    drawing = Drawing()
    boxes: dict[str, Box] = {}
    top = float(MARGIN + 14)  # with room for cables inside the highest tier
    for level, row in reversed(list(enumerate(rows))):
        drawing.text(MARGIN, top + LINE_HEIGHT / 2 + 3, f"Tier {level + 1}" if level else "Leaves")
        gap = (width - sum(panel.width for panel in row)) / len(row)
        left = _LEFT + gap / 2
        for panel in row:
            name = groups.name_of[panel.switches[0]]
            boxes[name] = Box(left, top, panel.width, panel.height)
            _draw_panel(drawing, panel, boxes[name], name)
            left += panel.width + gap
        top = drawing.bottom + _BETWEEN_TIERS

    _draw_cables(drawing, t, groups, boxes)
    keys = [Key("net_switch", "switch")]
    note = "↑ is the sum of the cables to the tier above, in GB/s in one direction."
    if any(len(panel.switches) > 1 for row in rows for panel in row):
        keys.append(Key("switch_group", "group of switches"))
        note += " A line stands for all the cables between its two ends."
    draw_legend(drawing, [*keys, Key("net", "cables", 2), Key("net unknown", "rate unknown", 2)], note)
    return drawing.finished()


def _uplinks(t: Topology, groups: SwitchGroups) -> dict[str, list[Cable]]:
    """The cables from each group to the tier above, by the group's name."""
    assert t.fabric
    level_of = {}
    for level, tier in enumerate(groups.tiers):
        for group in tier:
            level_of.update(dict.fromkeys(group, level))
    uplinks = defaultdict(list)
    for cable in t.fabric.cables:
        if level_of[cable.a] != level_of[cable.b]:
            lower = cable.a if level_of[cable.a] < level_of[cable.b] else cable.b
            uplinks[groups.name_of[lower]].append(cable)
    return uplinks


def _total_rate(cables: list[Cable]) -> str | None:
    """The sum of these cables' rates with its unit, if all are known."""
    rates = [cable.rate_gbit_s or 0 for cable in cables]
    return f"{rate_label(sum(rates) / 8)} GB/s" if rates and all(rates) else None


def _panels(tier: list[list[str]], groups: SwitchGroups, uplinks: dict[str, list[Cable]]) -> list[_Panel]:
    room = (WIDEST - _LEFT - MARGIN) / len(tier) - _GAP - 2 * _SPACING - 2  # inside one panel
    all_switches = [switch for group in tier for switch in group]
    are_named = len(all_switches) <= _MOST_NAMED
    names = short_names(all_switches, min(_WIDEST_NAME, room - (PADDING if are_named else text_width("to "))))

    panels = []
    for group in tier:
        cells: dict[str, str] = {}
        cell, columns = Box(0, 0, _SQUARE, _SQUARE), max(1, min(16, int(room / (_SQUARE + _SPACING))))
        if len(group) == 1:
            lines = [names[group[0]]]
        elif are_named:
            lines = [counted(len(group), "switch")]
            cells = {switch: names[switch] for switch in group}
            cell = Box(0, 0, max(map(text_width, cells.values())) + PADDING, _NAME_HEIGHT)
            columns = max(1, min(_MOST_NAMES_IN_A_ROW, int((room + _SPACING) / (cell.width + _SPACING))))
        else:
            lines = [counted(len(group), "switch"), names[group[0]], f"to {names[group[-1]]}"]
            if max(map(len, tier)) <= _MOST_SQUARES:
                cells = dict.fromkeys(group, "")

        if hosts := set().union(*(groups.hosts_on[switch] for switch in group)):
            lines.append(counted(len(hosts), "host"))
        cables = uplinks[groups.name_of[group[0]]]
        if rate := _total_rate(cables):
            lines.append(listed(f"↑ {rate}", "measured" if _are_measured(cables) else None))
        panels.append(_Panel(group, [fitted(line, room, head_share=1) for line in lines], cells, cell, columns))
    return panels


def _are_measured(cables: list[Cable]) -> bool:
    return all(cable.basis == "measured" for cable in cables)


def _draw_panel(drawing: Drawing, panel: _Panel, box: Box, name: str) -> None:
    first, last = panel.switches[0], panel.switches[-1]
    if len(panel.switches) == 1:
        drawing.box(box, "net_switch", stacked(box, panel.lines), name, first)
        return
    drawing.box(box, "switch_group", stacked(box, panel.lines), name, f"{first} to {last}")
    width, height = panel.cell.width, panel.cell.height
    left = box.x - (min(panel.columns, len(panel.cells)) * (width + _SPACING) - _SPACING) / 2
    for number, (switch, text) in enumerate(panel.cells.items()):
        row, column = divmod(number, panel.columns)
        top = box.top + panel.text_height + row * (height + _SPACING)
        cell = Box(left + column * (width + _SPACING), top, width, height)
        labels = [label(cell.x, cell.y, text, "middle")] if text else []
        drawing.box(cell, "net_switch", labels, f"switch:{switch}", switch)


def _draw_cables(drawing: Drawing, t: Topology, groups: SwitchGroups, boxes: dict[str, Box]) -> None:
    """Draw one line for all the cables between two groups."""
    assert t.fabric
    bundles = defaultdict(list)
    for cable in t.fabric.cables:
        a, b = sorted((groups.name_of[cable.a], groups.name_of[cable.b]))
        if a != b:
            bundles[a, b].append(cable)
    for (a, b), cables in bundles.items():
        upper, lower = sorted((boxes[a], boxes[b]), key=lambda box: box.top)
        if upper.top == lower.top:
            bend = f"{(upper.x + lower.x) / 2:.0f} {upper.top - 36:.0f}"
            outline = f"M{upper.x:.0f} {upper.top:.0f} Q{bend} {lower.x:.0f} {lower.top:.0f}"
        else:
            outline = f"M{upper.x:.0f} {upper.bottom:.0f} L{lower.x:.0f} {lower.top:.0f}"
        rate = _total_rate(cables)
        tip = listed(counted(sum(cable.count for cable in cables), "cable"), rate)
        drawing.line(outline, "net" if rate else "net unknown", 1.5, (a, b), tip)
