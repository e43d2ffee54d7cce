"""The axes of a mesh, each with its operation and the bytes that it moves."""

import math
from collections.abc import Mapping
from numbers import Integral, Real
from typing import NamedTuple

from topology.cost.collectives.operations import ALL_GATHER, ALL_REDUCE, ALL_TO_ALL, SENDRECV, Operation
from topology.hardware.fits import constant
from topology.model.errors import TopologyError

BUSIEST_BYTES = 1 << 32
"""What the busiest axis is taken to move where the traffic is not given: enough for bandwidth to decide."""


class Axis(NamedTuple):
    """One dimension of a mesh. Each of its groups runs `operation` on `size_bytes` in a step."""

    name: str
    size: int
    operation: Operation
    size_bytes: float


class _Parallelism(NamedTuple):
    """A usual kind of axis: the names that people give it, and its traffic."""

    names: tuple[str, ...]
    operation: Operation
    within_a_layer: bool


_BUSIEST_FIRST = (
    _Parallelism(("tp", "tensor"), ALL_REDUCE, within_a_layer=True),
    _Parallelism(("mp", "model"), ALL_REDUCE, within_a_layer=True),
    _Parallelism(("ep", "expert"), ALL_TO_ALL, within_a_layer=True),
    _Parallelism(("cp", "context"), ALL_GATHER, within_a_layer=True),
    _Parallelism(("sp", "sequence"), ALL_GATHER, within_a_layer=True),
    _Parallelism(("fsdp",), ALL_REDUCE, within_a_layer=False),
    _Parallelism(("sharding",), ALL_REDUCE, within_a_layer=False),
    _Parallelism(("dp", "data"), ALL_REDUCE, within_a_layer=False),
    _Parallelism(("pp", "pipeline"), SENDRECV, within_a_layer=False),
)


def axes_of(mesh: Mapping[str, int], traffic: Mapping[str, float] | None) -> list[Axis]:
    """Check the arguments of `place`, and return the mesh's axes in its own order."""
    if not _is_mesh(mesh):
        raise TopologyError("a mesh is one or more axes with a size, such as dp=4,tp=8")
    if traffic is None:
        traffic = _usual_traffic(mesh)
    elif not _is_traffic_of(traffic, mesh):
        raise TopologyError(f"the traffic must give bytes for each axis: {', '.join(mesh)}")

    axes = []
    for name, size in mesh.items():
        parallelism = _parallelism(name)
        operation = parallelism.operation if parallelism else ALL_REDUCE
        axes.append(Axis(name, int(size), operation, traffic[name]))
    return axes


def _is_mesh(mesh: Mapping[str, int]) -> bool:
    if not isinstance(mesh, Mapping) or not mesh:
        return False
    return all(isinstance(name, str) and isinstance(size, Integral) and size > 0 for name, size in mesh.items())


def _is_traffic_of(traffic: Mapping[str, float], mesh: Mapping[str, int]) -> bool:
    if not isinstance(traffic, Mapping) or set(traffic) != set(mesh):
        return False
    return all(isinstance(size, Real) and 0 <= size < math.inf for size in traffic.values())


def _parallelism(name: str) -> _Parallelism | None:
    """The kind of axis that a name stands for, also if it is written as "TP", "tensor" or "dp_shard"."""
    word = name.lower().partition("_")[0]
    for parallelism in _BUSIEST_FIRST:
        if word in parallelism.names:
            return parallelism
    return None


def _usual_traffic(mesh: Mapping[str, int]) -> dict[str, float]:
    share = constant("next_axis_share")
    return {name: BUSIEST_BYTES * share**place for place, name in enumerate(_from_busiest(mesh))}


def _from_busiest(mesh: Mapping[str, int]) -> list[str]:
    """The axes' names, the busiest first. Where the names do not say, inner axes are the busier, as is the custom."""
    usual = {}
    within_a_layer = []
    others = []
    for name in reversed(list(mesh)):
        parallelism = _parallelism(name)
        if parallelism:
            usual[name] = _BUSIEST_FIRST.index(parallelism)
        if parallelism and parallelism.within_a_layer:
            within_a_layer.append(name)
        else:
            others.append(name)

    # An axis of an unknown name keeps its place, and the usual ones are sorted into the remaining places.
    usual_from_busiest = iter(sorted(usual, key=lambda name: usual[name]))
    return [next(usual_from_busiest) if name in usual else name for name in within_a_layer + others]
