"""`lspci`: a host's GPUs and NICs and, as far as its options show them, their tree, their links and bridges' ACS.

People often filter it with grep, so a listing is never taken for the whole bus.
"""

import re
from collections.abc import Iterator, Sequence
from typing import TypeVar

from topology.sources import pci
from topology.sources.facts import DeviceFacts, Facts, GpuFacts, NicFacts
from topology.sources.linux.lspci_listing import BARE_ACS, Function, read_functions
from topology.sources.linux.pci_names import HOST_BRIDGE
from topology.sources.text import Text

OWN_LINES = r"^\s*[0-9a-f:]*[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]|^\s+[\w\[]|^[A-Z][\w /-]{1,40}:|\w[+-](?:\s|$)|^lspci: "

# "-[0000:00]-+-00.0" or "+-01.0-[01]----00.0"
_TREE = re.compile(r"\[[0-9a-f]{4}:[0-9a-f]{2}\]-[-+]-|[+\\]-[0-9a-f]{2}\.[0-7]-\[[0-9a-f]{2}")
# '17:00.0 "3D controller" "NVIDIA Corporation"', or with -v "Slot:  17:00.0"
_FOR_MACHINES = re.compile(r'[0-9a-f]{2}:[0-9a-f]{2}\.[0-7] "|Slot:\s+[0-9a-f:]+\.[0-7]\s+Class:')
_VIRTUAL_FUNCTION = re.compile(r"Virtual Fun|\bVF\b")
_STORAGE_AND_USB = re.compile(r"memory controller|SATA|USB controller: (?:Intel|Renesas|ASMedia)")
_DOES_ROCE = re.compile(r"ConnectX|BlueField")
_MOST_BRIDGES_ABOVE = 64
_Device = TypeVar("_Device", bound=DeviceFacts)


def read_lspci(text: Text) -> Iterator[Facts]:
    """The facts of all the listings in a text, as one."""
    functions = read_functions(text)
    if not functions:
        return
    bus = _Bus(functions)
    facts = Facts("lspci", text.at(functions[0].line), lists_all=False, is_excerpt=True)
    for function in functions:
        kind = function.kind
        if bus.is_virtual_function(function):
            continue
        if kind.is_gpu:
            facts.gpus.append(bus.describe(_gpu(function), function))
        elif pci.is_nic(kind.pci_class):
            network = pci.network(kind.pci_class, kind.like) or ("roce" if _DOES_ROCE.search(kind.name) else None)
            facts.nics.append(bus.describe(NicFacts(network=network, rdma=True if network else None), function))
        elif pci.is_other_accelerator(kind.pci_class, kind.vendor, kind.like):
            facts.other_accelerators[function.address] = kind.pci_id or "unknown"
    if acs := access_control(functions):
        facts.setup["acs"] = acs
        facts.setup["ats"] = tuple(sorted(function.address for function in functions if function.has_ats))
        facts.buses_below = {function.address: function.buses_below for function in functions if function.buses_below}
    if any(function.is_bridge and pci.is_emulated(function.kind.like) for function in functions):
        facts.host["virtual_machine"] = True
    yield facts


def access_control(functions: Sequence[Function]) -> dict[str, bool]:
    """Whether each bridge redirects peer traffic, by its address. Those that do not show it are left out."""
    found = {}
    for function in sorted(functions, key=lambda function: pci.address_order(function.address)):
        if function.is_bridge and function.redirects is not None:
            found[function.address] = function.redirects
    return found


def why_unread(text: Text) -> str | None:
    """Why a text that is lspci's gives no facts, if it is."""
    if _TREE.search(text.whole):
        return "the tree of `lspci -t` has no classes to tell GPUs from other devices by; paste `sudo lspci -vvv`"
    if _FOR_MACHINES.search(text.whole):
        return "the output of `lspci -m` is not read; paste `sudo lspci -vvv`"
    return BARE_ACS if "ACSCtl:" in text.whole else None


def _gpu(function: Function) -> GpuFacts:
    """As in sysfs, a GPU counts as hidden if other evidence has the driver's list, and it is not on that."""
    return GpuFacts(
        vendor=pci.gpu_vendor(function.kind.vendor),
        model=function.kind.product,
        failure="rev ff" if function.is_unreachable else None,
        hidden=True,
    )


class _Bus:
    """How the functions of a listing hang together."""

    def __init__(self, functions: Sequence[Function]) -> None:
        self._by_address = {function.address: function for function in functions}
        self._bridge_to: dict[str, Function] = {}
        self._root_buses = set()
        self._buses_with_gpu_functions = set()
        for function in functions:
            below = function.bus_below
            if below and below > function.bus:  # a bridge that was given no buses says 00
                self._bridge_to[below] = function
            if function.kind.pci_class == HOST_BRIDGE or function.bus.endswith(":00"):
                self._root_buses.add(function.bus)
            if function.kind.is_gpu and not function.address.endswith(".0"):
                self._buses_with_gpu_functions.add(function.bus)
        # A filter that let these through has let every bridge through.
        self._has_every_bridge = any(
            function.kind.pci_class == HOST_BRIDGE or _STORAGE_AND_USB.search(function.line.text)
            for function in functions
        )

    def is_virtual_function(self, function: Function) -> bool:
        """Whether it is an SR-IOV function of a card that is listed too. A guest's function is a device of its own."""
        card = self._by_address.get(f"{function.bus}:00.0")
        if card is None or card is function or card.kind.vendor != function.kind.vendor:
            return False
        if card.kind.is_gpu and function.kind.is_gpu:
            # Alike GPUs that each are function 0 of a slot were put on one bus by a hypervisor.
            return card.kind.name != function.kind.name or function.bus in self._buses_with_gpu_functions
        is_physical = pci.is_nic(card.kind.pci_class) and not _VIRTUAL_FUNCTION.search(card.kind.name)
        return is_physical and _VIRTUAL_FUNCTION.search(function.kind.name) is not None

    def describe(self, device: _Device, function: Function) -> _Device:
        """Fill in a device's address, PCI id, NUMA node, place in the tree and PCIe link, and return the device."""
        device.pci = function.address
        device.pci_id = function.kind.pci_id
        device.numa = function.numa
        bridges = self._bridges_above(function)
        ports = [bridge.port for bridge in bridges]
        top = bridges[0] if bridges else function
        if self._is_on_a_root_bus(top):
            device.place = pci.place_below(f"pci{top.bus}", ports)
        port_above = ports[-1] if ports else None
        device.set_link(pci.link_between(function.port, port_above, idles=isinstance(device, GpuFacts)))
        return device

    def _bridges_above(self, function: Function) -> list[Function]:
        """The listed bridges on the way down to a function, top first."""
        bridges: list[Function] = []
        while function.bus in self._bridge_to and len(bridges) < _MOST_BRIDGES_ABOVE:
            function = self._bridge_to[function.bus]
            bridges.append(function)
        return bridges[::-1]

    def _is_on_a_root_bus(self, top: Function) -> bool:
        """Whether a function with no listed bridge above it truly has none, and not just none that was pasted."""
        if top.port_type:
            return top.port_type == "Root"
        if top.is_bridge:
            return self._has_every_bridge or top.bus in self._root_buses
        # A plain listing would place some devices and not others, and without their NUMA nodes.
        is_verbose = bool(top.details.keys() & {"Flags", "Control", "NUMA node"})
        return is_verbose and top.bus in self._root_buses
