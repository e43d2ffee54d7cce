"""NCCL's and RCCL's topology XML: dumps, and the skeletons that cloud vendors write."""

import re
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from topology.model.devices import Network
from topology.sources import pci, values
from topology.sources.dialects import NcclDialect
from topology.sources.facts import DeviceFacts, Facts, GpuFacts, Hop, NicFacts, Pair, PcieLink
from topology.sources.text import Text

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element

_PCI_BRIDGE = 0x0604
# The names that container runtimes, overlay networks and hypervisors give their own interfaces.
VIRTUAL_INTERFACE = re.compile(r"lo$|docker|br-|virbr|veth|cali|tunl|cni|flannel|lxc|cilium|vxlan|kube-|tun|tap|wg")
# The class that NCCL gives to the far end of a GPU's link, as its "tclass".
_SWITCH_CLASS = 0x068000
_POWER_CPU_CLASS = 0x068001


def read_nccl(text: Text, dialects: Mapping[str, NcclDialect]) -> Iterator[Facts]:
    """The facts of each topology XML in a text. `dialects` says, by vendor, how its GPUs are described.

    A `cpu` is a NUMA node, and unused nodes are left out, so the file does not count sockets or nodes.
    """
    for origin, system in text.xml("system"):
        cpus = system.findall("cpu")
        hosts = {cpu.get("host_hash") for cpu in cpus if "host_hash" in cpu.attrib}
        if len(hosts) > 1:
            raise text.error(text.lines[0], "the XML describes several hosts; evidence must be of one host")
        reader = _Reader(origin, dialects)
        for cpu in cpus:
            reader.read_cpu(cpu)
        yield reader.finish()


