"""A placement as torch's `DeviceMesh` or Paddle's `ProcessMesh`."""

import inspect
from typing import Any

from topology.model.errors import TopologyError, warn
from topology.placement.mesh import Placement


def _checked(placement: Placement) -> tuple[list[Any], list[str]]:
    """Both libraries number processes, which is what the mesh holds only with one process for each GPU."""
    if odd := next((rank for rank in placement.ranks if rank.launcher_rank not in (None, rank.index)), None):
        raise TopologyError(f"a mesh needs one process for each GPU, but GPU {odd.index} is rank {odd.launcher_rank}'s")
    return placement.mesh, [axis.name for axis in placement.axes]


def to_device_mesh(placement: Placement, device_type: str = "cuda") -> Any:
    """Every rank of the job must call it, since torch makes the axes' process groups."""
    from torch import distributed
    from torch.distributed.device_mesh import DeviceMesh

    mesh, names = _checked(placement)
    groups = [placement.groups(name) for name in names]
    # DeviceMesh sorts each group's ranks, which would undo the order of a ring or a pipeline.
    if any(list(group) != sorted(group) for axis in groups for group in axis):
        whole_job = distributed.is_initialized() and distributed.get_world_size() == len(placement.ranks)
        if whole_job and "sort_ranks" in inspect.signature(distributed.new_group).parameters:
            made = [{group: distributed.new_group(list(group), sort_ranks=False) for group in axis} for axis in groups]
            own = [handle for axis in made for group, handle in axis.items() if distributed.get_rank() in group]
            return DeviceMesh.from_group(own, device_type, mesh, mesh_dim_names=tuple(names))
        warn("torch sorts the ranks of each group, so only `get_coordinate` follows the placement's order in it")
    return DeviceMesh(device_type, mesh, mesh_dim_names=tuple(names))


def to_process_mesh(placement: Placement) -> Any:
    from paddle.distributed import ProcessMesh

    mesh, names = _checked(placement)
    return ProcessMesh(mesh, dim_names=names)
