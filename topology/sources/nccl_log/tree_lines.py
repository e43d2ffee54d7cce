"""The tree that NCCL prints under NCCL_DEBUG_SUBSYS=GRAPH (topo.cc), gathered line by line.

=== System : maxBw 24.0 totalBw 240.0 ===
CPU/0-1 (1/2/-1)
+ PCI[24.0] - PCI/0-45000 (1000c01010000000)
              + PCI[24.0] - GPU/0-47000 (0)
                            + NVL[240.0] - NVS/0-0
==========================================
"""

import re
from typing import NamedTuple

from topology.sources.nccl_log.messages import Message

START = "=== System :"
_END = "=" * 10
_MAX_LINES = 4096  # a rack of 72 GPUs has some hundreds
_NODE = r"([A-Z][A-Z0-9]{1,5})/(?:([0-9a-f]{1,4})-)?([0-9a-fA-F]{1,16})(?: \(([^()]{1,80})\))?(?: \[MLOPart [0-9]+\])?"
_LINE = re.compile(rf"(\s*)(?:\+ ([A-Z0-9]{{2,6}})\[ ?([0-9]{{1,7}}(?:\.[0-9]{{1,6}})?)\] - )?{_NODE}(?:[\"`]|\\n.*)*")
_LOOKS_LIKE_A_LINE = re.compile(r"\s*(?:\+|CPU/)")
# The kinds of node that these links can start from.
_PARENTS = {"PCI": ("CPU", "PCI"), "NET": ("NIC",), "SYS": ("CPU",)}


class TreeNode(NamedTuple):
    """One line of a tree: a node, and the link that leads to it.

    Attributes:
        parent: The position in the tree of the line that it hangs below. A CPU at the top has None.
        link: The word for the link, such as "PCI" or "NET".
        gbyte_s: NCCL's planning figure for the link, which is a physical rate only for "NET".
        kind: The word for the node, such as "GPU", "NIC", or "PCI" for a switch.
        id: Its number in hexadecimal: a bus id, a NUMA node, or a device of the network.
        detail: What follows in brackets, where that is alike on alike hosts: PCI ids, or a CPU's architecture.
    """

    parent: int | None
    link: str | None
    gbyte_s: float
    kind: str
    id: str
    detail: str = ""


Tree = tuple[TreeNode, ...]


class OpenTree:
    """The lines that one thread has printed of a tree. `fault` says why it cannot be read, if it cannot."""

    def __init__(self, own_rank: int | None) -> None:
        self.fault: str | None = None
        self.is_closed = False
        self._own_rank = own_rank
        self._own_system: str | None = None
        self._by_system: dict[str, list[TreeNode]] = {}  # in an NVLink domain, each host is a system
        self._nodes: list[TreeNode] = []  # those of the system that is being printed
        self._above: list[tuple[int, int]] = []  # the indentation and the position of each line that is still open
        self._lines = 0
        self._is_indented = False

    def add(self, message: Message) -> None:
        """Take the thread's next message."""
        if message.text.startswith(_END):
            self.is_closed = True
        elif self.fault or not _LOOKS_LIKE_A_LINE.match(message.text):
            return
        elif (line := _LINE.fullmatch(message.text)) and (line[7] or not message.is_cut):
            self._add_line(line)
        else:
            self.fault = "a line of it is torn"

    def _add_line(self, line: re.Match[str]) -> None:
        indent, link, rate, kind, system, number, detail = line.groups(default="")
        self._lines += 1
        self._is_indented |= bool(indent)
        if not link:
            self._nodes, self._above = self._by_system.setdefault(system, []), []
        depth = len(indent) if link else -1
        while self._above and self._above[-1][0] >= depth:
            self._above.pop()
        parent = self._above[-1][1] if self._above else None

        if self._lines > _MAX_LINES:
            self.fault = f"it has more lines than the limit of {_MAX_LINES:,}"
        elif link and (parent is None or not _can_hang(link, self._nodes[parent].kind)):
            self.fault = "it has lost a line, or its indentation"
        else:
            gbyte_s = float(rate or 0)
            if kind == "GPU" and detail == str(self._own_rank):
                self._own_system = system
            if kind == "NET" and (exact := re.search(r"/([0-9]{1,7}\.[0-9]+)$", detail)):
                gbyte_s = float(exact[1])
            self._above.append((depth, len(self._nodes)))
            detail = "" if kind in ("GPU", "NET") else detail
            self._nodes.append(TreeNode(parent, link or None, gbyte_s, kind, number.lower(), detail))

    def finish(self) -> Tree | None:
        """The part of the tree that is the thread's own host, or None if there is a `fault`."""
        trees = {system: tuple(nodes) for system, nodes in self._by_system.items()}
        if not self.fault and not self._is_indented and any(node.kind == "PCI" for node in self._nodes):
            self.fault = "it has lost its indentation"
        if self.fault:
            return None
        if self._own_system in trees:
            return trees[self._own_system or ""]
        if len(set(trees.values())) == 1:
            return next(iter(trees.values()))
        self.fault = "it is of unlike hosts, and does not say which one printed it" if trees else "it is empty"
        return None


def _can_hang(link: str, parent: str) -> bool:
    return link not in _PARENTS or parent in _PARENTS[link]
