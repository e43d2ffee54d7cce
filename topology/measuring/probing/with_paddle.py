"""The probes' device and communicators in Paddle.

Groups are made from a store, not by `new_group`, which every rank would have to call for every pair.
"""

import resource
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import paddle
from paddle.base import core

from topology.cluster.gather.stores import connect_to_paddle
from topology.measuring.probing.addresses import free_port_towards
from topology.measuring.probing.library import NO_TIMEOUT_S, Store, Tensor

_IDS_FOR_A_GROUP = 4  # its own, and three for `pass_on`
# The backends of the devices that are built in. Only a build for the device has their class.
_BUILT_IN = {"gpu": "NCCL", "xpu": "BKCL"}


def has_gpu_backend(device_type: str) -> bool:
    """Whether Paddle was built for such a device, or has a plug-in for it. It calls RCCL by NCCL's name."""
    if device_type in _BUILT_IN:
        return hasattr(core, f"ProcessGroup{_BUILT_IN[device_type]}")
    return device_type in (paddle.device.get_all_custom_device_type() or ())


def connect(address: str, port: int, serve: bool, timeout_s: float) -> Any:
    """Paddle's TCP store."""
    return connect_to_paddle(address, port, serve, timeout_s)


def open_device(gpu: int | None, device_type: str) -> "_Cpu":
    """The GPU at this position among the visible ones, or the CPU."""
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))  # Paddle never closes a gloo group's sockets
    paddle.set_device("cpu" if gpu is None else f"{device_type}:{gpu}")
    if gpu is None:
        return _Cpu()
    return _Gpu() if device_type == "gpu" else _OtherGpu(device_type)


def _gloo_group(store: Store, group_id: int, rank: int, size: int) -> Any:
    """Paddle's gloo names its keys by rank alone, so that groups which share a store connect to each other's members.

    The first member therefore serves a store for this group alone.
    """
    key = f"store-of-group/{group_id}"
    if rank == 0:
        address, port = free_port_towards(store.address, store.port)
        own = connect(address, port, serve=True, timeout_s=NO_TIMEOUT_S)
        store.raw.set(key, f"{address} {port}")
    else:
        address, named_port = store.raw.get(key).decode().split()
        own = connect(address, int(named_port), serve=False, timeout_s=NO_TIMEOUT_S)
    return core.ProcessGroupGloo.create(own, rank, size, group_id)


class _Gloo:
    def __init__(self, create: Callable[[int], Any], rank: int, size: int) -> None:
        self._create = create
        self._group = create(0)
        self._rank, self._size = rank, size
        self._next, self._previous = (rank + 1) % size, (rank - 1) % size
        self._lanes: list[Any] = []
        self._sender = ThreadPoolExecutor(1)

    def all_reduce(self, buffer: Tensor) -> None:
        self._group.all_reduce(buffer, core.ReduceOp.SUM, True).wait()

    def all_gather(self, whole: Tensor, piece: Tensor) -> None:
        self._group.all_gather_into_tensor(whole, piece, True).wait()

    def all_to_all(self, received: Tensor, sent: Tensor) -> None:
        self._group.all_to_all_tensor(received, sent, True).wait()

    def pass_on(self, received: Tensor, sent: Tensor) -> None:
        """Paddle's gloo blocks in each call, and matches a group's calls by their order. So two groups are used."""
        self._lanes = self._lanes or [self._create(number) for number in range(1, _IDS_FOR_A_GROUP)]
        sending = self._sender.submit(self._lane_from(self._rank).send, sent, self._next, True)
        self._lane_from(self._previous).recv(received, self._previous, True).wait()
        sending.result().wait()

    def _lane_from(self, sender: int) -> Any:
        """Neighbours send in different groups. In a ring of odd size, that takes a third for the last member."""
        return self._lanes[2 if sender == self._size - 1 else sender % 2]

    def send(self, buffer: Tensor, peer: int) -> None:
        self._group.send(buffer, peer, True).wait()

    def receive(self, buffer: Tensor, peer: int) -> None:
        self._group.recv(buffer, peer, True).wait()

    def close(self) -> None:
        self._sender.shutdown()
        del self._group, self._lanes


