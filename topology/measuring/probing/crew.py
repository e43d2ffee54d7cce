"""The job's workers as the schedule's probes."""

import time
from collections import defaultdict
from collections.abc import Sequence
from itertools import count
from typing import Any

from topology.measuring.bench import Timing, Transfer, UnsupportedError
from topology.measuring.probing.orders import Orders
from topology.measuring.probing.roster import Worker
from topology.measuring.probing.settings import pinned_to
from topology.model.devices import GpuReadings
from topology.model.document import Topology
from topology.model.measurements import GLOO, End, Flow
from topology.model.names import name_some
from topology.routing.nics import HCA_VARIABLE

_MOST_GPU_BYTES = 2 << 30
_MOST_CPU_BYTES = 64 << 20
_BUFFERS_IN_FREE_MEMORY = 6  # an operation has two, and the library's cache keeps those of the smaller sizes
_LEAST_FREE_BYTES = 3 << 30


class Crew:
    """The workers that take part, on GPUs if any can be used, and otherwise one for each process on the CPU.

    Attributes:
        workers: In the order of `ends`.
        versions: Those of the library and the backend.
        settings: The backends' variables, as the first worker has them.
        notes: Which GPUs were left alone, and what differs between the workers.
    """

    def __init__(
        self,
        t: Topology,
        tool: str,
        orders: Orders,
        workers: Sequence[Worker],
        device_type: str | None,
        in_own_job: bool,
    ) -> None:
        self._t = t
        self._tool = tool
        self._device_type = device_type
        on_gpus = device_type is not None
        self._orders = orders
        self._all = workers
        self._steps = count()
        self._group_numbers = count()
        self._groups: dict[tuple[int, ...], int] = {}  # the numbers of those that are connected
        self._left_alone: dict[str, list[str]] = defaultdict(list)
        self._pinned: dict[int, dict[str, str]] = {}

        started_s = self.now_s()
        looks = orders.give("look", {number: self._look(number, on_gpus, in_own_job) for number in range(len(workers))})
        self._indices = {number: look["index"] for number, look in looks.items() if look["index"] is not None}
        opened = self._open_gpus(looks) or self._open_cpus()
        self._numbers = list(opened)
        self.unpinning_s = self.now_s() - started_s if any(map(self._pinned.get, opened)) else 0.0
        first = opened[self._numbers[0]]
        self.backend: str = first["backend"]
        self.versions: dict[str, str] = first["versions"]
        self.settings: dict[str, str] = looks[self._numbers[0]]["settings"]
        self._unsupported = first["unsupported"]
        self.workers = [workers[number] for number in opened]
        self.ends: Sequence[End] = [
            self._end_of(workers[number], found["interface"]) for number, found in opened.items()
        ]
        free_bytes = [
            found["free_bytes"] // _BUFFERS_IN_FREE_MEMORY for found in opened.values() if found["free_bytes"]
        ]
        self.most_bytes = min(_MOST_GPU_BYTES, *free_bytes) if free_bytes else _MOST_CPU_BYTES

        self.notes = [f"left alone, as {reason}: {name_some(gpus)}" for reason, gpus in self._left_alone.items()]
        unpinned = [
            f"{end.host}/{end.gpu}"
            for number, end in zip(opened, self.ends)
            if number in self._pinned and end.nics and HCA_VARIABLE not in self._pinned[number]
        ]
        if unpinned:
            self.notes.append(
                f"NCCL chose the NIC itself, so a reading may be of another than it names: {name_some(unpinned)}"
            )
        if t.ranks and not on_gpus:
            self.notes.append(f"no GPU was timed, since this {tool} has no backend for them")
        for what, reports in (("settings", looks), ("versions", opened)):
            if odd := {workers[n].end.host: None for n in opened if reports[n][what] != getattr(self, what)}:
                self.notes.append(f"the {what} are those of {self.ends[0].host}, and differ on {name_some(list(odd))}")

    def _look(self, number: int, on_gpus: bool, in_own_job: bool) -> dict[str, object]:
        worker = self._all[number]
        name = None
        if on_gpus and worker.end.gpu and not worker.spared:
            gpu = next(gpu for gpu in self._t.host(worker.end.host).gpus if gpu.id == worker.end.gpu)
            name = [gpu.id, gpu.uuid, gpu.pci]
        return {"gpu": name, "in_own_job": in_own_job, "timeout_s": self._orders.patience_s / 2}

    def _open_gpus(self, looks: dict[int, Any]) -> dict[int, Any]:
        """The replies of the workers that now have a GPU."""
        for number in self._indices:
            host = self._t.host(self._all[number].end.host)
            nics = [host.layout.nic_by_id[nic] for nic in self._all[number].end.nics]
            if len(self._t.hosts) > 1:
                self._pinned[number] = pinned_to(nics, bool(host.nvlink_domain), looks[number]["settings"])
        orders = {number: self._opening(index, self._pinned.get(number, {})) for number, index in self._indices.items()}
        replies = self._orders.try_on("open", orders)
        opened = {}
        for number, worker in enumerate(self._all):
            reply = replies.get(number, {})
            reason = worker.spared or looks[number]["reason"]
            if "result" in reply:
                reply["result"]["free_bytes"] = self._free_bytes(worker.end, reply["result"], looks[number])
            if "error" in reply:
                reason = f"failing to open ({reply['error']})"
            elif reply and reply["result"]["free_bytes"] < _LEAST_FREE_BYTES:
                reason = "short of memory"
            elif reply:
                opened[number] = reply["result"]
            gpu = f"{worker.end.host}/{worker.end.gpu}"
            if reason and gpu not in self._left_alone[reason][-1:]:
                self._left_alone[reason].append(gpu)
        return opened

    def _opening(self, index: int | None, variables: dict[str, str]) -> dict[str, object]:
        """The arguments of the order to take the GPU at this position, or the CPU."""
        return {"index": index, "variables": variables, "device_type": self._device_type or ""}

    def _free_bytes(self, end: End, *reports: dict[str, Any]) -> int:
        """The least that the library or the driver reports, since Paddle cannot see other processes. Or else half."""
        known = [report["free_bytes"] for report in reports if report["free_bytes"] is not None]
        memory_bytes = self._t.host(end.host).layout.gpu_by_id[end.gpu or ""].memory_bytes
        return int(min(known, default=memory_bytes // 2 if memory_bytes else _LEAST_FREE_BYTES))

    def _open_cpus(self) -> dict[int, Any]:
        self._pinned = {}
        first_of_process: dict[int, int] = {}
        for number, worker in enumerate(self._all):
            first_of_process.setdefault(worker.process, number)
        return self._orders.give("open", {number: self._opening(None, {}) for number in first_of_process.values()})

    def _end_of(self, worker: Worker, interface: str | None) -> End:
        """gloo uses one interface, whichever NIC is nearest."""
        if self.backend != GLOO:
            return worker.end
        nics = self._t.host(worker.end.host).layout.nics
        return worker.end.replace(nics=tuple(nic.id for nic in nics if interface and nic.interface == interface)[:1])

    def now_s(self) -> float:
        """The time on rank 0's clock."""
        return time.monotonic()

    def _give(self, name: str, arguments: dict[int, dict[str, object]], together: bool = True) -> dict[int, Any]:
        """Give an order to some ends. Those that work `together` meet at the barriers of a new step."""
        step = {"step": [next(self._steps), len(arguments)]} if together else {}
        results = self._orders.give(name, {self._numbers[end]: own | step for end, own in arguments.items()})
        return dict(zip(arguments, results.values()))

    def _places(self, groups: Sequence[Sequence[int]], reconnect: bool) -> dict[int, list[int]]:
        """For each member, its group's number, its place in the group, and the group's size.

        All other groups are closed first, since each of NCCL's takes hundreds of megabytes.
        """
        wanted = list(map(tuple, groups))
        kept = {} if reconnect else {key: self._groups[key] for key in wanted if key in self._groups}
        self._give("leave", {end: {} for key in self._groups.keys() - kept.keys() for end in key}, together=False)
        self._groups = {key: kept[key] if key in kept else next(self._group_numbers) for key in wanted}
        return {end: [number, rank, len(key)] for key, number in self._groups.items() for rank, end in enumerate(key)}

    def time_flows(self, transfers: Sequence[Transfer], reconnect: bool, with_latency: bool) -> list[Flow]:
        """Run the transfers at once."""
        places = self._places([transfer[:2] for transfer in transfers], reconnect)
        arguments: dict[int, dict[str, object]] = {}
        for sender, receiver, size_bytes in transfers:
            for end in (sender, receiver):
                arguments[end] = {"group": places[end], "size_bytes": size_bytes, "with_latency": with_latency}
        results = self._give("flow", arguments)
        flows = []
        for sender, receiver, size_bytes in transfers:
            gbyte_s, latency_us = results[receiver]
            flows.append(Flow(sender, receiver, float(f"{gbyte_s:.4g}"), size_bytes, latency_us))
            if self.backend != GLOO:
                flows.append(flows[-1]._replace(sender=receiver, receiver=sender))
        return flows

    def time_collective(self, op: str, groups: Sequence[Sequence[int]], timings: Sequence[Timing]) -> list[float]:
        """The slowest member's microseconds at each size."""
        if op in self._unsupported:
            raise UnsupportedError(f"{self._tool}'s {self.backend} has none")
        places = self._places(groups, reconnect=False)
        results = self._give(
            "collective", {end: {"group": place, "op": op, "timings": timings} for end, place in places.items()}
        )
        return [max(times) for times in zip(*results.values())]

    def time_gpus(self, seconds: float) -> dict[int, GpuReadings]:
        """Time matmuls and memory on all GPUs at once."""
        results = self._give("gpu", {end: {"seconds": seconds} for end in range(len(self.ends))})
        tool = f"{self._tool} {self.versions[self._tool]}"
        return {end: GpuReadings(tool=tool, **fields) for end, fields in results.items()}

    def time_host_copies(self, ends: Sequence[int]) -> dict[int, tuple[float, float]]:
        """Time copies between these ends' GPUs and their hosts."""
        results = self._give("host_copies", {end: {} for end in ends}, together=False)
        return {end: (from_host, to_host) for end, (from_host, to_host) in results.items()}

    def unpin(self) -> None:
        """Restart the workers whose NICs we chose."""
        self._places([], reconnect=True)
        pinned = [number for number in self._numbers if self._pinned.get(number)]
        self._orders.give("restart", {number: {} for number in pinned})
        self._orders.give("open", {number: self._opening(self._indices[number], {}) for number in pinned})
