"""The record behind which a vendor's folder hides all that is particular to its hardware.

Whatever a vendor leaves out is not done for it. It inherits no rule of another vendor.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from typing import TYPE_CHECKING, Any, NamedTuple

from topology.model.errors import TopologyError
from topology.model.vendor_table import VendorFacts
from topology.vendors.runtime import Runtime

if TYPE_CHECKING:
    from topology.hardware.datasheets import Product
    from topology.model.devices import Gpu, Partition
    from topology.sources.copy_logs import CopyLog
    from topology.sources.facts import Facts, GpuFacts, Pair
    from topology.sources.text import Text
    from topology.system.interface import System
    from topology.system.wanted import Wanted
    from topology.vendors.health import HealthRules
    from topology.vendors.reading import Readers
    from topology.vendors.wiring import Wire


def deferred(name: str, *first_arguments: object) -> Callable[..., Any]:
    """The function "module:function", imported when it is first called, since every rank pays for start-up."""

    module, _, function = name.partition(":")

    def call(*arguments: object) -> Any:
        return getattr(import_module(module), function)(*first_arguments, *arguments)

    return call


class Sources(NamedTuple):
    """How far a vendor's tools and drivers can be trusted.

    Attributes:
        by_trust: Every `source` that its facts can have, from the most trusted to the least.
        first_for: Exceptions: for a field, the sources that go before all others.
        agree_on_identity: Whether all of them give a GPU the same UUID and model, so that a difference means
            that the evidence is of two hosts.
        number_without_gaps: Whether their indices run from 0, so that a gap deserves a warning.
        report_lost_gpus: Whether they report a GPU that is on the bus but does not answer.
        needed_for_order: Where they do not number GPUs in PCI order, the command that gives each number's address.
        bus_suffices: Whether its GPUs are taken as usable where only the PCI bus shows them.
    """

    by_trust: tuple[str, ...] = ()
    first_for: Mapping[str, tuple[str, ...]] = {}
    agree_on_identity: bool = False
    number_without_gaps: bool = False
    report_lost_gpus: bool = False
    needed_for_order: str | None = None
    bus_suffices: bool = False


class Share(NamedTuple):
    """A partition's part of its GPU's compute rate and of its memory bandwidth, each from 0 to 1."""

    compute: float
    memory: float


class Partitions(NamedTuple):
    """How a vendor's GPUs are divided.

    Attributes:
        share: A partition's share, from its GPU and that GPU's SMs and bytes of memory. None if it is unknown.
        fold: For tools that list each partition as a device. Takes such devices, and maps each one that is a
            partition to the device that now stands for its whole GPU.
        add_up: Whether a GPU is no more than its partitions, so that its size is their sum.
        renumbered_as: Where a container numbers the partitions that it sees from 0, the start of their ids.
        keep_links: Whether a partitioned GPU still has its links to other GPUs.
        profile_word: The word between a model and a profile in a device's name, as in "A100 MIG 1g.10gb".
        has_profile: Whether a product can have a partition of this profile.
    """

    share: "Callable[[Gpu, Partition, int | None, int | None], Share | None] | None" = None
    fold: "Callable[[Sequence[GpuFacts]], dict[GpuFacts, GpuFacts]] | None" = None
    add_up: bool = False
    renumbered_as: str | None = None
    keep_links: bool = True
    profile_word: str | None = None
    has_profile: "Callable[[Product, str], bool] | None" = None


class GuestProfile(NamedTuple):
    """A virtual machine's share of a GPU: a name that the catalogue knows the whole GPU by, and the share's memory."""

    product: str
    memory_gib: float


class Activity(NamedTuple):
    """How much a GPU is in use: the share of the last moment in which it ran kernels, and the memory that is taken."""

    busy_percent: int
    used_bytes: int


def _never(_: object) -> bool:
    return False


@dataclass(eq=False, repr=False, kw_only=True)
class Vendor(VendorFacts):
    """A maker of GPUs: the plain data of `VendorFacts`, and how its hardware is found, wired, selected and judged.

    Attributes:
        sources: How far its tools and drivers can be trusted.
        gpu_addresses: The PCI addresses that its driver calls GPUs, whatever their class.
        probe: Asks a machine about its GPUs. It also gets the machine's name in messages, and whether the PCI bus
            shows one of its GPUs, which is None where there is no bus to look at.
        gpu_direct: Asks a machine how its driver lets a NIC reach a GPU's memory, as `Setup.gpu_direct` stores it.
        has_domain_channel: Asks whether this process can share its GPUs' memory with the other hosts of their domain.
        wanted: Gives its rows of the collector's table: all that those four may read or run.
        topology_file: Where a virtual machine may have a file in NCCL's format that gives its real PCIe tree.
        readers: Gives its readers of saved evidence.
        reconcile: Where its tools number different things, changes their facts so that equal indices are one GPU.
        wiring: Makes links of what the sources say of its GPUs and their pairs. Without it, the links are exactly
            those that the sources report.
        has_idle_pcie: Whether a GPU's PCIe link may be one that carries no data.
        runtime: Which of its GPUs a process sees, and how to select one.
        partitions: How its GPUs are divided.
        guest_profile: Reads a model's name as that of a virtual GPU, if it is one.
        partitions_have_peer_access: Whether two partitions of a GPU reach each other through its memory. If not,
            their traffic is copied through the host.
        switch_reduces: Whether the switch between GPUs of this architecture can add up their data (NCCL's NVLS).
        activity: Asks a machine how much one of its GPUs is in use, without opening it. None if it cannot tell.
        read_copy_log: Reads the output of its own benchmarks of copies. It returns None for any other text.
        device_types: What "torch" and "paddle" call its GPUs, for those of the two that can drive them.
        health: Gives its health rules.
        paddle_type: Its `DeviceType` in Paddle's cluster, which has none for the devices of plug-ins.
        sheet: The lines that `specs` adds for one of its GPUs, with units in their keys.
    """

    sources: Sources = field(default_factory=Sources)
    gpu_addresses: "Callable[[System], Iterable[str]] | None" = None
    probe: "Callable[[System, str, bool | None], list[Facts]] | None" = None
    gpu_direct: "Callable[[System], str | None] | None" = None
    has_domain_channel: "Callable[[System], bool | None] | None" = None
    wanted: "Callable[[], Sequence[Wanted]] | None" = None
    topology_file: str | None = None
    readers: "Callable[[], Readers] | None" = None
    reconcile: "Callable[[Sequence[Facts]], None] | None" = None
    wiring: "Callable[[Sequence[GpuFacts], Sequence[Pair]], list[Wire]] | None" = None
    has_idle_pcie: "Callable[[GpuFacts], bool]" = _never
    runtime: Runtime = field(default_factory=Runtime)
    partitions: Partitions = field(default_factory=Partitions)
    guest_profile: Callable[[str], GuestProfile | None] | None = None
    partitions_have_peer_access: bool = False
    switch_reduces: Callable[[str | None], bool] = _never
    activity: "Callable[[System, Gpu], Activity | None] | None" = None
    read_copy_log: "Callable[[Text], CopyLog | None] | None" = None
    device_types: Mapping[str, str] = field(default_factory=dict)
    health: "Callable[[], HealthRules] | None" = None
    paddle_type: str = "GPU"
    sheet: "Callable[[Gpu], dict[str, Any]] | None" = None

    def __post_init__(self) -> None:
        for link_type in self.link_types:
            if not link_type.route_kind:
                raise TopologyError(f"the link type {link_type.kind} needs a route_kind, or no route would take it")

    def variables(self) -> tuple[str, ...]:
        """All its environment variables that detection may read, and that a capture may therefore hold."""
        return (*self.settings, *self.runtime.selectors)
