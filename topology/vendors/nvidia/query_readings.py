"""The readings of a GPU that `nvidia-smi -q`, `-q -x` and `--query-gpu` all give, each under its own names."""

from collections.abc import Mapping
from typing import NamedTuple

from topology.sources import pci, values
from topology.sources.facts import GpuFacts
from topology.vendors.nvidia import fields


class Names(NamedTuple):
    """What each format calls one reading.

    Attributes:
        csv: The column of `--query-gpu`, in lower case, if it has one.
        xml: The path below a `gpu` element of `-q -x`.
        text: The key in `-q`, or "heading/key" where the key alone would be ambiguous.
    """

    csv: str | None
    xml: str
    text: str


_PCIE = "pci/pci_gpu_link_info"
READINGS = {
    "model": Names("name", "product_name", "Product Name"),
    "uuid": Names("uuid", "uuid", "GPU UUID"),
    "vbios": Names("vbios_version", "vbios_version", "VBIOS Version"),
    "pci": Names("pci.bus_id", "pci/pci_bus_id", "PCI/Bus Id"),
    "pci_id": Names("pci.device_id", "pci/pci_device_id", "PCI/Device Id"),
    "capability": Names("compute_cap", "compute_cap", "Compute Capability"),
    "memory": Names("memory.total", "fb_memory_usage/total", "FB Memory Usage/Total"),
    "gen": Names("pcie.link.gen.max", f"{_PCIE}/pcie_gen/max_link_gen", "PCIe Generation/Max"),
    "width": Names("pcie.link.width.current", f"{_PCIE}/link_widths/current_link_width", "Link Width/Current"),
    "max_width": Names("pcie.link.width.max", f"{_PCIE}/link_widths/max_link_width", "Link Width/Max"),
    "sm_mhz": Names("clocks.current.sm", "clocks/sm_clock", "Clocks/SM"),
    "memory_mhz": Names("clocks.current.memory", "clocks/mem_clock", "Clocks/Memory"),
    "max_sm_mhz": Names("clocks.max.sm", "max_clocks/sm_clock", "Max Clocks/SM"),
    "max_memory_mhz": Names("clocks.max.memory", "max_clocks/mem_clock", "Max Clocks/Memory"),
    "c2c": Names("c2c.mode", "c2c_mode", "GPU C2C Mode"),
    "state": Names("fabric.state", "fabric/state", "Fabric/State"),
    "status": Names("fabric.status", "fabric/status", "Fabric/Status"),
    "cluster": Names("fabric.clusteruuid", "fabric/clusterUuid", "Fabric/ClusterUUID"),
    "clique": Names("fabric.cliqueid", "fabric/cliqueId", "Fabric/CliqueId"),
    "fabric_bandwidth": Names(None, "fabric/health/bandwidth", "Health/Bandwidth"),
    "route_unhealthy": Names(None, "fabric/health/route_unhealthy", "Health/Route Unhealthy"),
    "virtualization": Names(None, "gpu_virtualization_mode/virtualization_mode", "Virtualization Mode"),
}
ERROR_CELL = "ERR!"
# What stands in place of a reading when the GPU is beyond answering, with or without brackets.
_FAILURES = (ERROR_CELL, "GPU is lost", "GPU requires reset")


def failure(printed: Mapping[str, str | None]) -> str | None:
    """What shows that a GPU does not answer, if anything does. A sound one may fail a reading of no known cause."""
    for reading, value in printed.items():
        said = (value or "").strip("[] ")
        if said in _FAILURES or (reading == "model" and said == "Unknown Error"):
            return said
    return None


def gpu_from_readings(index: int | None, printed: Mapping[str, str | None]) -> GpuFacts:
    """The GPU that has these values, as printed, for the keys of READINGS."""
    gpu = GpuFacts(
        index=index,
        vendor="nvidia",
        model=values.text(printed["model"]),
        uuid=fields.uuid(values.text(printed["uuid"])),
        vbios=values.text(printed["vbios"]),
        pci=pci.address(printed["pci"]),
        pci_id=fields.pci_id(values.hexadecimal(printed["pci_id"])),
        arch=fields.arch(printed["capability"]),
        memory_bytes=values.size_bytes(printed["memory"], "MiB"),
        pcie_gen=values.count(printed["gen"]),
        pcie_width=values.count(printed["width"]),
        pcie_max_width=values.count(printed["max_width"]),
        sm_mhz=values.count(printed["sm_mhz"]),
        memory_mhz=values.count(printed["memory_mhz"]),
        max_sm_mhz=values.count(printed["max_sm_mhz"]),
        max_memory_mhz=values.count(printed["max_memory_mhz"]),
        on_chip_link=True if printed["c2c"] == "Enabled" else None,
    )
    gpu.virtual = printed["virtualization"] == "VGPU" or None
    faults = []
    if printed["fabric_bandwidth"] == "Degraded":
        faults.append(fields.DEGRADED_BANDWIDTH)
    if printed["route_unhealthy"] == "True":
        faults.append(fields.UNHEALTHY_ROUTE)
    gpu.fabric_faults = tuple(faults) or None
    gpu.failure = failure(printed)
    fields.set_printed_fabric(gpu, printed["state"], printed["status"], printed["cluster"], printed["clique"])
    return gpu
