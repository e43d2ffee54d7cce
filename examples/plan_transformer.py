"""Rank the data, tensor and pipeline splits of a transformer by our matmul and collective times.

The same eight GPUs are tried behind NVSwitch and on PCIe alone; or give a document of your own cluster.
This is a small planner: it leaves out attention's scores, and overlaps nothing.
"""

import sys
from itertools import product

import topology

LAYERS, HIDDEN, MICRO_BATCH_TOKENS, MICRO_BATCHES = 32, 5120, 4096, 8
PARAMETERS = LAYERS * 12 * HIDDEN**2
BYTES_PER_PARAMETER = 16  # bf16 weights and gradients, and Adam's fp32 state
ACTIVATION_BYTES = 2 * MICRO_BATCH_TOKENS * HIDDEN


def step_us(t, gpu, dp, tp, pp):
    micro_batches, layers = MICRO_BATCHES // dp, LAYERS // pp
    gradient_bytes = 2 * PARAMETERS // (tp * pp)
    traffic = {"pp": 2 * micro_batches * ACTIVATION_BYTES, "dp": gradient_bytes}
    traffic["tp"] = 4 * layers * micro_batches * ACTIVATION_BYTES
    placement = topology.place(t, {"pp": pp, "dp": dp, "tp": tp}, traffic)

    def collective(op, size_bytes, axis):
        return topology.collective_time_us(t, op, size_bytes, groups=placement.groups(axis))

    shapes = (3 * HIDDEN // tp, HIDDEN), (HIDDEN, HIDDEN // tp), (4 * HIDDEN // tp, HIDDEN), (HIDDEN, 4 * HIDDEN // tp)
    forward = sum(topology.matmul_time_us(gpu, MICRO_BATCH_TOKENS, n, k) for n, k in shapes)
    layer = 3 * forward + 4 * collective("all_reduce", ACTIVATION_BYTES, "tp")  # backward is twice forward
    stage = layers * layer + 2 * collective("sendrecv", ACTIVATION_BYTES, "pp")
    return (micro_batches + pp - 1) * stage + collective("all_reduce", gradient_bytes, "dp")


def ranked_splits(t):
    gpu = t.host(t.ranks[0].host).layout.gpu_by_id[t.ranks[0].gpu]
    room = 0.8 * topology.limits(gpu).memory_bytes
    splits = (
        (dp, tp, pp)
        for dp, tp, pp in product((1, 2, 4, 8), repeat=3)
        if dp * tp * pp == len(t.ranks) and PARAMETERS * BYTES_PER_PARAMETER / (tp * pp) < room
    )
    return sorted((step_us(t, gpu, *split), split) for split in splits)


clusters = {name: topology.load(name) for name in sys.argv[1:]} or {
    "NVSwitch box": topology.synthesize("H100-SXM", wiring="switch"),
    "PCIe box": topology.synthesize("H100-SXM", wiring="pcie"),
}
for name, cluster in clusters.items():
    print(name)
    for time_us, (dp, tp, pp) in ranked_splits(cluster)[:3]:
        print(f"  dp={dp} tp={tp} pp={pp}: {time_us / 1000:,.0f} ms a step")
