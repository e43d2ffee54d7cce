"""Where the parts of a host lie in its diagram: CPUs on the left, then the PCIe tree, and a row for each device."""

from collections import defaultdict
from typing import NamedTuple

from topology.model.layout import Layout, Link, Node
from topology.model.link_types import link_type, switch_types
from topology.model.names import natural_order
from topology.model.ranges import format_ranges
from topology.render.diagram.drawing import LINE_HEIGHT, MARGIN, PADDING, WIDEST, Box
from topology.render.diagram.labels import fitted, short_names, text_width
from topology.render.plain import figure

BOX_HEIGHT = 22
LINK_ROOM = 52
"""Between two columns: a branching, and a rate of up to five characters."""

_ROW_HEIGHT = 27
_LEFT = MARGIN + 14  # the links between CPUs run to the left of this
_ROOT_WIDTH = 110
_BETWEEN_ROOTS = 6
_INNER_WIDTHS = {"pcie_switch": 56, "card": 42, "host_bridge": 12}
_WIDEST_LABEL = 220
_CPU_LINK_ROOM = 22  # below a GPU that has its vendor's own link to a CPU
_GPU_SWITCH_ROOM = 140
_MOST_NICS_UNPACKED = 16  # in a host
_NICS_IN_A_ROW = 4


class DeviceLabels(NamedTuple):
    """What the box of a GPU or a NIC says: its name on the left, and its model or rate on the right."""

    name: str
    detail: str


class Pack(NamedTuple):
    """Many NICs with equal links to one parent, which share a few rows and one line."""

    frame: Box
    nics: list[str]


class Tree:
    """The places of a layout's nodes. A parent is level with its first child, so no box is in another row's way.

    Attributes:
        boxes: The box of each node and device, but for the switches between GPUs.
        roots: The nodes that are drawn as tall boxes on the left.
        labels: What each device's box says.
        pack_of: The pack of each NIC that is in one.
    """

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self.labels = _device_labels(layout)
        self.boxes: dict[str, Box] = {}
        self.pack_of: dict[str, Pack] = {}
        self._linked_to_cpu = {link.a for link in layout.links if is_own_link_to_cpu(layout, link)}

        self._children: dict[str | None, list[str]] = defaultdict(list)
        for name, kind in layout.kinds.items():
            if kind not in switch_types():
                self._children[layout.uplinks[name].b if name in layout.uplinks else None].append(name)
        self._nodes = {node.id: node for node in layout.nodes}
        self.roots = sorted((self._nodes[name] for name in self._children[None] if name in self._nodes), key=_by_numa)

        self._columns = self._lay_out_columns()
        self._device_width = max((_width_of(labels) for labels in self.labels.values()), default=0)
        self._y = float(MARGIN)  # of the next free row
        for root in self.roots:
            self._place_root(root)
        for name in self._children[None]:
            if name in self.labels:
                self._place(name, depth=1)

    def _lay_out_columns(self) -> list[float]:
        """The left side of each level of the tree. The last is that of all devices."""
        widths = {0: _ROOT_WIDTH}
        for node in self._layout.nodes:
            if depth := len(self._layout.ancestors(node.id)):
                widths[depth] = max(widths.get(depth, 0), _inner_width(node))
        columns = [float(_LEFT)]
        for depth in sorted(widths):
            columns.append(columns[-1] + widths[depth] + LINK_ROOM)
        return columns

    def _place_root(self, root: Node) -> None:
        top = self._y
        self._place_children(root.id, depth=1)
        height = max(self._y - top - (_ROW_HEIGHT - BOX_HEIGHT), len(root_labels(root)) * LINE_HEIGHT + 6)
        self.boxes[root.id] = Box(_LEFT, top, _ROOT_WIDTH, height)
        self._y = top + height + (_ROW_HEIGHT - BOX_HEIGHT) + _BETWEEN_ROOTS

    def _place_children(self, parent: str, depth: int) -> None:
        alike_nics: dict[Link, list[str]] = defaultdict(list)
        for child in sorted(self._children[parent], key=self._first_device):
            if child in self._layout.nic_by_id:
                alike_nics[self._layout.uplinks[child].replace(a="nic")].append(child)
            else:
                self._place(child, depth)
        for nics in alike_nics.values():
            if len(nics) >= _NICS_IN_A_ROW and len(self._layout.nics) > _MOST_NICS_UNPACKED:
                self._place_pack(nics)
            else:
                for nic in nics:
                    self._place(nic, depth)

    def _first_device(self, name: str) -> tuple[bool, object]:
        """A sort key that puts the branches in the order of their GPUs, and those without a GPU last."""
        if name in self.labels or not self._children[name]:
            return name not in self._layout.gpu_by_id, natural_order(name)
        return min(self._first_device(child) for child in self._children[name])

    def _place(self, name: str, depth: int) -> None:
        top = self._y
        if name in self.labels:
            self.boxes[name] = Box(self._columns[-1], top, self._device_width, BOX_HEIGHT)
            self._y += _ROW_HEIGHT + (_CPU_LINK_ROOM if name in self._linked_to_cpu else 0)
            return
        width = _inner_width(self._nodes[name])
        height = min(width, BOX_HEIGHT - 4)
        self.boxes[name] = Box(self._columns[depth], top + (BOX_HEIGHT - height) / 2, width, height)
        self._place_children(name, depth + 1)
        self._y = max(self._y, top + _ROW_HEIGHT)

    def _place_pack(self, nics: list[str]) -> None:
        step = max(_width_of(self.labels[nic]) for nic in nics) + 5
        room = WIDEST - self._columns[-1] - (_GPU_SWITCH_ROOM if self._layout.switch_links else 0)
        per_row = max(1, min(_NICS_IN_A_ROW, int(room / step)))
        left, top = self._columns[-1], self._y + 2
        for number, nic in enumerate(nics):
            row, column = divmod(number, per_row)
            self.boxes[nic] = Box(left + column * step, top + row * _ROW_HEIGHT, step - 5, BOX_HEIGHT)
        bottom = self.boxes[nics[-1]].bottom
        pack = Pack(Box(left - 3, top - 3, per_row * step + 1, bottom - top + 6), nics)
        self.pack_of.update(dict.fromkeys(nics, pack))
        self._y = bottom + 7


