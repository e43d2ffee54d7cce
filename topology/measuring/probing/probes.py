"""The timed code. All members of a group are told the same sizes and repeats, so that their calls always match."""

import math
import time
from collections.abc import Callable, Sequence
from functools import partial
from statistics import median, median_low
from typing import Any

from topology.measuring.bench import ELEMENT_BYTES, Timing
from topology.measuring.probing.library import Communicator, Device
from topology.model.measurements import GLOO

MATMULS = ((8192, 8192, 8192), (4096, 4096, 1024), (1024, 1024, 1024), (16, 8192, 8192), (256, 256, 256))
"""From bound by arithmetic, over bound by memory, to bound by the launch. The first also warms the GPU up."""
COPY_BYTES = 512 << 20
"""Several times any GPU's cache."""
_CHUNK_BYTES = 256 << 20  # enough for NCCL to reach its peak between two GPUs
_WARM_UP_SHARE = 16
_PING_PONGS = 8
_SAMPLES = 3
_HOST_COPIES = 2

Barrier = Callable[[], None]


def seconds_per_call(device: Device, call: Callable[[], object], calls: int = 1) -> float:
    """Queue the calls, and read the host's clock once the device has run them all."""
    device.synchronize()
    start = time.perf_counter()
    for _ in range(calls):
        call()
    device.synchronize()
    return (time.perf_counter() - start) / calls


def _typical_seconds(device: Device, call: Callable[[], object], seconds: float) -> float:
    """The median time of a call, from about so many seconds of them. The first is never timed."""
    call()
    calls = math.ceil(seconds / _SAMPLES / seconds_per_call(device, call, calls=2))
    return median(seconds_per_call(device, call, calls) for _ in range(_SAMPLES))


def time_gpu(device: Device, barrier: Barrier, seconds: float) -> dict[str, Any]:
    """Matmuls and a copy inside the memory, as the fields of `GpuReadings`. A third of the time is for warming up."""
    warm_up = device.matmul(*MATMULS[0])
    barrier()
    _typical_seconds(device, warm_up, seconds / 3)
    each_s = seconds / 2 / (len(MATMULS) + 1)
    matmuls = [(*shape, _rounded(1e6 * _typical_seconds(device, device.matmul(*shape), each_s))) for shape in MATMULS]
    source, target = (device.buffer(COPY_BYTES // ELEMENT_BYTES) for _ in range(2))
    copy_s = _typical_seconds(device, lambda: device.copy(target, source), each_s)
    read_and_written = 2 * COPY_BYTES
    return {
        "dtype": device.matmul_dtype(),
        "matmuls": matmuls,
        "memory_gbyte_s": _rounded(read_and_written / copy_s / 1e9),
    }


def time_host_copies(device: Device) -> list[float]:
    """The GB/s from pinned host memory to the device, and back."""
    on_host = device.buffer(COPY_BYTES // ELEMENT_BYTES, on_host=True)
    on_device = device.buffer(COPY_BYTES // ELEMENT_BYTES)
    rates = []
    for copy in (partial(device.copy, on_device, on_host), partial(device.copy, on_host, on_device)):
        copy()
        rates.append(_rounded(COPY_BYTES / min(seconds_per_call(device, copy) for _ in range(_HOST_COPIES)) / 1e9))
    return rates


def _rounded(value: float) -> float:
    return float(f"{value:.4g}")


def time_latency(device: Device, pair: Communicator, rank: int) -> float:
    """Half the microseconds in which a tiny message goes there and back."""
    tiny, reply = device.buffer(1), device.buffer(1)

    def there_and_back() -> None:
        if device.backend != GLOO:  # a plain send would connect a second communicator
            pair.pass_on(reply, tiny)
            pair.pass_on(tiny, reply)
        else:
            for step in (pair.send, pair.receive) if rank == 0 else (pair.receive, pair.send):
                step(tiny, 1 - rank)

    there_and_back()
    return _rounded(min(seconds_per_call(device, there_and_back, _PING_PONGS) for _ in range(_SAMPLES)) / 2 * 1e6)


def time_flow(device: Device, pair: Communicator, rank: int, barrier: Barrier, size_bytes: int) -> float:
    """The GB/s of a flow from member 0 to member 1, by this member's clock. The receiver's is the one that counts.

    Over gloo it is one way, since two flows of one pair delay each other's acknowledgements. One send of NCCL's
    may not fill a fast link, so there it is an all-reduce, which moves its size each way.
    """
    chunks = math.ceil(size_bytes / _CHUNK_BYTES)
    elements = math.ceil(size_bytes / chunks / ELEMENT_BYTES)

    def move(buffer: Any) -> None:
        if device.backend != GLOO:
            pair.all_reduce(buffer)
        elif rank == 0:
            pair.send(buffer, 1)
        else:
            pair.receive(buffer, 0)

    chunk = device.buffer(elements)
    # NCCL connects anew for some sizes. TCP only needs to open its window.
    move(
        chunk if device.backend != GLOO else device.buffer(min(elements, math.ceil(chunks * elements / _WARM_UP_SHARE)))
    )
    device.synchronize()
    barrier()
    pair.all_reduce(device.buffer(1))  # the store wakes the two at different times
    return elements * ELEMENT_BYTES / seconds_per_call(device, lambda: move(chunk), chunks) / 1e9


def time_collective(
    device: Device, group: Communicator, members: int, barrier: Barrier, op: str, timings: Sequence[Timing]
) -> list[float]:
    """The microseconds of one call at each size. NCCL connects anew for some sizes, so each is warmed up."""
    tiny = device.buffer(1)
    times_us = []
    for size_bytes, calls, samples in timings:
        call = _call_of(device, group, op, max(1, size_bytes // ELEMENT_BYTES // members), members)
        call()
        device.synchronize()
        barrier()
        seconds = []
        for _ in range(samples):
            group.all_reduce(tiny)  # so that the members start together
            seconds.append(seconds_per_call(device, call, calls))
        times_us.append(1e6 * median_low(seconds))
    return times_us


def _call_of(device: Device, group: Communicator, op: str, piece: int, members: int) -> Callable[[], None]:
    """As in nccl-tests, an operation's size is that of its largest buffer: here `piece` elements for each member."""
    whole = device.buffer(piece * members)
    if op == "all_reduce":
        return lambda: group.all_reduce(whole)
    sent = device.buffer(piece if op == "all_gather" else piece * members)
    call = {"all_gather": group.all_gather, "all_to_all": group.all_to_all, "sendrecv": group.pass_on}[op]
    return lambda: call(whole, sent)
