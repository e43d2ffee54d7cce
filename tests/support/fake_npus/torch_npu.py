"""A stand-in for Huawei's plug-in. It registers its backend with real torch as that does, and runs on the CPU."""

from types import SimpleNamespace

import torch
import torch.distributed as dist

from topology.measuring.probing import crew

LARGE = 100_000_000  # elements: the buffers of the copy probes, which need not be real
crew._MOST_GPU_BYTES = 64 << 20  # a collective's buffers must be real
real_zeros, real_randn = torch.zeros, torch.randn
chosen = []


def zeros(elements, device=None, pin_memory=False):
    assert pin_memory or device == f"npu:{chosen[0]}"
    return real_zeros(1000 if elements > LARGE else elements)


class Hccl:
    def __init__(self, options, _):
        self.group = dist.ProcessGroupGloo(options.store, options.group_rank, options.group_size)

    def __getattr__(self, name):
        return getattr(self.group, name)


torch.zeros, torch.randn = zeros, lambda *shape, dtype, device: real_randn(8, 8)
torch.npu = SimpleNamespace(
    set_device=chosen.append,
    synchronize=lambda: None,
    mem_get_info=lambda: (3 << 30, 64 << 30),
    empty_cache=lambda: None,
)
dist.Backend.register_backend("hccl", Hccl, extended_api=True, devices=["npu"])
