"""The inside of an NVIDIA GPU, as `specs` prints it."""

from typing import Any

from topology.model.devices import Gpu

_WARP, _MAX_BLOCK = 32, 1024  # threads, on every GPU since Fermi


def sheet(gpu: Gpu) -> dict[str, Any]:
    """The fields of an NVIDIA GPU. One that is only taken to be NVIDIA's does not get the fixed ones."""
    fixed = {"wave_size": _WARP, "max_workgroup_size": _MAX_BLOCK} if gpu.vendor else {}
    return {"sm_count": gpu.sm_count, **fixed, "nvlinks": gpu.nvlinks}
