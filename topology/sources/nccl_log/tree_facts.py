"""The trees in a log, as the facts of a host. Like NCCL's XML, they have only what the job could use."""

import re
from collections.abc import Mapping
from itertools import permutations

from topology.model.devices import Network
from topology.model.host import UNNAMED
from topology.sources import pci
from topology.sources.dialects import CPU, SWITCH, LogDialect, MatrixCell
from topology.sources.facts import DeviceFacts, Facts, GpuFacts, Hop, NicFacts, PcieLink
from topology.sources.nccl import VIRTUAL_INTERFACE
from topology.sources.nccl_log.host_log import HostLog, ProcessNics
from topology.sources.nccl_log.tree_lines import Tree, TreeNode
from topology.sources.nccl_log.wording import ListedNic, bus_address

SOURCE = "nccl-log"
_GPU_KINDS = ("GPU", "DEV")  # from 2.30 the PCI device is a DEV, and each rank a GPU below it
_NO_LINK_GBYTE_S = 5000  # NCCL's figure for what is inside one device, and for a NIC that is on no bus
_HIGHEST_NUMA_NODE = 0xFFFF  # an unknown one is -1, in hexadecimal
_IDLE_GBYTE_S = 3  # generation 1, to which a GPU's link falls back when it is idle
_ARCHITECTURES = {"1": "x86_64", "2": "ppc64", "3": "arm64"}
_PROVIDERS: dict[str | None, Network] = {"efa": "efa", "cxi": "slingshot"}
# NCCL plans with 0.75 GB/s a lane in generation 3, and twice that in each later one. Several modes give one figure,
# and then also one physical rate. The widest is taken.
_PCIE_MODES = {
    1.5: PcieLink(3, 2),
    3.0: PcieLink(3, 4),
    6.0: PcieLink(3, 8),
    12.0: PcieLink(3, 16),
    24.0: PcieLink(4, 16),
    48.0: PcieLink(5, 16),
    96.0: PcieLink(6, 16),
}


def facts_of(host: HostLog, origin: str, dialects: Mapping[str, LogDialect]) -> Facts:
    """All of a host's trees as one account. Each communicator's has only its own GPUs."""
    reader = _Reader(host, origin)
    for tree, nics in sorted(host.trees.items(), key=lambda entry: -len(entry[0])):
        reader.add(tree, nics)
    return reader.finish(dialects)


