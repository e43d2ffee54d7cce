"""Let the matmul model choose which of a Triton kernel's configurations are worth timing.

Launching the kernel needs a GPU. Pruning does not, so this prints what Triton would time on an H100.
"""

import triton
import triton.language as tl

import topology

configs = []
for tile in topology.candidate_tiles():
    blocks = {"BM": tile.block_m, "BN": tile.block_n, "BK": tile.block_k}
    configs.append(triton.Config(blocks, num_warps=tile.num_warps, num_stages=tile.num_stages))

# Leave out the GPU and the dtype, and they are taken from this machine and the kernel's first tensor.
pruning = topology.prune_configs_by("H100-SXM", sizes=("m", "n", "k"), blocks=("BM", "BN", "BK"), dtype="bf16", top_k=5)


@triton.autotune(configs, key=["m", "n", "k"], prune_configs_by=pruning)
@triton.jit
def matmul(x, w, y, m, n, k, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    """y = x @ w.T, where each program computes one BM x BN block of y."""
    rows = tl.program_id(0) * BM + tl.arange(0, BM)[:, None]
    columns = tl.program_id(1) * BN + tl.arange(0, BN)[None, :]
    total = tl.zeros((BM, BN), tl.float32)
    for start in range(0, k, BK):
        depth = start + tl.arange(0, BK)
        a = tl.load(x + rows * k + depth[None, :], (rows < m) & (depth[None, :] < k), 0)
        b = tl.load(w + columns * k + depth[:, None], (columns < n) & (depth[:, None] < k), 0)
        total = tl.dot(a, b, total)
    tl.store(y + rows * n + columns, total, (rows < m) & (columns < n))


for m in (16, 8192):
    matmul.nargs = {"m": m, "n": 4096, "k": 4096}  # what a launch would set
    print(f"m = {m}: of {len(configs)} configurations, Triton times")
    for config in matmul.prune_configs({}):
        print(f"  {config.kwargs}, {config.num_warps} warps, {config.num_stages} stages")
