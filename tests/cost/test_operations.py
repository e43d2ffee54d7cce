from dataclasses import replace

import pytest

import topology
from topology.cost.collectives.operations import OPERATIONS, Algorithm, Operation

SIZE = 1 << 30
ROW = {"name": "shuffle", "nccl_tests_name": "mix", "bus_factor": lambda ranks: 3.0, "laps": 3, "order_matters": False}


@pytest.fixture
def shuffle(monkeypatch):
    operation = Operation(**ROW, algorithms=(Algorithm.RING,))
    monkeypatch.setitem(OPERATIONS, "shuffle", operation)
    return operation


def test_an_operation_must_state_its_algorithms():
    with pytest.raises(TypeError, match="algorithms"):
        Operation(**ROW)


@pytest.mark.parametrize("algorithms", [(), (Algorithm.TREE, Algorithm.IN_SWITCH), ("ring",)])
def test_an_operation_needs_an_algorithm_that_runs_on_any_group(algorithms):
    with pytest.raises(topology.TopologyError, match="shuffle must state an algorithm"):
        Operation(**ROW, algorithms=algorithms)


def test_an_operation_on_a_ring_makes_a_lap(shuffle):
    with pytest.raises(topology.TopologyError, match="at least one lap"):
        replace(shuffle, laps=0)


def test_a_new_operation_is_costed_by_its_own_bus_factor_and_laps(shuffle):
    t = topology.synthesize("H100-SXM")
    cost = topology.collective_cost(t, "shuffle", 1 << 50)
    assert cost.bus_gbyte_s == pytest.approx(3 * cost.algorithm_gbyte_s)
    assert cost.time_us == pytest.approx(3 * topology.collective_time_us(t, "broadcast", 1 << 50), rel=1e-3)
    one, two, three = (topology.collective_time_us(t, op, 0) for op in ("all_gather", "all_reduce", "shuffle"))
    assert three - two == pytest.approx(two - one)


def test_a_new_operation_runs_only_the_algorithms_that_it_states(shuffle, monkeypatch):
    monkeypatch.setitem(OPERATIONS, "shuffle", replace(shuffle, algorithms=(Algorithm.TO_ALL_PEERS,)))
    t = topology.synthesize("H100-SXM", hosts=2)
    cost = topology.collective_cost(t, "shuffle", SIZE)
    assert (cost.algorithm, cost.time_us) == ("direct", topology.collective_time_us(t, "all_to_all", SIZE))


def test_a_new_operation_is_calibrated_from_the_log_of_its_program(shuffle, tmp_path):
    t = topology.synthesize("H100-SXM")
    time_us = round(1.5 * topology.collective_time_us(t, "shuffle", SIZE), 1)
    header = [f"#  Rank {n} Group 0 Pid 1 on box device {n} [0x1{n}] NVIDIA H100 80GB HBM3" for n in range(8)]
    row = f"{SIZE} {SIZE // 4} float none -1 {time_us} 1.0 3.0 0 {time_us} 1.0 3.0 0"
    log = tmp_path / "log"
    log.write_text("\n".join(["# Collective test starting: mix_perf", *header, row]))
    calibrated = topology.calibrate(t, log)
    assert topology.collective_time_us(calibrated, "shuffle", SIZE) == pytest.approx(time_us, rel=1e-3)