class _Reader:
    """Collects the devices of a host's trees, and then the links between its GPUs."""

    def __init__(self, host: HostLog, origin: str) -> None:
        self._host = host
        self._facts = Facts(SOURCE, origin, lists_all=False)
        self._gpus: dict[str, GpuFacts] = {}
        self._nics: dict[str, NicFacts] = {}
        self._links: dict[GpuFacts, dict[str, dict[str, float]]] = {}  # by the link's word, and then its far end
        self._most_in_one_tree = 0

    def add(self, tree: Tree, nics: ProcessNics) -> None:
        """Add what one tree shows beyond the earlier ones."""
        in_tree = set()
        for position, node in enumerate(tree):
            parent = None if node.parent is None else tree[node.parent]
            if parent is None:
                if arch := _ARCHITECTURES.get(node.detail.partition("/")[0]):
                    self._facts.cpu = {"arch": arch}
            elif node.link == "PCI" and node.kind in _GPU_KINDS:
                in_tree.add(self._add_gpu(tree, node))
            elif node.link == "PCI" and node.kind == "NIC":
                ports = [port for port in tree if port.parent == position and port.kind == "NET"]
                self._add_nics(tree, node, ports, nics)
            elif node.link == "LOC" and node.kind == parent.kind == "PCI":
                self._facts.linked_switches.add((bus_address(parent.id), bus_address(node.id)))
            elif node.link and node.link != "LOC" and parent.link == "PCI" and parent.kind in _GPU_KINDS:
                far_ends = self._links[self._gpus[bus_address(parent.id)]].setdefault(node.link, {})
                far_ends.setdefault(_far_end(node), node.gbyte_s)
        self._most_in_one_tree = max(self._most_in_one_tree, len(in_tree))

    def _add_gpu(self, tree: Tree, node: TreeNode) -> GpuFacts:
        address = bus_address(node.id)
        if address not in self._gpus:
            gpu = self._gpus[address] = GpuFacts(pci_id=_pci_id(node))
            gpu.vendor = pci.gpu_vendor(int(gpu.pci_id[:4], 16)) if gpu.pci_id else self._host.vendor
            _place(gpu, tree, node)
            if node.gbyte_s <= _IDLE_GBYTE_S:
                gpu.set_link(PcieLink())
            self._links[gpu] = {}
        return self._gpus[address]

    def _add_nics(self, tree: Tree, card: TreeNode, ports: list[TreeNode], listed: ProcessNics) -> None:
        found = []
        for port in ports:
            members = listed.device(int(port.id, 16)) or (None,)
            found += [self._nic(member, port.gbyte_s * 8 / len(members)) for member in members]
        for nic in found or [NicFacts()]:  # a communicator on one host drops the ports
            _place(nic, tree, card)
            is_known_by_name = nic.id == nic.pci and any(other.pci == nic.pci for other in self._nics.values())
            if not is_known_by_name and (nic.pci or (ports and not VIRTUAL_INTERFACE.match(nic.id))):
                self._nics.setdefault(nic.id, nic)

    def _nic(self, listed: ListedNic | None, rate_gbit_s: float) -> NicFacts:
        """NCCL lists only ports that are up."""
        nic = NicFacts(rate_gbit_s=round(rate_gbit_s, 3) or None, active=True)
        if listed and listed.network == "tcp":
            nic.interface, nic.network, nic.rdma = listed.name, "tcp", False
        elif listed and listed.network:
            nic.name, nic.network, nic.rdma = listed.name, listed.network, True
        else:
            nic.name = listed.name if listed else None
            nic.network = _PROVIDERS.get(self._host.provider)
            nic.rdma = True if nic.network else None
        return nic

    def finish(self, dialects: Mapping[str, LogDialect]) -> Facts:
        """The facts, with the links that the vendors make of their words."""
        facts = self._facts
        if self._host.name != UNNAMED:
            facts.host["name"] = self._host.name
        facts.gpus = list(self._gpus.values())
        named = {nic.pci for nic in self._nics.values() if nic.id != nic.pci}
        nics = [nic for nic in self._nics.values() if nic.id != nic.pci or nic.pci not in named]
        # As in the XML, a NIC on no bus is another name for the real ones, unless there are none.
        facts.nics = [nic for nic in nics if nic.pci] or nics
        for gpu, by_word in self._links.items():
            # GPUs that no tree has together may be linked all the same.
            gpu.peers_known = self._most_in_one_tree == len(self._gpus) or None
            for word, far_ends in by_word.items():
                self._read_links(gpu, word, far_ends, dialects)
        linked_vendors = {gpu.vendor for gpu in facts.gpus} - {None}
        if len(linked_vendors) == 1:  # one library drives them all
            for gpu in facts.gpus:
                (gpu.vendor,) = linked_vendors
        return facts

    def _read_links(
        self, gpu: GpuFacts, word: str, far_ends: Mapping[str, float], dialects: Mapping[str, LogDialect]
    ) -> None:
        cells = []
        for far_end, gbyte_s in far_ends.items():
            if far_end in (SWITCH, CPU) or far_end in self._gpus:
                cells.append(MatrixCell(self._gpus.get(far_end, far_end), gbyte_s))
        for name, dialect in dialects.items():
            if word in dialect.link_words:
                gpu.vendor = name
                self._facts.pairs += dialect.read_links(gpu, word, cells)


def linked_pairs(host: HostLog) -> set[tuple[str, str]]:
    """The addresses of each two GPUs that a host's trees show linked to each other, or both to a switch."""
    links = set()
    for tree in host.trees:
        for node in tree:
            parent = None if node.parent is None else tree[node.parent]
            if parent and parent.kind in _GPU_KINDS and node.link not in ("LOC", "PCI"):
                links.add((bus_address(parent.id), _far_end(node)))
    switched = [gpu for gpu, far_end in links if far_end == SWITCH]
    return {(gpu, far_end) for gpu, far_end in links if far_end not in (SWITCH, CPU)} | set(permutations(switched, 2))


def _far_end(node: TreeNode) -> str:
    if node.kind in _GPU_KINDS:
        return bus_address(node.id)
    return SWITCH if node.kind == "NVS" else CPU  # or the bridge through which a partition reaches its CPU


def _pci_id(node: TreeNode) -> str | None:
    """NCCL prints four ids as one number: the vendor's, the device's, and those of the subsystem."""
    if not re.fullmatch("[0-9a-f]{13,16}", node.detail):
        return None
    ids = int(node.detail, 16)
    return pci.device_id(ids >> 48, (ids >> 32) & 0xFFFF)


def _place(device: DeviceFacts, tree: Tree, node: TreeNode) -> None:
    """Give a device its address, its link, the switches above it and its NUMA node."""
    if node.gbyte_s == _NO_LINK_GBYTE_S and node.kind == "NIC":
        return
    device.pci = bus_address(node.id)
    device.set_link(_PCIE_MODES.get(node.gbyte_s, PcieLink()))
    above: list[Hop] = []
    while node.parent is not None:
        node = tree[node.parent]
        if node.kind == "PCI":
            link = _PCIE_MODES.get(node.gbyte_s, PcieLink())
            is_emulated = pci.is_emulated(_pci_id(node)) and node.gbyte_s <= _IDLE_GBYTE_S
            above.insert(0, pci.switch_hop(bus_address(node.id), link, is_emulated))
    device.place = tuple(above)
    if int(node.id, 16) <= _HIGHEST_NUMA_NODE:
        device.numa = (int(node.id, 16),)
