"""One host: the layout that it shares with alike hosts, and its own names, UUIDs, software and processes."""

from collections.abc import Iterable
from functools import cached_property
from typing import Annotated, Any, Literal

from pydantic import WithJsonSchema, model_validator

from topology.model.devices import Cpu, Gpu, GpuState, Nic, NicState
from topology.model.layout import Layout
from topology.model.record import Count, Index, Name, Record, written_as_text
from topology.model.setup import Setup
from topology.model.versions import Since

UNNAMED = "host"
"""The name of a host whose evidence gives none."""


class Problem(Record):
    """Something that did not answer, and so makes a result incomplete. `Topology.problems` lists them.

    Attributes:
        kind: What did not answer: the "driver", one "gpu", some of the job's "ranks", or a whole "host", which was
            not reached or whose evidence cannot be read.
        message: What happened, for people.
        host: The name of the host. It is filled in by `Topology.problems`, and is None for missing ranks.
        device: The id of the GPU, where that is known.
        pci: The PCI address of the GPU, where that is known.

    Example:
        >>> import topology
        >>> print(topology.Problem(kind="gpu", host="node1", device="gpu3", message="gpu3 did not answer"))
        node1: gpu3 did not answer
    """

    kind: Annotated[Literal["driver", "gpu", "ranks", "host"], Since(2, "host")]
    message: str
    host: str | None = None
    device: str | None = None
    pci: str | None = None

    def __str__(self) -> str:
        return f"{self.host}: {self.message}" if self.host else self.message


def lost_gpu(device: str | None, pci: str | None, cause: str) -> Problem:
    """The problem of a GPU that did not answer, named by as much as is known of it."""
    name = device or "the GPU"
    if pci:
        name += f" ({pci})"
    return Problem(kind="gpu", device=device, pci=pci, message=f"{name} did not answer: {cause}")


class Software(Record):
    """The versions of a host's software and firmware.

    Attributes:
        kernel: The release of the Linux kernel.
        distribution: The name and version of the operating system.
        bios: The version of the board's firmware.
        driver: The version of the GPU driver.
        cuda: The CUDA version that the driver supports.
        rocm: The version of ROCm.
    """

    kernel: str | None = None
    distribution: str | None = None
    bios: str | None = None
    driver: str | None = None
    cuda: str | None = None
    rocm: str | None = None


class Process(Record):
    """A process on a host, and the devices that it owns.

    Attributes:
        rank: Its rank in the job, or None if no launcher started it.
        devices: The ids of its devices: "gpu0", or "gpu0/mig1" for a partition.
        undecided: Whether its devices are still to be settled. Which GPU is whose can depend on the other ranks,
            and until they are known `devices` holds all that the process sees.
        local_rank: Its rank among the processes of its host, which is kept while it is undecided.
    """

    rank: Index | None = None
    devices: tuple[str, ...] = ()
    undecided: bool = False
    local_rank: Index | None = None


def _layout_id(layout: Layout) -> str:
    return layout.id


