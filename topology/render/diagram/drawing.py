"""A drawing of boxes, lines and labels, as a tree of SVG elements. Lengths are in pixels."""

import math
from collections.abc import Iterator
from importlib.resources import files
from typing import NamedTuple
from xml.sax.saxutils import escape, quoteattr

from topology.model.names import printable
from topology.render.diagram.labels import text_width

MARGIN = 8
PADDING = 7
"""Between a label and the sides of its box."""
LINE_HEIGHT = 16
WIDEST = 1180
"""What a laptop's window shows without scrolling."""

_BASELINE = 4  # below the middle of a line of text


class Element(NamedTuple):
    """An SVG element, with its text or its children. The page gets it as JSON, so that it parses no markup."""

    tag: str
    attributes: dict[str, str]
    content: "str | list[Element]"


class Box(NamedTuple):
    """A rectangle, by its top left corner and its size."""

    left: float
    top: float
    width: float
    height: float

    @property
    def right(self) -> float:
        """The x of its right side."""
        return self.left + self.width

    @property
    def bottom(self) -> float:
        """The y of its lower side."""
        return self.top + self.height

    @property
    def x(self) -> float:
        """The x of its middle."""
        return self.left + self.width / 2

    @property
    def y(self) -> float:
        """The y of its middle."""
        return self.top + self.height / 2


def _lengths(**lengths: float) -> dict[str, str]:
    return {name: f"{round(length, 1):g}" for name, length in lengths.items()}


def label(x: float, y: float, text: str, style: str = "") -> Element:
    """One line of text that starts at `x`, or with the style "middle" or "end" has that there. `y` is its middle."""
    attributes = _lengths(x=x, y=y + _BASELINE)
    if style:
        attributes["class"] = style
    return Element("text", attributes, printable(text))


def stacked(box: Box, lines: list[str]) -> list[Element]:
    """Labels for the top of a box, one below another. All but the first are faint."""
    labels = []
    for number, line in enumerate(lines):
        y = box.top + 3 + (number + 0.5) * LINE_HEIGHT
        labels.append(label(box.x, y, line, "middle faint" if number else "middle"))
    return labels


def thickness(gbyte_s: float | None) -> float:
    """The width of a link's line. It grows with the root of the rate, so that 16 and 900 GB/s can both be seen."""
    return min(7.0, max(1.2, math.sqrt(gbyte_s or 0) / 3.6))


class Drawing:
    """Collects the parts of a diagram. Whatever their order, lines lie above frames, and boxes above lines.

    A style is one or more classes of diagram.css.

    Attributes:
        right: The x at which all that is drawn so far ends.
        bottom: The y at which it ends.
    """

    def __init__(self) -> None:
        self.right = 0.0
        self.bottom = 0.0
        self._frames: list[Element] = []
        self._lines: list[Element] = []
        self._boxes: list[Element] = []

    def frame(self, box: Box) -> None:
        """Add a background that shows what belongs together."""
        self._reach(box.right, box.bottom)
        self._frames.append(Element("rect", {"class": "frame", **_rectangle(box)}, []))

    def box(self, box: Box, style: str, labels: list[Element], name: str | None = None, tip: str = "") -> None:
        """Add a box and the labels in it. The page finds it by `name`, and shows `tip` under the pointer."""
        self._reach(box.right, box.bottom)
        attributes = {"class": style}
        if name is not None:
            attributes["data-id"] = name
        self._boxes.append(Element("g", attributes, [*_tip(tip), Element("rect", _rectangle(box), []), *labels]))

    def line(self, outline: str, style: str, width: float, ends: tuple[str, str] | None = None, tip: str = "") -> None:
        """Add a line along an SVG path. The page finds it by the names of its `ends`."""
        attributes = {"class": style, "d": outline, "stroke-width": f"{width:.1f}"}
        if ends:
            attributes["data-a"], attributes["data-b"] = ends
        self._lines.append(Element("path", attributes, _tip(tip)))

    def text(self, x: float, y: float, text: str, style: str = "faint") -> None:
        """Add a label that is in no box, and starts at `x`."""
        self._reach(x + text_width(text), y + LINE_HEIGHT / 2)
        self._boxes.append(label(x, y, text, style))

    def _reach(self, x: float, y: float) -> None:
        self.right = max(self.right, x)
        self.bottom = max(self.bottom, y)

    def finished(self) -> Element:
        """The <svg> element, as large as all that was drawn."""
        size = _lengths(width=math.ceil(self.right + MARGIN), height=math.ceil(self.bottom + MARGIN))
        attributes = {"class": "diagram", **size, "viewBox": f"0 0 {size['width']} {size['height']}"}
        paper = Element("rect", {"class": "paper", **size}, [])
        return Element("svg", attributes, [paper, *self._frames, Element("g", {}, self._lines), *self._boxes])


def _rectangle(box: Box) -> dict[str, str]:
    return _lengths(x=box.left, y=box.top, width=box.width, height=box.height, rx=min(4, box.height / 4))


def _tip(text: str) -> list[Element]:
    return [Element("title", {}, printable(text))] if text else []


def style_sheet() -> str:
    """The colours and fonts of all diagrams."""
    return files(__package__).joinpath("diagram.css").read_text("utf-8")


def svg_file(diagram: Element, title: str) -> Iterator[str]:
    """The text of a file that holds a finished drawing and its styles."""
    attributes = {"xmlns": "http://www.w3.org/2000/svg", **diagram.attributes}
    assert isinstance(diagram.content, list)
    yield from _as_xml(
        Element("svg", attributes, [*_tip(title), Element("style", {}, style_sheet()), *diagram.content])
    )


def _as_xml(element: Element) -> Iterator[str]:
    attributes = "".join(f" {name}={quoteattr(printable(value))}" for name, value in element.attributes.items())
    yield f"<{element.tag}{attributes}>"
    if isinstance(element.content, str):
        yield escape(element.content)
    else:
        for child in element.content:
            yield from _as_xml(child)
    yield f"</{element.tag}>\n"
