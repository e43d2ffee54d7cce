"""Readings of links and collectives, stored beside the physical rates. Those of one GPU are in its `GpuState`."""

from collections.abc import Sequence
from typing import Annotated, Literal, NamedTuple

from pydantic import Field, field_validator, model_validator

from topology.model.record import Count, Index, Name, Positive, Record

GLOO = "gloo"
"""The backend that runs on CPUs over TCP, whatever else the hosts have."""
COPIES = "copies"
"""In place of a backend, for readings of plain copies between GPUs."""

Purpose = Literal["pairs", "nics", "search", "uplinks"]


class End(Record):
    """A process that sent and received, and the devices that it used.

    Attributes:
        host: The name of its host.
        gpu: The id of its GPU. Over gloo, the GPU that its rank owns, which took no part.
        nics: The ids of the NICs that carried its traffic to other hosts, where they are known.
    """

    host: Name
    gpu: str | None = None
    nics: tuple[str, ...] = ()


class Flow(NamedTuple):
    """One timed transfer in one direction. It is stored as a list, since a large cluster has many.

    Attributes:
        sender: A position in the measurement's `ends`.
        receiver: Likewise.
        gbyte_s: The rate that it reached, in 10^9 bytes a second.
        size_bytes: How much it moved, where that is known.
        latency_us: The time of a tiny message between the two, where that was timed too.
    """

    sender: Index
    receiver: Index
    gbyte_s: Positive
    size_bytes: Count | None = None
    latency_us: Positive | None = None


class Round(Record):
    """Flows that ran at the same time, on new connections.

    Attributes:
        purpose: What it was to show: the rates of GPU "pairs" in a host or of "nics", which hosts share a leaf
            ("search"), or what the leaves' "uplinks" carry.
        flows: The flows.
    """

    purpose: Purpose
    flows: tuple[Flow, ...]


class Sweep(Record):
    """A collective, timed at rising sizes while all of its groups were at work.

    Attributes:
        op: The operation, such as "all_reduce".
        on: What the groups are: "host", "rail", "leaf", "job", or the name of a mesh's axis.
        groups: Each group's members in their order, as positions in the measurement's `ends`.
        times: For each size in bytes, the microseconds that the slowest member took.
    """

    op: Name
    on: Name
    groups: Annotated[tuple[Annotated[tuple[Index, ...], Field(min_length=2)], ...], Field(min_length=1)]
    times: Annotated[tuple[tuple[Count, Positive], ...], Field(min_length=1)]

    @field_validator("times")
    @classmethod
    def _sizes_rise(cls, times: tuple[tuple[int, float], ...]) -> tuple[tuple[int, float], ...]:
        if [size for size, _ in times] != sorted({size for size, _ in times}):
            raise ValueError("the sizes must rise")
        return times


class Leaf(Record):
    """Hosts whose traffic to all other hosts passes one bottleneck.

    Attributes:
        hosts: Their names.
        uplink_gbyte_s: The most that they were seen to exchange with other hosts, in one direction.
    """

    hosts: Annotated[tuple[Name, ...], Field(min_length=1)]
    uplink_gbyte_s: Positive


class Measurement(Record):
    """All that one run of `detect --measure`, or one log of a vendor's benchmark, read from the links.

    Attributes:
        tool: What took the readings: "torch", "paddle", or the benchmark's name.
        backend: What moved the data: "nccl" or another vendor's library, "gloo", or plain "copies".
        taken: When the run started, in UTC. A log does not say.
        versions: The versions of the tool and its backend.
        settings: The variables of NCCL and gloo that were in force.
        ends: The processes that took part.
        rounds: The transfers between two of them, in the order in which they ran.
        sweeps: The collectives.
        leaves: The groups of hosts that share an uplink. Empty if none was seen, which does not show that the
            network is non-blocking. None if they were not looked for, or could not be made out.
        notes: What was not timed, and why.
    """

    tool: Name
    backend: Name
    taken: str | None = None
    versions: dict[str, str] = {}
    settings: dict[str, str] = {}
    ends: tuple[End, ...] = ()
    rounds: tuple[Round, ...] = ()
    sweeps: tuple[Sweep, ...] = ()
    leaves: tuple[Leaf, ...] | None = None
    notes: tuple[str, ...] = ()

    @property
    def has_timed_nics(self) -> bool:
        """Whether any of its flows ran between hosts."""
        return any(timed.purpose == "nics" for timed in self.rounds)

    @model_validator(mode="after")
    def _has_its_ends(self) -> "Measurement":
        used: set[int] = set()
        for timed in self.rounds:
            for flow in timed.flows:
                used.update((flow.sender, flow.receiver))
        for sweep in self.sweeps:
            for group in sweep.groups:
                used.update(group)
        if used and max(used) >= len(self.ends):
            raise ValueError(f"a reading names end {max(used)}, but there are only {len(self.ends)}")
        return self


def oldest_first(measurements: list[Measurement]) -> tuple[Measurement, ...]:
    """The distinct ones in the order of a document, where a later one overrides an earlier. Logs come first."""
    by_content = {found.model_dump_json(): found for found in measurements}
    order = sorted(by_content, key=lambda content: (by_content[content].taken or "", content))
    return tuple(by_content[content] for content in order)


def not_replaced(oldest_to_newest: Sequence[Measurement]) -> list[Measurement]:
    """Those that no later one of the same kind has replaced, by taking in all of their devices."""
    kept: list[Measurement] = []
    for new in oldest_to_newest:
        kept = [old for old in kept if not _replaces(new, old)] + [new]
    return kept


def _replaces(new: Measurement, old: Measurement) -> bool:
    is_same_kind = old.backend == new.backend and (new.backend != COPIES or old.tool == new.tool)
    return is_same_kind and {(end.host, end.gpu) for end in old.ends} <= {(end.host, end.gpu) for end in new.ends}
