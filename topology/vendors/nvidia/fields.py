"""Readings that NVML and nvidia-smi give alike, and that mean the same from either."""

from topology.sources import pci, values
from topology.sources.facts import GpuFacts


def arch(capability: object) -> str | None:
    """ "sm_90" for 9.0."""
    version = values.positive(capability)
    return f"sm_{round(version * 10)}" if version else None


def pci_id(packed: int | None) -> str | None:
    """The device is in the high half, the vendor in the low."""
    return pci.device_id(packed & 0xFFFF, packed >> 16) if packed else None


def set_fabric(gpu: GpuFacts, state: str | None, succeeded: bool, cluster: str | None, clique: int | None) -> None:
    """`state` is in nvidia-smi's words. The status means something only once the state is "completed"."""
    state = (state or "").lower()
    if state.endswith("completed"):
        gpu.fabric_state = "ready" if succeeded else "failed"
    elif state.endswith(("not started", "in progress")):
        gpu.fabric_state = "starting"
    # Ordinary HGX hosts all report a cluster UUID of zeros, which must not join them.
    if gpu.fabric_state == "ready" and cluster and cluster.strip("0-") and clique is not None:
        gpu.nvlink_domain = f"{cluster.lower()}.{clique}"


def set_printed_fabric(gpu: GpuFacts, state: object, status: object, cluster: object, clique: object) -> None:
    said = str(status or "").strip("[] ").lower()
    succeeded = said in ("", "n/a") or said.endswith("success")
    set_fabric(gpu, values.text(state), succeeded, values.text(cluster), values.index(clique))
