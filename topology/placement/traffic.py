"""What runs on a mesh in one step: as the caller states it, or as the axes' names suggest."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, NamedTuple

from topology.cost.amounts import checked_amount
from topology.cost.collectives.operations import ALL_REDUCE, Operation, operation_named
from topology.hardware.fits import constant
from topology.model.errors import TopologyError, warn
from topology.placement.axis_names import from_busiest, parallelism_named

BUSIEST_BYTES = 1 << 32
"""What the busiest axis is taken to move where the traffic is not given: enough for bandwidth to decide."""

AxisNames = tuple[str, ...]
Sizes = Mapping[str, int]
"""A mesh: each axis's size by its name, the outermost first."""


@dataclass(frozen=True)
class Traffic:
    """A collective that every group of an axis runs in a step. `place` takes these.

    Attributes:
        op: The operation, as `collective_cost` names it.
        size_bytes: The size of one call, as `collective_cost` takes it.
        count: How many such calls a step makes.

    Raises:
        TopologyError: The operation is unknown, or the size or the count is not a number from 0 up.

    Example:
        >>> import topology
        >>> topology.Traffic("all_to_all", 1 << 26, count=120)
        Traffic(op='all_to_all', size_bytes=67108864, count=120)
    """

    op: str
    size_bytes: float
    count: float = 1

    def __post_init__(self) -> None:
        operation_named(str(self.op))
        for name, unit in (("size_bytes", "bytes"), ("count", "calls")):
            object.__setattr__(self, name, checked_amount(getattr(self, name), f"a Traffic's {name}", unit))


class Demand(NamedTuple):
    """A collective on the groups that span some axes. A group's ranks are in row-major order along `axes`."""

    axes: AxisNames
    operation: Operation
    size_bytes: float
    calls: float = 1

    @property
    def total_bytes(self) -> float:
        """The sizes of all its calls together."""
        return self.size_bytes * self.calls


StatedTraffic = Mapping[Any, float | Traffic | Sequence[Traffic]]
"""By an axis's name, or by a tuple of names."""


def checked_sizes(mesh: Mapping[str, int]) -> dict[str, int]:
    """A caller's mesh, checked."""
    if not isinstance(mesh, Mapping) or not mesh or not all(_is_axis(name, size) for name, size in mesh.items()):
        raise TopologyError("a mesh is one or more axes with a size, such as dp=4,tp=8")
    return {name: int(size) for name, size in mesh.items()}


def checked_axes(known: Sequence[str], axes: str | Sequence[str]) -> AxisNames:
    """One axis's name or several, checked and in the mesh's order."""
    names = list(axes) if isinstance(axes, tuple | list) else [axes]
    for name in names:
        if name not in known:
            raise TopologyError(f"the mesh has no axis {name!r}; it has {', '.join(known)}")
    if not names or len(set(names)) < len(names):
        raise TopologyError(f"a group spans one or more different axes, not {axes!r}")
    return tuple(name for name in known if name in names)


def demands_of(sizes: Sizes, traffic: StatedTraffic | None) -> list[Demand]:
    """Check a caller's traffic, and guess whatever it leaves open."""
    if traffic is None:
        share = constant("next_axis_share")
        traffic = {name: BUSIEST_BYTES * share**place for place, name in enumerate(from_busiest(list(sizes)))}
    # Bare numbers must cover the mesh, so that none is forgotten. Whoever states operations may leave an axis idle.
    if not isinstance(traffic, Mapping) or (not states_operations(traffic) and set(traffic) != set(sizes)):
        raise TopologyError(f"the traffic must give bytes for each axis: {', '.join(sizes)}")

    demands = []
    for key, stated in traffic.items():
        axes = checked_axes(list(sizes), key)
        for one in stated if isinstance(stated, tuple | list) else [stated]:
            if isinstance(one, Traffic):
                demands.append(Demand(axes, operation_named(one.op), one.size_bytes, one.count))
            elif one is stated and isinstance(one, Real):
                size_bytes = checked_amount(one, f"the traffic of {key!r}")
                demands.append(Demand(axes, _guessed_operation(sizes, axes), size_bytes))
            else:
                raise TopologyError(f"the traffic of {key!r} must be bytes, a Traffic or a list of those, not {one!r}")
    return demands


def states_operations(traffic: StatedTraffic | None) -> bool:
    """Whether a caller's traffic says more than each axis's bytes."""
    return any(
        isinstance(key, tuple) or isinstance(one, Traffic | tuple | list) for key, one in (traffic or {}).items()
    )


def usual_operation(axes: AxisNames) -> Operation:
    """The operation that an axis's name suggests. Groups that span axes are mostly those of data parallelism."""
    parallelism = parallelism_named(axes[0]) if len(axes) == 1 else None
    return parallelism.operation if parallelism else ALL_REDUCE


def _guessed_operation(sizes: Sizes, axes: AxisNames) -> Operation:
    if len(axes) == 1 and sizes[axes[0]] > 1 and not parallelism_named(axes[0]):
        warn(f"{axes[0]!r} is no usual name of an axis, so it is taken to run all_reduce; its traffic can name another")
    return usual_operation(axes)


def _is_axis(name: object, size: int) -> bool:
    return isinstance(name, str) and isinstance(size, Integral) and size > 0
