"""The diagram of one host: its PCIe tree, and the links between its GPUs."""

from collections.abc import Mapping

from topology.model.layout import Layout, Link
from topology.model.link_types import link_type, switch_types
from topology.model.ranges import format_ranges
from topology.render.diagram.drawing import MARGIN, PADDING, Box, Drawing, Element, label, stacked, thickness
from topology.render.diagram.labels import rate_label, text_width
from topology.render.diagram.legend import FAULT_KEYS, Key, draw_legend
from topology.render.diagram.ring import draw_ring
from topology.render.diagram.tree import BOX_HEIGHT, LINK_ROOM, Tree, is_own_link_to_cpu, root_labels
from topology.render.plain import listed, size

_INNER_LABELS = {"pcie_switch": "switch", "card": "card"}
_BRANCHING = 8  # how far from a parent its children's lines part


def draw_host(layout: Layout, marks: Mapping[str, str]) -> Element:
    """The diagram of a layout. `marks` gives the severity of each device that has a finding."""
    drawing, tree = Drawing(), Tree(layout)
    keys = _draw_nodes(drawing, layout, tree, marks)
    for link in layout.links:
        if link.a in tree.boxes and link.b in tree.boxes and layout.kinds[link.b] != "gpu":
            keys += _draw_link(drawing, layout, tree, link)
    keys += _draw_gpu_switches(drawing, layout, tree)
    keys += draw_ring(drawing, layout, tree, marks)
    if not layout.gpus and not layout.nics:
        drawing.text(MARGIN, drawing.bottom + BOX_HEIGHT, "No GPU or NIC is known.")
    draw_legend(drawing, [*keys, *FAULT_KEYS], _note(layout))
    return drawing.finished()


def _note(layout: Layout) -> str:
    sentences = ["Figures on links are GB/s in one direction. A NIC's own rate is in Gbit/s."]
    if any(link.unrated and (link.count or 0) > 1 for link in layout.links):
        sentences.append("An x and a number count parallel links of unknown rate.")
    if layout.hides_links(gpu.id for gpu in layout.gpus if not gpu.hidden):
        sentences.append("The evidence does not show links between GPUs.")
    if layout.other_accelerators:
        sentences.append(f"Accelerators that gputopo does not know are not drawn: {layout.name_other_accelerators()}.")
    return " ".join(sentences)


def _draw_nodes(drawing: Drawing, layout: Layout, tree: Tree, marks: Mapping[str, str]) -> list[Key]:
    keys = []
    for node in layout.nodes:
        if node.id not in tree.boxes:
            continue
        box = tree.boxes[node.id]
        if node in tree.roots:
            labels = stacked(box, root_labels(node))
        elif node.kind in _INNER_LABELS:
            labels = [label(box.x, box.y, _INNER_LABELS[node.kind], "middle")]
        else:
            labels = []
            keys.append(Key("host_bridge", "host bridge"))
        cpus = f"CPUs {format_ranges(node.cpus)}" if node.cpus else None
        tip = listed(node.id, cpus, "inferred" if node.inferred else None)
        drawing.box(box, f"{node.kind} {marks.get(node.id, '')}", labels, node.id, tip)

    tips = {}
    for gpu in layout.gpus:
        memory = size(gpu.memory_bytes) if gpu.memory_bytes else None
        tips[gpu.id] = listed(gpu.id, gpu.model, gpu.pci, memory, "hidden" if gpu.hidden else None)
    for nic in layout.nics:
        tips[nic.id] = listed(nic.id, nic.network, nic.pci)
    for device in sorted(tips, key=lambda device: (tree.boxes[device].top, tree.boxes[device].left)):  # for arrow keys
        box, (name, detail) = tree.boxes[device], tree.labels[device]
        labels = [label(box.left + PADDING, box.y, name)]
        if detail:
            labels.append(label(box.right - PADDING, box.y, detail, "end faint"))
        drawing.box(box, f"{layout.kinds[device]} {marks.get(device, '')}", labels, device, tips[device])

    for nic_id, pack in tree.pack_of.items():
        if nic_id == pack.nics[0]:
            drawing.frame(pack.frame)
            keys.append(Key("frame", "NICs that each have such a link"))
    return keys


