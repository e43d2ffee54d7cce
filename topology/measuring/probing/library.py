"""What the probes need of torch or Paddle. GPUs and CPUs differ in nothing but their `Device`."""

from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from typing import Any, NamedTuple, Protocol

from topology.cluster.gather.stores import quieten_torch
from topology.model.errors import TopologyError

NO_TIMEOUT_S = 12 * 3600.0
"""For a library's own time-outs. Rank 0 keeps the time, and can name who is late."""
LIBRARIES = ("torch", "paddle")

Tensor = Any


class Store(NamedTuple):
    """A library's own key-value store, from which it makes groups, and where that is served."""

    raw: Any
    address: str
    port: int


class Communicator(Protocol):
    """A new group of processes. A call may return once the device has queued it."""

    def all_reduce(self, buffer: Tensor) -> None:
        """Add up the members' buffers, in place."""

    def all_gather(self, whole: Tensor, piece: Tensor) -> None:
        """Give each member every member's piece."""

    def all_to_all(self, received: Tensor, sent: Tensor) -> None:
        """Send each member its own part of a buffer."""

    def pass_on(self, received: Tensor, sent: Tensor) -> None:
        """Send to the next member, while receiving from the one before."""

    def send(self, buffer: Tensor, peer: int) -> None:
        """Send to one member."""

    def receive(self, buffer: Tensor, peer: int) -> None:
        """Receive from one member."""

    def close(self) -> None:
        """Free its connections and its memory."""


class Device(Protocol):
    """One GPU or the CPU, with the backend that suits it.

    Attributes:
        backend: "gloo", "nccl", or that of another vendor.
        unsupported: The operations that the backend lacks.
    """

    backend: str
    unsupported: tuple[str, ...]

    def synchronize(self) -> None:
        """Wait for all that is queued, so that the host's clock can be read."""

    def free_bytes(self) -> int | None:
        """The memory that is free on a GPU."""

    def versions(self) -> dict[str, str]:
        """Those of the library and the backend."""

    def buffer(self, elements: int, on_host: bool = False) -> Tensor:
        """Zeros on the device or, `on_host`, in pinned memory."""

    def release(self) -> None:
        """Give back the memory of buffers that are gone. The library would keep it, where NCCL cannot get at it."""

    def copy(self, target: Tensor, source: Tensor) -> None:
        """Queue a copy."""

    def matmul_dtype(self) -> str:
        """The type to time matmuls in: "bf16", or "fp16" on a GPU that lacks it."""

    def matmul(self, m: int, n: int, k: int) -> Callable[[], object]:
        """A call that queues x[m,k] @ w[n,k]^T. The inputs are random: zeros draw less power, and so run faster."""

    def communicator(self, store: Store, number: int, rank: int, size: int) -> Communicator:
        """Connect to the other members of the group that has this number."""


class Library(Protocol):
    """The module `with_torch` or `with_paddle`."""

    def has_gpu_backend(self, device_type: str) -> bool:
        """Whether it can run collectives on what it calls by this name, such as "npu". Asking touches no GPU."""

    def connect(self, address: str, port: int, serve: bool, timeout_s: float) -> Any:
        """Its own key-value store."""

    def open_device(self, gpu: int | None, device_type: str) -> Device:
        """The GPU at this position among the visible ones, or the CPU."""


def choose_library(preferred: str | None = None) -> str:
    """The name of the library to measure with: the job's own, or else the first that is installed."""
    for name in (preferred, *LIBRARIES):
        if name in LIBRARIES and find_spec(name):
            return name
    raise TopologyError("measuring needs torch or Paddle: pip install torch, or pip install paddlepaddle")


def load_library(name: str) -> Library:
    """Import a library, which takes seconds."""
    quieten_torch()
    try:
        library: Library = import_module(f"{__package__}.with_{name}")
    except (ImportError, OSError) as error:
        raise TopologyError(f"measuring needs a working {name} on every host: {error}") from None
    return library
