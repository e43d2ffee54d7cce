"""Rank the pipeline and expert splits of a mixture of experts, on H800 hosts and on NVL72 racks.

Or give a document of your own cluster. This is a small planner: it leaves out attention's scores, and overlaps nothing.
Experts are spread over `ep` and copied over `edp`. The dense layers are copied over both.
"""

import sys
from itertools import pairwise, product
from typing import NamedTuple

import topology
from topology import Traffic

LAYERS = 64
HIDDEN = 7168
EXPERTS = 256
EXPERT_HIDDEN = 2048
EXPERTS_PER_TOKEN = 8
MICRO_BATCH_TOKENS = 4096
MICRO_BATCHES_PER_GPU = 4  # of a step, so that the global batch is the same in every plan
DENSE_PARAMETERS = 4 * HIDDEN**2  # of one layer
EXPERT_PARAMETERS = 3 * HIDDEN * EXPERT_HIDDEN  # of one expert
ACTIVATION_BYTES = 2 * MICRO_BATCH_TOKENS * HIDDEN
DISPATCHED_BYTES = EXPERTS_PER_TOKEN * ACTIVATION_BYTES


class Plan(NamedTuple):
    """A split, and the time of one training step with it, with the range that should hold the real time."""

    time_us: float
    low_us: float
    high_us: float
    pp: int
    edp: int
    ep: int


def layer_matmuls(gpu, ep):
    """The costs of one layer's forward matmuls on one micro-batch. A GPU's experts run as one batch."""
    experts = EXPERTS // ep
    tokens_each = MICRO_BATCH_TOKENS * EXPERTS_PER_TOKEN // experts
    return [
        topology.matmul_cost(gpu, MICRO_BATCH_TOKENS, 4 * HIDDEN, HIDDEN),  # attention's projections
        topology.matmul_cost(gpu, tokens_each, 2 * EXPERT_HIDDEN, HIDDEN, batch=experts),
        topology.matmul_cost(gpu, tokens_each, HIDDEN, EXPERT_HIDDEN, batch=experts),
    ]


def plan_of(t, pp, edp, ep):
    """One split, with the ranks placed to suit its traffic."""
    layers = LAYERS // pp
    micro_batches = MICRO_BATCHES_PER_GPU * pp
    traffic = {
        "pp": Traffic("sendrecv", ACTIVATION_BYTES, count=2 * micro_batches),
        "ep": Traffic("all_to_all", DISPATCHED_BYTES, count=4 * layers * micro_batches),  # there and back, twice
        "edp": Traffic("all_reduce", 2 * EXPERT_PARAMETERS * EXPERTS // ep, count=layers),
        ("edp", "ep"): Traffic("all_reduce", 2 * DENSE_PARAMETERS, count=layers),
    }
    placement = topology.place(t, {"pp": pp, "edp": edp, "ep": ep}, traffic)

    def collective(axes):
        return topology.collective_cost(t, traffic[axes].op, traffic[axes].size_bytes, groups=placement.groups(axes))

    slots = micro_batches + pp - 1  # with the bubble of filling and draining the pipeline
    calls = [(3 * slots * layers, cost) for cost in layer_matmuls(t.gpu(0), ep)]  # backward is twice forward
    calls += [(4 * slots * layers, collective("ep")), (layers, collective("edp")), (layers, collective(("edp", "ep")))]

    # Each stage sends to the next, one way, and all pipelines at once.
    flows = [(a, b, ACTIVATION_BYTES) for stages in placement.groups("pp") for a, b in pairwise(stages)]
    sends_us = 2 * slots * topology.transfer_time_us(t, flows)

    times = (sum(count * getattr(cost, end) for count, cost in calls) for end in ("time_us", "low_us", "high_us"))
    return Plan(*(time_us + sends_us for time_us in times), pp, edp, ep)


def needed_bytes(pp, edp, ep):
    """A GPU's bf16 weights and gradients, and its share of Adam's 12 bytes for each parameter."""
    of_experts = EXPERT_PARAMETERS * EXPERTS // ep * (4 + 12 / edp)
    dense = DENSE_PARAMETERS * (4 + 12 / (edp * ep))
    return LAYERS // pp * (of_experts + dense)


def ranked_plans(t):
    """Every split that uses all the ranks and fits in their memory, the fastest first."""
    usable_bytes = 0.7 * topology.limits(t.gpu(0)).memory_bytes
    plans = []
    for pp, ep in product((1, 2, 4, 8, 16, 32), (8, 16, 32, 64)):
        edp, left_over = divmod(len(t.ranks), pp * ep)
        if edp and not left_over and needed_bytes(pp, edp, ep) < usable_bytes:
            plans.append(plan_of(t, pp, edp, ep))
    return sorted(plans)


def nvl72_racks(racks):
    """Racks of 18 hosts, of which two each stay spare, so that a rack gives 64 GPUs."""
    t = topology.synthesize("GB200", hosts=18 * racks, gpus_per_host=4, nvlink_domain_hosts=18)
    return topology.select(t, exclude=[host.name for number, host in enumerate(t.hosts) if number % 18 >= 16])


if len(sys.argv) > 1:
    clusters = {file: topology.load(file) for file in sys.argv[1:]}
else:
    clusters = {"512 H800s": topology.synthesize("H800-SXM", hosts=64), "512 GB200s in NVL72 racks": nvl72_racks(8)}
for name, cluster in clusters.items():
    print(name)
    plans = ranked_plans(cluster)
    if not plans:
        print("  no split uses all of its GPUs and fits in their memory")
    for plan in plans[:3]:
        seconds = f"{plan.time_us / 1e6:.1f} s a step ({plan.low_us / 1e6:.1f} to {plan.high_us / 1e6:.1f})"
        print(f"  pp={plan.pp} edp={plan.edp} ep={plan.ep}: {seconds}")
