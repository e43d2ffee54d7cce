"""A PCIe tree that gives back the cells of a bare matrix."""

from collections.abc import Sequence

from topology.model.errors import warn
from topology.model.vocabulary import NodeKind
from topology.sources.facts import PCIE_DISTANCES, DeviceFacts, Hop, Pair, connected_groups


class TreeInference:
    """Nest the devices by distance: PIX within PXB within PHB within NODE.

    Tree levels are not tied to NUMA ids, since real matrices show SYS within a node and NODE across two.
    """

    def __init__(self, devices: Sequence[DeviceFacts], pairs: Sequence[Pair]) -> None:
        self._pairs = [pair for pair in pairs if pair.kind in PCIE_DISTANCES]
        mentioned = {end for pair in self._pairs for end in (pair.a, pair.b)}
        self._devices = [device for device in devices if device in mentioned]
        self._named: dict[NodeKind, int] = {}

    def place(self) -> list[list[DeviceFacts]]:
        """Set each device's `place`, and return the devices below each CPU."""
        if all(device.place is not None for device in self._devices):
            return []
        below_cpus = self._split(self._devices, "NODE")
        for below_cpu in below_cpus:
            for below_bridge in self._split(below_cpu, "PHB"):
                bridge = self._hop("host_bridge")
                for below_switch in self._split(below_bridge, "PXB"):
                    self._place_below(bridge, below_switch)
        self._check(below_cpus)
        return self._join_alike(below_cpus)

    def _split(self, devices: Sequence[DeviceFacts], farthest: str) -> list[list[DeviceFacts]]:
        near = PCIE_DISTANCES[: PCIE_DISTANCES.index(farthest) + 1]
        return (
            connected_groups(devices, (pair for pair in self._pairs if pair.kind in near))
            if devices[1:]
            else [[*devices]]
        )

    def _hop(self, kind: NodeKind) -> Hop:
        self._named[kind] = self._named.get(kind, -1) + 1
        return Hop(f"{kind.rpartition('_')[2]}{self._named[kind]}", kind)

    def _place_below(self, bridge: Hop, devices: list[DeviceFacts]) -> None:
        above = (bridge, self._hop("pcie_switch")) if devices[1:] else (bridge,)
        closest = self._split(devices, "PIX")
        for neighbours in closest:
            place = (*above, self._hop("pcie_switch")) if closest[1:] else above
            for device in neighbours:
                device.place = place

    def _check(self, below_cpus: list[list[DeviceFacts]]) -> None:
        cpu = {device: n for n, devices in enumerate(below_cpus) for device in devices}
        for pair in self._pairs:
            a, b = pair.a.place or (), pair.b.place or ()
            shared = sum(x == y for x, y in zip(a, b))
            if not shared:
                shown = "NODE" if cpu[pair.a] == cpu[pair.b] else "SYS"
            else:
                shown = "PHB" if shared == 1 else "PIX" if a == b else "PXB"
            if shown != pair.kind:
                warn(f"the matrix fits no PCIe tree: a {pair.kind} cell contradicts others, and becomes {shown}")
                return

    def _join_alike(self, below_cpus: list[list[DeviceFacts]]) -> list[list[DeviceFacts]]:
        """NV cells hide the distance between GPUs. Those of one NUMA node share a CPU, unless a cell says SYS."""
        apart = {(pair.a, pair.b) for pair in self._pairs if pair.kind == "SYS"}
        joined: list[list[DeviceFacts]] = []
        for devices in below_cpus:
            nodes = {device.numa for device in devices} - {None}
            for others in joined:
                alike = len(nodes) == 1 and nodes == {device.numa for device in others} - {None}
                if alike and not any((a, b) in apart or (b, a) in apart for a in devices for b in others):
                    others += devices
                    break
            else:
                joined.append(list(devices))
        return joined
