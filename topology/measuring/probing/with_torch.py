"""The probes' device and communicators in torch.

Groups are made from a store, not by `new_group`, which every rank would have to call for every pair.
"""

from collections.abc import Callable
from datetime import timedelta
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import torch
import torch.distributed as dist

from topology.measuring.probing.library import NO_TIMEOUT_S, Store, Tensor

_NO_TIMEOUT = timedelta(seconds=NO_TIMEOUT_S)


def has_gpu_backend(device_type: str) -> bool:
    """Whether torch has NCCL, by which name it also calls its forks, or else a plug-in's backend for the device."""
    if device_type == "cuda":
        return bool(dist.is_nccl_available())
    return _backend_of(device_type) is not None


def _backend_of(device_type: str) -> str | None:
    """Before 2.5, torch does not load a plug-in such as torch_npu by itself."""
    if not hasattr(torch, device_type) and find_spec(f"torch_{device_type}"):
        import_module(f"torch_{device_type}")
    backends = dist.Backend.backend_capability
    own = [name for name, devices in backends.items() if device_type in devices and "cpu" not in devices]
    return next((name for name in own if name.upper() in dist.Backend._plugins or _built_in(name)), None)


def _built_in(backend: str) -> Any:
    """The class of a backend that is part of this build, as XCCL is of that for Intel's GPUs."""
    return getattr(dist, f"ProcessGroup{backend.upper()}", None)


def connect(address: str, port: int, serve: bool, timeout_s: float) -> Any:
    """torch's TCP store."""
    return dist.TCPStore(address, port, is_master=serve, timeout=timedelta(seconds=timeout_s), wait_for_workers=False)


def open_device(gpu: int | None, device_type: str) -> "_Cpu":
    """The GPU at this position among the visible ones, or the CPU."""
    if gpu is None:
        return _Cpu()
    return _Gpu(gpu) if device_type == "cuda" else _PluginGpu(gpu, device_type)


class _Gloo:
    def __init__(self, group: Any) -> None:
        self._group = group
        self._next = (group.rank() + 1) % group.size()
        self._previous = (group.rank() - 1) % group.size()

    def all_reduce(self, buffer: Tensor) -> None:
        self._group.allreduce([buffer]).wait()

    def all_gather(self, whole: Tensor, piece: Tensor) -> None:
        self._group._allgather_base(whole, piece).wait()

    def all_to_all(self, received: Tensor, sent: Tensor) -> None:
        self._group.alltoall_base(received, sent, [], []).wait()

    def pass_on(self, received: Tensor, sent: Tensor) -> None:
        for work in (self._group.recv([received], self._previous, 0), self._group.send([sent], self._next, 0)):
            work.wait()

    def send(self, buffer: Tensor, peer: int) -> None:
        self._group.send([buffer], peer, 0).wait()

    def receive(self, buffer: Tensor, peer: int) -> None:
        self._group.recv([buffer], peer, 0).wait()

    def close(self) -> None:
        del self._group  # it holds its threads and sockets until the last reference goes


class _Nccl(_Gloo):
    def pass_on(self, received: Tensor, sent: Tensor) -> None:
        """NCCL runs a send and a receive at once only in one group call, which an uneven all-to-all is."""
        members = range(self._group.size())
        from_each = [len(received) if member == self._previous else 0 for member in members]
        to_each = [len(sent) if member == self._next else 0 for member in members]
        self._group.alltoall_base(received, sent, from_each, to_each).wait()

    def close(self) -> None:
        shut_down = getattr(self._group, "shutdown", None) or getattr(self._group, "_shutdown", None)  # before 2.7
        if shut_down:
            shut_down()
        super().close()


