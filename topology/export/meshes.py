"""A placement as torch's `DeviceMesh` or Paddle's `ProcessMesh`."""

import inspect
from itertools import chain
from typing import Any

from topology.model.errors import TopologyError, warn
from topology.placement.mesh import Placement


def _checked(placement: Placement) -> tuple[list[Any], list[str]]:
    """Both libraries number processes, which is what the mesh holds only with one process for each GPU."""
    for rank in placement.ranks:
        if rank.launcher_rank not in (None, rank.index):
            owner = f"GPU {rank.index} is rank {rank.launcher_rank}'s"
            raise TopologyError(f"a mesh needs one process for each GPU, but {owner}")
    return placement.mesh, [axis.name for axis in placement.axes]


def to_device_mesh(placement: Placement, device_type: str = "cuda") -> Any:
    """Make torch's `DeviceMesh`. Every rank of the job must call it, since torch makes the axes' process groups.

    Args:
        placement: What `topology.place` returned.
        device_type: torch's name for the type of device.

    Returns:
        The mesh, with the placement's names for its dimensions.

    Raises:
        TopologyError: A process of the job owns several GPUs.

    Example:
        >>> import topology
        >>> from torch import distributed
        >>> from topology.export.meshes import to_device_mesh
        >>> placement = topology.place(topology.synthesize("H100-SXM", gpus_per_host=1), {"tp": 1})
        >>> distributed.init_process_group("gloo", store=distributed.HashStore(), rank=0, world_size=1)
        >>> to_device_mesh(placement, "cpu").mesh_dim_names
        ('tp',)
        >>> distributed.destroy_process_group()
    """
    from torch import distributed
    from torch.distributed.device_mesh import DeviceMesh

    mesh, names = _checked(placement)
    groups = [placement.groups(name) for name in names]
    # DeviceMesh sorts each group's ranks, which would undo the order of a ring or a pipeline.
    if any(list(group) != sorted(group) for group in chain.from_iterable(groups)):
        whole_job = distributed.is_initialized() and distributed.get_world_size() == len(placement.ranks)
        if whole_job and "sort_ranks" in inspect.signature(distributed.new_group).parameters:
            own = []
            for group in chain.from_iterable(groups):
                handle = distributed.new_group(list(group), sort_ranks=False)  # by every rank, member or not
                if distributed.get_rank() in group:
                    own.append(handle)
            return DeviceMesh.from_group(own, device_type, mesh, mesh_dim_names=tuple(names))
        warn("torch sorts the ranks of each group, so only `get_coordinate` follows the placement's order in it")
    return DeviceMesh(device_type, mesh, mesh_dim_names=tuple(names))


def to_process_mesh(placement: Placement) -> Any:
    """Make Paddle's `ProcessMesh`.

    Args:
        placement: What `topology.place` returned.

    Returns:
        The mesh, with the placement's names for its dimensions.

    Raises:
        TopologyError: A process of the job owns several GPUs.

    Example:
        >>> import topology
        >>> from topology.export.meshes import to_process_mesh
        >>> placement = topology.place(topology.synthesize("H100-SXM", gpus_per_host=2), {"tp": 2})
        >>> to_process_mesh(placement).process_ids
        [0, 1]
    """
    from paddle.distributed import ProcessMesh

    mesh, names = _checked(placement)
    return ProcessMesh(mesh, dim_names=names)