class _Nccl(_Gloo):
    def pass_on(self, received: Tensor, sent: Tensor) -> None:
        """NCCL runs a send and a receive at once only in one group call, which an uneven all-to-all is."""
        from_each = [len(received) if member == self._previous else 0 for member in range(self._size)]
        to_each = [len(sent) if member == self._next else 0 for member in range(self._size)]
        self._group.all_to_all_single(received, sent, from_each, to_each, True).wait()

    def close(self) -> None:
        if hasattr(self._group, "shutdown"):  # from Paddle 3.1
            self._group.shutdown()
        super().close()


class _Cpu:
    backend = "gloo"
    unsupported: tuple[str, ...] = ("all_to_all",)

    def synchronize(self) -> None:
        pass

    def free_bytes(self) -> int | None:
        return None

    def versions(self) -> dict[str, str]:
        return {"paddle": paddle.__version__}

    def buffer(self, elements: int, on_host: bool = False) -> Tensor:
        return paddle.zeros([elements], dtype="float32")

    def release(self) -> None:
        pass

    def copy(self, target: Tensor, source: Tensor) -> None:
        target.copy_(source, False)

    def matmul_dtype(self) -> str:
        return "bf16"

    def matmul(self, m: int, n: int, k: int) -> Callable[[], object]:
        dtype = "bfloat16" if self.matmul_dtype() == "bf16" else "float16"
        x, w = (paddle.randn(shape).astype(dtype) for shape in ([m, k], [n, k]))
        return lambda: paddle.matmul(x, w, transpose_y=True)

    def communicator(self, store: Store, number: int, rank: int, size: int) -> _Gloo:
        first_id = number * _IDS_FOR_A_GROUP
        return _Gloo(lambda lane: _gloo_group(store, first_id + lane, rank, size), rank, size)


class _Gpu(_Cpu):
    backend = "nccl"
    unsupported = ()

    def synchronize(self) -> None:
        paddle.device.synchronize()

    def free_bytes(self) -> int | None:
        """Paddle does not say what other processes hold, so half is left to them."""
        return int(paddle.device.cuda.get_device_properties().total_memory) // 2

    def release(self) -> None:
        paddle.device.cuda.empty_cache()

    def versions(self) -> dict[str, str]:
        return super().versions() | {"nccl": str(paddle.version.nccl())}

    def buffer(self, elements: int, on_host: bool = False) -> Tensor:
        zeros = super().buffer(elements)
        return zeros.pin_memory() if on_host else zeros

    def matmul_dtype(self) -> str:
        return "bf16" if paddle.amp.is_bfloat16_supported() else "fp16"

    def communicator(self, store: Store, number: int, rank: int, size: int) -> _Gloo:
        first_id = number * _IDS_FOR_A_GROUP
        group_type = getattr(core, f"ProcessGroup{_BUILT_IN['gpu']}")
        return _Nccl(lambda lane: group_type.create(store.raw, rank, size, first_id + lane), rank, size)


class _OtherGpu(_Cpu):
    """An XPU, or a plug-in's device. Not all have pinned memory, so host copies are of plain memory."""

    unsupported = ()

    def __init__(self, device_type: str) -> None:
        self._device_type = device_type
        self.backend = _BUILT_IN.get(device_type, "XCCL").lower()

    def synchronize(self) -> None:
        paddle.device.synchronize()

    def buffer(self, elements: int, on_host: bool = False) -> Tensor:
        zeros = super().buffer(elements)
        return zeros.cpu() if on_host else zeros

    def matmul_dtype(self) -> str:
        return "fp16"

    def communicator(self, store: Store, number: int, rank: int, size: int) -> _Gloo:
        first_id = number * _IDS_FOR_A_GROUP
        if self._device_type in _BUILT_IN:
            create = partial(getattr(core, f"ProcessGroup{self.backend.upper()}").create, store.raw)
        else:
            create = partial(core.ProcessGroupCustom.create, store.raw, self._device_type)
        return _Nccl(lambda lane: create(rank, size, first_id + lane), rank, size)