class _Cpu:
    backend = "gloo"
    unsupported: tuple[str, ...] = ()
    _device = "cpu"

    def synchronize(self) -> None:
        pass

    def free_bytes(self) -> int | None:
        return None

    def versions(self) -> dict[str, str]:
        return {"torch": str(torch.__version__)}

    def buffer(self, elements: int, on_host: bool = False) -> Tensor:
        if on_host:
            return torch.zeros(elements, pin_memory=self._device != "cpu")
        return torch.zeros(elements, device=self._device)

    def release(self) -> None:
        pass

    def copy(self, target: Tensor, source: Tensor) -> None:
        target.copy_(source, non_blocking=True)

    def matmul_dtype(self) -> str:
        return "bf16"

    def matmul(self, m: int, n: int, k: int) -> Callable[[], object]:
        dtype = torch.bfloat16 if self.matmul_dtype() == "bf16" else torch.float16
        x, w, y = (torch.randn(*shape, dtype=dtype, device=self._device) for shape in ((m, k), (n, k), (m, n)))
        transposed = w.T
        return lambda: torch.mm(x, transposed, out=y)

    def communicator(self, store: Store, number: int, rank: int, size: int) -> _Gloo:
        return _Gloo(dist.ProcessGroupGloo(dist.PrefixStore(f"group-{number}", store.raw), rank, size, _NO_TIMEOUT))


class _Gpu(_Cpu):
    backend = "nccl"

    def __init__(self, index: int) -> None:
        torch.cuda.set_device(index)
        self._device = f"cuda:{index}"

    def synchronize(self) -> None:
        torch.cuda.synchronize()

    def free_bytes(self) -> int | None:
        free, _ = torch.cuda.mem_get_info()
        return int(free)

    def release(self) -> None:
        torch.cuda.empty_cache()

    def versions(self) -> dict[str, str]:
        name = "rccl" if torch.version.hip else "nccl"
        return super().versions() | {name: ".".join(map(str, torch.cuda.nccl.version()))}

    def matmul_dtype(self) -> str:
        major, _ = torch.cuda.get_device_capability()
        return "bf16" if major >= 8 else "fp16"  # `is_bf16_supported` also counts emulation

    def communicator(self, store: Store, number: int, rank: int, size: int) -> _Gloo:
        options = dist.ProcessGroupNCCL.Options()
        return _Nccl(dist.ProcessGroupNCCL(dist.PrefixStore(f"group-{number}", store.raw), rank, size, options))


class _PluginGpu(_Cpu):
    """Plug-ins copy the functions of `torch.cuda`, under their device's name."""

    def __init__(self, index: int, device_type: str) -> None:
        self.backend = _backend_of(device_type) or ""
        self._module = getattr(torch, device_type)
        self._module.set_device(index)
        self._device = f"{device_type}:{index}"

    def synchronize(self) -> None:
        self._module.synchronize()

    def free_bytes(self) -> int | None:
        free, _ = self._module.mem_get_info()
        return int(free)

    def release(self) -> None:
        self._module.empty_cache()

    def matmul_dtype(self) -> str:
        has_bf16 = getattr(self._module, "is_bf16_supported", None)
        return "bf16" if has_bf16 and has_bf16() else "fp16"

    def communicator(self, store: Store, number: int, rank: int, size: int) -> _Gloo:
        """The calls are those with which `new_group` makes a plug-in's backend."""
        own_store = dist.PrefixStore(f"group-{number}", store.raw)
        plugin = dist.Backend._plugins.get(self.backend.upper())
        if plugin is None:
            return _Nccl(_built_in(self.backend)(own_store, rank, size))
        if not plugin.extended_api:
            return _Nccl(plugin.creator_fn(own_store, rank, size, _NO_TIMEOUT))
        options = dist.distributed_c10d._DistributedBackendOptions()
        options.store, options.group_rank, options.group_size = own_store, rank, size
        options.timeout, options.group_id = _NO_TIMEOUT, f"group-{number}"
        options.global_ranks_in_group = []  # as for a whole job
        return _Nccl(plugin.creator_fn(options, None))
