"""Correcting the matmul models with what one GPU reached when it was timed."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from topology.cost.matmul import library
from topology.cost.matmul.problem import GemmShape, Kernel, MatmulCost, device_of
from topology.model.devices import Gpu

# The matmul whose time is all memory traffic, for which a timed copy inside the memory stands in.
_STREAMING = GemmShape(1, 16384, 16384)
_SHARPNESS = 4  # how much more a near reading counts than a far one, as a power of the distance


class _Point(NamedTuple):
    """Where a matmul lies between small and large, and between bound by memory and by arithmetic."""

    log_operations: float
    log_intensity: float


def _point(shape: GemmShape) -> _Point:
    m, n, k, batch = shape
    return _Point(math.log(batch * m * n * k) / 3, math.log(m * n * k / (m * k + n * k + m * n)))


def _factors(gpu: Gpu) -> dict[GemmShape, float]:
    """The measured time over the library model's, at each reading."""
    assert gpu.readings
    device = device_of(gpu, gpu.readings.dtype)
    fit = library.parameters_of(device.generation, device.arithmetic)
    factors = {}
    if gpu.readings.memory_gbyte_s:
        modelled_gbyte_s = device.dram_bytes_per_us * fit.memory_efficiency / 1000
        factors[_STREAMING] = modelled_gbyte_s / gpu.readings.memory_gbyte_s
    for m, n, k, time_us in gpu.readings.matmuls:
        shape = GemmShape(m, n, k)
        factors[shape] = time_us / library.cost(device, shape, Kernel(), fit).time_us
    return factors


def factor_among(factors: Mapping[GemmShape, float], shape: GemmShape) -> float:
    """The factor at a shape, from those at the timed shapes. The nearest count most, and a timed one keeps its own."""
    here = _point(shape)
    distances = {timed: math.dist(_point(timed), here) for timed in factors}
    nearest = min(distances, key=distances.__getitem__)
    if not distances[nearest]:
        return factors[nearest]
    weights = {timed: distance**-_SHARPNESS for timed, distance in distances.items()}
    return math.exp(sum(weights[timed] * math.log(factors[timed]) for timed in factors) / sum(weights.values()))


def corrected(cost: MatmulCost, gpu: Gpu, shape: GemmShape) -> MatmulCost:
    """A cost, scaled by how the GPU's nearest readings compare with the model."""
    factor = factor_among(gpu.derive(_factors), shape)
    return cost._replace(
        time_us=cost.time_us * factor,
        compute_us=cost.compute_us * factor,
        load_us=cost.load_us * factor,
        store_us=cost.store_us * factor,
    )
