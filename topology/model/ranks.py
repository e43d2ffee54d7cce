"""Which GPU is whose, and the planner's view that follows from it."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from topology.model.host import Host, Process
from topology.model.ranges import format_ranges, format_spans


class Rank(NamedTuple):
    """One GPU or partition in use. Paths, costs and exports know it by `index`."""

    index: int  # type: ignore[assignment]  # hides tuple.index, which nobody wants of a rank
    launcher_rank: int | None
    host: str
    gpu: str
    partition: str | None


def device_id(gpu: str, partition: str | None) -> str:
    """As a process names what it owns: "gpu0", or "gpu0/mig1"."""
    return f"{gpu}/{partition}" if partition else gpu


def own_devices(visible: Sequence[str], local_rank: int) -> tuple[str, ...]:
    """The device of a process that shares its host: its only visible one, or the one at its local rank."""
    return tuple(visible if len(visible) == 1 else visible[local_rank : local_rank + 1])


def decide(hosts: Sequence[Host]) -> Iterator[tuple[Process, ...]]:
    """Each host's processes, with every undecided one given its devices."""
    one_per_host = all(len(host.processes) <= 1 for host in hosts)
    for host in hosts:
        yield tuple(
            _decided(process, position, one_per_host) if process.undecided else process
            for position, process in enumerate(host.processes)
        )


def _decided(process: Process, position: int, one_per_host: bool) -> Process:
    local_rank = position if process.local_rank is None else process.local_rank
    devices = process.devices if one_per_host else own_devices(process.devices, local_rank)
    return Process(rank=process.rank, devices=devices)


def ranks_of(hosts: Sequence[Host]) -> tuple[Rank, ...]:
    owned = [(host.name, process) for host, processes in zip(hosts, decide(hosts)) for process in processes]
    owned.sort(key=lambda pair: pair[1].rank or 0)
    ranks: list[Rank] = []
    for host, process in owned:
        for device in process.devices:
            gpu, _, partition = device.partition("/")
            ranks.append(Rank(len(ranks), process.rank, host, gpu, partition or None))
    return tuple(ranks)


def name_ranks(ranks: Sequence[int]) -> str:
    return f"ranks {format_ranges(ranks, ', ')}"


def name_spans(spans: Sequence[range]) -> str:
    return f"ranks {format_spans(spans, ', ')}"
