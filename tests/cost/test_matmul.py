import math

import pytest

import topology
from topology import (
    Kernel,
    Tile,
    TopologyError,
    best_tile,
    best_tiles,
    candidate_tiles,
    limits,
    matmul_cost,
    matmul_time_us,
    prune_configs_by,
)
from topology.cost.matmul.problem import device_of
from topology.cost.matmul.tiled import shared_bytes
from topology.hardware.catalogue import catalogue

A100, LARGE = "A100-SXM-80GB", (4096, 4096, 4096)


def time_of(*tile, gpu=A100, shape=LARGE, **options):
    return matmul_time_us(gpu, *shape, "fp16", Tile(*tile), **options)


@pytest.mark.parametrize("gpu", [product.key for product in catalogue().products if product.sm_count])
def test_no_gpu_beats_its_peak_or_falls_far_short_of_it(gpu):
    ideal = 2 * math.prod(LARGE) / limits(gpu).best_tflops("fp16") / 1e6
    assert 1 < matmul_time_us(gpu, *LARGE, "fp16") / ideal < 3
    assert 1 < matmul_time_us(gpu, *LARGE, "fp16", best_tile(gpu, *LARGE, "fp16")) / ideal < 5


@pytest.mark.parametrize(
    ("shape", "bound"),
    [(LARGE, "compute"), ((1, 16384, 16384), "load"), ((32768, 32768, 16), "store"), ((8, 8, 8), "latency")],
)
def test_the_breakdown_says_what_binds(shape, bound):
    assert matmul_cost("H100-SXM", *shape).bound == bound


def test_dtypes_and_units_change_the_time():
    times = [matmul_time_us("H100-SXM", *LARGE, dtype) for dtype in ("fp8", "bf16", "fp32")]
    assert sorted(times) == times
    assert matmul_time_us("H100-SXM", *LARGE, "fp32", tensor_cores=False) > 4 * times[-1]


def test_a_tile_fits_with_one_stage_fewer_counted():
    assert time_of(256, 256, 64, 8, 3) < math.inf == time_of(256, 256, 64, 8, 4)
    assert time_of(128, 128, 64, 4, 4, kernel=Kernel(shared_memory_factor=2)) == math.inf
    assert matmul_cost(A100, *LARGE, tile=Tile(64, 64, 32, 8), kernel=Kernel(max_warps=4)).bound == "warps"


def test_depth_stages_warps_and_registers_change_the_ranking():
    good = time_of(128, 256, 32, 8, 4)
    assert time_of(128, 256, 32, 8, 2) > 1.2 * good
    assert time_of(128, 256, 32, 4, 4) > 5 * good
    assert matmul_cost(A100, *LARGE, tile=Tile(128, 256, 32, 4, 4)).bound == "registers"
    assert time_of(16, 16, 32, 8, 3) > time_of(16, 16, 128, 8, 3) > time_of(16, 16, 128, 2, 3)


def test_few_tiles_leave_sms_idle():
    assert matmul_cost(A100, 512, 512, 512, tile=Tile(128, 128, 32)).occupancy == pytest.approx(16 / 108)


@pytest.mark.parametrize("tile", [None, Tile(128, 128, 32)])
def test_a_fused_kernels_own_counts_are_used(tile):
    def cost(**counts):
        return matmul_cost(A100, *LARGE, tile=tile, kernel=Kernel(**counts))

    assert cost(operations=lambda m, n, k: 6 * m * n * k).compute_us == pytest.approx(3 * cost().compute_us, rel=0.05)
    backward = cost(stored_bytes=lambda m, n, k, s, tm, tn: k * s * (tn * m + tm * n))
    assert cost(stored_bytes=lambda m, n, k, s, tm, tn: m * s).store_us < cost().store_us < backward.store_us


def test_candidates_suit_their_shapes():
    assert best_tile(A100, 16, 8192, 8192) in candidate_tiles("io")
    assert best_tile(A100) in candidate_tiles("compute")
    assert len(best_tiles(A100, *LARGE, top_k=7)) == 7


def test_pruning_keeps_two_stage_counts_or_one_before_ampere():
    tiles = [Tile(64, 64, 32, 4, stages) for stages in range(1, 7)]
    assert len(best_tiles(A100, *LARGE, tiles=tiles)) == 2
    assert best_tiles("V100-SXM2-32GB", *LARGE, "fp16", tiles=tiles) == [tiles[1]]


@pytest.mark.parametrize(
    "call",
    [
        lambda: matmul_time_us(A100, -1, 1, 1),
        lambda: matmul_time_us(A100, 1, 1, 1, batch=-1),
        lambda: matmul_time_us(A100, 0, 1, 1, "fp8"),
        lambda: matmul_time_us(A100, 1.5, 1, 1),
        lambda: matmul_time_us(A100, 1, 1, 1, "fp8"),
        lambda: Tile(0, 16, 16),
        lambda: best_tiles(A100, *LARGE, tiles=[Tile(512, 512, 256)]),
    ],
)
def test_bad_input_is_refused(call):
    with pytest.raises(TopologyError):
        call()


