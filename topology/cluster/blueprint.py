"""The layout of a host that does not exist yet. Every rate in it is marked `assumed`."""

from collections.abc import Iterator
from itertools import combinations

from topology.hardware.catalogue import vendor_of
from topology.hardware.datasheets import Product, Wiring
from topology.hardware.links import pcie_gbyte_s
from topology.host.catalogue_rates import as_product, with_catalogue_rates
from topology.host.tree import links_between_cpus, pcie_link
from topology.model.devices import Cpu, Gpu, Network, Nic
from topology.model.errors import TopologyError, warn
from topology.model.layout import Layout, Link, Node
from topology.model.link_types import LinkType
from topology.sources.facts import PcieLink
from topology.vendors import vendor_named

_NEWEST_PCIE = 7
_BESIDE_CHIP_LINK = 5  # the PCIe generation of hosts whose GPUs are not PCIe cards
# The DGX-1's hybrid cube mesh, with a V100's six links. A P100 has one on each of the same edges.
_CUBE = {(0, 1): 1, (0, 2): 1, (0, 3): 2, (0, 4): 2, (1, 2): 2, (1, 3): 1, (1, 5): 2, (2, 3): 2}
_CUBE |= {(2, 6): 1, (3, 7): 1, (4, 5): 1, (4, 6): 1, (4, 7): 2, (5, 6): 2, (5, 7): 1, (6, 7): 2}


def usual_nic_gbit_s(model: Product) -> float:
    """What fills the GPU's slot: 100 on PCIe 3, and twice as much with each generation."""
    return 100.0 * 2.0 ** ((model.pcie_gen or _BESIDE_CHIP_LINK) - 3)