class Host(Record):
    """One machine of a document. `cpu`, `gpus` and `nics` give its devices. A figure that is unknown is None.

    Attributes:
        name: Its name, which is unique in the document.
        layout: Its devices and links, shared with every host that is built alike.
        named: Whether the user chose the name.
        reported_name: The name that it gave itself, kept where a suffix was added to tell two hosts apart.
        boot_id: What identifies its running kernel, and so tells two views of one machine from two machines.
        instance_id: Its id on EC2, by which a description of that cloud's network knows it.
        address: Its network address.
        memory_bytes: The size of its RAM.
        nvlink_domain: The NVLink domain that it belongs to, where NVLink reaches beyond one host.
        domain_from_fabric: Whether a block of the fabric gave that domain, and not the host's own driver.
        software: The versions of its kernel, driver and toolkit.
        setup: The settings that decide whether a job can use its hardware.
        gpu_states: Its GPUs' UUIDs, firmware and clocks, by GPU id.
        nic_states: Its NICs' GUIDs and firmware, by NIC id.
        processes: The processes that use its GPUs.
        problems: What did not answer on it.

    Example:
        >>> import topology
        >>> host = topology.read("examples/cluster/node1.xml", hostname="node1").hosts[0]
        >>> host.name, len(host.gpus), len(host.nics)
        ('node1', 8, 8)
    """

    name: Name
    layout: Annotated[
        Layout,
        written_as_text(_layout_id),
        WithJsonSchema({"type": "string", "description": "A key of the document's layouts."}),
    ]
    named: bool = False
    reported_name: str | None = None
    boot_id: str | None = None
    instance_id: Annotated[str | None, Since(2)] = None
    address: str | None = None
    memory_bytes: Count | None = None
    nvlink_domain: str | None = None
    domain_from_fabric: bool = False
    software: Software | None = None
    setup: Annotated[Setup | None, Since(2)] = None
    gpu_states: dict[str, GpuState] = {}
    nic_states: dict[str, NicState] = {}
    processes: tuple[Process, ...] = ()
    problems: tuple[Problem, ...] = ()

    @model_validator(mode="after")
    def _fits_its_layout(self) -> "Host":
        mentioned_gpus = set(self.gpu_states)
        for process in self.processes:
            mentioned_gpus.update(process.devices)
        unknown_gpus = mentioned_gpus - self.layout.device_ids
        unknown_nics = self.nic_states.keys() - self.layout.nic_by_id
        if unknown := unknown_gpus or unknown_nics:
            raise ValueError(f"host {self.name} mentions {min(unknown)}, which its layout lacks")
        return self

    @property
    def cpu(self) -> Cpu:
        """All of its processors together.

        Example:
            >>> import topology
            >>> topology.synthesize("H100-SXM").hosts[0].cpu.sockets
            2
        """
        return self.layout.cpu

    @cached_property
    def gpus(self) -> tuple[Gpu, ...]:
        """Its GPUs: those of the layout, with this host's UUIDs, firmware and clocks filled in.

        Example:
            >>> import topology
            >>> [gpu.id for gpu in topology.read("examples/matrix.txt").hosts[0].gpus]
            ['gpu0', 'gpu1', 'gpu2', 'gpu3']
        """
        return tuple(self._gpu_with_state(gpu) for gpu in self.layout.gpus)

    @cached_property
    def nics(self) -> tuple[Nic, ...]:
        """Its NICs: those of the layout, with this host's GUIDs and firmware filled in.

        Example:
            >>> import topology
            >>> topology.read("examples/cluster/node1.xml").hosts[0].nics[0].id
            'mlx5_0'
        """
        return tuple(self._nic_with_state(nic) for nic in self.layout.nics)

    def _gpu_with_state(self, gpu: Gpu) -> Gpu:
        state = self.gpu_states.get(gpu.id)
        state_fields = dict(state) if state else {}
        uuids = state.partition_uuids if state else ()
        partitions = []
        for position, partition in enumerate(gpu.partitions):
            uuid = uuids[position] if position < len(uuids) else None
            partitions.append(partition.replace(uuid=uuid))
        return gpu.replace(**state_fields, partitions=tuple(partitions), nvlink_domain=self.nvlink_domain)

    def _nic_with_state(self, nic: Nic) -> Nic:
        state = self.nic_states.get(nic.id)
        state_fields = dict(state) if state else {}
        return nic.replace(**state_fields)


def make_host(whole: Layout, **own: Any) -> Host:
    """Make a host, by moving the devices' state out of a layout so that alike hosts can share it.

    Args:
        whole: A layout whose devices still carry their UUIDs and other state.
        **own: The other fields of `Host`, such as `name`.
    """
    blank_gpu_state = _defaults(GpuState)
    blank_nic_state = _defaults(NicState)
    gpus = [gpu.replace(partition_uuids=_partition_uuids(gpu)) for gpu in whole.gpus]

    shared_gpus = []
    for gpu in gpus:
        partitions = tuple(partition.replace(uuid=None) for partition in gpu.partitions)
        shared_gpus.append(gpu.replace(**blank_gpu_state, nvlink_domain=None, partitions=partitions))
    shared_nics = [nic.replace(**blank_nic_state) for nic in whole.nics]

    fields = {
        "layout": whole.replace(gpus=tuple(shared_gpus), nics=tuple(shared_nics)),
        "gpu_states": _states(gpus, blank_gpu_state),
        "nic_states": _states(whole.nics, blank_nic_state),
    }
    return Host.model_validate(fields | own)


def _defaults(record: type[Record]) -> dict[str, Any]:
    return {name: field.default for name, field in record.model_fields.items()}


def _partition_uuids(gpu: Gpu) -> tuple[str | None, ...]:
    uuids = tuple(part.uuid for part in gpu.partitions)
    return uuids if any(uuids) else ()


def _states(devices: Iterable[Gpu | Nic], blank: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """The state fields of each device, by its id. A device whose state is blank is left out."""
    states = {}
    for device in devices:
        state = {field: getattr(device, field) for field in blank}
        if state != blank:
            states[device.id] = state
    return states
