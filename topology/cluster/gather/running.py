"""Gathering inside a program that already has a process group."""

import math
import os
import sys
from typing import Any

from topology.cluster.gather.collective import Group, gather_documents
from topology.cluster.gather.mpi import MpiGroup
from topology.cluster.launchers import Launch, launch_of, sight
from topology.cluster.launchers.owning import as_rank
from topology.cluster.merge import merge
from topology.host.detection import view_of
from topology.model.document import Topology
from topology.model.errors import TopologyError
from topology.model.fabric import Fabric
from topology.system.deadline import DEFAULT_TIMEOUT_S, Deadline
from topology.system.live import LiveSystem

_WORD_BYTES = 4  # Paddle is given the bytes as 32-bit integers


class _TensorGroup:
    """An all-gather of equal tensors, made into one of any bytes. The object calls would unpickle."""

    rank: int
    size: int

    def _gather_equal(self, content: bytes) -> list[bytes]:
        raise NotImplementedError

    def all_gather(self, content: bytes) -> list[bytes]:
        """Every rank's content. The sizes go first, so that all can pad theirs to the longest."""
        own_size = len(content).to_bytes(8, "big")
        sizes = [int.from_bytes(size, "big") for size in self._gather_equal(own_size)]
        words = math.ceil(max(*sizes, 1) / _WORD_BYTES)
        padded = self._gather_equal(content.ljust(words * _WORD_BYTES))
        return [piece[:size] for piece, size in zip(padded, sizes)]


class _TorchGroup(_TensorGroup):
    """A process group of torch.distributed. The NCCL backend carries only tensors that are on the GPU."""

    library = "torch"

    def __init__(self, group: Any) -> None:
        self._torch = sys.modules["torch"]
        self._group = group
        distributed = self._torch.distributed
        self.rank = distributed.get_rank(group)
        self.size = distributed.get_world_size(group)
        self._device = "cuda" if distributed.get_backend(group) == "nccl" else "cpu"

    def _gather_equal(self, content: bytes) -> list[bytes]:
        own = self._torch.frombuffer(bytearray(content), dtype=self._torch.uint8).to(self._device)
        pieces = [self._torch.empty_like(own) for _ in range(self.size)]
        self._torch.distributed.all_gather(pieces, own, group=self._group)
        return [bytes(piece.tolist()) for piece in pieces]


class _PaddleGroup(_TensorGroup):
    """A process group of paddle.distributed."""

    library = "paddle"

    def __init__(self, group: Any) -> None:
        self._paddle = sys.modules["paddle"]
        self._group = group
        self.rank = self._paddle.distributed.get_rank(group)
        self.size = self._paddle.distributed.get_world_size(group)

    def _gather_equal(self, content: bytes) -> list[bytes]:
        if self.size == 1:
            return [content]
        pieces: list[Any] = []
        own = self._paddle.to_tensor(memoryview(content).cast("i").tolist(), dtype="int32")
        self._paddle.distributed.all_gather(pieces, own, group=self._group)
        return [piece.numpy().tobytes() for piece in pieces]


def find_group(group: Any, caller: str) -> Group:
    """Adapt a group, or for None the running job. Only libraries that the program has imported are looked at."""
    library = type(group).__module__.partition(".")[0]
    for name, adapter in (("torch", _TorchGroup), ("paddle", _PaddleGroup)):
        distributed = sys.modules.get(f"{name}.distributed")
        if library == name:
            members = adapter(group)
            if members.rank < 0:
                raise TopologyError("this process is not a member of the group")
            return members
        if group is None and distributed and distributed.is_initialized():
            return adapter(None)
    mpi = sys.modules.get("mpi4py.MPI")
    if mpi and isinstance(group, mpi.Comm):
        return MpiGroup(group or mpi.COMM_WORLD)
    if mpi and group is None and mpi.Is_initialized():
        return MpiGroup(mpi.COMM_WORLD)
    raise TopologyError(f"{caller} needs a running group of torch.distributed, paddle.distributed or mpi4py")


def _chosen_device() -> tuple[int, ...] | None:
    """The GPU that the program itself has chosen, if asking creates no CUDA context."""
    torch = sys.modules.get("torch")
    return (torch.cuda.current_device(),) if torch and torch.cuda.is_initialized() else None


def _place_in(members: Group) -> Launch:
    """The process's place in the group, with whatever its launcher adds to that."""
    own = Launch("plain", members.rank, members.size)
    seen = sight(os.environ)
    if seen is None or not seen.values["world_size"]:
        return own
    launched = launch_of(seen, os.environ)
    if launched.world_size < members.size:  # the launcher's processes started the group's, which inherit its variables
        return own
    is_launchers_job = (launched.rank, launched.world_size) == (members.rank, members.size)
    return launched._replace(
        rank=members.rank, world_size=members.size, whole_node=launched.whole_node and is_launchers_job
    )


def gather(
    group: Any = None,
    *,
    fabric: Fabric | None = None,
    hostname: str | None = None,
    timeout_s: float = DEFAULT_TIMEOUT_S,
) -> Topology:
    """Describe the whole cluster, from inside a running job. Every rank of the group must call it.

    Each rank probes its own host, and the ranks exchange what they found over the group.

    Args:
        group: A process group of torch.distributed or paddle.distributed, or an mpi4py communicator. By default,
            all the ranks of whichever of these the program has initialised.
        fabric: The network between the hosts, from `read_fabric`.
        hostname: A name for this rank's host, which is then its whole identity.
        timeout_s: The seconds that this rank's drivers may take. The group has a time-out of its own.

    Returns:
        The merged topology, on every rank. Drivers and GPUs that did not answer are listed in its `problems`.

    Raises:
        TopologyError: No group is running, this process is not a member of it, or the ranks' descriptions
            contradict one another.

    Example:
        A job of one process. Under a launcher, `init_process_group` needs no store, rank or size.

        >>> import topology
        >>> import tempfile
        >>> import torch.distributed as dist
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     dist.init_process_group("gloo", store=dist.FileStore(f"{folder}/store", 1), rank=0, world_size=1)
        ...     cluster = topology.gather(hostname="node1")
        ...     dist.destroy_process_group()
        >>> [host.name for host in cluster.hosts], cluster.world_size
        (['node1'], 1)
    """
    members = find_group(group, "gather")
    launch = _place_in(members)
    launch = launch._replace(selected=_chosen_device() or launch.selected)
    with LiveSystem(Deadline(timeout_s)) as system:
        own = as_rank(view_of(system, hostname), launch)
    return merge(gather_documents(members, own), fabric)
