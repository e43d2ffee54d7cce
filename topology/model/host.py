"""One host: a shared layout, and what is the host's own."""

from collections.abc import Iterable
from functools import cached_property
from typing import Annotated, Any, Literal

from pydantic import PlainSerializer, WithJsonSchema, model_validator

from topology.model.devices import Cpu, Gpu, GpuState, Nic, NicState
from topology.model.layout import Layout
from topology.model.record import Count, Index, Name, Record

UNNAMED = "host"
"""The name of a host whose evidence gives none."""


class Problem(Record):
    """Something that did not answer, and so makes a result incomplete."""

    kind: Literal["driver", "gpu", "ranks"]
    message: str
    host: str | None = None
    device: str | None = None
    pci: str | None = None

    def __str__(self) -> str:
        return f"{self.host}: {self.message}" if self.host else self.message


def lost_gpu(device: str | None, pci: str | None, cause: str) -> Problem:
    at = f" ({pci})" if pci else ""
    return Problem(kind="gpu", device=device, pci=pci, message=f"{device or 'the GPU'}{at} did not answer: {cause}")


class Software(Record):
    kernel: str | None = None
    distribution: str | None = None
    bios: str | None = None
    driver: str | None = None
    cuda: str | None = None
    rocm: str | None = None


class Process(Record):
    """A process and its devices ("gpu0", or "gpu0/mig1"). Without a launcher it has no rank.

    Which GPU is whose can depend on the other ranks. Until they are known the process is `undecided`,
    and `devices` holds all that it sees.
    """

    rank: Index | None = None
    devices: tuple[str, ...] = ()
    undecided: bool = False
    local_rank: Index | None = None


def _layout_id(layout: Layout) -> str:
    return layout.id


class Host(Record):
    """`named` says that the user chose the name; `reported_name` is kept where a suffix was added.

    `domain_from_fabric` says that a block of the fabric gave the NVLink domain, and not the host's own driver.
    """

    name: Name
    layout: Annotated[
        Layout,
        PlainSerializer(_layout_id, return_type=str),
        WithJsonSchema({"type": "string", "description": "A key of the document's layouts."}),
    ]
    named: bool = False
    reported_name: str | None = None
    boot_id: str | None = None
    address: str | None = None
    memory_bytes: Count | None = None
    nvlink_domain: str | None = None
    domain_from_fabric: bool = False
    software: Software | None = None
    gpu_states: dict[str, GpuState] = {}
    nic_states: dict[str, NicState] = {}
    processes: tuple[Process, ...] = ()
    problems: tuple[Problem, ...] = ()

    @model_validator(mode="after")
    def _fits_its_layout(self) -> "Host":
        layout = self.layout
        used = {device for process in self.processes for device in process.devices}
        strays = used.union(self.gpu_states) - layout.device_ids or self.nic_states.keys() - layout.nic_by_id
        if strays:
            raise ValueError(f"host {self.name} mentions {min(strays)}, which its layout lacks")
        return self

    @property
    def cpu(self) -> Cpu:
        return self.layout.cpu

    @cached_property
    def gpus(self) -> tuple[Gpu, ...]:
        return tuple(self._own_gpu(gpu) for gpu in self.layout.gpus)

    @cached_property
    def nics(self) -> tuple[Nic, ...]:
        return tuple(nic.replace(**dict(self.nic_states.get(nic.id, ()))) for nic in self.layout.nics)

    def _own_gpu(self, gpu: Gpu) -> Gpu:
        own = dict(self.gpu_states.get(gpu.id, ()))
        uuids = dict(enumerate(own.get("partition_uuids", ())))
        partitions = tuple(part.replace(uuid=uuids.get(n)) for n, part in enumerate(gpu.partitions))
        return gpu.replace(**own, partitions=partitions, nvlink_domain=self.nvlink_domain)


def make_host(whole: Layout, **own: Any) -> Host:
    """Make a host from a layout whose devices still carry their UUIDs and other state."""
    gpus = [gpu.replace(partition_uuids=_partition_uuids(gpu)) for gpu in whole.gpus]
    blank_gpu, blank_nic = dict(GpuState()), dict(NicState())
    layout = whole.replace(
        gpus=tuple(
            gpu.replace(
                **blank_gpu,
                nvlink_domain=None,
                partitions=tuple(part.replace(uuid=None) for part in gpu.partitions),
            )
            for gpu in gpus
        ),
        nics=tuple(nic.replace(**blank_nic) for nic in whole.nics),
    )
    states = {"gpu_states": _states(gpus, blank_gpu), "nic_states": _states(whole.nics, blank_nic)}
    return Host.model_validate({"layout": layout, **states, **own})


def _partition_uuids(gpu: Gpu) -> tuple[str | None, ...]:
    uuids = tuple(part.uuid for part in gpu.partitions)
    return uuids if any(uuids) else ()


def _states(devices: Iterable[Gpu | Nic], blank: dict[str, Any]) -> dict[str, dict[str, Any]]:
    states = {device.id: {field: getattr(device, field) for field in blank} for device in devices}
    return {name: state for name, state in states.items() if state != blank}
