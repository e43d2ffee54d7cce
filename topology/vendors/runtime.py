"""Which GPUs a process sees, and how to make it see just one. No driver applies these variables for us."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from topology.sources.facts import GpuFacts

LOST = ""
"""Keeps the place of a GPU that did not answer, so that the others keep their ordinals."""


class Choice(NamedTuple):
    """A device that a list of GPUs can select: "gpu0", "gpu0/mig1" or LOST."""

    device: str
    uuid: str | None


class Selection(NamedTuple):
    """The device that a process is to be given.

    Attributes:
        number: The N of its GPU's id, gpuN.
        partition: Its id, if it is a partition.
        uuid: Its own UUID, if that is known.
        ordinal: Its place among the devices that the process sees now, if that is known.
        environment: The process's variables now.
    """

    number: int
    partition: str | None
    uuid: str | None
    ordinal: int | None = None
    environment: Mapping[str, str] = {}


def devices_of(gpu: "GpuFacts") -> list[str]:
    """What a process can be given of a GPU: its partitions, or else all of it."""
    if gpu.partitions:
        return [f"gpu{gpu.index}/{part.id}" for part in gpu.partitions]
    return [f"gpu{gpu.index}"]


def in_index_order(gpus: Sequence["GpuFacts"], lost: Sequence[int]) -> list["GpuFacts | None"]:
    """The GPUs by their index, with None in the place of each lost one."""
    by_index: dict[int, GpuFacts | None] = dict.fromkeys(lost)
    for gpu in gpus:
        by_index[gpu.index or 0] = gpu
    return [by_index[index] for index in sorted(by_index)]


def all_devices(gpus: Sequence["GpuFacts"], lost: Sequence[int], environment: Mapping[str, str]) -> list[str]:
    """What a process sees where nothing selects among the GPUs."""
    devices = []
    for gpu in in_index_order(gpus, lost):
        devices += devices_of(gpu) if gpu else [LOST]
    return devices


def select(choices: Sequence[Choice], listed: str) -> list[Choice]:
    """Apply a list of numbers or of UUIDs as CUDA does: the first invalid entry ends it, and a repeat voids it."""
    entries = [entry.strip() for entry in listed.split(",")]
    find = _by_uuid if entries[0].startswith("GPU-") else _by_number
    chosen: list[int] = []
    for entry in entries:
        position = find(choices, entry)
        if position is None:
            break
        if position in chosen:
            return []
        chosen.append(position)
    return [choices[position] for position in chosen]


def _by_uuid(choices: Sequence[Choice], entry: str) -> int | None:
    """The start of a UUID will do, if only one GPU has it."""
    if not entry.startswith("GPU-"):
        return None
    start = entry.lower()
    matches = [position for position, choice in enumerate(choices) if (choice.uuid or "").lower().startswith(start)]
    return matches[0] if len(matches) == 1 else None


def _by_number(choices: Sequence[Choice], entry: str) -> int | None:
    """As with C's `strtol`, whatever follows the digits is ignored."""
    digits = re.match(r"\+?[0-9]{1,9}", entry)
    if digits and int(digits[0]) < len(choices):
        return int(digits[0])
    return None


def _no_variables(_: Selection) -> dict[str, str]:
    return {}


class Runtime(NamedTuple):
    """How a vendor's runtime shows GPUs to a process.

    Attributes:
        selectors: The environment variables that hide GPUs from it.
        visible: The devices that it shows, in its order. Takes the GPUs, the indices of lost ones, and the environment.
        select_by_uuid: The variables that leave only a device with a UUID visible.
        select_by_number: Likewise for a device without one. Either gives none if it cannot select the device.
        may_be_a_display: Whether such a GPU, beside another vendor's, is taken to be there for the screen.
        cost_of_hiding: What a job may lose if each rank sees only its own GPU, for a warning.
    """

    selectors: tuple[str, ...] = ()
    visible: Callable[[Sequence["GpuFacts"], Sequence[int], Mapping[str, str]], list[str]] = all_devices
    select_by_uuid: Callable[[Selection], dict[str, str]] = _no_variables
    select_by_number: Callable[[Selection], dict[str, str]] = _no_variables
    may_be_a_display: bool = False
    cost_of_hiding: str | None = None


def numbered_runtime(*selectors: str, may_be_a_display: bool = False) -> Runtime:
    """A runtime that takes a list of numbers from the first of these variables that is set.

    The numbers count the GPUs that the process could use at all, which in a container are not those of the host.
    """

    def visible(gpus: Sequence["GpuFacts"], lost: Sequence[int], environment: Mapping[str, str]) -> list[str]:
        devices = all_devices(gpus, lost, environment)
        for name in selectors:
            if name in environment:
                choices = [Choice(device, None) for device in devices]
                return [choice.device for choice in select(choices, environment[name])]
        return devices

    def select_by_number(device: Selection) -> dict[str, str]:
        if device.ordinal is None:
            return {}
        in_use = [name for name in selectors if name in device.environment]
        number = device.environment[in_use[0]].split(",")[device.ordinal].strip() if in_use else str(device.ordinal)
        return dict.fromkeys((selectors[0], *in_use), number)

    return Runtime(selectors, visible, select_by_number=select_by_number, may_be_a_display=may_be_a_display)
