"""From detection to Paddle's own all-reduce costs.

Give it a document, such as the one that `launch.sh` leaves. Without one it describes this machine or, where
that has fewer than two GPUs, the example cluster.
"""

import sys
from pathlib import Path

import paddle
from paddle.distributed.auto_parallel.static.cost import CommContext
from paddle.distributed.auto_parallel.static.cost.comm_op_cost import AllreduceSumOpCost

import topology
from topology.export.paddle import to_cluster

t = topology.load(sys.argv[1]) if len(sys.argv) > 1 else topology.discover()
if len(t.ranks) < 2:
    print("Fewer than two GPUs here, so this is the example cluster.")
    files = sorted(Path(__file__).parent.glob("cluster/*.xml"))
    t = topology.merge(topology.read(file, hostname=file.stem) for file in files)

context = CommContext(to_cluster(t))
groups = {host.name: [] for host in t.hosts}
for rank in t.ranks:
    groups[rank.host].append(rank.index)
groups["all ranks"] = [rank.index for rank in t.ranks]

inputs = {"X": [(paddle.float32, [64 * 2**20])]}  # 256 MiB
for name, ranks in groups.items():
    if len(ranks) > 1:
        operation = {"op": "c_allreduce_sum", "group_ranks": ranks, "inputs": inputs}
        cost = AllreduceSumOpCost(op_desc=operation, comm_context=context)
        print(f"all-reduce of 256 MiB over {name}: {cost.time:,.0f} us")
