"""A topology file for NCCL_TOPO_FILE: the PCIe skeleton of one host, from which NCCL finds the rest itself.

NCCL's parser is its own: no declaration, tabs or text, one tag a line, and at most 256 elements.
What the file says replaces what NCCL would detect, so it leaves out whatever is unknown.
"""

import re
from collections.abc import Iterator, Mapping
from itertools import count

from topology.hardware.catalogue import identify
from topology.hardware.links import pcie_gigatransfers
from topology.model.devices import Gpu, Nic
from topology.model.document import Topology
from topology.model.errors import TopologyError, warn
from topology.model.layout import Layout, Link, Node
from topology.model.names import name_some, natural_order
from topology.routing.nics import NicChoice
from topology.sources import pci
from topology.vendors import vendor_named

_MOST_ELEMENTS = 256
# NCCL adds elements of its own to the same 256: two for each NIC, and some for the rank's GPU and its links.
_ADDED_PER_NIC = 2
_ADDED_BESIDES = 10
_LONGEST_VALUE = 254
_UNSAFE = re.compile(r"[^A-Za-z0-9 _.,:/@-]")  # the parser has no escapes

_SPARE_DOMAIN = "ffff"  # the PCI domain of the addresses that we make up
_BRIDGE_CLASS = "0x060400"
_INFINIBAND_CLASS = "0x020700"
_ETHERNET_CLASS = "0x020000"
_DMA_CLASS = "0x080100"
_NCCL_ARCH_NAMES = {"aarch64": "arm64", "ppc64le": "ppc64"}
_MASK_WORD_BITS = 32

_Attributes = dict[str, object]


def chunks(t: Topology, remap: Mapping[str, str] | None = None) -> Iterator[str]:
    """NCCL's topology file, a line at a time.

    Args:
        t: A cluster whose hosts are all alike.
        remap: For a virtual machine: the PCI address that a device, named by its id or address, has in the guest.

    Raises:
        TopologyError: The hosts differ, there is no GPU, `remap` is wrong, or the file would be too big for NCCL.
    """
    if len(t.layouts) > 1:
        raise TopologyError("NCCL's file describes one kind of host, and these differ; choose one with --host")
    layout = t.hosts[0].layout
    if not layout.gpus:
        raise TopologyError("there is no GPU to describe to NCCL")

    # Where all the NICs do not fit, those that carry the job may.
    all_nics = set(layout.nic_by_id)
    compute_nics = {nic.id for nic in layout.derive(NicChoice).of_role("compute")}
    for nics in (all_nics, compute_nics):
        devices = set(layout.gpu_by_id) | nics
        lines = list(_Writer(layout, devices, remap or {}).lines())
        if _count_elements(lines) + _ADDED_PER_NIC * len(all_nics) + _ADDED_BESIDES <= _MOST_ELEMENTS:
            for line in lines:
                yield f"{line}\n"
            return
    raise TopologyError(f"this host needs more than the {_MOST_ELEMENTS} elements that NCCL's parser takes")


def _count_elements(lines: list[str]) -> int:
    closing_tags = [line for line in lines if line.lstrip().startswith("</")]
    return len(lines) - len(closing_tags)


