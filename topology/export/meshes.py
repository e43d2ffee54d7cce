"""A placement as torch's `DeviceMesh` or Paddle's `ProcessMesh`."""

from typing import Any

from topology.cost.placement import Placement
from topology.model.errors import TopologyError


def _checked(placement: Placement) -> tuple[list[Any], list[str]]:
    """Both libraries number processes, which is what the mesh holds only with one process for each GPU."""
    if odd := next((rank for rank in placement.ranks if rank.launcher_rank not in (None, rank.index)), None):
        raise TopologyError(f"a mesh needs one process for each GPU, but GPU {odd.index} is rank {odd.launcher_rank}'s")
    return placement.mesh, [axis.name for axis in placement.axes]


def to_device_mesh(placement: Placement, device_type: str = "cuda") -> Any:
    """Every rank of the job must call it, since torch makes the axes' process groups."""
    from torch.distributed.device_mesh import DeviceMesh

    mesh, names = _checked(placement)
    return DeviceMesh(device_type, mesh, mesh_dim_names=tuple(names))


def to_process_mesh(placement: Placement) -> Any:
    from paddle.distributed import ProcessMesh

    mesh, names = _checked(placement)
    return ProcessMesh(mesh, dim_names=names)
