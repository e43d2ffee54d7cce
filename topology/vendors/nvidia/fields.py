"""Readings that NVML and nvidia-smi give alike, and that mean the same from either."""

import re

from topology.sources import pci, values
from topology.sources.facts import GpuFacts

# "GPU-5c89852c-...", "MIG-c6d4f1ef-..." or, with older drivers, "MIG-GPU-5c89852c-.../1/0"
_UUID = re.compile(r"(?:MIG-)?(?:GPU|MIG)-[0-9a-fA-F][0-9a-fA-F/-]*")
DEGRADED_BANDWIDTH = "degraded bandwidth"
UNHEALTHY_ROUTE = "an unhealthy route"


def arch(capability: object) -> str | None:
    """The architecture of a compute capability: "sm_90" for 9.0."""
    version = values.positive(capability)
    return f"sm_{round(version * 10)}" if version else None


def uuid(printed: str | None) -> str | None:
    """A GPU's or a slice's UUID. People mask them before they paste, and a mask identifies nothing."""
    found = _UUID.fullmatch((printed or "").strip())
    return found[0] if found else None


def pci_id(packed: int | None) -> str | None:
    """The id "vendor:device", from a word that has the device in its high half and the vendor in its low half."""
    return pci.device_id(packed & 0xFFFF, packed >> 16) if packed else None


def set_fabric(gpu: GpuFacts, state: str | None, succeeded: bool, cluster: str | None, clique: int | None) -> None:
    """Record how the GPU's registration with the NVLink fabric went, and the NVLink domain that it joined.

    `state` is in nvidia-smi's words. `succeeded` means something only once the state is "completed".
    """
    state = (state or "").lower()
    if state.endswith("completed"):
        gpu.fabric_state = "ready" if succeeded else "failed"
    elif state.endswith(("not started", "in progress")):
        gpu.fabric_state = "starting"
    if gpu.fabric_state != "ready" or not cluster or clique is None:
        return
    if cluster.strip("0-"):  # ordinary HGX hosts all report a cluster UUID of zeros, which must not join them
        gpu.nvlink_domain = f"{cluster.lower()}.{clique}"


def set_printed_fabric(gpu: GpuFacts, state: object, status: object, cluster: object, clique: object) -> None:
    """The same, from the four values as nvidia-smi prints them. A status that is not given is no failure."""
    outcome = str(status or "").strip("[] ").lower()
    succeeded = outcome in ("", "n/a") or outcome.endswith("success")
    set_fabric(gpu, values.text(state), succeeded, values.text(cluster), values.index(clique))