class _Writer:
    """Writes the part of one host's PCIe tree that leads to some of its GPUs and NICs."""

    def __init__(self, layout: Layout, devices: set[str], remap: Mapping[str, str]) -> None:
        self._layout = layout
        self._spare_addresses = _spare_addresses()

        self._addresses: dict[str, str] = {}
        for name, address in _device_addresses(layout, sorted(devices, key=natural_order), remap).items():
            self._addresses[name] = address or next(self._spare_addresses)
        self._taken = set(self._addresses.values())
        self._for_a_guest = bool(remap)
        devices = devices - self._better_left_to_nccl(devices)
        self._warn_of_nics_sought_elsewhere(devices)

        in_tree = set(devices)
        for name in devices:
            in_tree.update(layout.ancestors(name))
        self._children: dict[str, list[str]] = {}
        for name in sorted(in_tree & layout.uplinks.keys(), key=natural_order):
            parent = layout.uplinks[name].b
            self._children.setdefault(parent, []).append(name)
        self._switch_addresses = {
            node.id: self._address_for(node)
            for node in layout.nodes
            if node.kind == "pcie_switch" and node.id in in_tree
        }

    def _better_left_to_nccl(self, devices: set[str]) -> set[str]:
        """The devices of no known place, which NCCL finds by itself. One that is remapped stays."""
        layout = self._layout
        unplaced = set()
        for name in devices:
            is_real = self._addresses[name] == _own_address(layout, name)
            has_no_device = name in layout.nic_by_id and self._addresses[name].startswith(_SPARE_DOMAIN)
            if (is_real or has_no_device) and [layout.kinds[node] for node in layout.ancestors(name)] == [
                "pcie_unknown"
            ]:
                unplaced.add(name)
        if unplaced:
            names = name_some(sorted(unplaced, key=natural_order))
            warn(f"the evidence does not show the place of {names}, so the file leaves that to NCCL")
        return unplaced

    def _warn_of_nics_sought_elsewhere(self, devices: set[str]) -> None:
        """NCCL's verbs transport zeroes a NIC's device and function numbers before it looks the NIC up."""
        missed = []
        for nic in self._layout.nics:
            if nic.id in devices and nic.rdma and nic.network in ("infiniband", "roce", None):
                bus, _, _ = self._addresses[nic.id].rpartition(":")
                if f"{bus}:00.0" not in self._taken and not bus.startswith(_SPARE_DOMAIN):
                    missed.append(nic.id)
        if missed:
            warn(
                f"NCCL looks for {name_some(missed)} at an address that ends in 00.0, which the file lacks; "
                "give each NIC a bus of its own, or else function 0 and NCCL_IB_MERGE_VFS=0"
            )

    def _address_for(self, switch: Node) -> str:
        """In a guest a switch's own address may be another device's, whose class NCCL would then give the switch."""
        if self._for_a_guest or not switch.pci or switch.pci in self._taken or switch.pci.startswith(_SPARE_DOMAIN):
            return next(self._spare_addresses)
        return switch.pci

    def lines(self) -> Iterator[str]:
        """The whole file: a <cpu> for each NUMA node that has devices, with their PCIe tree inside."""
        layout = self._layout
        if not layout.cpu.arch:
            warn("the evidence does not say which CPU this is, so NCCL must fill that in itself")
        cpus = self._roots("cpu") or [Node(id="unknown cpu", kind="cpu")]
        processor = _processor_attributes(layout)

        yield '<system version="1">'
        for cpu, numa_id in zip(cpus, _numa_ids(layout, cpus)):
            affinity = None if self._for_a_guest else _affinity_mask(cpu.cpus)  # a guest numbers its CPUs anew
            yield _tag("cpu", 1, {"numaid": numa_id, "affinity": affinity, **processor})
            yield from self._below(cpu.id, depth=2)
            if cpu is cpus[0]:
                # A device of unknown place must be in the file, or NCCL finds no path to it.
                for unplaced in self._roots("pcie_unknown"):
                    yield from self._below(unplaced.id, depth=2)
            yield "  </cpu>"
        yield "</system>"

    def _roots(self, kind: str) -> list[Node]:
        """The nodes of this kind that have something of ours below them."""
        return [node for node in self._layout.nodes if node.kind == kind and node.id in self._children]

    def _below(self, parent: str, depth: int, host_bridge: str | None = None) -> Iterator[str]:
        """The tags of everything below a node.

        NCCL has no host bridges and no cards, so their children take their place. It ignores the attributes
        `host_bridge`, `label` and `estimated`, which are for our own reader.
        """
        written = set()
        for name in self._children.get(parent, ()):
            kind = self._layout.kinds[name]
            if kind == "host_bridge":
                yield from self._below(name, depth, host_bridge=name)
            elif kind == "card":
                yield from self._below(name, depth, host_bridge)
            elif kind == "pcie_switch":
                yield _tag("pci", depth, self._switch_attributes(name) | {"host_bridge": host_bridge})
                for peer in self._linked_switches(name):
                    yield _tag("pcilink", depth + 1, {"target": self._switch_addresses[peer]}, empty=True)
                yield from self._below(name, depth + 1)
                yield f"{'  ' * depth}</pci>"
            elif self._addresses[name] not in written:  # two ports of one function are one device
                written.add(self._addresses[name])
                yield _tag("pci", depth, self._device_attributes(name) | {"host_bridge": host_bridge}, empty=True)

    def _linked_switches(self, name: str) -> list[str]:
        peers = []
        for link in self._layout.links:
            if link.sideways and name in (link.a, link.b):
                peers.append(link.b if name == link.a else link.a)
        return [peer for peer in peers if peer in self._switch_addresses]

    def _switch_attributes(self, name: str) -> _Attributes:
        address = self._switch_addresses[name]
        uplink = self._layout.uplinks[name]
        attributes: _Attributes = {"busid": address, "class": _BRIDGE_CLASS}
        if not uplink.unrated or not address.startswith(_SPARE_DOMAIN):
            return attributes | _link_attributes(uplink)
        # NCCL cannot detect a made-up switch's link, and would take generation 3. The fastest link below is nearer.
        below = [link for link in self._layout.uplinks.values() if name in self._layout.ancestors(link.a)]
        fastest = max(below, key=lambda link: link.bandwidth_gbyte_s or 0)
        if fastest.bandwidth_gbyte_s:
            attributes |= _link_attributes(fastest) | {"estimated": 1}
        return attributes

    def _device_attributes(self, name: str) -> _Attributes:
        address = self._addresses[name]
        link = _link_attributes(self._layout.slot(name))
        if gpu := self._layout.gpu_by_id.get(name):
            return {"busid": address, **_gpu_identity(gpu), **link}
        return {"busid": address, **_nic_identity(self._layout.nic_by_id[name]), **link, "label": name}