def is_own_link_to_cpu(layout: Layout, link: Link) -> bool:
    """Whether this is a vendor's own link from a GPU to a CPU, which is no part of the PCIe tree."""
    return bool(link_type(link.kind).route_kind) and layout.kinds[link.b] == "cpu"


def root_labels(root: Node) -> list[str]:
    """The lines in a tall box on the left."""
    if root.kind == "pcie_unknown":
        return ["PCIe, place", "unknown"]
    if root.kind != "cpu":
        return [root.kind.replace("_", " ")]
    lines = ["CPU" if root.numa is None else f"NUMA node {root.numa}"]
    if root.cpus:
        first, *others = format_ranges(root.cpus).split(",")
        lines.append(f"CPUs {first}")
        if others:
            lines.append(f"and {','.join(others)}")
    return [fitted(line, _ROOT_WIDTH - 4, head_share=1) for line in lines]


def _by_numa(root: Node) -> tuple[bool, int]:
    return root.kind != "cpu", root.numa or 0


def _inner_width(node: Node) -> int:
    return _INNER_WIDTHS.get(node.kind, _INNER_WIDTHS["host_bridge"])


def _width_of(labels: DeviceLabels) -> float:
    return text_width(f"{labels.name} {labels.detail}") + 2 * PADDING


def _device_labels(layout: Layout) -> dict[str, DeviceLabels]:
    details = {}
    for gpu in layout.gpus:
        details[gpu.id] = gpu.product or gpu.model or gpu.arch or ""
    for nic in layout.nics:
        if nic.active is False:
            details[nic.id] = "down"
        else:
            details[nic.id] = figure(nic.rate_gbit_s, "Gbit/s") if nic.rate_gbit_s else ""
    names = short_names(list(details), _WIDEST_LABEL)
    return {device: DeviceLabels(names[device], fitted(detail, _WIDEST_LABEL)) for device, detail in details.items()}
