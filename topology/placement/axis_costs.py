"""What a placement reports of each axis."""

import math
from collections.abc import Sequence

from topology.cost.collectives.answers import cost_of
from topology.cost.collectives.plans import Plan
from topology.placement.mesh import AxisCost
from topology.placement.objective import Objective
from topology.placement.traffic import BUSIEST_BYTES, AxisNames, Demand, usual_operation

_LINE_SIZES = [1 << power for power in range(20, 33)]  # 1 MiB to 4 GiB


def axis_cost(objective: Objective, axes: AxisNames, order: Sequence[int], launcher_order: Sequence[int]) -> AxisCost:
    """The cost of the traffic on one axis, or on the groups that span several."""
    demands = [demand for demand in objective.demands if demand.axes == axes]
    busiest = max(demands, key=lambda demand: demand.total_bytes, default=Demand(axes, usual_operation(axes), 0))
    plans = objective.plans(order, busiest)
    for demand in demands:
        objective.plans(order, demand)  # if one cannot be costed, this says why
    alpha_us, beta_us_per_byte = _nearest_line(plans)
    large = cost_of(plans, BUSIEST_BYTES)
    return AxisCost(
        name="+".join(axes),
        size=math.prod(objective.sizes[name] for name in axes),
        op=busiest.operation.name,
        size_bytes=sum(demand.total_bytes for demand in demands),
        alpha_us=alpha_us,
        beta_us_per_byte=beta_us_per_byte,
        bus_gbyte_s=large.bus_gbyte_s,
        link=large.link,
        time_us=objective.time_us(order, demands),
        launcher_time_us=objective.time_us(launcher_order, demands),
    )


def _nearest_line(plans: Sequence[Plan]) -> tuple[float, float]:
    """Alpha and beta: the line through the smallest and the largest size, raised until it errs as much both ways."""
    times_us = [max(plan.time_us(size) for plan in plans) for size in _LINE_SIZES]
    if not times_us[-1]:
        return 0.0, 0.0
    beta = max(0.0, (times_us[-1] - times_us[0]) / (_LINE_SIZES[-1] - _LINE_SIZES[0]))
    alpha = max(0.0, times_us[0] - beta * _LINE_SIZES[0])
    ratios = [time_us / (alpha + beta * size) for size, time_us in zip(_LINE_SIZES, times_us)]
    scale = math.sqrt(max(ratios) * min(ratios))
    return alpha * scale, beta * scale