def _spare_addresses() -> Iterator[str]:
    """Made-up PCI addresses, for the devices and switches that have none to use."""
    for bus in range(255):
        for slot in range(32):
            yield f"{_SPARE_DOMAIN}:{bus:02x}:{slot:02x}.0"


def _own_address(layout: Layout, name: str) -> str | None:
    """The address at which NCCL places a device. For a NIC with a DMA function, it is that function's."""
    if nic := layout.nic_by_id.get(name):
        return nic.dma_pci or nic.pci
    return layout.gpu_by_id[name].pci


def _device_addresses(layout: Layout, devices: list[str], remap: Mapping[str, str]) -> dict[str, str | None]:
    """Each device's PCI address once `remap` is applied. It is None where unknown."""
    addresses: dict[str, str | None] = {}
    device_called: dict[str, str] = {}  # by address or by id
    for name in devices:
        device = layout.gpu_by_id.get(name) or layout.nic_by_id[name]
        addresses[name] = _own_address(layout, name)
        for address in (device.pci, addresses[name]):
            if address:
                device_called[address] = name
    for name in devices:
        device_called[name] = name

    for old, new in remap.items():
        moved = device_called.get(pci.address(old) or old)
        new_address = pci.address(new)
        if moved is None or not new_address:
            raise TopologyError(f"cannot remap {old}={new}: expected a device or its address, then an address")
        addresses[moved] = new_address

    for new in remap.values():
        address = pci.address(new)
        sharing = [name for name in devices if addresses[name] == address]
        # The ports of a NIC may share an address. A GPU has its own.
        if len(sharing) > 1 and any(name in layout.gpu_by_id for name in sharing):
            raise TopologyError(f"--remap puts {name_some(sharing)} at one address, {address}")

    without_address = [name for name in devices if not addresses[name]]
    if without_address:
        warn(f"NCCL finds devices by PCI address, which {name_some(without_address)} lack; give them with --remap")
    return addresses


