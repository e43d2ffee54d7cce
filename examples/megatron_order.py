"""How a placement reaches Megatron, which takes no table of ranks: as an order string, and an order of the hosts.

Run it with megatron-core and, optionally, a document of 64 GPUs. Megatron numbers its ranks along the order string,
innermost axis first, and the launcher numbers them host by host. So this tries the orders that Megatron has flags
for, lets `place` order the hosts for each, and costs the groups that Megatron itself then makes.
"""

import sys

from megatron.core.parallel_state import RankGenerator

import topology
from topology import Traffic

SIZES = {"tp": 8, "dp": 4, "pp": 2}
TRAFFIC = {  # of one step
    "tp": Traffic("all_reduce", 64 << 20, count=512),
    "dp": Traffic("all_reduce", 2 << 30),
    "pp": Traffic("sendrecv", 64 << 20, count=64),
}
FLAGS = {"tp-cp-ep-dp-pp": "its default", "tp-cp-ep-pp-dp": "--use-tp-pp-dp-mapping"}


def best_hosts(t, order):
    """The hosts, in the order that suits this order string."""
    outermost_first = [axis for axis in reversed(order.split("-")) if axis in SIZES]
    placement = topology.place(t, {axis: SIZES[axis] for axis in outermost_first}, TRAFFIC)
    return list(dict.fromkeys(rank.host for rank in placement.ranks))


def step_ms(t, order, hosts):
    """The time of a step's traffic in Megatron's own groups, if the launcher takes the hosts in this order."""
    gpus = [rank.index for host in hosts for rank in t.ranks if rank.host == host]
    generator = RankGenerator(**SIZES, ep=1, cp=1, order=order)
    total_us = 0
    for axis, traffic in TRAFFIC.items():
        groups = [[gpus[rank] for rank in group] for group in generator.get_ranks(axis)]
        total_us += traffic.count * topology.collective_time_us(t, traffic.op, traffic.size_bytes, groups=groups)
    return total_us / 1000


if len(sys.argv) > 1:
    t = topology.load(sys.argv[1])
else:
    t = topology.synthesize("H100-SXM", hosts=8, hosts_per_leaf=2, oversubscription=8)

as_launched = list(dict.fromkeys(rank.host for rank in t.ranks))
plans = []
for order in FLAGS:
    launched_ms = step_ms(t, order, as_launched)
    hosts = best_hosts(t, order)
    placed_ms = step_ms(t, order, hosts)
    print(f"{order}: {launched_ms:,.0f} ms a step with the hosts as launched, {placed_ms:,.0f} ms as placed")
    # A placement may split a host, which no order of hosts can follow, so the launcher's order stays in the running.
    plans += [(launched_ms, order, as_launched), (placed_ms, order, hosts)]

_, order, hosts = min(plans, key=lambda plan: plan[0])
print(f"order: {order} ({FLAGS[order]})")
print("hosts, by --node-rank:", " ".join(hosts))
