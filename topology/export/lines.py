"""An all-reduce as a latency and a bandwidth, for consumers whose cost models have no more than those."""

from collections.abc import Sequence
from typing import NamedTuple

from topology.cost.collectives import collective_time_us
from topology.model.document import Topology

_SMALL_BYTES = 1 << 20
_LARGE_BYTES = 1 << 30


class Line(NamedTuple):
    """A time of `fixed_us`, plus the size over `gbyte_s`. The bandwidth is nccl-tests' algbw, not its busbw."""

    fixed_us: float
    gbyte_s: float


def all_reduce_line(t: Topology, groups: Sequence[Sequence[int]]) -> Line:
    """The line through the times for 1 MiB and 1 GiB, of groups of two or more ranks that run at once.

    `AxisCost` spreads its error over all sizes. This one is exact for large buffers, so its slope is a true rate.
    """
    small_us = collective_time_us(t, "all_reduce", _SMALL_BYTES, groups=groups)
    large_us = collective_time_us(t, "all_reduce", _LARGE_BYTES, groups=groups)
    us_per_byte = (large_us - small_us) / (_LARGE_BYTES - _SMALL_BYTES)
    return Line(fixed_us=max(0.0, small_us - us_per_byte * _SMALL_BYTES), gbyte_s=1e-3 / us_per_byte)
