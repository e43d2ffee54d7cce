"""Corrections of the collective model, fitted to one kind of run. The physical rates stay as they are."""

import math
from bisect import bisect_left
from typing import Annotated, Final, Literal

from pydantic import Field, field_validator

from topology.model.record import Count, Name, Positive, Record
from topology.model.versions import Since

FIRST_FIT: Final = 1
CURRENT_FIT: Final = 2


class Calibration(Record):
    """`factors` gives, for rising sizes in bytes, the measured time over the model's. `fit` says which model's."""

    op: Name
    gpu: str | None = None
    medium: Name
    networked: bool
    network: str | None = None
    ranks: Count
    hosts: Count
    basis: Literal["measured"]
    factors: Annotated[tuple[tuple[Count, Positive], ...], Field(min_length=1)]
    fit: Annotated[Literal[1, 2], Since(2)] = FIRST_FIT

    @field_validator("factors")
    @classmethod
    def _sizes_rise(cls, factors: tuple[tuple[int, float], ...]) -> tuple[tuple[int, float], ...]:
        if [size for size, _ in factors] != sorted({size for size, _ in factors}):
            raise ValueError("the sizes must rise")
        return factors

    @property
    def subject(self) -> tuple[object, ...]:
        """A later calibration of the same subject replaces this one."""
        return self.op, self.gpu, self.medium, self.networked, self.network, self.ranks, self.hosts

    def factor(self, size_bytes: float) -> float:
        """Interpolated on logarithmic axes, and constant beyond the sizes that were measured."""
        above = bisect_left(self.factors, (size_bytes,))
        if above == 0:
            return self.factors[0][1]
        if above == len(self.factors):
            return self.factors[-1][1]
        (small, low), (large, high) = self.factors[above - 1 : above + 1]
        return low * math.pow(high / low, math.log(size_bytes / small) / math.log(large / small))
