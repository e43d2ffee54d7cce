"""The error counters that Linux keeps for any PCIe device, and for the ports of an RDMA device.

The formats are those of the kernel's Documentation/ABI: sysfs-bus-pci-devices-aer_stats and sysfs-class-infiniband.
"""

import posixpath
import re

from topology.model.counters import GROUPS, error_counts, total
from topology.sources import pci, values
from topology.sources.facts import Facts
from topology.sources.linux.bus import DEVICES
from topology.sources.linux.cpu import numbered
from topology.system.interface import System

PORT_COUNTERS = {"counters": GROUPS["port"], "hw_counters": GROUPS["rdma"]}
"""The files that are read, by their folder in a port's."""
AER_FILES = {"aer_correctable": "aer_dev_correctable", "aer_nonfatal": "aer_dev_nonfatal", "aer_fatal": "aer_dev_fatal"}
# "TOTAL_ERR_COR 2"
_AER_TOTAL = re.compile(r"(?m)^TOTAL_ERR_\w+ (.*)")
# "UnsupReq 1", which the kernel's documentation spells out
_UNSUPPORTED_REQUESTS = re.compile(r"(?m)^(?:UnsupReq|Unsupported Request) (.*)")


def read_counters(system: System, facts: Facts) -> None:
    """Fill in the `errors` of the GPUs and NICs that sysfs shows."""
    for gpu in facts.gpus:
        gpu.errors = error_counts(_of_pcie_link(system, gpu.pci))
    for nic in facts.nics:
        nic.errors = error_counts(_of_pcie_link(system, nic.pci) | _of_ports(system, nic.name))


def _of_pcie_link(system: System, address: str | None) -> dict[str, int | None]:
    """What both ends of a device's link have seen, since its errors may be booked on the port above it."""
    if not address:
        return {}
    above = posixpath.basename(posixpath.dirname(system.resolve(f"{DEVICES}/{address}") or ""))
    ends = [address, above] if pci.address(above) else [address]
    counts = {}
    for name, file in AER_FILES.items():
        reports = [system.read(f"{DEVICES}/{end}/{file}") for end in ends]
        counts[name] = total(_aer_count(report) for report in reports if report is not None)
    return counts


def _aer_count(report: str) -> int | None:
    """A file's total, less the unsupported requests: software causes those, as when it probes a sound device."""
    found = _AER_TOTAL.search(report)
    count = values.tally(found[1]) if found else None
    unsupported = _UNSUPPORTED_REQUESTS.search(report)
    if count and unsupported:
        return max(0, count - (values.tally(unsupported[1]) or 0))
    return count


def _of_ports(system: System, rdma_device: str | None) -> dict[str, int | None]:
    """The sums over a device's ports. One that keeps no counters may have files that say "N/A (no PMA)"."""
    if not rdma_device:
        return {}
    folder = f"/sys/class/infiniband/{rdma_device}/ports"
    ports = numbered(system, folder)
    counts = {}
    for subfolder, names in PORT_COUNTERS.items():
        for name in names:
            counts[name] = total(values.tally(system.read(f"{folder}/{port}/{subfolder}/{name}")) for port in ports)
    return counts
