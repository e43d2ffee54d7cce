"""A whole run in a real job: rank 0 leads it, and every other rank follows."""

import json
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timezone

from topology.cluster.gather.job import Progress
from topology.measuring.collectives import Groups, groups_of_ends
from topology.measuring.probing.addresses import meeting_point
from topology.measuring.probing.board import Board, Invitation
from topology.measuring.probing.crew import Crew
from topology.measuring.probing.library import choose_library
from topology.measuring.probing.member import Member
from topology.measuring.probing.orders import Orders, RankLostError
from topology.measuring.probing.roster import Worker, planned_ends
from topology.measuring.schedule import Schedule
from topology.model.document import Topology, with_hosts
from topology.model.host import Problem
from topology.model.names import name_some
from topology.model.storage import dumps
from topology.vendors import vendor_named

_PATIENCE_SHARE = 0.6  # of the time-out; the rest is for telling the other ranks who is lost
_SNAPSHOT_SPACING = 20  # times as long as the last one took to make
_LONGEST_LINGER_S = 10.0

RankGroups = Mapping[str, Sequence[Sequence[int]]]
"""Sets of groups that run at once, by name. Members are the planner's ranks or, without GPUs, the processes."""


@dataclass(frozen=True)
class Measuring:
    """One rank's part in a run. It is the gathering's `Sequel`.

    Attributes:
        rank: This process's number in the job.
        processes: How many the job has.
        budget_s: The time for the readings.
        timeout_s: How long a rank may be waited for.
        groups: Gives the groups to time collectives on, or raises if they do not fit the document. With None,
            they are the hosts, the rails and the whole job.
        library: The library that the job itself uses, if it is known.
        in_own_job: Whether the ranks are those of a program that holds memory on their GPUs.
    """

    rank: int
    processes: int
    budget_s: float
    timeout_s: float
    groups: Callable[[Topology], RankGroups] | None = None
    library: str | None = None
    in_own_job: bool = False

    def invite(self, t: Topology) -> bytes:
        """On rank 0: refuse what cannot work, or else say where the ranks are to meet."""
        library = choose_library(self.library)
        first = planned_ends(t, on_gpus=False, processes=self.processes)[0]
        if self.groups:
            self.groups(t)
        return json.dumps(Invitation(library, *meeting_point(t, first.end.host), self.processes)).encode()

    def lead(self, t: Topology, invitation: bytes, progress: Progress) -> Topology:
        """On rank 0: the document with its readings. Ranks that were lost on the way are among its problems."""
        progress.learnt(dumps(t).encode())
        return _Leader(self, t, Invitation(*json.loads(invitation)), progress).run()

    def follow(self, invitation: bytes, progress: Progress, keeps_readings: bool) -> bytes:
        """On any other rank: run its workers until rank 0 has finished, passing on what it reports."""
        invited = Invitation(*json.loads(invitation))
        progress.doing("measuring: starting")
        progress.waiting(name_processes([0]))
        board = Board(invited, self.timeout_s)
        document = b""
        with Member(board, invited, self.rank) as member:
            member.start(board.wait_for(f"workers/{self.rank}"))
            last: dict[str, object] = {}
            while not last.get("final"):
                time.sleep(invited.beat_s)
                member.beat()
                status = board.get("status") or last
                if keeps_readings and status.get("snapshot") != last.get("snapshot"):
                    document = board.store.wait_for("snapshot")
                    progress.learnt(document)
                if status.get("step") != last.get("step"):
                    progress.doing(str(status["doing"]))
                progress.waiting(str(status.get("overdue") or ""))
                last = status
        board.put(f"left/{self.rank}", True)
        return document


def name_processes(numbers: Sequence[int]) -> str:
    """The job's processes, as a message names them: "rank 2, rank 5"."""
    return name_some([f"rank {number}" for number in numbers])


