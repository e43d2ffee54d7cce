"""The PCI bus in sysfs, where a device's folder lies inside those of the bridges above it."""

import re
from collections.abc import Collection, Mapping
from typing import TypeVar

from topology.model.vendor_table import known_vendors
from topology.sources import pci, values
from topology.sources.facts import DeviceFacts, GpuFacts
from topology.system.interface import System

DEVICES = "/sys/bus/pci/devices"
_SWITCH_LINKS = "/sys/kernel/pci_switch_link/virtual_switch_links"  # from Broadcom's switch_discovery module
_GPU_BASE_CLASSES = (0x03, 0x12)  # display controllers and processing accelerators
_MAX_LANES = 32  # a device without a link says 63 or 255
# "pci0000:3a", in /sys/devices/pci0000:3a/0000:3a:00.0/0000:3b:00.0
_HOST_BRIDGE = re.compile(r"pci[0-9a-f]{4,}:[0-9a-f]{2}")
_D = TypeVar("_D", bound=DeviceFacts)


def owner(real_path: str | None) -> str | None:
    """The PCI device that a folder of sysfs belongs to: the last address in its path."""
    for folder in reversed((real_path or "").split("/")):
        address = pci.address(folder)
        if address:
            return address
    return None


def bridges_above(system: System, address: str) -> tuple[str | None, list[str]]:
    """The nearest host bridge above a device, and the addresses of the bridges between them, top first."""
    real_path = system.resolve(f"{DEVICES}/{address}") or ""
    bridges: list[str] = []
    for folder in reversed(real_path.split("/")[:-1]):
        if _HOST_BRIDGE.fullmatch(folder):
            return folder, bridges[::-1]
        if pci.address(folder):
            bridges.append(folder)
    return None, []


class Bus:
    """The PCI devices of one machine. `classes` has each device's class and subclass, by its address."""

    def __init__(self, system: System, numa_cpus: dict[int, tuple[int, ...]]) -> None:
        self._system = system
        self._numa_cpus = numa_cpus
        self.classes: dict[str, int] = {}
        for name in system.entries(DEVICES):
            if pci.address(name) == name:
                class_code = self._number(name, "class") or 0
                self.classes[name] = class_code >> 8  # the last byte is the programming interface

    def read(self, address: str, name: str) -> str | None:
        """The content of a file in a device's folder."""
        return self._system.read(f"{DEVICES}/{address}/{name}")

    def _number(self, address: str, name: str) -> int | None:
        return values.hexadecimal(self.read(address, name))

    def pci_id(self, address: str) -> str | None:
        """A device's vendor and device ids, as "15b3:1021"."""
        return pci.device_id(self._number(address, "vendor"), self._number(address, "device"))

    def linked_switches(self) -> set[tuple[str, str]]:
        """The PCIe switches that are parts of one chip, and pass traffic to each other without the CPU."""
        pairs = set()
        for switch in self._system.entries(_SWITCH_LINKS):
            for peer in self._system.entries(f"{_SWITCH_LINKS}/{switch}"):
                pairs.add((switch, peer))
        return pairs

    def physical_function(self, address: str) -> str | None:
        """The device that this one is an SR-IOV function of."""
        return owner(self._system.resolve(f"{DEVICES}/{address}/physfn"))

    def gpus(self, known: Mapping[str, str]) -> list[GpuFacts]:
        """The GPUs on the bus. `known` gives the vendor for each address that a driver has called a GPU."""
        gpu_classes = {pci_class for vendor in known_vendors() for pci_class in vendor.pci_classes}
        found = []
        for address, pci_class in self.classes.items():
            base_class = pci_class >> 8
            if base_class not in _GPU_BASE_CLASSES and pci_class not in gpu_classes:
                continue
            pci_vendor = self._number(address, "vendor")
            if address not in known:
                if not pci.is_gpu(pci_class, pci_vendor, self.pci_id(address)):
                    continue
                if self.physical_function(address):
                    continue  # an SR-IOV function of a GPU is not another GPU
            gpu = GpuFacts(vendor=known.get(address) or pci.gpu_vendor(pci_vendor), hidden=True)
            self.describe(gpu, address)
            gpu.cpus = self._local_cpus(address)
            found.append(gpu)
        return found

    def other_accelerators(self, gpus: Collection[str | None]) -> dict[str, str]:
        """The PCI id, by address, of each accelerator that is none of these GPUs."""
        found = {}
        for address, pci_class in self.classes.items():
            if pci_class not in pci.ACCELERATOR_CLASSES or address in gpus or self.physical_function(address):
                continue
            if pci.is_other_accelerator(pci_class, self._number(address, "vendor"), self.pci_id(address)):
                found[address] = self.pci_id(address) or "unknown"
        return found

    def describe(self, device: _D, address: str) -> _D:
        """Fill in a device's PCI id, NUMA node, place in the tree and PCIe link, and return the device."""
        device.pci = address
        if address not in self.classes:
            return device
        device.pci_id = self.pci_id(address)
        device.numa = values.numa_node(self.read(address, "numa_node")) or self._numa_by_cpus(address)
        host_bridge, bridges = bridges_above(self._system, address)
        ports = [self._port(bridge) for bridge in bridges]
        device.place = pci.place_below(host_bridge, ports) if host_bridge else None
        port_above = ports[-1] if ports else None
        device.set_link(pci.link_between(self._port(address), port_above, idles=isinstance(device, GpuFacts)))
        return device

    def _port(self, address: str) -> pci.Port:
        return pci.Port(
            address,
            max_gen=pci.generation(self.read(address, "max_link_speed")),
            max_width=self._lanes(address, "max_link_width"),
            gen=pci.generation(self.read(address, "current_link_speed")),
            width=self._lanes(address, "current_link_width"),
            pci_id=self.pci_id(address),
        )

    def _lanes(self, address: str, name: str) -> int | None:
        lanes = values.count(self.read(address, name))
        return lanes if lanes and lanes <= _MAX_LANES else None

    def _local_cpus(self, address: str) -> tuple[int, ...] | None:
        listed = values.cpu_list(self.read(address, "local_cpulist"))
        return listed or values.cpu_mask(self.read(address, "local_cpus"))

    def _numa_by_cpus(self, address: str) -> tuple[int, ...] | None:
        """The NUMA node of a device whose `numa_node` is -1, if its local CPUs all lie in one. Often they do not."""
        local = set(self._local_cpus(address) or ())
        nodes = tuple(node for node, cpus in self._numa_cpus.items() if local.intersection(cpus))
        return nodes if len(nodes) == 1 else None
