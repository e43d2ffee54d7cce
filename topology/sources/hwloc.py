"""hwloc's XML, versions 2 and 3. OS devices are known by name, since their type codes differ between the two."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, NamedTuple

from topology.hardware.links import pcie_gbyte_s
from topology.model.errors import TopologyError
from topology.model.link_types import switch_types
from topology.sources import pci, values
from topology.sources.dialects import CPU, SWITCH, HwlocDialect, MatrixCell
from topology.sources.facts import DeviceFacts, Facts, GpuFacts, NicFacts
from topology.sources.text import Text

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element

_PCI_TYPE = re.compile(r"([0-9a-f]{4}) \[([0-9a-f]{4}):([0-9a-f]{4})\]")  # class [vendor:device]
_BUS_RANGE = re.compile(r"([0-9a-f]+):\[([0-9a-f]+)")  # domain:[first bus-last bus]
_OPENCL_BACKEND = "opencl[0-9]+d"
_NETWORK_BASE_CLASS = 0x02
_RDMA_TYPE_IN_VERSION_2, _RDMA_BIT_IN_VERSION_3 = 3, 32
_PORT_ACTIVE = "4"
_MOST_PARTITIONS = 8  # a partition's number goes into the three function bits of its address
_RATE_TOLERANCE = 0.002


def read_hwloc(text: Text, dialects: Mapping[str, HwlocDialect]) -> Iterator[Facts]:
    """The facts of each of hwloc's documents in a text. `dialects` are by vendor."""
    for origin, root in text.xml("topology"):
        version = root.get("version", "1").partition(".")[0]
        if version not in ("2", "3"):
            raise TopologyError(f"{origin}: hwloc XML version {version}; only versions 2 and 3 are read")
        yield _Reader(origin, version, dialects).read(root)


class _Position(NamedTuple):
    """Where an object stands in the tree.

    Attributes:
        local: The nearest object above it that has CPUs.
        host_bridge: The PCI root that it is below.
        ports: The PCI bridges between that and the object, from the top.
    """

    local: "Element | None" = None
    host_bridge: str | None = None
    ports: tuple[pci.Port, ...] = ()


class _PciType(NamedTuple):
    """A device's class and ids. All are 0 where the file does not give them."""

    pci_class: int = 0
    vendor: int = 0
    device: int = 0

    @property
    def pci_id(self) -> str | None:
        return pci.device_id(self.vendor, self.device)


def _pci_type(element: "Element") -> _PciType:
    found = _PCI_TYPE.match(element.get("pci_type", ""))
    if not found:
        return _PciType()
    return _PciType(*(int(digits, 16) for digits in found.groups()))


def _infos(*elements: "Element") -> dict[str, str]:
    """The names and values of these objects' info elements. A later object's value wins."""
    infos = {}
    for element in elements:
        for info in element.findall("info"):
            infos[info.get("name", "")] = info.get("value", "")
    return infos


def _port(element: "Element") -> pci.Port:
    """hwloc keeps only a link's rate. Of the modes that give it, the widest is taken."""
    port = pci.Port(pci.address(element.get("pci_busid")) or "", pci_id=_pci_type(element).pci_id)
    rate = values.positive(element.get("pci_link_speed")) or 0
    for width in (16, 8, 4, 2, 1):
        for gen in range(1, 8):
            if abs((pcie_gbyte_s(gen, width) or 0) - rate) < _RATE_TOLERANCE * rate:
                return port._replace(max_gen=gen, gen=gen, width=width)
    return port


def _bridge_port(element: "Element") -> pci.Port:
    """Generation 1 at a GPU's own switch is the rate of an idle moment, when the link may be narrower too."""
    port = _port(element)
    if port.gen == 1 and port.is_inside_a_gpu:
        return pci.Port(port.address, pci_id=port.pci_id)
    return port


def _words(matrix: "Element", tag: str) -> list[str]:
    """hwloc spreads a long list over several elements."""
    return " ".join(part.text or "" for part in matrix.findall(tag)).split()