@pytest.mark.full
def test_real_triton_prunes_with_our_hooks():
    import torch
    import triton
    from triton.runtime.autotuner import Autotuner

    def config(t):
        return triton.Config(
            {"BB": t.block_m, "BV": t.block_n, "BD": t.block_k}, t.num_warps, t.num_stages, maxnreg=255
        )

    fused = Kernel(operations=lambda m, n, k: 2 * m * n * k + 10 * m * n, max_warps=4)
    hooks = prune_configs_by(A100, sizes=("B", "V", "D"), blocks=("BB", "BV", "BD"), top_k=5, kernel=fused)
    configs = [config(tile) for tile in candidate_tiles()]
    tuner = Autotuner(lambda x, B, V, D: None, ["x", "B", "V", "D"], configs, ["B"], None, None, prune_configs_by=hooks)
    tuner.nargs = {"x": torch.zeros(1, dtype=torch.float16), "B": 4096, "V": 32000}
    expected = best_tiles(A100, 4096, 32000, 1024, "fp16", top_k=5, kernel=fused)
    assert set(tuner.prune_configs({"D": 1024, "grid": None})) == set(map(config, expected))
    assert configs == [config(tile) for tile in candidate_tiles()]
    with pytest.raises(TopologyError, match="no argument D"):
        tuner.prune_configs({})


@pytest.mark.full
@pytest.mark.parametrize(
    ("gpu", "target", "tile"),
    [
        (A100, ("cuda", 80, 32), Tile(128, 128, 64, 8, 4)),
        ("H100-SXM", ("cuda", 90, 32), Tile(128, 256, 64, 8, 5)),
        ("H100-SXM", ("cuda", 90, 32), Tile(32, 128, 64, 4, 4)),
        ("B200", ("cuda", 100, 32), Tile(128, 256, 64, 8, 5)),
        ("MI300X", ("hip", "gfx942", 64), Tile(128, 128, 64, 8, 4)),
    ],
)
def test_shared_memory_is_what_tritons_compiler_allocates(gpu, target, tile, tmp_path, monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    from tests.support.kernels import compiled_shared_bytes

    needed = shared_bytes(device_of(gpu, "bf16"), tile, Kernel())
    assert needed == pytest.approx(compiled_shared_bytes(target, tile), abs=64)


@pytest.mark.parametrize("gpu", ["L40S", "RTX-4090", "H100-SXM"])
def test_triton_does_not_run_away_from_the_library(gpu):
    shape = (8192, 8192, 8192)
    assert matmul_time_us(gpu, *shape, tile=best_tile(gpu)) > 0.9 * matmul_time_us(gpu, *shape)


@pytest.mark.parametrize(
    "call",
    [
        lambda: matmul_time_us(A100, *LARGE, tile=(128, 128, 64)),
        lambda: matmul_time_us(A100, *LARGE, kernel=Kernel(operations=lambda m, n, k: -1)),
        lambda: Kernel(operations=123),
        lambda: Kernel(shared_memory_factor=-1),
        lambda: best_tiles(A100, *LARGE, tiles=[]),
        lambda: prune_configs_by("H1000"),
        lambda: prune_configs_by(A100, top_k=0),
    ],
)
def test_mistakes_are_refused_at_once(call):
    with pytest.raises(TopologyError):
        call()


@pytest.mark.parametrize("tile", [None, Tile(64, 64, 32)])
def test_a_batch_is_one_launch_that_fills_the_gpu(tile):
    one, batch = (matmul_time_us(A100, 64, 64, 64, tile=tile, batch=count) for count in (1, 512))
    assert one < batch < 10 * one
    large = matmul_time_us(A100, 4096, 4096, 4096, tile=tile)
    assert matmul_time_us(A100, 4096, 4096, 4096, tile=tile, batch=8) == pytest.approx(8 * large, rel=0.1)


def test_each_product_of_a_batch_loads_its_own_weights():
    assert matmul_time_us(A100, 1, 8192, 8192, batch=16) > 10 * matmul_time_us(A100, 16, 8192, 8192)


@pytest.mark.parametrize("sizes", [(0, 8, 8, 1), (8, 0, 8, 1), (8, 8, 0, 1), (8, 8, 8, 0)])
def test_an_empty_matmul_takes_no_time(sizes):
    assert matmul_time_us(A100, *sizes[:3], batch=sizes[3]) == 0


def test_a_family_and_dtype_with_timings_has_its_own_factor():
    def share_of_peak(gpu, dtype):
        return 2e-6 * 8192**3 / matmul_time_us(gpu, 8192, 8192, 8192, dtype) / topology.limits(gpu).best_tflops(dtype)

    assert share_of_peak("MI300X", "bf16") == share_of_peak("MI300X", "fp16") < 0.7 * share_of_peak(A100, "bf16")
    assert (
        share_of_peak("H100-SXM", "tf32") == share_of_peak("H100-SXM", "fp32") < 0.9 * share_of_peak("H100-SXM", "bf16")
    )


def test_a_ranks_gpu_is_public():
    t = topology.synthesize("H100-SXM", hosts=2)
    assert t.gpu(9) == t.hosts[1].gpus[1]
    with pytest.raises(TopologyError, match="no rank 16"):
        t.gpu(16)
