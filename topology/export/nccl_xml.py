"""A topology file for NCCL_TOPO_FILE: the PCIe skeleton of one host, from which NCCL finds the rest itself.

NCCL's parser is its own: no declaration, tabs or text, one tag a line, and at most 256 elements.
"""

import re
from collections.abc import Iterator, Mapping
from itertools import count

from topology.hardware.catalogue import identify
from topology.hardware.links import pcie_gigatransfers
from topology.model.document import Topology
from topology.model.errors import TopologyError, warn
from topology.model.layout import Layout, Link, Node
from topology.model.names import name_some, natural_order
from topology.routing.nics import NicChoice
from topology.sources import pci
from topology.vendors import vendor_named

_MOST_ELEMENTS, _LONGEST_VALUE = 256, 254
_UNSAFE = re.compile(r"[^A-Za-z0-9 _.,:/@-]")  # it has no escapes


def chunks(t: Topology, remap: Mapping[str, str] | None = None) -> Iterator[str]:
    """`remap` gives devices, by id or address, the addresses that they have in a guest."""
    if len(t.layouts) > 1:
        raise TopologyError("NCCL's file describes one kind of host, and these differ; choose one with --host")
    layout = t.hosts[0].layout
    if not layout.gpus:
        raise TopologyError("there is no GPU to describe to NCCL")
    compute = {nic.id for nic in layout.derive(NicChoice).of_role("compute")}
    for nics in (set(layout.nic_by_id), compute):
        lines = list(_Writer(layout, {*layout.gpu_by_id, *nics}, remap or {}).lines())
        if sum(not line.lstrip().startswith("</") for line in lines) <= _MOST_ELEMENTS:
            yield from (f"{line}\n" for line in lines)
            return
    raise TopologyError(f"this host needs more than the {_MOST_ELEMENTS} elements that NCCL's parser takes")


def _tag(name: str, depth: int, attributes: Mapping[str, object], empty: bool = False) -> str:
    values = {key: _UNSAFE.sub("_", str(value)) for key, value in attributes.items() if value is not None}
    written = "".join(f' {key}="{value}"' for key, value in values.items() if len(value) <= _LONGEST_VALUE)
    return f"{'  ' * depth}<{name}{written}{'/' * empty}>"


def _link(link: Link | None) -> dict[str, object]:
    """NCCL takes "32.0 GT/s" without "PCIe" for generation 3. Empty values are how vendors write "unknown"."""
    speed = pcie_gigatransfers(link.pcie_gen) if link and link.pcie_gen else None
    return {"link_speed": f"{speed} GT/s PCIe" if speed else "", "link_width": (link and link.pcie_width) or 0}


