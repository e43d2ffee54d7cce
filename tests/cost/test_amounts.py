"""Sizes and counts of any numeric type give what Python's own do."""

import json
import math

import numpy as np
import pytest

from topology import TopologyError, Traffic, collective_cost, place, synthesize, transfer_time_us

T = synthesize("H100-SXM", hosts=2)
MESH = {"tp": 8, "dp": 2}


@pytest.mark.parametrize("size", [np.float16(1024), np.float32(1 << 30), np.int32(1 << 30), np.array(1 << 30)])
def test_a_narrow_type_does_not_reach_the_cost(size):
    assert json.dumps(collective_cost(T, "all_reduce", size)) == json.dumps(collective_cost(T, "all_reduce", int(size)))


def test_a_steps_bytes_do_not_overflow():
    def placed(number):
        return place(T, MESH, {"tp": Traffic("all_reduce", number(1 << 30), number(8)), "dp": number(1 << 20)})

    assert json.dumps(placed(np.int32).axes) == json.dumps(placed(int).axes)


@pytest.mark.parametrize("amount", [-1, math.nan, math.inf, 1e300, pytest.param(10**400, id="huge"), "1", np.ones(2)])
@pytest.mark.parametrize(
    "call",
    [
        lambda amount: collective_cost(T, "all_reduce", amount),
        lambda amount: transfer_time_us(T, [(0, 1, amount)]),
        lambda amount: Traffic("all_reduce", 1, amount),
        lambda amount: place(T, MESH, {"tp": amount, "dp": 1}),
    ],
)
def test_anything_else_is_refused(call, amount):
    with pytest.raises(TopologyError, match="must be"):
        call(amount)