class _Reader:
    """Collects the facts of one <system>: first the devices below each <cpu>, then the links between GPUs."""

    def __init__(self, origin: str, dialects: Mapping[str, NcclDialect]) -> None:
        self._dialects = dialects
        self._facts = Facts("nccl", origin)
        self._gpu_elements: dict[GpuFacts, Element] = {}
        self._without_pci: dict[str, NicFacts] = {}  # by name, since a dump of several ranks repeats them

    def read_cpu(self, cpu: "Element") -> None:
        """Read a NUMA node and the PCI tree below it."""
        numa = values.numa_node(cpu.get("numaid"))
        self._facts.cpu = {"arch": cpu.get("arch"), "vendor": cpu.get("vendor")}
        if cpu.get("vendor") == "GenuineIntel":  # for AMD, NCCL's family is not the kernel's
            self._facts.cpu["family"] = values.index(cpu.get("familyid"))
            self._facts.cpu["model_number"] = values.index(cpu.get("modelid"))
        if numa:
            cpus = values.cpu_mask(cpu.get("affinity"))
            if cpus:
                self._facts.numa_cpus[numa[0]] = cpus
        for net in cpu.iterfind("nic/net"):
            nic = _nic(net)
            if not VIRTUAL_INTERFACE.match(nic.id):
                self._without_pci[nic.id] = nic
        for element in cpu.findall("pci"):
            self._read_pci(element, numa, ())

    def _read_pci(self, element: "Element", numa: tuple[int, ...] | None, above: tuple[Hop, ...]) -> None:
        """Read a GPU, a NIC or a PCIe switch, and all below it. `above` is the way down to it from the CPU."""
        address = pci.address(element.get("busid"))
        pci_class = (values.hexadecimal(element.get("class")) or 0) >> 8
        vendor = values.hexadecimal(element.get("vendor"))
        link = PcieLink(pci.generation(element.get("link_speed")), values.count(element.get("link_width")))
        pci_id = pci.device_id(vendor, values.hexadecimal(element.get("device")))
        host_bridge = element.get("host_bridge")  # our own export adds this, "label" and "estimated"
        if host_bridge:
            above = (Hop(host_bridge, "host_bridge"),)

        devices: list[DeviceFacts] = []
        if element.find("gpu") is not None or pci.is_gpu(pci_class, vendor, pci_id):
            devices.append(self._gpu(element.find("gpu"), vendor))
        elif element.find("nic") is not None or pci.is_nic(pci_class) or element.get("label"):
            nics = _nics(element, pci.network(pci_class, pci_id))
            self._facts.nics += nics
            devices += nics
        elif address and pci.is_other_accelerator(pci_class, vendor, pci_id):
            self._facts.other_accelerators[address] = pci_id or "unknown"
        elif pci_class == _PCI_BRIDGE or len(element) > 0:
            # A cloud's file may give a hypervisor's bridge a true rate. Generation 1 is the hypervisor's own.
            emulated = "estimated" in element.attrib or (pci.is_emulated(pci_id) and link.gen == 1)
            above += (pci.switch_hop(address, link, emulated),)
            for side_link in element.findall("pcilink"):
                self._facts.linked_switches.add((address or "", pci.address(side_link.get("target")) or ""))

        for device in devices:
            device.pci = address
            device.pci_id = pci_id
            device.numa = numa
            device.place = above
            device.set_link(link)
        for child in element.findall("pci"):
            self._read_pci(child, numa, above)

    def _gpu(self, element: "Element | None", vendor: int | None) -> GpuFacts:
        """Add a GPU. A skeleton gives only its <pci>, and no <gpu> element."""
        gpu = GpuFacts(vendor=pci.gpu_vendor(vendor))
        self._facts.gpus.append(gpu)
        if element is None:
            return gpu
        self._gpu_elements[gpu] = element
        for name, dialect in self._dialects.items():
            if gpu.vendor in (None, name) and dialect.describe(gpu, element):
                gpu.vendor = name
                break
        return gpu

    def _read_links(self, gpu: GpuFacts, element: "Element", dialect: NcclDialect) -> None:
        """Count a GPU's links to switches and CPUs, and pair it with the GPUs that it is linked to."""
        by_address = {other.pci: other for other in self._facts.gpus}
        link_type = dialect.link_type
        for link in element.findall(dialect.element or link_type.kind):
            count = values.count(link.get("count")) or 0
            far_class = values.hexadecimal(link.get("tclass"))
            peer = by_address.get(pci.address(link.get("target")))
            if link_type.counted:
                gpu.active_links = (gpu.active_links or 0) + count
            if far_class == _SWITCH_CLASS:
                gpu.switch_links = (gpu.switch_links or 0) + count
            elif far_class == _POWER_CPU_CLASS:
                gpu.cpu_links = (gpu.cpu_links or 0) + count
            elif peer is gpu:
                gpu.peers_known = None  # an edited file: the links are real, but not their far end
            elif peer and count:
                self._facts.pairs.append(Pair(gpu, peer, link_type.kind, count))

    def finish(self) -> Facts:
        """Add the links, now that all their ends are known."""
        for gpu, element in self._gpu_elements.items():
            gpu.peers_known = True
            if dialect := self._dialects.get(gpu.vendor or ""):
                self._read_links(gpu, element, dialect)
        # A <nic> directly below a <cpu> has no PCI device. It is a bond, a VM's adapter or a container's veth, and
        # so is either another name for the real NICs or, where none is listed, the host's whole network.
        if not self._facts.nics:
            self._facts.nics = list(self._without_pci.values())
        for gpu in self._facts.gpus:
            gpu.cpus = self._facts.numa_cpus.get(gpu.numa[0]) if gpu.numa else None
        return self._facts


def _nics(element: "Element", rdma_network: Network | None) -> list[NicFacts]:
    """One NIC for each port below a <pci>. A skeleton lists no ports, and stands for one NIC."""
    nics = [_nic(net) for net in element.iterfind("nic/net")]
    if not nics:
        nics = [NicFacts(interface=element.get("label"))]
    if rdma_network:
        for nic in nics:
            nic.network = rdma_network
            nic.rdma = True
    return nics


def _nic(net: "Element") -> NicFacts:
    """The port in a <net>. NCCL lists only ports that are up, and gives socket interfaces port 0."""
    mbit_s = values.positive(net.get("speed"))
    name = values.text(net.get("name"))
    nic = NicFacts(rate_gbit_s=mbit_s / 1000 if mbit_s else None, active=True, rdma=net.get("port") != "0")
    if nic.rdma:
        nic.name = name
    else:
        nic.interface = name
        nic.network = "tcp"
    return nic
