"""How far from a prediction the real time may be. A range is meant to hold 80% of real times.

The fitting scripts store each model's ranges, as a low and a high percentile of real over predicted times:

    own       on systems that were left out of the fit, though others of their kind were in it
    borrowed  where their whole kind was left out
    measured  between sizes that were timed on the system itself

Rates are printed on the hardware, while latencies depend on software that no graph shows. So `own` and `borrowed`
each have one range for `large` operations, which have no overhead, and a wider one for `small` ones, which have
nothing else.
"""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from topology.hardware.fits import error_ranges


class ErrorRange(NamedTuple):
    """What a predicted time is multiplied by, to give the two ends of its range."""

    low: float
    high: float


def at_overhead(ends: Mapping[str, Sequence[float]], overhead_share: float) -> ErrorRange:
    """The range of an operation that spends this share of its time on other things than its bytes or arithmetic."""
    pairs = zip(ends["large"], ends["small"])
    return ErrorRange(*(large * math.pow(small / large, overhead_share) for large, small in pairs))


def predicted_range(file: str, model: str, overhead_share: float, *, borrowed: bool) -> ErrorRange:
    """The range of a prediction from labels."""
    return at_overhead(error_ranges(file, model)["borrowed" if borrowed else "own"], overhead_share)


def measured_range(file: str, model: str) -> ErrorRange:
    """The range of a prediction that lies among timings of the very same thing."""
    return ErrorRange(*error_ranges(file, model)["measured"])
