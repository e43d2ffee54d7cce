"""hwloc's XML, versions 2 and 3. OS devices are known by name, since their type codes differ between the two."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from topology.hardware.catalogue import identify
from topology.hardware.links import pcie_gbyte_s
from topology.model.errors import TopologyError
from topology.sources import pci, values
from topology.sources.facts import DeviceFacts, Facts, GpuFacts, NicFacts, Pair
from topology.sources.text import Text
from topology.vendors.amd import fields

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element

_PCI_TYPE = re.compile(r"([0-9a-f]{4}) \[([0-9a-f]{4}):([0-9a-f]{4})\]")
_GPU_DEVICE = re.compile(r"(nvml|cuda|rsmi|opencl[0-9]+d)[0-9]+")
_RDMA_TYPES: dict[str, Callable[[int], bool]] = {"2": lambda code: code == 3, "3": lambda code: bool(code & 32)}
_PORT_ACTIVE = "4"


def read_hwloc(text: Text) -> Iterator[Facts]:
    for origin, root in text.xml("topology"):
        version = root.get("version", "1").partition(".")[0]
        if version not in _RDMA_TYPES:
            raise TopologyError(f"{origin}: hwloc XML version {version}; only versions 2 and 3 are read")
        yield _Reader(origin, root, version).facts


def _infos(*elements: "Element") -> dict[str | None, str | None]:
    return {info.get("name"): info.get("value") for element in elements for info in element.findall("info")}


def _port(element: "Element") -> pci.Port:
    """hwloc keeps only a link's rate. Of the modes that give it, the widest is taken."""
    rate = values.positive(element.get("pci_link_speed")) or 0
    modes = ((gen, width) for width in (16, 8, 4, 2, 1) for gen in range(1, 8))
    gen, width = next((m for m in modes if abs((pcie_gbyte_s(*m) or 0) - rate) < 0.002 * rate), (None, None))
    return pci.Port(pci.address(element.get("pci_busid")) or "", gen, None, gen, width)


