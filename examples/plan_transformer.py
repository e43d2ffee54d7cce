"""Rank the data, tensor and pipeline splits of a transformer by our matmul and collective times.

The same eight GPUs are tried behind NVSwitch and on PCIe alone; or give a document of your own cluster.
This is a small planner: it leaves out attention's scores, and overlaps nothing.
"""

import sys
from itertools import product
from typing import NamedTuple

import topology

LAYERS = 32
HIDDEN = 5120
MICRO_BATCH_TOKENS = 4096
MICRO_BATCHES = 8
PARAMETERS = LAYERS * 12 * HIDDEN**2
BYTES_PER_PARAMETER = 16  # bf16 weights and gradients, and Adam's fp32 state
ACTIVATION_BYTES = 2 * MICRO_BATCH_TOKENS * HIDDEN


class Plan(NamedTuple):
    """A split into data, tensor and pipeline parallelism, and the time of one training step with it."""

    time_us: float
    dp: int
    tp: int
    pp: int


def layer_forward_us(gpu, tp):
    """The time of one layer's four matmuls on one micro-batch, when `tp` GPUs share them."""
    weight_shapes = [
        (3 * HIDDEN // tp, HIDDEN),  # queries, keys and values
        (HIDDEN, HIDDEN // tp),  # attention's output
        (4 * HIDDEN // tp, HIDDEN),  # the MLP's way up
        (HIDDEN, 4 * HIDDEN // tp),  # and down
    ]
    return sum(topology.matmul_time_us(gpu, MICRO_BATCH_TOKENS, n, k) for n, k in weight_shapes)


def step_us(t, gpu, dp, tp, pp):
    """The time of one training step, with the ranks placed to suit its traffic."""
    micro_batches = MICRO_BATCHES // dp
    layers_per_stage = LAYERS // pp
    gradient_bytes = 2 * PARAMETERS // (tp * pp)
    traffic = {
        "pp": 2 * micro_batches * ACTIVATION_BYTES,
        "dp": gradient_bytes,
        "tp": 4 * layers_per_stage * micro_batches * ACTIVATION_BYTES,
    }
    placement = topology.place(t, {"pp": pp, "dp": dp, "tp": tp}, traffic)

    def collective_us(op, size_bytes, axis):
        return topology.collective_time_us(t, op, size_bytes, groups=placement.groups(axis))

    compute_us = 3 * layer_forward_us(gpu, tp)  # backward is twice forward
    layer_us = compute_us + 4 * collective_us("all_reduce", ACTIVATION_BYTES, "tp")
    stage_us = layers_per_stage * layer_us + 2 * collective_us("sendrecv", ACTIVATION_BYTES, "pp")
    pipeline_us = (micro_batches + pp - 1) * stage_us  # with the bubble of filling and draining it
    return pipeline_us + collective_us("all_reduce", gradient_bytes, "dp")


def ranked_plans(t):
    """Every split that uses all the ranks and fits in their memory, the fastest first."""
    gpu = t.gpu(0)
    usable_bytes = 0.8 * topology.limits(gpu).memory_bytes
    plans = []
    for dp, tp, pp in product((1, 2, 4, 8), repeat=3):
        needed_bytes = PARAMETERS * BYTES_PER_PARAMETER / (tp * pp)
        if dp * tp * pp == len(t.ranks) and needed_bytes < usable_bytes:
            plans.append(Plan(step_us(t, gpu, dp, tp, pp), dp, tp, pp))
    return sorted(plans)


if len(sys.argv) > 1:
    clusters = {file: topology.load(file) for file in sys.argv[1:]}
else:
    clusters = {
        "NVSwitch box": topology.synthesize("H100-SXM", wiring="switch"),
        "PCIe box": topology.synthesize("H100-SXM", wiring="pcie"),
    }
for name, cluster in clusters.items():
    print(name)
    plans = ranked_plans(cluster)
    if not plans:
        print("  no split uses all of its GPUs and fits in their memory")
    for plan in plans[:3]:
        print(f"  dp={plan.dp} tp={plan.tp} pp={plan.pp}: {plan.time_us / 1000:,.0f} ms a step")