def _numa_ids(layout: Layout, cpus: list[Node]) -> list[int]:
    """A distinct `numaid` for each CPU node: its own, or a free one where that is unknown or already given."""
    real_ids = {node.numa for node in layout.nodes}
    free_ids = (number for number in count() if number not in real_ids)
    ids: list[int] = []
    for cpu in cpus:
        if cpu.numa is None or cpu.numa in ids:
            ids.append(next(free_ids))
        else:
            ids.append(cpu.numa)
    return ids


def _affinity_mask(cpus: tuple[int, ...]) -> str | None:
    """A set of CPUs as Linux's `cpumap` writes it: words of 32 bits in hexadecimal, the highest first."""
    if not cpus:
        return None
    words = [0] * (max(cpus) // _MASK_WORD_BITS + 1)
    for cpu in cpus:
        word, bit = divmod(cpu, _MASK_WORD_BITS)
        words[word] |= 1 << bit
    return ",".join(f"{word:08x}" for word in reversed(words))


def _processor_attributes(layout: Layout) -> _Attributes:
    cpu = layout.cpu
    attributes: _Attributes = {"arch": _NCCL_ARCH_NAMES.get(cpu.arch or "", cpu.arch), "vendor": cpu.vendor}
    if cpu.vendor == "GenuineIntel":
        attributes["familyid"] = cpu.family
        attributes["modelid"] = cpu.model_number
    return attributes


def _gpu_identity(gpu: Gpu) -> _Attributes:
    """A GPU's PCI class and ids. The catalogue supplies ids that the evidence lacks."""
    classes = vendor_named(gpu.vendor).pci_classes or (pci.CONTROLLER_3D,)
    pci_id = gpu.pci_id
    product = identify(gpu.product)
    if not pci_id and product and product.pci_ids:
        pci_id = product.pci_ids[0]
    return {"class": f"0x{classes[0]:04x}00", **_id_attributes(pci_id)}


def _nic_identity(nic: Nic) -> _Attributes:
    """A NIC's PCI class and ids."""
    if nic.dma_pci:
        return {"class": _DMA_CLASS}
    pci_class = _INFINIBAND_CLASS if nic.network == "infiniband" else _ETHERNET_CLASS
    return {"class": pci_class, **_id_attributes(nic.pci_id)}


def _id_attributes(pci_id: str | None) -> _Attributes:
    """The two halves of an id such as "15b3:1021"."""
    if not pci_id:
        return {}
    return {name: f"0x{half}" for name, half in zip(("vendor", "device"), pci_id.split(":"))}


def _link_attributes(link: Link | None) -> _Attributes:
    """A PCIe link's speed and width, where known. NCCL detects an absent one, but takes an empty one for 12 GB/s."""
    attributes: _Attributes = {}
    if link is None:
        return attributes
    if link.pcie_gen and (speed := pcie_gigatransfers(link.pcie_gen)):
        # Without "PCIe", NCCL takes "32.0 GT/s" for generation 3.
        attributes["link_speed"] = f"{speed} GT/s PCIe"
    if link.pcie_width:
        attributes["link_width"] = link.pcie_width
    return attributes


def _tag(name: str, depth: int, attributes: Mapping[str, object], empty: bool = False) -> str:
    """An indented opening tag, or a whole empty element. Values that are None or too long are left out."""
    parts = [name]
    for key, value in attributes.items():
        if value is None:
            continue
        safe = _UNSAFE.sub("_", str(value))
        if len(safe) <= _LONGEST_VALUE:
            parts.append(f'{key}="{safe}"')
    indent = "  " * depth
    end = "/>" if empty else ">"
    return f"{indent}<{' '.join(parts)}{end}"