class _Reader:
    def __init__(self, origin: str, version: str, dialects: Mapping[str, HwlocDialect]) -> None:
        self._facts = Facts("hwloc", origin)
        self._version = version
        self._dialects = dialects
        self._link_ends: dict[str | None, GpuFacts | str] = {}  # what a matrix can name, by gp_index

    def read(self, root: "Element") -> Facts:
        self._read_host(root)
        self._walk(root, _Position())
        for matrix in (*root.findall("distances2"), *root.findall("distances2hetero")):
            for dialect in self._dialects.values():
                if matrix.get("name") == dialect.matrix:
                    self._read_links(matrix, dialect)
        return self._facts

    def _read_host(self, root: "Element") -> None:
        objects = list(root.iter("object"))
        counts = Counter(element.get("type") for element in objects)
        packages = [element for element in objects if element.get("type") == "Package"]
        nodes = [element for element in objects if element.get("type") == "NUMANode"]
        nodes = [node for node in nodes if node.get("subtype") != "GPUMemory"]
        self._read_numa_cpus(nodes)
        infos = _infos(root, *objects[:1], *packages[:1])
        self._facts.cpu = {
            "model": " ".join(infos.get("CPUModel", "").split()) or None,
            "arch": infos.get("Architecture"),
            "vendor": infos.get("CPUVendor"),
            "family": values.index(infos.get("CPUFamilyNumber")),
            "model_number": values.index(infos.get("CPUModelNumber")),
            "sockets": len(packages) or None,
            "cores": counts["Core"] or None,
            "threads": counts["PU"] or None,
            "numa_nodes": len(self._facts.numa_cpus) or len(nodes) or None,
        }
        memory_bytes = sum(values.count(node.get("local_memory")) or 0 for node in nodes)
        self._facts.host = {"name": values.text(infos.get("HostName")), "memory_bytes": memory_bytes or None}
        self._facts.host["instance_id"] = values.instance_id(infos.get("DMIBoardAssetTag"))
        bios = " ".join(filter(None, (infos.get("DMIBIOSVendor"), infos.get("DMIBIOSVersion"))))
        self._facts.software = {"kernel": infos.get("OSRelease"), "bios": bios or None}

    def _read_numa_cpus(self, nodes: list["Element"]) -> None:
        """A node of memory alone repeats the CPUs of the node beside it, and is left out."""
        for node in nodes:
            number = values.index(node.get("os_index"))
            cpus = values.cpu_mask(node.get("cpuset"))
            if number is not None and cpus and cpus not in self._facts.numa_cpus.values():
                self._facts.numa_cpus[number] = cpus

    def _walk(self, parent: "Element", position: _Position) -> None:
        for element in parent.findall("object"):
            kind = element.get("type")
            if kind == "PCIDev":
                self._read_device(element, position)
            elif kind == "Bridge" and element.get("pci_busid"):
                self._walk(element, position._replace(ports=(*position.ports, _bridge_port(element))))
            elif kind == "Bridge":  # a host bridge has no address of its own
                buses = _BUS_RANGE.match(element.get("bridge_pci", ""))
                host_bridge = f"pci{buses[1]}:{buses[2]}" if buses else None
                self._walk(element, _Position(position.local, host_bridge))
            else:
                if kind == "Package":
                    self._link_ends[element.get("gp_index")] = CPU
                self._walk(element, position._replace(local=element) if element.get("nodeset") else position)

    def _read_device(self, element: "Element", position: _Position) -> None:
        """Add a PCI device if it is a GPU or a NIC, and remember it if it is a switch between GPUs."""
        if any(element.get("subtype") == switch.label for switch in switch_types().values()):
            self._link_ends[element.get("gp_index")] = SWITCH
            return
        pci_type = _pci_type(element)
        os_devices = element.findall("object")
        vendor = pci.gpu_vendor(pci_type.vendor)
        backends = self._gpu_backends(vendor, os_devices)
        port = _port(element)
        if pci.is_gpu(pci_type.pci_class, pci_type.vendor, pci_type.pci_id) or backends:
            for gpu in self._gpus(port.address, vendor, backends):
                self._place(gpu, pci_type, port, position)
                self._finish_gpu(gpu, position)
                self._facts.gpus.append(gpu)
        elif pci.is_nic(pci_type.pci_class) or (pci_type.pci_class >> 8 == _NETWORK_BASE_CLASS and os_devices):
            for nic in self._nics(os_devices, pci_type):
                self._place(nic, pci_type, port, position)
                self._facts.nics.append(nic)
        elif pci.is_other_accelerator(pci_type.pci_class, pci_type.vendor, pci_type.pci_id):
            self._facts.other_accelerators[port.address] = pci_type.pci_id or "unknown"

    def _place(self, device: DeviceFacts, pci_type: _PciType, port: pci.Port, position: _Position) -> None:
        device.pci = device.pci or port.address or None
        device.pci_id = pci_type.pci_id
        device.place = pci.place_below(position.host_bridge, position.ports)
        device.pcie_gen, device.pcie_width = port.gen, port.width
        if position.local is not None and not self._is_everywhere(position.local):
            device.numa = self._numa_nodes(position.local) or None

    def _finish_gpu(self, gpu: GpuFacts, position: _Position) -> None:
        if gpu.pcie_gen == 1:  # the rate is that of the moment, and the GPU was idle
            gpu.pcie_gen = None
        if position.local is not None and not self._is_everywhere(position.local):
            gpu.cpus = values.cpu_mask(position.local.get("cpuset"))

    def _numa_nodes(self, local: "Element") -> tuple[int, ...]:
        """An object's NUMA nodes: those with CPUs, if it has any."""
        nodes = values.cpu_mask(local.get("nodeset")) or ()
        return tuple(node for node in nodes if node in self._facts.numa_cpus) or nodes

    def _is_everywhere(self, local: "Element") -> bool:
        """A device hangs directly below a machine of several nodes when the kernel does not know its node."""
        return local.get("type") == "Machine" and len(self._numa_nodes(local)) > 1

    def _gpu_backends(self, vendor: str | None, os_devices: list["Element"]) -> list["Element"]:
        """The OS devices through which a vendor's libraries know this device as a GPU."""
        if vendor is None:
            return []
        own = self._dialects[vendor].backends if vendor in self._dialects else ()
        name = re.compile(f"(?:{'|'.join((*own, _OPENCL_BACKEND))})[0-9]+")
        return [device for device in os_devices if name.fullmatch(device.get("name", ""))]

    def _gpus(self, address: str, vendor: str | None, backends: list["Element"]) -> list[GpuFacts]:
        """The GPU; or one device for each partition, where the vendor's own tools would list them so."""
        infos = _infos(*backends)
        dialect = self._dialects.get(vendor or "")
        partitions = 0
        if dialect and dialect.partition_backend:
            partitions = sum(backend.get("name", "").startswith(dialect.partition_backend) for backend in backends)
        gpus = [GpuFacts()]
        for number in range(1, min(partitions, _MOST_PARTITIONS)):
            gpus.append(GpuFacts(pci=f"{address[:-1]}{number}"))
        for gpu in gpus:
            gpu.vendor, gpu.model = vendor, values.text(infos.get("GPUModel"))
            if dialect:
                dialect.identify(gpu, infos)
        if len(gpus) == 1:  # the sizes of a partitioned GPU are those of some partition
            _set_sizes(gpus[0], infos, dialect)
        for backend in backends:
            self._link_ends[backend.get("gp_index")] = gpus[0]
        return gpus

    def _is_rdma(self, os_device: "Element") -> bool:
        code = values.index(os_device.get("osdev_type")) or 0
        if self._version == "2":
            return code == _RDMA_TYPE_IN_VERSION_2
        return bool(code & _RDMA_BIT_IN_VERSION_3)

    def _nics(self, os_devices: list["Element"], pci_type: _PciType) -> list[NicFacts]:
        adapters = [device for device in os_devices if self._is_rdma(device)]
        interfaces = [device.get("name") for device in os_devices if device not in adapters]
        interface = interfaces[0] if interfaces else None
        network = pci.network(pci_type.pci_class, pci_type.pci_id)
        if not adapters:
            return [NicFacts(interface=interface, rdma=bool(network), network=network or "tcp")]
        nics = []
        for adapter in adapters:
            infos = _infos(adapter)
            states = [state for name, state in infos.items() if re.fullmatch("Port[0-9]+State", name)]
            nic = NicFacts(name=adapter.get("name"), interface=interface, rdma=True, network=network)
            nic.active = _PORT_ACTIVE in states if states else None
            nic.guids = values.guids(infos.get("NodeGUID"))
            nics.append(nic)
        return nics

    def _read_links(self, matrix: "Element", dialect: HwlocDialect) -> None:
        names, cells_mb_s = _words(matrix, "indexes"), _words(matrix, "u64values")
        if len(cells_mb_s) != len(names) ** 2:
            raise TopologyError(f"{self._facts.origin}: the {dialect.matrix} matrix is not square")
        ends = [self._link_ends.get(name.rpartition(":")[2]) for name in names]
        for row, gpu in enumerate(ends):
            if not isinstance(gpu, GpuFacts):
                continue
            linked = []
            for column, end in enumerate(ends):
                mb_s = values.count(cells_mb_s[row * len(ends) + column])
                if end and end is not gpu and mb_s:
                    linked.append(MatrixCell(end, mb_s / 1000))
            gpu.peers_known = True
            self._facts.pairs += dialect.read_links(gpu, linked)


def _set_sizes(gpu: GpuFacts, infos: Mapping[str, str], dialect: HwlocDialect | None) -> None:
    """From the vendor's own backend, or else from OpenCL's."""
    memory, sm_count = infos.get("OpenCLGlobalMemorySize"), infos.get("OpenCLComputeUnits")
    if dialect and dialect.memory_key:
        memory = infos.get(dialect.memory_key) or memory
    if dialect and dialect.sm_count_key:
        sm_count = infos.get(dialect.sm_count_key) or sm_count
    gpu.memory_bytes, gpu.sm_count = values.size_bytes(memory, "KiB"), values.count(sm_count)
