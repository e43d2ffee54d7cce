"""Makes torch's CPU build pass for one with GPUs in every process that has this folder on its path.

NCCL's groups are gloo's underneath, so the data really moves. Each call on the GPU path is logged in $GPU_CALLS.
"""

import json
import os
import sys

import torch
import torch.distributed as dist

LARGE = 100_000_000  # elements: the buffers of the copy probes, which need not be real
real = {name: getattr(torch, name) for name in ("zeros", "randn", "mm")}
chosen = []


def log(call, *details):
    with open(os.environ["GPU_CALLS"], "a") as file:
        file.write(json.dumps([os.environ["GPUTOPO_HOSTNAME"], *chosen, call, *details]) + "\n")


def set_device(index):
    chosen[:] = [index]
    log("set_device")


def zeros(elements, device=None, pin_memory=False):
    assert pin_memory or device == f"cuda:{chosen[0]}"
    if elements > LARGE:
        log("pinned" if pin_memory else "large", 4 * elements)
    return real["zeros"](1000 if elements > LARGE else elements)


def randn(*shape, dtype, device):
    log("randn", shape, str(dtype), device)
    return real["randn"](8, 8)


class Nccl:
    class Options:
        pass

    def __init__(self, store, rank, size, options):
        log("group", size, os.environ.get("NCCL_IB_HCA"))
        self.group = dist.ProcessGroupGloo(store, rank, size)
        self.seen = set()

    def shutdown(self):
        log("shutdown")
        self.group.barrier().wait()  # NCCL's may wait for the other members too

    def __getattr__(self, name):
        if name not in self.seen:
            self.seen.add(name)
            log(name)
        return getattr(self.group, name)


dist.is_nccl_available = lambda: True
dist.ProcessGroupNCCL = Nccl
if "topology.measuring.probing.worker" in sys.orig_argv:
    torch.zeros, torch.randn = zeros, randn
    torch.cuda.set_device = set_device
    torch.cuda.synchronize = lambda: chosen[0]
    torch.cuda.mem_get_info = lambda: (3 << 30, 80 << 30)
    torch.cuda.empty_cache = lambda: log("empty_cache")
    torch.cuda.get_device_capability = lambda: (9, 0)
    torch.cuda.nccl.version = lambda: (2, 30, 7)
else:
    from topology.measuring.probing import crew

    crew._MOST_GPU_BYTES = 64 << 20  # a collective's buffers must be real