class _Writer:
    def __init__(self, layout: Layout, devices: set[str], remap: Mapping[str, str]) -> None:
        self._layout = layout
        self._spare = (f"ffff:{bus:02x}:{slot:02x}.0" for bus in range(255) for slot in range(32))
        self._addresses = self._device_addresses(sorted(devices, key=natural_order), remap)
        self._taken = set(self._addresses.values())
        self._children: dict[str, list[str]] = {}
        used = devices.union(*map(layout.ancestors, devices))
        for name in sorted(used & layout.uplinks.keys(), key=natural_order):
            self._children.setdefault(layout.uplinks[name].b, []).append(name)

    def _device_addresses(self, devices: list[str], remap: Mapping[str, str]) -> dict[str, str]:
        own = {name: (self._layout.gpu_by_id.get(name) or self._layout.nic_by_id[name]).pci for name in devices}
        known = {**{address: name for name, address in own.items() if address}, **{name: name for name in devices}}
        for old, new in remap.items():
            if (name := known.get(pci.address(old) or old)) is None or not pci.address(new):
                raise TopologyError(f"cannot remap {old}={new}: expected a device or its address, then an address")
            own[name] = pci.address(new)
        moved = {pci.address(new) for new in remap.values()}
        for address in moved:
            sharing = [name for name in devices if own[name] == address]
            if sharing[1:] and set(sharing) & self._layout.gpu_by_id.keys():
                raise TopologyError(f"--remap puts {name_some(sharing)} at one address, {address}")
        if nameless := [name for name, address in own.items() if not address]:
            warn(f"NCCL finds devices by PCI address, which {name_some(nameless)} lack; give them with --remap")
        return {name: address or next(self._spare) for name, address in own.items()}

    def lines(self) -> Iterator[str]:
        layout = self._layout
        cpus = [node for node in layout.nodes if node.kind == "cpu" and node.id in self._children]
        unplaced = [node.id for node in layout.nodes if node.kind == "pcie_unknown" and node.id in self._children]
        if not layout.cpu.arch:
            warn("the evidence does not say which CPU this is, so NCCL must fill that in itself")
        cpus = cpus or [Node(id="unknown cpu", kind="cpu")]
        spare_ids = (number for number in count() if number not in {node.numa for node in layout.nodes})
        numbered: set[int | None] = {None}
        yield '<system version="1">'
        for node in cpus:
            numa = next(spare_ids) if node.numa in numbered else node.numa
            numbered.add(numa)
            yield _tag("cpu", 1, {"numaid": numa, "affinity": _mask(node.cpus), **self._processor()})
            # A device of unknown place must be in the file, or NCCL finds no path to it.
            for above in (node.id, *(unplaced if node is cpus[0] else ())):
                yield from self._below(above, 2, None)
            yield "  </cpu>"
        yield "</system>"

    def _processor(self) -> dict[str, object]:
        cpu = self._layout.cpu
        arch = {"aarch64": "arm64", "ppc64le": "ppc64"}.get(cpu.arch or "", cpu.arch)
        intel = {"familyid": cpu.family, "modelid": cpu.model_number} if cpu.vendor == "GenuineIntel" else {}
        return {"arch": arch, "vendor": cpu.vendor, **intel}

    def _below(self, above: str, depth: int, bridge: str | None) -> Iterator[str]:
        """NCCL has no host bridges and no cards. It ignores the attributes that keep those and the names for us."""
        written = set()
        for name in self._children.get(above, ()):
            kind = self._layout.kinds[name]
            if kind in ("host_bridge", "card"):
                yield from self._below(name, depth, name if kind == "host_bridge" else bridge)
            elif kind == "pcie_switch":
                own = next(node.pci for node in self._layout.nodes if node.id == name)
                address = own if own and own not in self._taken and own[:4] != "ffff" else next(self._spare)
                switch = {"busid": address, "class": "0x060400", **_link(self._layout.uplinks[name])}
                yield _tag("pci", depth, switch | {"host_bridge": bridge})
                yield from self._below(name, depth + 1, None)
                yield f"{'  ' * depth}</pci>"
            elif self._addresses[name] not in written:  # two ports of one function are one device
                written.add(self._addresses[name])
                yield _tag("pci", depth, self._device(name) | {"host_bridge": bridge}, empty=True)

    def _device(self, name: str) -> dict[str, object]:
        if gpu := self._layout.gpu_by_id.get(name):
            product = identify(gpu.product)
            classes = vendor_named(gpu.vendor).pci_classes or (pci.CONTROLLER_3D,)
            pci_class, label = f"0x{classes[0]:04x}00", None
            pci_id = gpu.pci_id or (product.pci_ids[0] if product and product.pci_ids else None)
        else:
            nic = self._layout.nic_by_id[name]
            pci_class, pci_id, label = "0x020700" if nic.network == "infiniband" else "0x020000", nic.pci_id, name
        ids = dict(zip(("vendor", "device"), (f"0x{part}" for part in pci_id.split(":")))) if pci_id else {}
        return {
            "busid": self._addresses[name],
            "class": pci_class,
            **ids,
            **_link(self._layout.slot(name)),
            "label": label,
        }


def _mask(cpus: tuple[int, ...]) -> str | None:
    bits = sum(1 << cpu for cpu in cpus)
    return (
        ",".join(f"{bits >> shift & 0xFFFFFFFF:08x}" for shift in range(max(cpus) // 32 * 32, -1, -32))
        if cpus
        else None
    )
