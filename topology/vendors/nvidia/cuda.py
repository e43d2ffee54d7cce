"""Which GPUs and MIG slices CUDA shows to a process."""

import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from topology.model.errors import warn
from topology.vendors.runtime import LOST, Choice, Runtime, Selection, all_devices, devices_of, in_index_order, select

if TYPE_CHECKING:
    from topology.sources.facts import GpuFacts

_SELECTOR = "CUDA_VISIBLE_DEVICES"
ORDER = "CUDA_DEVICE_ORDER"

# "MIG-GPU-5c89852c-d268-c3f3-1b07-005d5ae1dc3f/1/0": the GPU, then its GPU instance and compute instance
_OLD_SLICE_NAME = re.compile(r"MIG-(?P<gpu_uuid>GPU-[^/]+)/(?P<instance>[0-9]+/[0-9]+)")


def _visible(gpus: Sequence["GpuFacts"], lost: Sequence[int], environment: Mapping[str, str]) -> list[str]:
    """The devices that a process with this environment sees, in CUDA's order."""
    listed = environment.get(_SELECTOR)
    if listed is None:
        return all_devices(gpus, lost, environment)
    first_entry = listed.split(",")[0].strip()
    if first_entry.startswith("MIG-"):  # a process sees one slice only
        return _slice_named(gpus, first_entry)
    models = {gpu.model for gpu in gpus if gpu.model}
    by_number = listed and not first_entry.startswith("GPU-")
    if by_number and len(models) > 1 and environment.get(ORDER) != "PCI_BUS_ID":
        warn(f"CUDA numbers mixed GPUs fastest first, and PCI order was used; set {ORDER}=PCI_BUS_ID")
    choices = []
    for gpu in in_index_order(gpus, lost):
        if gpu:
            choices.append(Choice(devices_of(gpu)[0], gpu.uuid))
        else:
            choices.append(Choice(LOST, None))  # a lost GPU keeps its number
    return [choice.device for choice in select(choices, listed)]


def _slice_named(gpus: Sequence["GpuFacts"], entry: str) -> list[str]:
    """The slice with this UUID, with a UUID that starts so, or with this name of old drivers: MIG-GPU-UUID/1/0."""
    old_name = _OLD_SLICE_NAME.fullmatch(entry)
    exact = []
    by_start = []
    by_old_name = []
    for gpu in gpus:
        for part, device in zip(gpu.partitions or (), devices_of(gpu)):
            if part.uuid == entry:
                exact.append(device)
            if part.uuid and part.uuid.startswith(entry):
                by_start.append(device)
            if old_name and gpu.uuid == old_name["gpu_uuid"] and part.instance == old_name["instance"]:
                by_old_name.append(device)
    found = exact or by_start or by_old_name
    return found if len(found) == 1 else []


def _select_by_uuid(device: Selection) -> dict[str, str]:
    """The variables that show a process this device alone, by its UUID."""
    return {_SELECTOR: device.uuid or ""}


def _select_by_number(device: Selection) -> dict[str, str]:
    """The variables that show a process this GPU alone, by its number. A slice has no number."""
    if device.partition:
        return {}
    return {ORDER: "PCI_BUS_ID", _SELECTOR: str(device.number)}


CUDA = Runtime((_SELECTOR,), _visible, _select_by_uuid, _select_by_number)
