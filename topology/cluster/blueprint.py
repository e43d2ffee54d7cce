"""The layout of a host that does not exist yet. The rate of every link in it is marked `assumed`."""

import math

from topology.cluster.blueprint_wiring import wire_gpus
from topology.hardware.catalogue import vendor_of
from topology.hardware.datasheets import Product, Wiring
from topology.hardware.links import pcie_gbyte_s
from topology.host.catalogue_rates import as_product, with_catalogue_rates
from topology.host.tree import links_between_cpus, pcie_link
from topology.model.devices import Cpu, Gpu, Network, Nic
from topology.model.layout import Layout, Link, Node
from topology.model.link_types import LinkType
from topology.sources.facts import PcieLink
from topology.vendors import vendor_named

_NEWEST_PCIE_GEN = 7
_DEFAULT_PCIE_GEN = 5  # of hosts whose GPUs are not PCIe cards
_SLOT_LANES = 16
_USUAL_SOCKETS = 2


def usual_nic_gbit_s(model: Product) -> float:
    """The rate of a NIC that fills the GPU's slot: 100 Gbit/s on PCIe 3, and twice as much with each generation."""
    return 100.0 * 2.0 ** (_slot_gen(model) - 3)


def blueprint(model: Product, gpus: int, wiring: Wiring, nics: int, nic_gbit_s: float, network: Network) -> Layout:
    """A host with this many GPUs and NICs, spread evenly over two sockets, or one for each GPU that brings its own.

    On a board, NICs share PCIe switches with the GPUs; cards each have a slot of their own.
    """
    vendor = vendor_named(vendor_of(model))
    interconnect = wire_gpus(model, vendor.gpu_link_type, gpus, wiring)
    tree = _pcie_tree(model, gpus, wiring, nics, nic_gbit_s)
    gpu_records = [
        _gpu(model, f"gpu{number}", tree, vendor.gpu_link_type, interconnect.links) for number in range(gpus)
    ]
    links = [*tree.links, *links_between_cpus(tree.nodes), *interconnect.links]
    if model.c2c_gbyte_s and vendor.chip_link_type:
        links += [_link_to_cpu(gpu, vendor.chip_link_type, model.c2c_gbyte_s) for gpu in gpu_records]
    layout = Layout(
        cpu=Cpu(sockets=tree.sockets, numa_nodes=tree.sockets),
        gpus=tuple(gpu_records),
        nics=tuple(_nic(f"nic{number}", tree, nic_gbit_s, network) for number in range(nics)),
        nodes=(*tree.nodes, *interconnect.nodes),
        links=tuple(links),
        assumptions={"synthetic": wiring},
    )
    return with_catalogue_rates(layout)


class _PcieTree:
    """A PCIe tree that grows as devices are attached. `socket_of` covers its devices and switches."""

    def __init__(self, sockets: int, switch_gen: int) -> None:
        self.sockets = sockets
        self.nodes = [Node(id=f"cpu{socket}", kind="cpu", numa=socket) for socket in range(sockets)]
        self.links: list[Link] = []
        self.socket_of: dict[str, int] = {}
        self._switch_gen = switch_gen
        self._bridge_count = 0

    def attach_to_cpu(self, name: str, socket: int, gen: int) -> None:
        """Hang a device or a switch below a host bridge of its own."""
        bridge = f"bridge{self._bridge_count}"
        self._bridge_count += 1
        self.nodes.append(Node(id=bridge, kind="host_bridge"))
        self.links.append(Link(a=bridge, b=f"cpu{socket}", kind="internal"))
        self._join(name, bridge, gen)
        self.socket_of[name] = socket

    def attach_to_switch(self, device: str, switch_number: int, socket: int, gen: int) -> None:
        """Hang a device below a switch. The switch's first device decides which socket it is on."""
        switch = f"switch{switch_number}"
        if switch not in self.socket_of:
            self.attach_to_cpu(switch, socket, self._switch_gen)
            self.nodes.append(Node(id=switch, kind="pcie_switch"))
        self._join(device, switch, gen)
        self.socket_of[device] = self.socket_of[switch]

    def _join(self, lower: str, upper: str, gen: int) -> None:
        self.links.append(pcie_link(lower, upper, PcieLink(gen, _SLOT_LANES)).replace(basis="assumed"))


def _pcie_tree(model: Product, gpus: int, wiring: Wiring, nics: int, nic_gbit_s: float) -> _PcieTree:
    sockets = gpus if model.own_cpu else min(_USUAL_SOCKETS, gpus)
    gpu_gen = _slot_gen(model)
    nic_gen = _nic_slot_gen(gpu_gen, nic_gbit_s)
    on_board = wiring not in ("pcie", "pairs") and not model.c2c_gbyte_s
    switches = min(gpus, nics) if on_board else 0

    def socket_of_gpu(number: int) -> int:
        return number * sockets // gpus

    tree = _PcieTree(sockets, gpu_gen)
    for number in range(gpus):
        if switches:
            tree.attach_to_switch(f"gpu{number}", number * switches // gpus, socket_of_gpu(number), gpu_gen)
        else:
            tree.attach_to_cpu(f"gpu{number}", socket_of_gpu(number), gpu_gen)
    for number in range(nics):
        if switches:
            switch = number * switches // nics
            first_gpu_of_switch = math.ceil(switch * gpus / switches)
            tree.attach_to_switch(f"nic{number}", switch, socket_of_gpu(first_gpu_of_switch), nic_gen)
        else:
            tree.attach_to_cpu(f"nic{number}", socket_of_gpu(number * gpus // nics), nic_gen)
    return tree


def _slot_gen(model: Product) -> int:
    return model.pcie_gen or _DEFAULT_PCIE_GEN


def _nic_slot_gen(gpu_gen: int, nic_gbit_s: float) -> int:
    """The GPU's generation of PCIe, or the first later one that carries the NIC's full rate."""
    for gen in range(gpu_gen, _NEWEST_PCIE_GEN):
        slot_gbit_s = (pcie_gbyte_s(gen, _SLOT_LANES) or 0) * 8
        if slot_gbit_s >= nic_gbit_s:
            return gen
    return _NEWEST_PCIE_GEN


def _gpu(model: Product, name: str, tree: _PcieTree, link_type: LinkType | None, peer_links: list[Link]) -> Gpu:
    fields: dict[str, object] = {
        "id": name,
        "model": model.names[0] if model.names else model.key,
        "numa": (tree.socket_of[name],),
        "memory_bytes": round(model.memory_gib * 2**30),
        "pcie_gen": _slot_gen(model),
        "pcie_width": _SLOT_LANES,
    }
    if link_type and link_type.counted and link_type.count_field:
        fields[link_type.count_field] = sum(link.count or 0 for link in peer_links if name in (link.a, link.b))
    return as_product(Gpu.model_validate(fields), model, "catalogue")


def _link_to_cpu(gpu: Gpu, link_type: LinkType, rate_gbyte_s: float) -> Link:
    cpu = f"cpu{gpu.numa[0]}"
    return Link(a=gpu.id, b=cpu, kind=link_type.kind, count=None, bandwidth_gbyte_s=rate_gbyte_s, basis="assumed")


def _nic(name: str, tree: _PcieTree, rate_gbit_s: float, network: Network) -> Nic:
    return Nic(
        id=name,
        rdma=network != "tcp",
        network=network,
        rate_gbit_s=rate_gbit_s,
        basis="assumed",
        active=True,
        numa=(tree.socket_of[name],),
    )
