"""A plain Triton matmul, compiled for a GPU that is not here."""

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource


@triton.jit
def matmul(x, w, y, n, k, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    rows = tl.program_id(0) * BM + tl.arange(0, BM)[:, None]
    columns = tl.program_id(1) * BN + tl.arange(0, BN)[None, :]
    total = tl.zeros((BM, BN), tl.float32)
    for start in range(0, k, BK):
        depth = start + tl.arange(0, BK)
        total = tl.dot(tl.load(x + rows * k + depth[None, :]), tl.load(w + columns * k + depth[:, None]), total)
    tl.store(y + rows * n + columns, total.to(tl.bfloat16))


def compiled_shared_bytes(target, tile):
    blocks = {"BM": tile.block_m, "BN": tile.block_n, "BK": tile.block_k}
    types = dict.fromkeys("xwy", "*bf16") | dict.fromkeys("nk", "i32")
    aligned = {(position,): [["tt.divisibility", 16]] for position in range(len(types))}
    source = ASTSource(matmul, types | dict.fromkeys(blocks, "constexpr"), blocks, aligned)
    options = {"num_warps": tile.num_warps, "num_stages": tile.num_stages}
    return triton.compile(source, GPUTarget(*target), options).metadata.shared
