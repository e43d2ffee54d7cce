"""DTensor's `MeshTopoInfo`: a bandwidth and a latency for each dimension of a mesh."""

import functools
from typing import Any

from topology.export.lines import all_reduce_line
from topology.export.torch.jobs import (
    groups_along,
    require_a_process_for_each_gpu,
    require_same_job,
    require_tested_torch,
)
from topology.model.document import Topology

_TORCHS_FIXED_US = 6.6  # which it adds to every collective
_GIB_PER_GB = 1e9 / 2**30


def install_mesh_costs(t: Topology) -> None:
    """Make DTensor price its redistributions, and so choose its shardings, by this cluster.

    It holds for every `DeviceMesh` of this process, made before or after, and for their slices. Each dimension gets
    the bus bandwidth and the latency of our all-reduce, with all of its groups at work at once. Every rank must
    call it with the same document, or they may choose different collectives.

    Args:
        t: The job's cluster, with a GPU for each of its ranks.

    Raises:
        TopologyError: The installed torch is not one that was tested, or a process owns several GPUs. When torch
            first prices a mesh: the job has another size than the document.
        IncompleteError: The document is incomplete.
        MissingFigureError: When torch first prices a mesh: the rate of a link that it needs is unknown.

    Example:
        >>> import topology
        >>> from torch import distributed
        >>> from torch.distributed.tensor._collective_utils import MeshTopoInfo
        >>> from torch.testing._internal.distributed.fake_pg import FakeStore
        >>> from topology.export.torch import install_mesh_costs
        >>> distributed.init_process_group("fake", store=FakeStore(), rank=0, world_size=16)
        >>> install_mesh_costs(topology.synthesize("H100-SXM", hosts=2))
        >>> mesh = distributed.init_device_mesh("cpu", (2, 8), mesh_dim_names=("dp", "tp"))
        >>> across, inside = MeshTopoInfo.build_from_mesh(mesh).mesh_dim_bandwidth
        >>> inside > 5 * across
        True
        >>> distributed.destroy_process_group()
    """
    require_tested_torch()
    require_a_process_for_each_gpu(t)
    require_same_job(t)
    from torch.distributed.tensor import _redistribute, debug
    from torch.distributed.tensor._collective_utils import MeshTopoInfo

    # torch caches a record for each mesh and for each slice of one, so changing the records would miss some.
    @functools.cache
    def build_from_mesh(mesh: Any) -> Any:
        require_same_job(t)
        figures = [_figures(t, mesh, dimension) for dimension in range(mesh.ndim)]
        bandwidths, latencies = zip(*figures)
        return MeshTopoInfo(mesh, list(mesh.shape), list(bandwidths), list(latencies))

    MeshTopoInfo.build_from_mesh = staticmethod(build_from_mesh)
    # These hold choices that were made with the earlier figures.
    debug._clear_sharding_prop_cache()
    _redistribute._gen_transform_infos.cache_clear()
    _redistribute.clear_redistribute_planner_cache()


def _figures(t: Topology, mesh: Any, dimension: int) -> tuple[float, float]:
    """A dimension's bus bandwidth in GiB/s, and its latency in microseconds for each hop of a ring."""
    size = mesh.size(dimension)
    if size == 1:
        return 1.0, 0.0  # torch multiplies both terms by its 0 hops
    line = all_reduce_line(t, groups_along(mesh, (dimension,)))
    hops = 2 * (size - 1)
    return line.gbyte_s * _GIB_PER_GB * hops / size, max(0.0, line.fixed_us - _TORCHS_FIXED_US) / hops
