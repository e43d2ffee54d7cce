"""The axes of a mesh, each with its operation and the bytes that it moves."""

import math
from collections.abc import Mapping
from numbers import Integral, Real
from typing import NamedTuple

from topology.model.errors import TopologyError

BUSIEST_BYTES, _NEXT_AXIS_SHARE = 1 << 32, 1 / 8
# From the busiest: tensor, expert, context and sequence parallelism; sharded and plain data parallelism, pipeline.
_WITHIN_A_LAYER = ("tp", "mp", "ep", "cp", "sp")
_USUAL_AXES = (*_WITHIN_A_LAYER, "fsdp", "sharding", "dp", "pp")
_SPELLED_OUT = {"tensor": "tp", "model": "mp", "expert": "ep", "context": "cp", "sequence": "sp"}
_SPELLED_OUT |= {"data": "dp", "pipeline": "pp"}
_OPERATIONS: dict[str | None, str] = {"ep": "all_to_all", "cp": "all_gather", "sp": "all_gather", "pp": "sendrecv"}


class Axis(NamedTuple):
    name: str
    size: int
    op: str
    size_bytes: float


def _kind(name: str) -> str | None:
    """Of "TP", "tensor" or "dp_shard" too."""
    word = name.lower().partition("_")[0]
    return word if word in _USUAL_AXES else _SPELLED_OUT.get(word)


def _from_busiest(mesh: Mapping[str, int]) -> list[str]:
    """Where the names do not say, inner axes are the busier, as is the custom."""
    names = list(mesh)[::-1]
    names.sort(key=lambda name: _kind(name) not in _WITHIN_A_LAYER)
    known = iter(sorted(filter(_kind, names), key=lambda name: _USUAL_AXES.index(_kind(name))))
    return [next(known) if _kind(name) else name for name in names]


def axes_of(mesh: Mapping[str, int], traffic: Mapping[str, float] | None) -> list[Axis]:
    named = mesh.items() if isinstance(mesh, Mapping) else ()
    if not named or not all(isinstance(name, str) and isinstance(n, Integral) and n > 0 for name, n in named):
        raise TopologyError("a mesh is one or more axes with a size, such as dp=4,tp=8")
    if traffic is None:
        traffic = {name: BUSIEST_BYTES * _NEXT_AXIS_SHARE**place for place, name in enumerate(_from_busiest(mesh))}
    elif not isinstance(traffic, Mapping) or set(traffic) != set(mesh) or not all(map(_is_size, traffic.values())):
        raise TopologyError(f"the traffic must give bytes for each axis: {', '.join(mesh)}")
    return [Axis(name, int(n), _OPERATIONS.get(_kind(name), "all_reduce"), traffic[name]) for name, n in named]


def _is_size(size_bytes: float) -> bool:
    return isinstance(size_bytes, Real) and 0 <= size_bytes < math.inf
