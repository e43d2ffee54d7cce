"""Which GPUs and partitions HIP shows to a process. ROCr filters first, and HIP picks among what is left."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from topology.vendors.runtime import LOST, Choice, Runtime, Selection, devices_of, select

if TYPE_CHECKING:
    from topology.sources.facts import GpuFacts

_ROCR, _HIP, _CUDA = "ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"


def _visible(gpus: Sequence["GpuFacts"], lost: Sequence[int], environment: Mapping[str, str]) -> list[str]:
    choices = _in_kfd_order(gpus)
    if _ROCR in environment:
        choices = _left_by(choices, environment[_ROCR])
    for name in (_HIP, _CUDA):  # GPU_DEVICE_ORDINAL is OpenCL's alone
        if name in environment:
            choices = _left_by(choices, environment[name])
            break
    return [choice.device for choice in choices] or [LOST] * len(lost)


def _in_kfd_order(gpus: Sequence["GpuFacts"]) -> list[Choice]:
    """HIP counts in KFD's order, not PCI's. Devices whose node is unknown keep their own order."""
    node_of: dict[Choice, int] = {}
    for gpu in gpus:
        nodes = gpu.driver_nodes or ()
        for position, device in enumerate(devices_of(gpu)):
            node_of[Choice(device, gpu.uuid)] = nodes[position] if position < len(nodes) else 0
    return sorted(node_of, key=lambda choice: node_of[choice])


def _left_by(choices: list[Choice], listed: str) -> list[Choice]:
    """Unlike CUDA, ROCr and HIP let a list mix indices and UUIDs, and skip a repeat. An invalid entry ends the list."""
    left: list[Choice] = []
    for entry in listed.split(","):
        found = select(choices, entry)
        if not found:
            break
        if found[0] not in left:
            left.append(found[0])
    return left


def _select_by_uuid(device: Selection) -> dict[str, str]:
    return {_ROCR: device.uuid or "", _HIP: "0"}


def _select_by_number(device: Selection) -> dict[str, str]:
    """A partition has no UUID of its own, so it is picked from HIP's present list."""
    if device.ordinal is None:
        return {}
    listed = device.environment.get(_HIP) or device.environment.get(_CUDA)
    return {_HIP: listed.split(",")[device.ordinal] if listed else str(device.ordinal)}


HIP = Runtime(
    (_ROCR, _HIP, _CUDA),
    _visible,
    _select_by_uuid,
    _select_by_number,
    may_be_a_display=True,
    cost_of_hiding="some releases of RCCL do not use xGMI to a GPU that the rank cannot see",
)