class _Reader:
    def __init__(self, origin: str, root: "Element", version: str) -> None:
        self.facts = Facts("hwloc", origin)
        self._is_rdma = _RDMA_TYPES[version]
        self._ends: dict[str | None, GpuFacts | str] = {}  # what a distance matrix can name, by gp_index
        self._read_host(root)
        self._walk(root, None, None, [])
        for matrix in (*root.findall("distances2"), *root.findall("distances2hetero")):
            if matrix.get("name") in ("NVLinkBandwidth", "XGMIBandwidth"):
                self._read_links(matrix)

    def _read_host(self, root: "Element") -> None:
        objects = list(root.iter("object"))
        counts = Counter(element.get("type") for element in objects)
        packages = [element for element in objects if element.get("type") == "Package"]
        nodes = [element for element in objects if element.get("type") == "NUMANode"]
        nodes = [node for node in nodes if node.get("subtype") != "GPUMemory"]
        for node in nodes:
            number, cpus = values.index(node.get("os_index")), values.cpu_mask(node.get("cpuset"))
            if number is not None and cpus and cpus not in self.facts.numa_cpus.values():
                self.facts.numa_cpus[number] = cpus
        infos = _infos(root, *objects[:1], *packages[:1])
        self.facts.cpu = {
            "model": " ".join((infos.get("CPUModel") or "").split()) or None,
            "arch": infos.get("Architecture"),
            "vendor": infos.get("CPUVendor"),
            "family": values.index(infos.get("CPUFamilyNumber")),
            "model_number": values.index(infos.get("CPUModelNumber")),
            "sockets": len(packages) or None,
            "cores": counts["Core"] or None,
            "threads": counts["PU"] or None,
            "numa_nodes": len(self.facts.numa_cpus) or len(nodes) or None,
        }
        memory = sum(values.count(node.get("local_memory")) or 0 for node in nodes)
        self.facts.host = {"name": values.text(infos.get("HostName")), "memory_bytes": memory or None}
        bios = " ".join(filter(None, map(infos.get, ("DMIBIOSVendor", "DMIBIOSVersion"))))
        self.facts.software = {"kernel": infos.get("OSRelease"), "bios": bios or None}

    def _walk(self, parent: "Element", local: "Element | None", root: str | None, ports: list[pci.Port]) -> None:
        """`local` is the nearest object above that has CPUs."""
        for element in parent.findall("object"):
            kind = element.get("type")
            if kind == "PCIDev":
                self._read_device(element, local, root, ports)
            elif kind == "Bridge" and element.get("pci_busid"):
                self._walk(element, local, root, [*ports, _port(element)])
            elif kind == "Bridge":
                buses = re.match(r"([0-9a-f]+):\[([0-9a-f]+)", element.get("bridge_pci", ""))
                self._walk(element, local, f"pci{buses[1]}:{buses[2]}" if buses else None, [])
            else:
                if kind == "Package":
                    self._ends[element.get("gp_index")] = "cpu"
                self._walk(element, element if element.get("nodeset") else local, root, ports)

    def _read_device(
        self, element: "Element", local: "Element | None", root: str | None, ports: list[pci.Port]
    ) -> None:
        ids = _PCI_TYPE.match(element.get("pci_type", ""))
        pci_class, vendor, model = (int(part, 16) for part in (ids.groups() if ids else "000"))
        pci_id = pci.device_id(vendor, model)
        children = element.findall("object")
        runtimes = [child for child in children if _GPU_DEVICE.fullmatch(child.get("name", ""))]
        port = _port(element)
        devices: list[DeviceFacts] = []
        if element.get("subtype") == "NVSwitch":
            self._ends[element.get("gp_index")] = "switch"
        elif pci.is_gpu(pci_class, vendor) or (runtimes and vendor in pci.GPU_VENDORS):
            devices += self._gpus(port.address, vendor, runtimes)
        elif pci.is_nic(pci_class) or (pci_class >> 8 == 2 and children):
            nics = self._nics(children, pci_class, pci_id)
            self.facts.nics += nics
            devices += nics
        nodes = values.cpu_mask(None if local is None else local.get("nodeset")) or ()
        numa = tuple(node for node in nodes if node in self.facts.numa_cpus) or nodes
        everywhere = len(numa) > 1 and local is not None and local.get("type") == "Machine"
        for device in devices:
            device.pci, device.pci_id = device.pci or port.address or None, pci_id
            device.numa, device.place = None if everywhere else numa or None, pci.place_below(root, ports)
            device.pcie_gen, device.pcie_width = port.gen, port.width
            if isinstance(device, GpuFacts) and port.gen == 1:  # the rate is that of the moment, and it was idle
                device.pcie_gen = None
            if isinstance(device, GpuFacts) and local is not None and not everywhere:
                device.cpus = values.cpu_mask(local.get("cpuset"))

    def _gpus(self, address: str, vendor: int, runtimes: list["Element"]) -> list[GpuFacts]:
        """One for each partition of an AMD GPU, as its own tools would list them."""
        infos = _infos(*runtimes)
        partitions = [runtime for runtime in runtimes if runtime.get("name", "").startswith("rsmi")]
        whole = len(partitions) < 2

        def first(*names: str) -> str | None:
            return next(filter(None, map(infos.get, names)), None)

        gpus = []
        for number in range(min(len(partitions), 8) or 1):
            memory = first("CUDAGlobalMemorySize", "RSMIVRAMSize", "OpenCLGlobalMemorySize")
            gpus.append(
                GpuFacts(
                    vendor=pci.GPU_VENDORS.get(vendor),
                    pci=f"{address[:-1]}{number}" if number else None,
                    model=values.text(infos.get("GPUModel")),
                    uuid=infos.get("NVIDIAUUID") or fields.uuid(values.hexadecimal(infos.get("AMDUUID"))),
                    hive=infos.get("XGMIHiveID") if values.hexadecimal(infos.get("XGMIHiveID")) else None,
                    sm_count=values.count(first("CUDAMultiProcessors", "OpenCLComputeUnits")) if whole else None,
                    memory_bytes=values.size_bytes(memory, "KiB") if whole else None,
                )
            )
        self._ends.update((runtime.get("gp_index"), gpus[0]) for runtime in runtimes)
        self.facts.gpus += gpus
        return gpus

    def _nics(self, children: list["Element"], pci_class: int, pci_id: str | None) -> list[NicFacts]:
        adapters = [child for child in children if self._is_rdma(values.index(child.get("osdev_type")) or 0)]
        interface = next((child.get("name") for child in children if child not in adapters), None)
        network = pci.network(pci_class, pci_id)
        nics = []
        for adapter in adapters:
            infos = _infos(adapter)
            states = [state for name, state in infos.items() if re.fullmatch("Port[0-9]+State", name or "")]
            nic = NicFacts(name=adapter.get("name"), interface=interface, rdma=True, network=network)
            nic.active, nic.guids = (
                _PORT_ACTIVE in states if states else None,
                values.guids(infos.get("NodeGUID")),
            )
            nics.append(nic)
        return nics or [NicFacts(interface=interface, rdma=bool(network), network=network or "tcp")]

    def _read_links(self, matrix: "Element") -> None:
        names = " ".join(part.text or "" for part in matrix.findall("indexes")).split()
        cells = " ".join(part.text or "" for part in matrix.findall("u64values")).split()
        if len(cells) != len(names) ** 2:
            raise TopologyError(f"{self.facts.origin}: the {matrix.get('name')} matrix is not square")
        ends = [self._ends.get(name.rpartition(":")[2]) for name in names]
        for row, gpu in enumerate(ends):
            if isinstance(gpu, GpuFacts):
                gpu.peers_known = True
                rates = ((values.count(cell) or 0) / 1000 for cell in cells[row * len(ends) :])
                linked = [(end, rate) for end, rate in zip(ends, rates) if end and end is not gpu and rate]
                if matrix.get("name") == "NVLinkBandwidth":
                    self._add_nvlinks(gpu, linked)
                else:  # hwloc writes one made-up rate for every xGMI pair, direct or not
                    self.facts.pairs += (Pair(gpu, end, "XGMI") for end, _ in linked if isinstance(end, GpuFacts))

    def _add_nvlinks(self, gpu: GpuFacts, linked: list[tuple[GpuFacts | str, float]]) -> None:
        """hwloc's cells are a count times its own rate for a link, which depends on the generation."""
        product = identify(gpu.model, gpu.pci_id)
        known = product.link_gbyte_s if product else None
        each = known if known in (20, 50) else 20 if any(rate % 25 for _, rate in linked) else 25
        gpu.nvlinks, gpu.link_gbyte_s = 0, known or each
        for end, rate in linked:
            links = max(1, round(rate / each))
            gpu.nvlinks += links
            if isinstance(end, GpuFacts):
                self.facts.pairs.append(Pair(gpu, end, "NVLINK", links))
            elif end == "switch":
                gpu.switch_links = (gpu.switch_links or 0) + links
            else:
                gpu.cpu_links = (gpu.cpu_links or 0) + links
