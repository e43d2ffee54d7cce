"""How a placement reaches Colossal-AI: as a `DeviceMesh` with an alpha and a beta for each axis.

Run it with colossalai and, optionally, a document whose GPUs are a multiple of 8. Times are in microseconds.
"""

import sys

import torch
from colossalai.device.device_mesh import DeviceMesh

import topology
from topology import Traffic

SIZE_BYTES = 256 << 20


def link_beta(axis):
    """The microseconds that a link takes for a byte, which Colossal-AI multiplies by the ring's factor, 2 (n - 1) / n.

    `axis.beta_us_per_byte` is of the whole all-reduce, and would bring that factor in twice. A bus bandwidth has none.
    """
    return 0.001 / axis.bus_gbyte_s if axis.size > 1 else 0.0


t = topology.load(sys.argv[1]) if len(sys.argv) > 1 else topology.synthesize("H100-SXM", hosts=8)
traffic = {"dp": Traffic("all_reduce", 1 << 30), "tp": Traffic("all_reduce", 64 << 20, count=128)}
placement = topology.place(t, {"dp": len(t.ranks) // 8, "tp": 8}, traffic)

mesh = DeviceMesh(
    torch.tensor(placement.order),
    [axis.size for axis in placement.axes],
    mesh_alpha=[axis.alpha_us for axis in placement.axes],
    mesh_beta=[link_beta(axis) for axis in placement.axes],
    device="cpu",  # in a job: "cuda", and init_process_group=True
)

for dimension, axis in enumerate(placement.axes):
    theirs_us = mesh.all_reduce_cost(SIZE_BYTES, dimension)
    ours_us = topology.collective_time_us(t, "all_reduce", SIZE_BYTES, groups=placement.groups(axis.name))
    print(f"all-reduce of 256 MiB on {axis.name}: {theirs_us:,.0f} us by Colossal-AI, {ours_us:,.0f} us by gputopo")