def blueprint(model: Product, gpus: int, wiring: Wiring, nics: int, nic_gbit_s: float, network: Network) -> Layout:
    """Two sockets. On a board, NICs share PCIe switches with the GPUs; cards each have a slot of their own."""
    vendor = vendor_named(vendor_of(model))
    link_type = vendor.gpu_link_type
    if wiring != "pcie" and not (link_type and model.links):
        lacks = link_type.label if link_type else "known type of link between GPUs"
        raise TopologyError(f"{model.key} has no {lacks}, so its only wiring is pcie")
    switch = link_type.switch if link_type and wiring == "switch" else None
    if link_type and wiring == "switch" and not switch:
        raise TopologyError(f"{link_type.label} has no switch; {model.key} can be wired as mesh, cube, pairs or pcie")
    if switch and model.wiring in ("pairs", "pcie"):
        warn(f"{model.key} is a card that takes a bridge; nobody sells it behind an {switch.label}")
    sockets = gpus if model.own_cpu else min(2, gpus)
    gen = model.pcie_gen or _BESIDE_CHIP_LINK
    nic_gen = next((g for g in range(gen, _NEWEST_PCIE) if (pcie_gbyte_s(g, 16) or 0) * 8 >= nic_gbit_s), _NEWEST_PCIE)
    tree = _Tree(sockets, gen)
    switches = min(gpus, nics) if wiring not in ("pcie", "pairs") and not model.c2c_gbyte_s else 0
    for n in range(gpus):
        tree.attach(f"gpu{n}", n * sockets // gpus, n * switches // gpus if switches else None, gen)
    for n in range(nics):
        beside = -(-(n * switches // nics) * gpus // switches) if switches else n * gpus // nics
        tree.attach(f"nic{n}", beside * sockets // gpus, n * switches // nics if switches else None, nic_gen)

    links = [*tree.links, *links_between_cpus(tree.nodes)]
    switch_nodes = [Node(id=f"{switch.kind}0", kind=switch.kind)] if switch else []
    wires = _wires(model, gpus, wiring, switch_nodes[0].id if switch_nodes else None)
    fast = [_fast_link(model, link_type, f"gpu{a}", b, count) for a, b, count in wires if count and link_type]
    if model.c2c_gbyte_s and vendor.chip_link_type:
        chip = {
            "kind": vendor.chip_link_type.kind,
            "count": None,
            "bandwidth_gbyte_s": model.c2c_gbyte_s,
            "basis": "assumed",
        }
        links += (Link.model_validate({"a": f"gpu{n}", "b": f"cpu{tree.numa[f'gpu{n}']}", **chip}) for n in range(gpus))

    def gpu(name: str) -> Gpu:
        fields: dict[str, object] = {"id": name, "model": (*model.names, model.key)[0], "numa": (tree.numa[name],)}
        if link_type and link_type.counted and link_type.count_field:
            fields[link_type.count_field] = sum(link.count or 0 for link in fast if name in (link.a, link.b))
        fields |= {"memory_bytes": round(model.memory_gib * 2**30), "pcie_gen": gen, "pcie_width": 16}
        return as_product(Gpu.model_validate(fields), model, "catalogue")

    nic = Nic(id="nic", rdma=network != "tcp", network=network, rate_gbit_s=nic_gbit_s, basis="assumed", active=True)
    layout = Layout(
        cpu=Cpu(sockets=sockets, numa_nodes=sockets),
        gpus=tuple(gpu(f"gpu{n}") for n in range(gpus)),
        nics=tuple(nic.replace(id=f"nic{n}", numa=(tree.numa[f"nic{n}"],)) for n in range(nics)),
        nodes=(*tree.nodes, *switch_nodes),
        links=(*links, *fast),
        assumptions={"synthetic": wiring},
    )
    return with_catalogue_rates(layout)


class _Tree:
    def __init__(self, sockets: int, gen: int) -> None:
        self.nodes = [Node(id=f"cpu{n}", kind="cpu", numa=n) for n in range(sockets)]
        self.links: list[Link] = []
        self.numa: dict[str, int] = {}
        self._gen = gen

    def _join(self, lower: str, upper: str, gen: int) -> None:
        self.links.append(pcie_link(lower, upper, PcieLink(gen, 16)).replace(basis="assumed"))

    def _new_bridge(self, socket: int) -> str:
        name = f"bridge{sum(node.kind == 'host_bridge' for node in self.nodes)}"
        self.nodes.append(Node(id=name, kind="host_bridge"))
        self.links.append(Link(a=name, b=f"cpu{socket}", kind="internal"))
        return name

    def attach(self, device: str, socket: int, switch: int | None, gen: int) -> None:
        upper = self._new_bridge(socket) if switch is None else f"switch{switch}"
        if switch is not None and upper not in self.numa:
            self._join(upper, self._new_bridge(socket), self._gen)
            self.nodes.append(Node(id=upper, kind="pcie_switch"))
            self.numa[upper] = socket
        self.numa[device] = self.numa.get(upper, socket)
        self._join(device, upper, gen)


def _fast_link(model: Product, link_type: LinkType, a: str, b: str, count: int) -> Link:
    rate = model.link_gbyte_s and count * model.link_gbyte_s
    return Link.model_validate(
        {"a": a, "b": b, "kind": link_type.kind, "count": count, "bandwidth_gbyte_s": rate, "basis": "assumed"}
    )


def _wires(model: Product, gpus: int, wiring: Wiring, switch: str | None) -> Iterator[tuple[int, str, int]]:
    """A GPU, what it is linked to, and by how many links."""
    if switch:
        yield from ((n, switch, model.links) for n in range(gpus))
    elif wiring != "pcie":
        size, counts = _group(model, gpus, wiring)
        for start in range(0, gpus, size):
            yield from ((start + a, f"gpu{start + b}", count) for (a, b), count in counts.items() if start + b < gpus)


def _group(model: Product, gpus: int, wiring: Wiring) -> tuple[int, dict[tuple[int, int], int]]:
    """How many GPUs are wired together, and the links of each pair. A larger host repeats the group."""
    if wiring == "pairs":
        return 2, {(0, 1): model.links}
    if wiring == "cube":
        if model.links < 4:
            raise TopologyError(f"a cube mesh takes 4 links a GPU, and {model.key} has {model.links}")
        return 8, {pair: count * (model.links // 6) or 1 for pair, count in _CUBE.items()}
    if model.mesh:
        return 1 + max(max(a, b) for a, b, _ in model.mesh), {
            (min(a, b), max(a, b)): count for a, b, count in model.mesh
        }
    most = min(gpus, model.links // (model.links_per_peer or 1) + 1)
    size = next((size for size in range(most, 1, -1) if gpus % size == 0), max(2, most))
    return size, dict.fromkeys(combinations(range(size), 2), model.links_per_peer or model.links // (size - 1))
