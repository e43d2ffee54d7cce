"""The links that join GPUs to each other and to CPUs beside PCIe: NVLink, NVSwitch, xGMI and C2C."""

from collections.abc import Mapping

from topology.hardware.catalogue import architecture, identify
from topology.hardware.datasheets import Product
from topology.host.inference import switched_groups
from topology.host.tree import Tree
from topology.model.layout import Link, Node
from topology.model.vocabulary import LinkKind
from topology.sources.facts import DeviceFacts, Facts, GpuFacts, Pair
from topology.sources.pci import HIDDEN_SWITCH

_FEWEST_SWITCHES = 4  # on a board whose switches are visible


def _product(gpu: GpuFacts) -> Product | None:
    return identify(gpu.model, gpu.pci_id, gpu.sm_count)


class Wiring:
    """Rates that no source reported are left open here, for the catalogue to fill."""

    def __init__(self, facts: Facts, ids: Mapping[DeviceFacts, str], tree: Tree) -> None:
        self.nodes: list[Node] = []
        self.links: list[Link] = []
        self._gpus, self._ids = facts.gpus, ids
        self._pairs = facts.pairs
        self._add_nvlinks()
        self._add_xgmi()
        for gpu in facts.gpus:
            if (gpu.cpu_links or gpu.c2c) and (cpu := tree.home(gpu)):
                self._add_cpu_links(gpu, cpu)

    def _of_kind(self, kind: str) -> list[Pair]:
        return [pair for pair in self._pairs if pair.kind == kind]

    def _add(self, gpu: DeviceFacts, to: str, kind: LinkKind, count: int | None, rate: float | None) -> None:
        basis = "reported" if rate else None
        link = {
            "a": self._ids[gpu],
            "b": to,
            "kind": kind,
            "count": count,
            "bandwidth_gbyte_s": rate,
            "basis": basis,
        }
        self.links.append(Link.model_validate(link))

    def _add_nvlink(self, gpu: DeviceFacts, to: str, count: int, peer: DeviceFacts | None = None) -> None:
        rates = [end.link_gbyte_s for end in (gpu, peer) if isinstance(end, GpuFacts) and end.link_gbyte_s]
        self._add(gpu, to, "nvlink", count, min(rates) * count if rates else None)

    def _add_switch(self, links: Mapping[GpuFacts, int], inferred: bool) -> None:
        if links:
            self.nodes.append(Node(id=f"nvswitch{len(self.nodes)}", kind="nvswitch", inferred=inferred))
            for gpu, count in links.items():
                gpu.peers_known = True
                self._add_nvlink(gpu, self.nodes[-1].id, count)

    def _add_nvlinks(self) -> None:
        """From far ends of known type; failing that a matrix; then bare addresses; then the fabric's state."""
        direct, switched = self._of_kind("NVLINK"), {g: g.switch_links for g in self._gpus if g.switch_links}
        if direct or switched:
            self._add_switch(switched, inferred=False)
        elif cells := self._of_kind("NV"):
            direct = self._add_switches_behind(cells)
        else:
            direct = self._follow_addresses()
        for pair in direct:
            self._add_nvlink(pair.a, self._ids[pair.b], pair.count or 1, pair.b)
        if not self.links:
            self._add_switch(self._attached_to_fabric(), inferred=True)

    def _add_switches_behind(self, cells: list[Pair]) -> list[Pair]:
        """Returns the cells that are direct links."""
        products = {gpu: _product(gpu) for gpu in self._gpus}
        links = {gpu: gpu.nvlinks or (product.links if product else None) for gpu, product in products.items()}
        groups = switched_groups(self._gpus, cells, links)
        if not groups and len(cells) == 1 and all(p and p.wiring == "switch" for p in products.values()):
            groups = [{gpu: cells[0].count or 1 for gpu in self._gpus if gpu in cells[0][:2]}]
        for group in groups:
            self._add_switch(group, inferred=True)
        return [cell for cell in cells if not any(cell.a in group for group in groups)]

    def _follow_addresses(self) -> list[Pair]:
        """`nvlink -R` gives addresses alone. No GPU names itself, so an address that all name is a switch."""
        linked = [gpu for gpu in self._gpus if gpu.remotes]
        by_address = {gpu.pci: gpu for gpu in self._gpus}
        shared = set.intersection(*(set(gpu.remotes or ()) for gpu in linked)) if linked else set()
        if len(linked) < 2 and len(shared) < _FEWEST_SWITCHES:
            shared = set()
        switches = (shared - by_address.keys()) | {HIDDEN_SWITCH}
        counts = {gpu: sum(remote in switches for remote in gpu.remotes or ()) for gpu in linked}
        self._add_switch({gpu: count for gpu, count in counts.items() if count}, inferred=True)
        direct = []
        for position, gpu in enumerate(self._gpus):
            for peer in self._gpus[position + 1 :]:
                if count := (gpu.remotes or ()).count(peer.pci):
                    gpu.peers_known = peer.peers_known = True
                    direct.append(Pair(gpu, peer, "NVLINK", count))
        return direct

    def _attached_to_fabric(self) -> dict[GpuFacts, int]:
        """A GPU completes its registration only with an NVSwitch fabric."""
        attached = {}
        for gpu in self._gpus:
            product = _product(gpu)
            unwired = not gpu.peers_known or len(self._gpus) == 1
            on_switch = gpu.nvlink_domain or (product and product.wiring == "switch")
            count = product.links if product and gpu.nvlinks is None else gpu.nvlinks
            if gpu.fabric_state == "ready" and unwired and on_switch and count and not gpu.partitions:
                attached[gpu] = count
        return attached

    def _add_xgmi(self) -> None:
        routed = {(pair.a, pair.b) for pair in self._of_kind("ROUTED")}
        for pair in self._of_kind("XGMI"):
            if (pair.a, pair.b) in routed and not pair.gbyte_s:
                continue
            assert isinstance(pair.a, GpuFacts)
            product = _product(pair.a)
            count = pair.count or (product.links_per_peer if product else None)
            arch = architecture(pair.a.arch or (product.arch if product else None))
            if count and pair.a.link_gbyte_s:
                rate: float | None = count * pair.a.link_gbyte_s
            elif count and arch and arch.link_gbyte_s and count * arch.link_gbyte_s != pair.gbyte_s:
                rate = None  # the kernel's figure is a constant, which was too low until after Linux 6.12
            else:
                rate = pair.gbyte_s
            self._add(pair.a, self._ids[pair.b], "xgmi", count, rate)

    def _add_cpu_links(self, gpu: GpuFacts, cpu: str) -> None:
        if gpu.c2c:
            self._add(gpu, cpu, "c2c", gpu.c2c_links, gpu.c2c_gbyte_s)
        if gpu.cpu_links and gpu.vendor == "amd":
            self._add(gpu, cpu, "xgmi", None, None)
        elif gpu.cpu_links:
            self._add_nvlink(gpu, cpu, gpu.cpu_links)