def _draw_link(drawing: Drawing, layout: Layout, tree: Tree, link: Link) -> list[Key]:
    """Draw a link between two boxes of the tree."""
    near, far = tree.boxes[link.a], tree.boxes[link.b]
    if is_own_link_to_cpu(layout, link):
        y = near.bottom + 17
        entry_y = min(max(y, far.top + 4), far.bottom - 4)
        outline = f"M{near.left + 14:g} {near.bottom:g} V{y:g} H{far.right + 4:g} V{entry_y:g} H{far.right:g}"
        _draw_rate(drawing, link, near.left, y)
    elif link.sideways:
        outline = (
            f"M{near.x:g} {near.y:g} C{near.x - 50:g} {near.y + 30:g} {far.x - 50:g} {far.y - 30:g} {far.x:g} {far.y:g}"
        )
    elif layout.uplinks.get(link.a) is not link:  # it joins two of the tall boxes on the left
        outline = f"M{near.left:g} {near.y:g} H{MARGIN} V{far.y:g} H{far.left:g}"
    else:
        pack = tree.pack_of.get(link.a)
        if pack:
            near = tree.boxes[pack.nics[0]]
        if link.b in layout.uplinks:
            outline = f"M{near.left:g} {near.y:g} H{far.right + _BRANCHING:g} V{far.y:g} H{far.right:g}"
        else:
            outline = f"M{near.left:g} {near.y:g} H{far.right:g}"
        if not pack or link.a == pack.nics[0]:
            _draw_rate(drawing, link, near.left, near.y)
    return _draw_line(drawing, layout, link, outline)


def _draw_gpu_switches(drawing: Drawing, layout: Layout, tree: Tree) -> list[Key]:
    """Draw each switch between GPUs as a tall box to the right of its GPUs."""
    keys = []
    for node in layout.nodes:
        links = [link for link in layout.links if link.b == node.id and node.kind in switch_types()]
        if not links:
            continue
        name = switch_types()[node.kind].label
        top = min(tree.boxes[link.a].top for link in links)
        bottom = max(tree.boxes[link.a].bottom for link in links)
        box = Box(drawing.right + LINK_ROOM, top, text_width(name) + 2 * PADDING, bottom - top)
        drawing.box(box, "gpu_switch", [label(box.x, box.y, name, "middle")], node.id, node.id)
        for link in links:
            gpu = tree.boxes[link.a]
            keys += _draw_line(drawing, layout, link, f"M{gpu.right:g} {gpu.y:g} H{box.left:g}")
            _draw_rate(drawing, link, box.left, gpu.y)
    return keys


def _draw_rate(drawing: Drawing, link: Link, right: float, y: float) -> None:
    """Write a link's rate, or else the number of its parallel links, above the end of its line."""
    if link.bandwidth_gbyte_s:
        text = rate_label(link.bandwidth_gbyte_s)
    elif link.count and link.count > 1:
        text = f"x{link.count}"
    else:
        return
    drawing.text(right - 6 - text_width(text), y - 7 - thickness(link.bandwidth_gbyte_s) / 2, text)


def _draw_line(drawing: Drawing, layout: Layout, link: Link, outline: str) -> list[Key]:
    its_type = link_type(link.kind)
    style = "own" if its_type.route_kind else link.kind
    if is_own_link_to_cpu(layout, link):
        style = "own_to_cpu"
    keys = [] if link.kind == "internal" else [Key(style, its_type.label, 3)]
    if link.unrated:
        style += " unknown"
        keys.append(Key("unknown", "rate unknown", 1.5))
    tip = listed(
        its_type.label,
        f"{link.count} links" if link.count and link.count > 1 else None,
        f"{link.pcie_gen}.0 x{link.pcie_width}" if link.pcie_gen and link.pcie_width else None,
        f"{rate_label(link.bandwidth_gbyte_s)} GB/s" if link.bandwidth_gbyte_s else None,
        link.basis,
    )
    width = 3 if link.kind == "smp" else thickness(link.bandwidth_gbyte_s)
    drawing.line(outline, style, width, (link.a, link.b), tip)
    return keys
