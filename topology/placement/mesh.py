"""A mesh filled with ranks, which is what `place` returns."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from topology.model.errors import TopologyError
from topology.model.ranks import Rank


class AxisCost(NamedTuple):
    """The cost of one axis's traffic, with all of its groups at work at once.

    The operation takes about `alpha_us + size * beta_us_per_byte` for a buffer of `size` bytes.

    Attributes:
        name: The axis's name.
        size: The number of ranks in each of its groups.
        op: The collective that it runs, which its name decides.
        size_bytes: The bytes that it moves in a step.
        alpha_us: The latency, in microseconds.
        beta_us_per_byte: The time of each byte of a large buffer, in microseconds.
        bus_gbyte_s: The bus bandwidth with a large buffer, in GB/s.
        link: What bounds that bandwidth, or None if no link is used.
        time_us: The time of `size_bytes`, in microseconds.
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

    Example:
        >>> import topology
        >>> placement = topology.place(topology.synthesize("H100-SXM", hosts=2, nics_per_host=1), {"tp": 8, "dp": 2})
        >>> [rank.index for rank in placement.ranks[:4]]
        [0, 8, 1, 9]
    """

    axes: tuple[AxisCost, ...]
    ranks: tuple[Rank, ...]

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
        """How many times faster the axes' traffic is than in the launcher's order; at least 1.

        Example:
            >>> import topology
            >>> t = topology.synthesize("H100-SXM", hosts=2)
            >>> topology.place(t, {"dp": 2, "tp": 8}).gain
            1.0
        """
        time_us = sum(axis.time_us for axis in self.axes)
        if not time_us:
            return 1.0
        return sum(axis.launcher_time_us for axis in self.axes) / time_us

    def groups(self, axis: str) -> list[tuple[int, ...]]:
        """The groups of ranks that communicate along one axis.

        Args:
            axis: The axis's name.

        Returns:
            Each group's rank indices, in their order along the axis.

        Raises:
            TopologyError: The mesh has no such axis.

        Example:
            >>> import topology
            >>> t = topology.synthesize("H100-SXM", hosts=2, gpus_per_host=2)
            >>> topology.place(t, {"tp": 2, "dp": 2}).groups("tp")
            [(0, 1), (2, 3)]
        """
        names = [known.name for known in self.axes]
        if axis not in names:
            raise TopologyError(f"the mesh has no axis {axis!r}; it has {', '.join(names)}")
        return groups_along(self.order, [known.size for known in self.axes], names.index(axis))


def groups_along(order: Sequence[int], sizes: Sequence[int], position: int) -> list[tuple[int, ...]]:
    """The groups along the axis at `position`, in a mesh of these sizes that `order` fills row by row."""
    stride = math.prod(sizes[position + 1 :])
    span = stride * sizes[position]
    groups = []
    for block in range(0, len(order), span):
        for start in range(block, block + stride):
            groups.append(tuple(order[start : start + span : stride]))
    return groups
