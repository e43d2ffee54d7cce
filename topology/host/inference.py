"""A PCIe tree that gives back the cells of a bare matrix."""

from collections import Counter
from collections.abc import Sequence
from itertools import product

from topology.model.errors import warn
from topology.model.vocabulary import NodeKind
from topology.sources.facts import PCIE_DISTANCES, DeviceFacts, Hop, Pair, connected_groups

BRIDGE_PREFIXES = {"host_bridge": "bridge", "pcie_switch": "switch"}
"""What the id of an inferred node begins with, by its kind."""


class TreeInference:
    """Nest the devices by distance: PIX within PXB within PHB within NODE.

    These are nvidia-smi's words for devices that share a PCIe switch (PIX), a tree of switches (PXB), a host
    bridge (PHB) or a CPU (NODE). Those on different CPUs are SYS apart.

    Tree levels are not tied to NUMA ids, since real matrices show SYS within a node and NODE across two.
    """

    def __init__(self, devices: Sequence[DeviceFacts], pairs: Sequence[Pair]) -> None:
        self._pairs = [pair for pair in pairs if pair.kind in PCIE_DISTANCES]
        in_matrix = {pair.a for pair in self._pairs} | {pair.b for pair in self._pairs}
        self._devices = [device for device in devices if device in in_matrix]
        self._pairs_from: dict[DeviceFacts, list[Pair]] = {device: [] for device in in_matrix}
        for pair in self._pairs:
            self._pairs_from[pair.a].append(pair)
        self._hops_made: Counter[NodeKind] = Counter()

    def place(self) -> list[list[DeviceFacts]]:
        """Set each device's `place`, and return the devices below each CPU.

        Nothing is inferred, and the list is empty, if the real place of every device is known.
        """
        if all(device.place is not None for device in self._devices):
            return []
        below_cpus = self._groups_within(self._devices, "NODE")
        for below_cpu in below_cpus:
            for below_bridge in self._groups_within(below_cpu, "PHB"):
                bridge = self._new_hop("host_bridge")
                for below_switch in self._groups_within(below_bridge, "PXB"):
                    self._place_below(bridge, below_switch)
        self._warn_of_contradiction(below_cpus)
        return self._join_by_numa_node(below_cpus)

    def _groups_within(self, devices: Sequence[DeviceFacts], farthest: str) -> list[list[DeviceFacts]]:
        """The groups of devices that are connected by cells of this distance, or of a shorter one."""
        if len(devices) <= 1:
            return [list(devices)]
        near = PCIE_DISTANCES[: PCIE_DISTANCES.index(farthest) + 1]
        pairs = (pair for device in devices for pair in self._pairs_from[device] if pair.kind in near)
        return connected_groups(devices, pairs)

    def _new_hop(self, kind: NodeKind) -> Hop:
        number = self._hops_made[kind]
        self._hops_made[kind] += 1
        return Hop(f"{BRIDGE_PREFIXES[kind]}{number}", kind)

    def _place_below(self, bridge: Hop, devices: list[DeviceFacts]) -> None:
        """Place devices that are at most PXB apart: below one switch, with a second level if some are PXB apart."""
        above: tuple[Hop, ...] = (bridge,)
        if len(devices) > 1:
            above += (self._new_hop("pcie_switch"),)
        pix_groups = self._groups_within(devices, "PIX")
        for neighbours in pix_groups:
            place = above
            if len(pix_groups) > 1:
                place += (self._new_hop("pcie_switch"),)
            for device in neighbours:
                device.place = place

    def _warn_of_contradiction(self, below_cpus: list[list[DeviceFacts]]) -> None:
        """Warn of the first cell that the inferred tree does not give back."""
        cpu_of: dict[DeviceFacts, int] = {}
        for cpu, devices in enumerate(below_cpus):
            cpu_of.update(dict.fromkeys(devices, cpu))
        for pair in self._pairs:
            shown = _distance(pair.a.place or (), pair.b.place or (), same_cpu=cpu_of[pair.a] == cpu_of[pair.b])
            if shown != pair.kind:
                warn(f"the matrix fits no PCIe tree: a {pair.kind} cell contradicts others, and becomes {shown}")
                return

    def _join_by_numa_node(self, below_cpus: list[list[DeviceFacts]]) -> list[list[DeviceFacts]]:
        """NV cells hide the distance between GPUs. Those of one NUMA node share a CPU, unless a cell says SYS."""
        sys_apart = {(pair.a, pair.b) for pair in self._pairs if pair.kind == "SYS"}
        sys_apart |= {(b, a) for a, b in sys_apart}
        joined: list[list[DeviceFacts]] = []
        for devices in below_cpus:
            for others in joined:
                if _in_one_numa_node(devices, others) and sys_apart.isdisjoint(product(devices, others)):
                    others.extend(devices)
                    break
            else:
                joined.append(list(devices))
        return joined


def _distance(a: tuple[Hop, ...], b: tuple[Hop, ...], same_cpu: bool) -> str:
    """The cell that a matrix would show for devices in these two places."""
    shared_hops = [ours for ours, theirs in zip(a, b) if ours == theirs]
    if not shared_hops:
        return "NODE" if same_cpu else "SYS"
    if len(shared_hops) == 1:
        return "PHB"
    return "PIX" if a == b else "PXB"


def _in_one_numa_node(devices: list[DeviceFacts], others: list[DeviceFacts]) -> bool:
    """Whether both groups have a known NUMA affinity, and only the same one."""
    ours = {device.numa for device in devices if device.numa is not None}
    theirs = {device.numa for device in others if device.numa is not None}
    return len(ours) == 1 and ours == theirs
