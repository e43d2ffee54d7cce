"""Reading a job's log, of any length, into a summary of each host."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import BinaryIO

from topology.model.errors import TopologyError
from topology.model.host import UNNAMED
from topology.model.names import natural_order
from topology.sources.dialects import FailureSign, LogDialect
from topology.sources.nccl_log import tree_lines, wording
from topology.sources.nccl_log.host_log import Communicator, HostLog, NicUse, ProcessNics, keep
from topology.sources.nccl_log.messages import MAX_HOSTS, Message, Scanner, remember
from topology.sources.nccl_log.tree_lines import OpenTree, Tree
from topology.sources.nccl_log.wording import Channel, End, ListedNic

REMARKS = {
    "no_library": r"Failed to open libibverbs\.so(?:\[\.1\])?",
    "no_device": r"NET/IB ?: No device found",
    "closed_device": r"NET/IB ?: Unable to open device",
    "no_plugin": r"NET/Plugin ?:.{0,300}(?:No plugin found|Could not find|Failed to find)",
    "plugin_failed": r"NET/OFI .{0,80}(?:initialization failed|Failing initialization|Couldn't open a fabric)",
    "nic_without_gpudirect": r"NET/[\w ]{1,40}: GPU Direct RDMA Disabled for HCA",
    "nic_too_far": r"GPU Direct RDMA Disabled for GPU",
    "no_peer_access": r"P2P is disabled between connected GPUs|Could not enable P2P",
    "no_multicast": r"NVLS multicast support is not available",
    "multicast": r"NVLS multicast support is available",
    "across_hosts": r"comm \w+ rank [0-9]+ nRanks .{0,80} MNNVL 1",
}
"""The messages that name the cause of something else, by a name for each."""

_REMARK = re.compile("|".join(f"(?P<{name}>{pattern})" for name, pattern in REMARKS.items()))
_QUOTED_CHARS = 200
_FEW = 32  # of what a host has one or two of
_MOST_PROCESSES = 64
_MOST_SETTINGS = 256
_MOST_DEVICES = 256
_MOST_THREADS = 8192
_RARER_IF_TORN = 10
_NO_COMMUNICATOR = Communicator(None, None)


@dataclass
class _Thread:
    """What a thread's next messages refer to."""

    rank: int | None = None
    communicator: Communicator = _NO_COMMUNICATOR
    tree: OpenTree | None = None
    warning: str | None = None


