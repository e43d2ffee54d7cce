"""Which GPU is whose, and the planner's view that follows from it."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from topology.model.host import Host, Process
from topology.model.ranges import format_ranges, format_spans


class Rank(NamedTuple):
    """One GPU, or one partition of a GPU, that a job uses. `Topology.ranks` lists them.

    Attributes:
        index: The number by which paths, costs and exports know it. Indices run from 0 without gaps.
        launcher_rank: The rank of the process that owns it, or None outside a job. A process that owns several
            GPUs has a `Rank` for each.
        host: The name of its host.
        gpu: The GPU's id on that host, such as "gpu0".
        partition: The partition's id on that GPU, or None for the whole GPU.

    Example:
        >>> import topology
        >>> topology.read("examples/cluster/node1.xml", hostname="node1").ranks[1]
        Rank(index=1, launcher_rank=None, host='node1', gpu='gpu1', partition=None)
    """

    index: int  # type: ignore[assignment]  # hides tuple.index, which nobody wants of a rank
    launcher_rank: int | None
    host: str
    gpu: str
    partition: str | None


def device_id(gpu: str, partition: str | None) -> str:
    """The id by which a process names what it owns: "gpu0", or "gpu0/mig1"."""
    return f"{gpu}/{partition}" if partition else gpu


def own_devices(visible: Sequence[str], local_rank: int) -> tuple[str, ...]:
    """The device of a process that shares its host: its only visible one, or the one at its local rank."""
    if len(visible) == 1:
        return tuple(visible)
    return tuple(visible[local_rank : local_rank + 1])  # none, where there are more processes than devices


def decide(hosts: Sequence[Host]) -> Iterator[tuple[Process, ...]]:
    """Each host's processes, with every undecided one given its devices.

    A process that sees several GPUs cannot tell by itself whether it owns them all. It does if the job has one
    process on each host; otherwise it owns the one at its local rank.
    """
    one_per_host = all(len(host.processes) <= 1 for host in hosts)
    for host in hosts:
        processes = []
        for position, process in enumerate(host.processes):
            if process.undecided:
                process = _decided(process, position, one_per_host)
            processes.append(process)
        yield tuple(processes)


def _decided(process: Process, position: int, one_per_host: bool) -> Process:
    local_rank = position if process.local_rank is None else process.local_rank
    devices = process.devices if one_per_host else own_devices(process.devices, local_rank)
    return Process(rank=process.rank, devices=devices)


def ranks_of(hosts: Sequence[Host]) -> tuple[Rank, ...]:
    """A `Rank` for each device that a process owns, numbered in the order of the launcher's ranks."""
    owners: list[tuple[str, Process]] = []
    for host, processes in zip(hosts, decide(hosts)):
        owners.extend((host.name, process) for process in processes)
    owners.sort(key=lambda owner: owner[1].rank or 0)
    ranks: list[Rank] = []
    for host_name, process in owners:
        for device in process.devices:
            gpu, _, partition = device.partition("/")
            ranks.append(Rank(len(ranks), process.rank, host_name, gpu, partition or None))
    return tuple(ranks)


def name_ranks(ranks: Sequence[int]) -> str:
    """Ranks as a message names them: "ranks 0-3, 8"."""
    return f"ranks {format_ranges(ranks, ', ')}"


def name_spans(spans: Sequence[range]) -> str:
    """As `name_ranks`, for ranks that are already grouped into consecutive runs."""
    return f"ranks {format_spans(spans, ', ')}"
