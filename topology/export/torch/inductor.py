"""A callback for Inductor's overlap scheduler.

Each rank schedules its own graph, and ranks that order their collectives differently wait for each other for ever.
So no answer may depend on which rank asks: a collective takes as long as the slowest group of its axis, and a matmul
as long as on the job's slowest GPU.
"""

from collections.abc import Callable
from itertools import combinations
from typing import Any

from topology.cost.collectives import collective_time_us
from topology.cost.limits import dtype_name, limits
from topology.cost.matmul import matmul_time_us
from topology.export.torch.graph_nodes import Matmul, collective_of, matmul_of
from topology.export.torch.jobs import (
    Groups,
    groups_along,
    require_a_process_for_each_gpu,
    require_same_job,
    require_tested_torch,
)
from topology.model import storage
from topology.model.devices import Gpu
from topology.model.document import Topology
from topology.model.errors import MissingFigureError, TopologyError, warn
from topology.model.ranks import name_ranks


def runtime_estimator(t: Topology, mesh: Any = None) -> Callable[..., float | None]:
    """Make a callback for Inductor's `custom_runtime_estimation`, which prices collectives and matmuls by this cluster.

    Every rank must use the same document, or they may order their collectives differently.

    Args:
        t: The job's cluster, with a GPU for each of its ranks.
        mesh: The job's `DeviceMesh`, which shows what groups run at once. It is needed only if its ranks are not in
            the launcher's order, as after `place`.

    Returns:
        A function of an FX node and, optionally, a size in bytes to use in place of a collective's own. That gives
        milliseconds, or None for any other node and for a size that depends on data. It raises `MissingFigureError`
        if it needs an unknown figure, and `TopologyError` if the job has another size than the document.

    Raises:
        TopologyError: The installed torch is not one that was tested, or a process owns several GPUs.
        IncompleteError: The document is incomplete.

    Example:
        >>> import torch
        >>> import topology
        >>> from torch.fx.experimental.proxy_tensor import make_fx
        >>> from topology.export.torch import runtime_estimator
        >>> x = torch.empty(4096, 4096, dtype=torch.bfloat16)
        >>> _, product, _ = make_fx(lambda x: x @ x, tracing_mode="fake")(x).graph.nodes
        >>> estimate = runtime_estimator(topology.synthesize("H100-SXM"))
        >>> estimate(product) == topology.matmul_time_us("H100-SXM", 4096, 4096, 4096) / 1000
        True
    """
    require_tested_torch()
    require_a_process_for_each_gpu(t)
    axes = []
    if mesh is not None:
        for count in range(1, mesh.ndim + 1):  # a group may span several dimensions, as a flattened mesh's does
            axes += [groups_along(mesh, dimensions) for dimensions in combinations(range(mesh.ndim), count)]
    return _Estimator(t, axes)


class _Estimator:
    """The callback. It is no closure, because Inductor copies its settings, and pickles them for its cache's key."""

    def __init__(self, t: Topology, axes: list[Groups]) -> None:
        self._t = t
        self._axes = axes
        self._gpus = _distinct_gpus(t)
        self._groups_beside: dict[tuple[int, ...], Groups] = {}
        self._matmul_us: dict[tuple[Matmul, bool], float | None] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return _restored, (storage.dumps(self._t), self._axes)  # without what it has cached, which would vary

    def __deepcopy__(self, memo: object) -> "_Estimator":
        return self

    def __call__(self, node: Any, override_size: int | None = None) -> float | None:
        time_us = None
        if collective := collective_of(node):
            size_bytes = collective.size_bytes if override_size is None else override_size
            if size_bytes is not None:
                time_us = collective_time_us(self._t, collective.op, size_bytes, groups=self._axis_of(collective.ranks))
        elif matmul := matmul_of(node):
            key = (matmul, _may_use_tensor_cores(matmul.dtype))
            if key not in self._matmul_us:
                self._matmul_us[key] = self._slowest_us(*key)
            time_us = self._matmul_us[key]
        return None if time_us is None else time_us / 1000

    def _axis_of(self, group: tuple[int, ...]) -> Groups:
        """The group, with those in which the other ranks run the same collective."""
        if group not in self._groups_beside:
            require_same_job(self._t)
            in_mesh = (axis for axis in self._axes if any(set(group) == set(other) for other in axis))
            axis = next(in_mesh, None) or _shifted_copies(group, len(self._t.ranks))
            if axis is None:
                warn(
                    f"the groups that run beside {name_ranks(sorted(group))} are unknown, so ranks may get different "
                    "estimates; give `runtime_estimator` the mesh"
                )
            self._groups_beside[group] = axis or (group,)
        return self._groups_beside[group]

    def _slowest_us(self, matmul: Matmul, tensor_cores: bool) -> float | None:
        try:
            return max(_time_us(gpu, partition, matmul, tensor_cores) for gpu, partition in self._gpus)
        except MissingFigureError:
            raise
        except TopologyError as error:  # a dtype that we, or these GPUs, do not have
            warn(f"a matmul is left to torch's own estimate: {error}")
            return None


def _time_us(gpu: Gpu, partition: str | None, matmul: Matmul, may_use_tensor_cores: bool) -> float:
    m, n, k, batch, dtype = matmul
    # Where a GPU's tensor cores lack a dtype, its vector units compute it. The cost model sees to that for fp32.
    has_tensor_cores = dtype_name(dtype) in ("fp32", *limits(gpu, partition).tensor_tflops)
    tensor_cores = may_use_tensor_cores and has_tensor_cores
    return matmul_time_us(gpu, m, n, k, dtype, tensor_cores=tensor_cores, partition=partition, batch=batch)


def _restored(document: str, axes: list[Groups]) -> _Estimator:
    return _Estimator(storage.loads(document.encode(), "a pickled estimator"), axes)


def _distinct_gpus(t: Topology) -> list[tuple[Gpu, str | None]]:
    """Each GPU or partition in use that could take another time than the others."""
    distinct = {}
    for rank in t.ranks:
        gpu = t.gpu(rank.index)
        distinct[t.host(rank.host).layout.id, gpu.id, rank.partition, gpu.readings] = (gpu, rank.partition)
    return list(distinct.values())


def _may_use_tensor_cores(dtype: Any) -> bool:
    """torch keeps fp32 off them, unless it has been told that TF32 will do."""
    import torch

    return bool(dtype != torch.float32 or torch.backends.cuda.matmul.fp32_precision == "tf32")


def _shifted_copies(group: tuple[int, ...], world_size: int) -> Groups | None:
    """The copies of a group that hold each rank once, as on an axis of a mesh in the launcher's order; or None."""
    lowest = min(group)
    offsets = [rank - lowest for rank in group]
    free = set(range(world_size))
    copies = []
    for first in range(world_size):
        if first in free:
            copy = tuple(first + offset for offset in offsets)
            if not free.issuperset(copy):
                return None
            free.difference_update(copy)
            copies.append(copy)
    return tuple(copies) if group in copies else None
