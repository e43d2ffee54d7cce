"""Finding a document's GPU on the machine itself, and whether something else is using it."""

import os
from contextlib import suppress
from typing import NamedTuple

from topology.host.detection import view_of
from topology.system.deadline import Deadline
from topology.system.live import LiveSystem
from topology.vendors import vendor_named

_BUSY_PERCENT = 10
_TAKEN_BYTES = 2 << 30  # more than a driver and a desktop hold


class GpuName(NamedTuple):
    """How a document knows a GPU."""

    id: str
    uuid: str | None
    pci: str | None


class Found(NamedTuple):
    """A GPU's position among those that this process sees, or else why it cannot be used; and its free memory."""

    position: int | None
    reason: str | None = None
    free_bytes: int | None = None


def find_gpu(name: GpuName, in_own_job: bool, timeout_s: float) -> Found:
    """Look for an idle GPU without opening it, and move this process to the CPUs beside it.

    `in_own_job` says that the program which measures holds memory on the GPU, which then is no sign of another.
    """
    with LiveSystem(Deadline(timeout_s)) as system:
        view = view_of(system)
        for gpu in view.host.gpus:
            is_it = gpu.uuid == name.uuid if name.uuid else gpu.pci == name.pci if name.pci else gpu.id == name.id
            if not is_it or gpu.id not in view.visible:
                continue
            ask = vendor_named(gpu.vendor).activity
            activity = ask(system, gpu) if ask else None
            if activity and (
                activity.busy_percent >= _BUSY_PERCENT or (activity.used_bytes >= _TAKEN_BYTES and not in_own_job)
            ):
                return Found(None, "busy")
            with suppress(OSError):  # none of them may be in the job's cpuset
                os.sched_setaffinity(0, gpu.cpus)
            free_bytes = gpu.memory_bytes - activity.used_bytes if activity and gpu.memory_bytes else None
            return Found(view.visible.index(gpu.id), free_bytes=free_bytes)
    return Found(None, "not visible to its rank")
