"""What a planner's inner loop pays: collective queries against Paddle's own, and placement as the cluster grows."""

import random

import paddle
from paddle.distributed.auto_parallel.static.cost import CommContext
from paddle.distributed.auto_parallel.static.cost.comm_op_cost import AllreduceSumOpCost

import topology
from benchmarks.timing import best_in_turns, seconds
from topology.export.paddle import to_cluster
from topology.model.document import with_hosts

SIZES = (1250, 12500)


def repeated_queries():
    """Print the time of a query that was asked before, beside Paddle's."""
    t = topology.synthesize("H100-SXM", hosts=8)
    context = CommContext(to_cluster(t))
    for count in (2, 8, 64):
        ranks = list(range(count))
        described = {"op": "c_allreduce_sum", "group_ranks": ranks, "inputs": {"X": [(paddle.float32, [1 << 26])]}}

        def ours(ranks=ranks):
            return topology.collective_time_us(t, "all_reduce", 1 << 28, ranks)

        def theirs(described=described):
            return AllreduceSumOpCost(op_desc=described, comm_context=context).time

        own, other = best_in_turns(lambda: seconds(ours, 2000), lambda: seconds(theirs, 200))
        print(f"repeated query, {count} ranks: {own * 1e6:.1f} us, {other / own:.1f} times faster than Paddle's")


def shuffled(hosts):
    """A cluster on a 4:1 rail fabric, with its hosts in a random order."""
    t = topology.synthesize("H100-SXM", hosts=hosts, fabric="rail", hosts_per_leaf=25, oversubscription=4)
    return with_hosts(t, random.Random(0).sample(t.hosts, hosts))


def growth(label, action):
    """Print the time of an action on the small cluster and on the large one."""

    def time_on(t):
        return seconds(lambda: action(t.replace()))  # a fresh copy of the document remembers nothing

    small_cluster, large_cluster = (shuffled(hosts) for hosts in SIZES)
    small, large = best_in_turns(lambda: time_on(small_cluster), lambda: time_on(large_cluster), rounds=3)
    print(f"{label}: {small:.2f} s for 10,000 GPUs, {large:.2f} s for 100,000 ({large / small:.1f}x)")


def place(t):
    """Place a mesh of 10 pipeline stages with tensor parallelism inside each host."""
    return topology.place(t, {"pp": 10, "dp": len(t.hosts) // 10, "tp": 8})


if __name__ == "__main__":
    repeated_queries()
    growth("first query on all ranks", lambda t: topology.collective_time_us(t, "all_reduce", 1 << 28))
    growth("placement", place)
    axes = place(shuffled(SIZES[0])).axes
    gains = ", ".join(f"{axis.name} {axis.launcher_time_us / axis.time_us:.2f}x" for axis in axes)
    print(f"gain over shuffled hosts on a 4:1 fabric: {gains}")
