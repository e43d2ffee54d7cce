"""What a job's log says of one host. Each part has a bound, so a longer log takes no more memory."""

from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from topology.sources.nccl_log.tree_lines import Tree
from topology.sources.nccl_log.wording import End, ListedNic, NicList, bus_address

_MOST_KEPT = 512
_SHORTEST_BUS_ID = 3  # digits; an index has fewer
_T = TypeVar("_T")


def keep(kept: set[_T], item: _T, most: int = _MOST_KEPT) -> None:
    """Add an item, unless there are enough already."""
    if len(kept) < most:
        kept.add(item)


class NicUse(NamedTuple):
    """That a GPU's channel goes through some NICs. `nics` is empty where the log does not name them."""

    gpu: End
    nics: tuple[str, ...]
    receives: bool


class Communicator(NamedTuple):
    """The shape of a communicator, as a host sees it. NCCL prints the first two figures from 2.20 on."""

    hosts: int | None
    local_ranks: int | None
    channels: int | None = None
    nvls_channels: int | None = None


@dataclass
class ProcessNics:
    """The NICs that one process numbers: its RDMA devices, and its interfaces for sockets."""

    rdma: NicList = field(default_factory=dict)
    sockets: NicList = field(default_factory=dict)
    uses_sockets: bool = False

    def device(self, number: int) -> tuple[ListedNic, ...]:
        """The NICs behind a device of the network in use. NCCL numbers fused devices on from the end of its list."""
        listed = self.sockets if self.uses_sockets else self.rdma
        return listed.get(number, ())


@dataclass
class HostLog:
    """All that is kept of one host's messages.

    Attributes:
        name: The host's name, as NCCL prints it.
        messages: How many of them were of use.
        processes: The NICs of its latest processes, by their ids.
        vendors: The makers of GPUs whose builds of NCCL the messages come from.
        versions: The releases of NCCL.
        networks: The networks that NCCL chose, whether or not a channel used them.
        provider: libfabric's provider, such as "efa" or "cxi", under the OFI plugin.
        settings: The variables that NCCL read, each with its latest value.
        remarks: For each of `reading.REMARKS` that was made, NCCL's words.
        failures: For each sign of a failure that was seen, by its position in the table of signs, NCCL's words.
        failed_with: The warning of the first call that failed, whether or not it is such a sign.
        jobs: The ids of its first communicators, by which the hosts of one job are known.
        communicators: The shapes of its communicators.
        gpus: The PCI addresses of its ranks' GPUs.
        rdma_lists: The names in each list of RDMA devices that a process printed.
        interfaces: The interfaces that sockets would use.
        has_channels: Whether it logged any connection.
        socket_network: The network of a channel that runs over sockets, if one does.
        rdma_network: The network of a channel that runs over anything else, if one does.
        has_gpudirect: Whether any channel has GPUDirect RDMA.
        receives_through_host: Whether an incoming channel, other than over sockets, lacks it.
        nic_uses: The NICs of its channels, other than over sockets.
        incoming_channels: The numbers of the collectives' channels that come in by those NICs.
        shared_memory: The pairs of GPUs that have a channel through shared memory.
        trees: The different trees that it printed, each with the NICs of the process that printed it.
        tree_fault: Why a tree could not be read, if one could not.
    """

    name: str
    messages: int = 0
    processes: dict[str, ProcessNics] = field(default_factory=dict)
    vendors: set[str] = field(default_factory=set)
    versions: set[str] = field(default_factory=set)
    networks: set[str] = field(default_factory=set)
    provider: str | None = None
    settings: dict[str, str] = field(default_factory=dict)
    remarks: dict[str, str] = field(default_factory=dict)
    failures: dict[int, str] = field(default_factory=dict)
    failed_with: str | None = None
    jobs: set[str] = field(default_factory=set)
    communicators: set[Communicator] = field(default_factory=set)
    gpus: set[str] = field(default_factory=set)
    rdma_lists: set[tuple[str, ...]] = field(default_factory=set)
    interfaces: set[str] = field(default_factory=set)
    has_channels: bool = False
    socket_network: str | None = None
    rdma_network: str | None = None
    has_gpudirect: bool = False
    receives_through_host: bool = False
    nic_uses: set[NicUse] = field(default_factory=set)
    incoming_channels: set[int] = field(default_factory=set)
    shared_memory: set[tuple[End, End]] = field(default_factory=set)
    trees: dict[Tree, ProcessNics] = field(default_factory=dict)
    tree_fault: str | None = None
    _addresses: set[tuple[End, str]] = field(default_factory=set)

    def place_rank(self, end: End, pci: str) -> None:
        """Note that a rank with this index has the GPU at this address."""
        keep(self._addresses, (end, pci))

    def address(self, end: End) -> str | None:
        """The PCI address of a channel's GPU, if the log leaves no doubt of it."""
        if len(end.label) >= _SHORTEST_BUS_ID or bus_address(end.label) in self.gpus:
            return bus_address(end.label)
        # Ranks count anew in each communicator, and indices in each container.
        by_index = {pci for known, pci in self._addresses if known.label == end.label}
        by_both = {pci for known, pci in self._addresses if known == end}
        candidates = by_both or by_index
        return next(iter(candidates)) if len(candidates) == 1 else None

    @property
    def ranks(self) -> set[End]:
        """Its ranks in all communicators, each with its GPU's index."""
        return {end for end, _ in self._addresses}

    @property
    def repeats_indices(self) -> bool:
        """Whether two GPUs have one index, as where each rank is in a container of its own."""
        return len({(end.label, pci) for end, pci in self._addresses}) > len({end.label for end in self.ranks})

    @property
    def vendor(self) -> str | None:
        """The maker of its GPUs, where the log shows just one."""
        return next(iter(self.vendors)) if len(self.vendors) == 1 else None

    @property
    def is_only_host(self) -> bool:
        """Whether its job is known to have no other host."""
        return {each.hosts for each in self.communicators} - {None} == {1}

    @property
    def most_local_ranks(self) -> int | None:
        """The most ranks that one communicator has on this host, where the log says."""
        return max((each.local_ranks for each in self.communicators if each.local_ranks), default=None)

    def setting(self, name: str, *values: str) -> str | None:
        """The variable as "NAME=value", if NCCL read it and, where `values` are given, it has one of them."""
        value = self.settings.get(name)
        if value is None or (values and value.lower() not in [each.lower() for each in values]):
            return None
        return f"{name}={value}"
