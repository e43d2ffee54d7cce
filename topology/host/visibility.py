"""The devices that a process can use, in its runtime's order. No driver applies these variables for us."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from topology.model.errors import warn
from topology.model.host import Host
from topology.sources.facts import GpuFacts

LOST = ""
"""Keeps the place of a GPU that did not answer, so that the others keep their ordinals."""


class _Choice(NamedTuple):
    device: str
    uuid: str | None


def visible_devices(gpus: Sequence[GpuFacts], lost: Sequence[int], environment: Mapping[str, str]) -> list[str]:
    """A process uses one vendor's runtime: beside NVIDIA GPUs, an AMD one is taken for the display."""
    usable = [gpu for gpu in gpus if not gpu.hidden]
    if all(gpu.vendor == "amd" for gpu in usable):
        return _hip(usable, environment) or [LOST] * len(lost)
    return _cuda([gpu for gpu in usable if gpu.vendor != "amd"], lost, environment)


def visible_on(host: Host, environment: Mapping[str, str]) -> list[str]:
    """The same for a stored host. Its GPUs' ids stand for the runtime's order, which a document does not keep."""
    gpus = [
        GpuFacts(index=int(gpu.id.removeprefix("gpu")), uuid=gpu.uuid, vendor=gpu.vendor, partitions=gpu.partitions)
        for gpu in host.gpus
    ]
    indices = {gpu.index or 0 for gpu in gpus}
    lost = {int(found[1]) for p in host.problems if (found := re.fullmatch("gpu([0-9]{1,4})", p.device or ""))}
    return visible_devices(gpus, sorted(lost.union(range(max(indices, default=0))) - indices), environment)


def _devices(gpu: GpuFacts) -> list[str]:
    return [f"gpu{gpu.index}/{part.id}" for part in gpu.partitions or ()] or [f"gpu{gpu.index}"]


def _select(choices: Sequence[_Choice], selection: str) -> list[_Choice]:
    """As CUDA reads a list: the first invalid entry ends it, and a repeated one voids it."""
    chosen: list[int] = []
    entries = [entry.strip() for entry in selection.split(",")]
    by_uuid = entries[0].startswith("GPU-")
    for entry in entries:
        if by_uuid:
            named = [n for n, c in enumerate(choices) if (c.uuid or "").lower().startswith(entry.lower())]
            matches = named if entry.startswith("GPU-") else []
        else:
            number = re.match(r"\+?[0-9]{1,9}", entry)
            matches = [int(number[0])] if number and int(number[0]) < len(choices) else []
        if len(matches) != 1:
            break
        if matches[0] in chosen:
            return []
        chosen.append(matches[0])
    return [choices[n] for n in chosen]


def _cuda(gpus: Sequence[GpuFacts], lost: Sequence[int], environment: Mapping[str, str]) -> list[str]:
    by_index = dict.fromkeys(lost) | {gpu.index or 0: gpu for gpu in gpus}
    ordered = [by_index[index] for index in sorted(by_index)]
    selection = environment.get("CUDA_VISIBLE_DEVICES")
    by_number = not (selection or "").lstrip().startswith(("GPU-", "MIG-"))
    mixed = len({gpu.model for gpu in gpus if gpu.model}) > 1
    if selection and by_number and mixed and environment.get("CUDA_DEVICE_ORDER") != "PCI_BUS_ID":
        warn("CUDA numbers mixed GPUs fastest first, and PCI order was used; set CUDA_DEVICE_ORDER=PCI_BUS_ID")
    if selection is None:
        return [device for gpu in ordered for device in (_devices(gpu) if gpu else [LOST])]
    if selection.lstrip().startswith("MIG-"):  # a process sees one slice only
        return _slice(gpus, selection.split(",")[0].strip())
    choices = [_Choice(_devices(gpu)[0], gpu.uuid) if gpu else _Choice(LOST, None) for gpu in ordered]
    return [choice.device for choice in _select(choices, selection)]


def _slice(gpus: Sequence[GpuFacts], entry: str) -> list[str]:
    slices = [(gpu, part, device) for gpu in gpus for part, device in zip(gpu.partitions or (), _devices(gpu))]
    found = [device for _, part, device in slices if entry == part.uuid]
    found = found or [device for _, part, device in slices if (part.uuid or "").startswith(entry)]
    if old := re.fullmatch(r"MIG-(GPU-[^/]+)/([0-9]+/[0-9]+)", entry):
        found = found or [d for gpu, part, d in slices if gpu.uuid == old[1] and part.instance == old[2]]
    return found if len(found) == 1 else []


def _hip(gpus: Sequence[GpuFacts], environment: Mapping[str, str]) -> list[str]:
    """HIP counts in KFD's order, not PCI's. ROCr filters first, and HIP picks among what is left."""
    nodes = [
        (gpu.kfd_nodes[n] if gpu.kfd_nodes and n < len(gpu.kfd_nodes) else 0, _Choice(device, gpu.uuid))
        for gpu in gpus
        for n, device in enumerate(_devices(gpu))
    ]
    choices = [choice for _, choice in sorted(nodes, key=lambda node: node[0])]
    if (selection := environment.get("ROCR_VISIBLE_DEVICES")) is not None:
        # Unlike CUDA, ROCr lets a list mix indices and UUIDs.
        picked = [_select(choices, entry) for entry in selection.split(",")]
        choices = list(dict.fromkeys(found[0] for found in picked[: [*picked, []].index([])]))
    for name in ("HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL"):
        if name in environment:
            return [choice.device for choice in _select(choices, environment[name])]
    return [choice.device for choice in choices]