class LogReader:
    """Reads the files of one job. `signs` are the failures to look out for, and `dialects` the vendors' words."""

    def __init__(self, dialects: Mapping[str, LogDialect], signs: Sequence[FailureSign] = ()) -> None:
        self._scanner = Scanner()
        self._vendor_mark = re.compile("|".join(f"(?P<{name}>{own.mark})" for name, own in dialects.items()) or "$^")
        self._signs = [re.compile(sign.pattern) for sign in signs]
        self._hosts: dict[str, HostLog] = {}
        self._threads: dict[tuple[str, str, str], _Thread] = {}
        self._trees: dict[Tree, Tree] = {}  # so that alike hosts share one
        handlers: dict[str, Callable[[Message, re.Match[str]], None]] = {
            r"Channel [0-9/]+ ?: [0-9]+\[": self._read_channel,
            r"(?:\[Rank [0-9]+\] )?(?:\w+ )?comm 0x\w+ rank [0-9]+ nranks ": self._read_rank,
            r"comm 0x\w+ rank [0-9]+ nRanks [0-9]+ nNodes ([0-9]{1,9}) localRanks ([0-9]{1,9}) ": self._read_shape,
            r"([0-9]{1,4}) coll channels,(?:.{0,40} ([0-9]{1,4}) nvls channels)?": self._read_channel_counts,
            r"([A-Z]CCL_\w{1,60}) set (?:by environment )?to ([^\s\"\\]{1,200})": self._read_setting,
            r"Using network ([\w ./-]{1,40}?)\s*(?:$|[\[\"\\`])": self._read_network,
            r"[A-Z]CCL version ?:? ([0-9]{1,3}\.[0-9]{1,3}\.[0-9]{1,3})[^0-9]": self._read_version,
            r"NET/(?:IB\w*|gIB) ?: Using\b": self._read_rdma_list,
            r"NET/Socket ?: Using\b": self._read_socket_list,
            r"NET/\w+ ?: Made virtual device \[([0-9]{1,4})\] name=(\S{1,300}) ": self._read_device,
            r"NET/[\w ]{1,40}: GPU Direct RDMA \w+ for HCA ([0-9]{1,4}) '([^' ]{1,300})'": self._read_device,
            r"NET/OFI Selected [Pp]rovider is ([\w;]{1,30})": self._read_provider,
            r"\S{1,300}\.cc?:[0-9]+ -> [1-9]": self._read_call_stack,
            tree_lines.START: self._start_tree,
        }
        self._handlers = [(re.compile(pattern), handler) for pattern, handler in handlers.items()]
        self._any_handled = re.compile("|".join(handlers))

    def read(self, file: BinaryIO) -> bool:
        """Add a file, and say whether it holds any message of NCCL's."""
        has_messages = False
        for message in self._scanner.messages(file):
            has_messages = True
            self._add(message)
        return has_messages

    def hosts(self) -> list[HostLog]:
        """The hosts in the order of their names. Lines whose host is torn beyond mending are left out."""
        named = {name: host for name, host in self._hosts.items() if name}
        if not named:
            return list(self._hosts.values())
        by_ending: dict[str, list[HostLog]] = defaultdict(list)
        torn = set()
        for name, host in named.items():
            for skipped in range(1, len(name)):
                if name[skipped:] in named:
                    by_ending[name[skipped:]].append(host)
        for ending, longer in by_ending.items():
            for host in longer:
                rarer, usual = sorted((named[ending], host), key=lambda each: each.messages)
                if _is_a_torn_name(rarer, usual):
                    torn.add(rarer.name)
        return [named[name] for name in sorted(named.keys() - torn, key=natural_order)]

    def _add(self, message: Message) -> None:
        thread = self._threads.get(message[:3])
        if thread and thread.tree:
            self._continue_tree(message, thread, thread.tree)
        text = message.text.lstrip()
        if self._any_handled.match(text):
            for pattern, handler in self._handlers:
                if found := pattern.match(text):
                    handler(message, found)
                    break
        if remark := _REMARK.match(text):
            self._host(message).remarks.setdefault(remark.lastgroup or "", remark[0][:_QUOTED_CHARS])
        if mark := self._vendor_mark.match(text):
            self._host(message).vendors.add(mark.lastgroup or "")
        if message.is_warning:
            self._read_warning(message)

    def _host(self, message: Message) -> HostLog:
        host = self._hosts.get(message.host)
        if host is None:
            if len(self._hosts) >= MAX_HOSTS:
                raise TopologyError(f"the log has more hosts than the limit of {MAX_HOSTS:,}")
            host = self._hosts[message.host] = HostLog(message.host or UNNAMED)
        host.messages += 1
        if message.process not in host.processes:
            remember(host.processes, message.process, ProcessNics(), _MOST_PROCESSES)
        return host

    def _nics(self, message: Message) -> ProcessNics:
        return self._host(message).processes[message.process]

    def _thread(self, message: Message) -> _Thread:
        thread = self._threads.get(message[:3]) or _Thread()
        remember(self._threads, message[:3], thread, _MOST_THREADS)
        return thread

    def _read_warning(self, message: Message) -> None:
        said = f"{message.source_file.rpartition('/')[2]} {message.text}"
        for position, sign in enumerate(self._signs):
            if found := sign.search(said):
                self._host(message).failures.setdefault(position, found[0].strip()[:_QUOTED_CHARS])
        self._thread(message).warning = message.text.strip()[:_QUOTED_CHARS]

    def _read_call_stack(self, message: Message, _: re.Match[str]) -> None:
        """A call that fails prints its stack after its warning, as "init.cc:1358 -> 2". A harmless warning has none."""
        if warning := self._thread(message).warning:
            host = self._host(message)
            host.failed_with = host.failed_with or warning

    def _read_channel(self, message: Message, found: re.Match[str]) -> None:
        channel = wording.channel(found.string, message.is_cut)
        if not channel:
            return
        host = self._host(message)
        host.has_channels = True
        if channel.transport == "SHM":
            keep(host.shared_memory, (channel.own, channel.peer))
        elif channel.network and wording.is_sockets(channel.network):
            host.socket_network = channel.network
        elif channel.network:
            _note_rdma_channel(host, host.processes[message.process], channel)

    def _read_rank(self, message: Message, found: re.Match[str]) -> None:
        line = wording.rank_line(found.string)
        if not line:
            return
        host = self._host(message)
        keep(host.gpus, line.pci)
        if line.gpu_index:
            host.place_rank(End(line.rank, line.gpu_index), line.pci)
        if line.job:
            keep(host.jobs, line.job, _FEW)
        self._thread(message).rank = line.rank

    def _read_shape(self, message: Message, found: re.Match[str]) -> None:
        shape = self._thread(message).communicator = Communicator(int(found[1]), int(found[2]))
        keep(self._host(message).communicators, shape)

    def _read_channel_counts(self, message: Message, found: re.Match[str]) -> None:
        thread = self._thread(message)
        counted = thread.communicator._replace(
            channels=int(found[1]), nvls_channels=int(found[2]) if found[2] else None
        )
        keep(self._host(message).communicators, counted)
        thread.communicator = _NO_COMMUNICATOR

    def _read_setting(self, message: Message, found: re.Match[str]) -> None:
        settings = self._host(message).settings
        value = found[2].removesuffix(".")  # NCCL ends a number's line with a full stop
        if not (message.is_cut and found[1] in settings):
            remember(settings, found[1], value, _MOST_SETTINGS)

    def _read_network(self, message: Message, found: re.Match[str]) -> None:
        if not message.is_cut:
            keep(self._host(message).networks, found[1], _FEW)
            self._nics(message).uses_sockets = wording.is_sockets(found[1])

    def _read_version(self, message: Message, found: re.Match[str]) -> None:
        keep(self._host(message).versions, found[1], _FEW)

    def _read_rdma_list(self, message: Message, found: re.Match[str]) -> None:
        devices = wording.rdma_list(found.string)
        if devices:
            names = dict.fromkeys(nic.name for nics in devices.values() for nic in nics)
            keep(self._host(message).rdma_lists, tuple(names), _FEW)
            _add_devices(self._nics(message).rdma, devices)

    def _read_socket_list(self, message: Message, found: re.Match[str]) -> None:
        nics = self._nics(message)
        nics.sockets = wording.socket_list(found.string)
        nics.uses_sockets = not nics.rdma  # until it names its network
        for (interface,) in nics.sockets.values():
            keep(self._host(message).interfaces, interface.name, _FEW)

    def _read_device(self, message: Message, found: re.Match[str]) -> None:
        """A device that is not in the list, as one is that fuses "mlx5_0+mlx5_1", or one of a plugin's."""
        devices = self._nics(message).rdma
        if int(found[1]) not in devices:
            listed = {nic.name: nic for nics in devices.values() for nic in nics}
            names = map(wording.device_name, found[2].split("+"))
            _add_devices(devices, {int(found[1]): tuple(listed.get(name, ListedNic(name)) for name in names)})

    def _read_provider(self, message: Message, found: re.Match[str]) -> None:
        if not message.is_cut:
            self._host(message).provider = found[1]

    def _start_tree(self, message: Message, _: re.Match[str]) -> None:
        thread = self._thread(message)
        thread.tree = OpenTree(thread.rank)
        host = self._host(message)
        host.tree_fault = host.tree_fault or "it is cut off"

    def _continue_tree(self, message: Message, thread: _Thread, tree: OpenTree) -> None:
        tree.add(message)
        if not tree.is_closed:
            return
        thread.tree = None
        host = self._host(message)
        finished = tree.finish()
        if finished is None:
            host.tree_fault = tree.fault
        elif len(host.trees) < _FEW:
            remember(self._trees, finished, self._trees.get(finished, finished), _MOST_DEVICES)
            host.trees.setdefault(self._trees[finished], host.processes[message.process])


def _add_devices(devices: wording.NicList, more: wording.NicList) -> None:
    devices.update({number: nics for number, nics in more.items() if number < _MOST_DEVICES})


def _note_rdma_channel(host: HostLog, nics: ProcessNics, channel: Channel) -> None:
    host.rdma_network = channel.network
    host.has_gpudirect |= bool(channel.gpudirect)
    host.receives_through_host |= channel.receives and channel.gpudirect is False
    if channel.device is None:
        return
    behind = nics.rdma.get(channel.device, ())
    if not behind and len(nics.rdma) == 1 and 0 in nics.rdma:  # whatever is fused is made of the only one
        behind = nics.rdma[0]
    keep(host.nic_uses, NicUse(channel.own, tuple(nic.name for nic in behind), channel.receives))
    if channel.receives and channel.is_for_collectives:
        keep(host.incoming_channels, channel.number)


def _is_a_torn_name(rarer: HostLog, usual: HostLog) -> bool:
    """Of two names of which one ends in the other: whether the rarer is only what tearing made of the usual one."""
    is_rare = rarer.messages * _RARER_IF_TORN <= usual.messages or (not rarer.gpus and bool(usual.gpus))
    return is_rare and not rarer.processes.keys().isdisjoint(usual.processes)
