"""How Linux is set up for traffic between devices: the IOMMU, the bridges' access control, and RoCE's MTUs."""

from typing import Any

from topology.sources import values
from topology.sources.facts import Facts, NicFacts
from topology.sources.linux.bus import DEVICES, bridges_above
from topology.sources.linux.interfaces import NET
from topology.system.interface import System
from topology.system.process import ask_process

IOMMU_GROUPS = "/sys/kernel/iommu_groups"
_TRANSLATING = ("DMA", "DMA-FQ")
# From Linux's pci_regs.h.
_ACS, _ATS = "0d", "0f"
_ACS_REDIRECTS = 0x4 | 0x8  # requests, and completions
_ATS_ENABLED = 0x8000
_ROCE_HEADER_BYTES = 96  # what Linux's iboe_get_mtu leaves room for
_RDMA_MTUS = (4096, 2048, 1024, 512, 256)


def read_setup(system: System, linux: Facts) -> None:
    """Add the kernel's part of the set-up to the facts of sysfs."""
    addresses = sorted({device.pci for device in (*linux.gpus, *linux.nics) if device.pci})
    linux.setup["iommu_translates"] = _translated(system, addresses)
    linux.setup.update(_access_control(system, addresses, linux.nics))
    for nic in linux.nics:
        if nic.network == "roce" and nic.interface:
            nic.rdma_mtu_bytes = _rdma_mtu(values.count(system.read(f"{NET}/{nic.interface}/mtu")))


def _translated(system: System, addresses: list[str]) -> tuple[str, ...] | None:
    """The devices whose DMA is translated. Linux tells that from 5.11 on, and has no groups if the IOMMU is off."""
    types = {address: system.read(f"{DEVICES}/{address}/iommu_group/type") for address in addresses}
    if any(types.values()):
        return tuple(address for address in addresses if types[address] in _TRANSLATING)
    is_off = addresses and system.resolve(IOMMU_GROUPS) and not system.entries(IOMMU_GROUPS)
    return () if is_off else None


def _access_control(system: System, addresses: list[str], nics: list[NicFacts]) -> dict[str, Any]:
    """The fields about ACS, which only root can read."""
    below: dict[str, list[str]] = {}
    for address in addresses:
        _, bridges = bridges_above(system, address)
        for bridge in bridges:
            below.setdefault(bridge, []).append(address)
    acs = {}
    for bridge in sorted(below):
        if control := _control(system, bridge, _ACS):
            acs[bridge] = _has_any(control, _ACS_REDIRECTS)
    if not acs:
        return {}
    below_acs = {bridge: tuple(below[bridge]) for bridge, redirects in acs.items() if redirects}
    ats = {nic.pci for nic in nics if below_acs and nic.pci and _has_any(_control(system, nic.pci, _ATS), _ATS_ENABLED)}
    return {"acs": acs, "below_acs": below_acs, "ats": tuple(sorted(ats))}


def _control(system: System, address: str, capability: str) -> str | None:
    return ask_process(system, "pci_control", f"{DEVICES}/{address}", capability)


def _has_any(control: str | None, bits: int) -> bool:
    return bool((values.hexadecimal(control) or 0) & bits)


def _rdma_mtu(interface_mtu: int | None) -> int | None:
    room_bytes = (interface_mtu or 0) - _ROCE_HEADER_BYTES
    return next((mtu for mtu in _RDMA_MTUS if mtu <= room_bytes), None)
