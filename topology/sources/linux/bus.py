"""The PCI bus in sysfs, where a device's folder lies inside those of the bridges above it."""

import re
from collections.abc import Mapping
from typing import TypeVar

from topology.model.vendor_table import known_vendors
from topology.sources import pci, values
from topology.sources.facts import DeviceFacts, GpuFacts
from topology.system.interface import System

DEVICES = "/sys/bus/pci/devices"
_GPU_BASE_CLASSES = (0x03, 0x12)  # display controllers and processing accelerators
_ROOT = re.compile(r"pci[0-9a-f]{4,}:[0-9a-f]{2}")
_D = TypeVar("_D", bound=DeviceFacts)


def owner(real_path: str | None) -> str | None:
    """The PCI device that a folder of sysfs belongs to."""
    return next(filter(None, map(pci.address, reversed((real_path or "").split("/")))), None)


class Bus:
    def __init__(self, system: System, numa_cpus: dict[int, tuple[int, ...]]) -> None:
        self._system, self._numa_cpus = system, numa_cpus
        addresses = [name for name in system.entries(DEVICES) if pci.address(name) == name]
        self.classes = {name: (self._number(name, "class") or 0) >> 8 for name in addresses}

    def read(self, address: str, name: str) -> str | None:
        return self._system.read(f"{DEVICES}/{address}/{name}")

    def _number(self, address: str, name: str) -> int | None:
        return values.hexadecimal(self.read(address, name))

    def physical_function(self, address: str) -> str | None:
        """The device that this one is an SR-IOV function of."""
        return owner(self._system.resolve(f"{DEVICES}/{address}/physfn"))

    def gpus(self, known: Mapping[str, str]) -> list[GpuFacts]:
        """The GPUs on the bus. `known` gives the vendor for each address that a driver has called a GPU."""
        gpu_classes = {pci_class for vendor in known_vendors() for pci_class in vendor.pci_classes}
        found = []
        for address, pci_class in self.classes.items():
            if pci_class >> 8 not in _GPU_BASE_CLASSES and pci_class not in gpu_classes:
                continue
            pci_vendor = self._number(address, "vendor")
            if address in known or (pci.is_gpu(pci_class, pci_vendor) and not self.physical_function(address)):
                gpu = GpuFacts(vendor=known.get(address) or pci.gpu_vendor(pci_vendor), hidden=True)
                found.append(self.describe(gpu, address))
                gpu.cpus = self._local_cpus(address)
        return found

    def describe(self, device: _D, address: str) -> _D:
        device.pci = address
        if address not in self.classes:
            return device
        device.pci_id = pci.device_id(self._number(address, "vendor"), self._number(address, "device"))
        device.numa = values.numa_node(self.read(address, "numa_node")) or self._numa_by_cpus(address)
        root, above = self._chain(address)
        ports = [self._port(port) for port in above]
        device.place = pci.place_below(root, ports) if root else None
        device.set_link(
            pci.link_between(self._port(address), ports[-1] if ports else None, isinstance(device, GpuFacts))
        )
        return device

    def _chain(self, address: str) -> tuple[str | None, list[str]]:
        steps = (self._system.resolve(f"{DEVICES}/{address}") or "").split("/")[:-1]
        roots = [position for position, step in enumerate(steps) if _ROOT.fullmatch(step)]
        if not roots:
            return None, []
        return steps[roots[-1]], [step for step in steps[roots[-1] :] if pci.address(step)]

    def _port(self, address: str) -> pci.Port:
        def width(name: str) -> int | None:
            lanes = values.count(self.read(address, name))
            return lanes if lanes and lanes <= 32 else None  # a device without a link says 63 or 255

        return pci.Port(
            address,
            pci.generation(self.read(address, "max_link_speed")),
            width("max_link_width"),
            pci.generation(self.read(address, "current_link_speed")),
            width("current_link_width"),
        )

    def _local_cpus(self, address: str) -> tuple[int, ...] | None:
        listed = values.cpu_list(self.read(address, "local_cpulist"))
        return listed or values.cpu_mask(self.read(address, "local_cpus"))

    def _numa_by_cpus(self, address: str) -> tuple[int, ...] | None:
        """For a `numa_node` of -1. The local CPUs are then often all of them, which says nothing."""
        local = set(self._local_cpus(address) or ())
        nodes = tuple(node for node, cpus in self._numa_cpus.items() if local.intersection(cpus))
        return nodes if len(nodes) == 1 else None
