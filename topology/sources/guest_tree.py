"""A virtual machine's real PCIe tree, from the topology file that NCCL would load there."""

from collections.abc import Iterable

from topology.model.errors import TopologyError, warn
from topology.sources.facts import DeviceFacts, Facts, Hop
from topology.system.interface import TOPOLOGY_FILE_VARIABLE, System


def place_by_topology_file(linux: Facts, system: System, default_files: Iterable[str]) -> None:
    """Where sysfs shows no switch above any GPU, give the devices the places that the file has for their addresses.

    The file adds no device: a cloud's skeleton lists a whole machine, of which a guest may have a part.
    """
    if not linux.gpus or any(_has_switch(gpu) for gpu in linux.gpus):
        return
    chosen = system.environment().get(TOPOLOGY_FILE_VARIABLE)
    for path in [chosen] if chosen else default_files:
        content = system.read(path)
        if content:
            _take_places(linux, _devices_in(content, path))
            return


def _has_switch(device: DeviceFacts) -> bool:
    return any(hop.kind == "pcie_switch" for hop in device.place or ())


def _devices_in(content: str, path: str) -> dict[str | None, DeviceFacts]:
    # Few machines have such a file, and the others should not pay for importing the reader.
    from topology.sources.nccl import read_nccl
    from topology.sources.text import texts

    devices: dict[str | None, DeviceFacts] = {}
    try:
        for text in texts(content, path):
            for facts in read_nccl(text, dialects={}):
                devices.update((device.pci, device) for device in (*facts.gpus, *facts.nics) if device.pci)
    except TopologyError as error:
        warn(f"{error}; this topology file is not used")
    return devices


def _take_places(linux: Facts, in_file: dict[str | None, DeviceFacts]) -> None:
    for device in (*linux.gpus, *linux.nics):
        described = in_file.get(device.pci)
        if described is None or not _has_switch(described):
            continue
        device.place = tuple(_as_emulated_if_unrated(hop) for hop in described.place or ())
        if described.numa and described.numa[0] in linux.numa_cpus:
            device.numa = described.numa


def _as_emulated_if_unrated(hop: Hop) -> Hop:
    return hop._replace(emulated=True) if hop.kind == "pcie_switch" and not hop.link.gen else hop