class _Leader:
    """Rank 0, which serves the store and runs the schedule."""

    def __init__(self, request: Measuring, t: Topology, invitation: Invitation, progress: Progress) -> None:
        self._request = request
        self._t = t
        self._invitation = invitation
        self._progress = progress
        progress.doing("measuring: starting")
        self._board = Board(invitation, request.timeout_s, serve=True)
        device_type = vendor_named(t.gpu(0).vendor).device_types.get(invitation.library) if t.ranks else None
        self._device_type = device_type if device_type and self._board.library.has_gpu_backend(device_type) else None
        self._workers = planned_ends(t, bool(self._device_type), request.processes)
        self._member = Member(self._board, invitation, rank=0)
        self._status: dict[str, object] = {"step": 0, "snapshot": 0}
        self._steps = self._snapshots = 0
        self._next_snapshot_s = 0.0
        self._result: Callable[[], Topology] = lambda: t

    def run(self) -> Topology:
        """Measure, and tell the other ranks the result."""
        numbers: dict[int, list[int]] = {}
        for number, worker in enumerate(self._workers):
            numbers.setdefault(worker.process, []).append(number)
        self._snapshot(self._t)
        self._step("starting")
        for process, own in numbers.items():
            self._board.put(f"workers/{process}", own)

        lost: Mapping[int, str] = {}
        with self._member:
            self._member.start(numbers[0])
            try:
                self._measure()
            except RankLostError as error:
                lost = error.causes
                self._tick(sorted(lost))
        result = _with_lost_ranks(self._result(), self._workers, lost)
        self._snapshot(result)
        self._status["final"] = True
        self._step("ending")
        self._await_leaving(numbers.keys() - {0} - lost.keys())
        return result

    def _measure(self) -> None:
        request, tool = self._request, self._invitation.library
        patience_s = _PATIENCE_SHARE * request.timeout_s
        orders = Orders(self._board, self._workers, self._invitation.beat_s, patience_s, self._tick)
        crew = Crew(self._t, tool, orders, self._workers, self._device_type, request.in_own_job)
        taken = datetime.now(timezone.utc).isoformat(timespec="seconds")

        def on_step() -> None:
            if time.monotonic() >= self._next_snapshot_s:
                self._snapshot_so_far()
            self._step(f"{schedule.bench.doing}, {schedule.bench.elapsed_s:.0f} of {request.budget_s:g} s")

        schedule = Schedule(self._t, crew, request.budget_s, on_step, longest_step_s=patience_s / 2)
        self._result = lambda: schedule.result(
            tool=tool, taken=taken, versions=crew.versions, settings=crew.settings, notes=crew.notes
        )
        schedule.run(self._groups_of_ends(crew))

    def _groups_of_ends(self, crew: Crew) -> dict[str, Groups] | None:
        if not self._request.groups:
            return None
        members = [worker.rank if self._t.ranks else worker.process for worker in crew.workers]
        end_of = {member: end for end, member in enumerate(members) if member is not None}
        found = {}
        for name, groups in self._request.groups(self._t).items():
            found[name] = groups_of_ends(groups, end_of)
            if left_out := len(groups) - len(found[name]):
                crew.notes.append(
                    f"{name}: {left_out} of {len(groups)} groups have a GPU that took no part, and were not timed"
                )
        return found

    def _step(self, doing: str) -> None:
        """Tell every rank that the run has moved on, which gives it a whole time-out again."""
        self._steps += 1
        self._status |= {"doing": f"measuring: {doing}", "step": self._steps}
        self._progress.doing(f"measuring: {doing}")
        self._board.put("status", self._status)

    def _tick(self, overdue: list[int]) -> None:
        self._member.beat()
        named = name_processes(overdue)
        self._progress.waiting(named)
        if named != self._status.get("overdue"):
            self._status["overdue"] = named
            self._board.put("status", self._status)

    def _snapshot_so_far(self) -> None:
        started_s = time.monotonic()
        self._snapshot(self._result())
        self._next_snapshot_s = started_s + _SNAPSHOT_SPACING * (time.monotonic() - started_s)

    def _snapshot(self, so_far: Topology) -> None:
        """Hand out the readings so far, for the partial file of a rank that outlives this one."""
        content = dumps(so_far).encode()
        self._progress.learnt(content)
        self._board.store.put("snapshot", content)
        self._snapshots += 1
        self._status["snapshot"] = self._snapshots

    def _await_leaving(self, processes: set[int]) -> None:
        """The store ends with this process, so it waits for the others to have read the end."""
        give_up_s = time.monotonic() + min(_LONGEST_LINGER_S, self._request.timeout_s / 4)
        while processes and time.monotonic() < give_up_s:
            time.sleep(self._invitation.beat_s / 2)
            processes = {process for process in processes if not self._board.get(f"left/{process}")}


def _with_lost_ranks(t: Topology, workers: Sequence[Worker], causes: Mapping[int, str]) -> Topology:
    host_of = {worker.process: worker.end.host for worker in workers}
    hosts = {host.name: host for host in t.hosts}
    for process, cause in sorted(causes.items()):
        host = hosts[host_of[process]]
        problem = Problem(kind="ranks", message=f"rank {process} was lost while measuring: {cause}")
        hosts[host.name] = host.replace(problems=(*host.problems, problem))
    return with_hosts(t, hosts.values())
