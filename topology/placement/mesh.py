"""A mesh filled with ranks, which is what `place` returns."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

from topology.model.ranks import Rank
from topology.placement.traffic import Sizes, checked_axes


class AxisCost(NamedTuple):
    """The cost of one axis's traffic, with all of its groups at work at once.

    One call of `op` on a buffer of `size` bytes takes about `alpha_us + size * beta_us_per_byte`. The real curve
    bends, and this is the line whose worst relative error is least from 1 MiB to 4 GiB; below that it is too high.
    It is of the whole operation: a model that applies the ring's factor itself, as Colossal-AI's does, needs beta
    divided by that factor.

    Attributes:
        name: The axis's name. For groups that span axes, their names joined by "+".
        size: The number of ranks in each of its groups.
        op: The collective that it runs. Of several, that which moves most.
        size_bytes: The bytes that it moves in a step.
        alpha_us: The line's fixed time, in microseconds. It is more than the time of an empty call.
        beta_us_per_byte: The line's time for each byte, in microseconds.
        bus_gbyte_s: The bus bandwidth with a large buffer, in GB/s.
        link: What bounds that bandwidth, or None if no link is used.
        time_us: The time of all its traffic in a step, in microseconds.
        launcher_time_us: The same with the ranks in the launcher's order. It is infinite if that order has a group
            with no known way between its ranks.

    Example:
        >>> import topology
        >>> pp, tp = topology.place(topology.synthesize("H100-SXM", hosts=2), {"pp": 2, "tp": 8}).axes
        >>> pp.op, tp.op
        ('sendrecv', 'all_reduce')
        >>> tp.bus_gbyte_s > pp.bus_gbyte_s
        True
    """

    name: str
    size: int
    op: str
    size_bytes: float
    alpha_us: float
    beta_us_per_byte: float
    bus_gbyte_s: float
    link: str | None
    time_us: float
    launcher_time_us: float


@dataclass(frozen=True)
class Placement:
    """A mesh whose places are filled with ranks, and what each of its axes then costs.

    Attributes:
        axes: The axes, outermost first.
        ranks: The ranks that fill the mesh, in row-major order: the last axis varies fastest.
        spans: The cost of the traffic that was stated for several axes together, which `axes` does not hold.

    Example:
        >>> import topology
        >>> placement = topology.place(topology.synthesize("H100-SXM", hosts=2, nics_per_host=1), {"tp": 8, "dp": 2})
        >>> [rank.index for rank in placement.ranks[:4]]
        [0, 8, 1, 9]
    """

    axes: tuple[AxisCost, ...]
    ranks: tuple[Rank, ...]
    spans: tuple[AxisCost, ...] = ()

    @property
    def order(self) -> list[int]:
        """The indices of `ranks`, as a flat list.

        Example:
            >>> import topology
            >>> t = topology.synthesize("H100-SXM", hosts=2, gpus_per_host=2)
            >>> topology.place(t, {"tp": 2, "dp": 2}).order
            [0, 2, 1, 3]
        """
        return [rank.index for rank in self.ranks]

    @property
    def mesh(self) -> list[Any]:
        """The indices as nested lists, as torch's `DeviceMesh` and Paddle's `ProcessMesh` take them.

        Example:
            >>> import topology
            >>> t = topology.synthesize("H100-SXM", hosts=2, gpus_per_host=2)
            >>> topology.place(t, {"tp": 2, "dp": 2}).mesh
            [[0, 2], [1, 3]]
        """
        nested: list[Any] = self.order
        for axis in reversed(self.axes[1:]):
            nested = [nested[start : start + axis.size] for start in range(0, len(nested), axis.size)]
        return nested

    @property
    def gain(self) -> float:
        """How many times faster all the traffic is than in the launcher's order; at least 1.

        Example:
            >>> import topology
            >>> t = topology.synthesize("H100-SXM", hosts=2)
            >>> topology.place(t, {"dp": 2, "tp": 8}).gain
            1.0
        """
        time_us = sum(axis.time_us for axis in self.axes + self.spans)
        if not time_us:
            return 1.0
        return sum(axis.launcher_time_us for axis in self.axes + self.spans) / time_us

    def groups(self, axis: str | Sequence[str]) -> list[tuple[int, ...]]:
        """The groups of ranks that communicate along one axis, or that span several.

        Args:
            axis: The axis's name, or a tuple of names.

        Returns:
            Each group's rank indices, in the mesh's order.

        Raises:
            TopologyError: The mesh has no such axis.

        Example:
            >>> import topology
            >>> t = topology.synthesize("H100-SXM", hosts=2, gpus_per_host=2)
            >>> topology.place(t, {"tp": 2, "dp": 2}).groups("tp")
            [(0, 1), (2, 3)]
            >>> topology.place(t, {"dp": 2, "tp": 2}).groups(("dp", "tp"))
            [(0, 1, 2, 3)]
        """
        sizes = {known.name: known.size for known in self.axes}
        return groups_along(self.order, sizes, checked_axes(list(sizes), axis))


def places_along(sizes: Sizes, axes: Sequence[str]) -> list[int]:
    """In a mesh that is filled row by row, the places that its first one reaches along these axes, the last fastest."""
    steps = {}
    stride = 1
    for name, size in reversed(list(sizes.items())):
        steps[name] = range(0, stride * size, stride)
        stride *= size
    return [sum(offsets) for offsets in product(*(steps[name] for name in axes))]


def groups_along(order: Sequence[int], sizes: Sizes, axes: Sequence[str]) -> list[tuple[int, ...]]:
    """The groups that span these axes, in a mesh that `order` fills row by row."""
    offsets = places_along(sizes, axes)
    starts = places_along(sizes, [name for name in sizes if name not in axes])
    return [tuple([order[start + offset] for offset in offsets]) for start in starts]
