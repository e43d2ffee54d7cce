"""How sure a cost says that it is."""

import json
import math
import pickle

import pytest

from tests.support.fakes import gputopo
from tests.support.simulation import Simulation
from topology import Tile, collective_cost, limits, matmul_cost, save, synthesize
from topology.cost.collectives.operations import OPERATIONS

H100 = synthesize("H100-SXM", hosts=2)
CUBE = (4096, 4096, 4096)


def width(cost):
    return cost.high_us / cost.low_us


@pytest.mark.parametrize("op", OPERATIONS)
@pytest.mark.parametrize("ranks", [range(8), range(16), [0, 8]])
def test_a_range_holds_its_time_and_is_narrower_for_large_sizes(op, ranks):
    small, large = (collective_cost(H100, op, size, ranks) for size in (1 << 10, 1 << 33))
    for cost in (small, large):
        assert 0 < cost.low_us < cost.time_us < cost.high_us < math.inf
    assert width(large) < width(small)


def test_no_range_promises_more_than_the_line_rate():
    cost = collective_cost(H100, "broadcast", 1 << 33, [0, 8])
    assert (1 << 33) / cost.low_us / 1000 == pytest.approx(50)


@pytest.mark.parametrize(("gpu", "dtype"), [("A100-SXM-80GB", "fp16"), ("A100-SXM-80GB", "int8"), ("H20", "fp8")])
def test_nor_more_than_a_gpus_peak(gpu, dtype):
    cost = matmul_cost(gpu, 16384, 16384, 16384, dtype)
    assert 2 * 16384**3 / cost.low_us / 1e6 == pytest.approx(limits(gpu).best_tflops(dtype))


def test_what_takes_no_time_has_no_range():
    assert collective_cost(H100, "all_reduce", 1 << 20, [3]).high_us == 0
    assert matmul_cost("H100-SXM", 0, 8, 8).high_us == 0


def test_borrowed_parameters_are_named_and_widen_the_range():
    own, borrowed = (
        collective_cost(synthesize(gpu, gpus_per_host=2, wiring="pairs"), "all_reduce", 1)
        for gpu in ("A100-PCIe-80GB", "A40")
    )
    assert (own.borrowed, borrowed.borrowed) == ((), ("ampere-rtx GPUs take the parameters of ampere",))
    assert width(borrowed) > width(own)
    assert collective_cost(H100, "gather", 1 << 20).borrowed == ("gather takes the parameters of all_to_all",)


@pytest.mark.parametrize(
    ("gpu", "options", "words"),
    [
        ("A40", {}, "ampere-rtx GPUs take the parameters of ada"),
        ("B200", {"dtype": "fp8"}, "fp8 on blackwell GPUs"),
        ("H100-SXM", {"tile": Tile(128, 128, 64)}, "tiles take the parameters"),
    ],
)
def test_so_do_a_matmuls(gpu, options, words):
    own, borrowed = matmul_cost("H100-SXM", *CUBE), matmul_cost(gpu, *CUBE, **options)
    assert own.borrowed == ()
    assert words in borrowed.borrowed[0]
    assert width(borrowed) > width(own)


def test_measuring_narrows_the_ranges_of_what_it_timed():
    measured = Simulation(H100, nic_gbyte_s=30, pair_gbyte_s=300).measure()
    assert width(collective_cost(measured, "all_reduce", 1 << 20)) < 0.5 * width(
        collective_cost(H100, "all_reduce", 1 << 20)
    )
    assert width(collective_cost(measured, "broadcast", 1 << 20)) > 2
    assert width(matmul_cost(measured.gpu(0), *CUBE)) < width(matmul_cost(H100.gpu(0), *CUBE))
    assert width(matmul_cost(measured.gpu(0), *CUBE, "fp8")) > width(matmul_cost(measured.gpu(0), *CUBE))
    assert width(matmul_cost(measured.gpu(0), 64, 64, 64, batch=512)) > width(matmul_cost(measured.gpu(0), 64, 64, 64))


def test_costs_still_unpack_into_six_and_keep_their_ranges_when_pickled():
    for cost in (collective_cost(H100, "all_reduce", 1 << 20), matmul_cost("H100-SXM", *CUBE)):
        assert len(cost) == 6
        assert pickle.loads(pickle.dumps(cost)).high_us == cost.high_us


def test_the_command_prints_the_range_and_what_was_borrowed(tmp_path):
    save(H100, tmp_path / "c.json")
    cost = collective_cost(H100, "gather", 1 << 30)
    printed = gputopo("cost", tmp_path / "c.json", "--op=gather", "--size=1G").stdout
    assert f"{cost.low_us:.0f}-{cost.high_us:.0f}" in printed
    assert "# borrowed: gather takes the parameters of all_to_all" in printed
    as_json = json.loads(gputopo("cost", "--gpu=A40", "--matmul=64x64x64", "--batch=512", "--json").stdout)
    batched = matmul_cost("A40", 64, 64, 64, batch=512)
    assert (as_json["low_us"], as_json["borrowed"]) == (batched.low_us, list(batched.borrowed))


def test_the_range_of_a_very_long_time_stays_on_its_line(tmp_path):
    save(synthesize("H100-SXM", hosts=2, nics_per_host=1, nic_gbit_s=0.05), tmp_path / "c.json")
    assert len(gputopo("cost", tmp_path / "c.json", "--size=8G").stdout.splitlines()) == 4


def test_a_size_is_not_silently_dropped_from_a_matmul():
    assert "--size goes with" in gputopo("cost", "--gpu=A40", "--matmul=8x8x8", "--size=1G").stderr
