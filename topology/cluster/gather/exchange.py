"""Gathering over a key-value store, which may still hold what earlier runs left.

1. Rank 0 puts a fresh nonce under `call`. Every other key starts with it.
2. Each party's speaker claims `rank-N` with the description and a nonce of each of its ranks, and announces that.
3. Rank 0 echoes that nonce under `echo-N`. Only then does the rank know that the call is not a stale one.
4. Rank 0 keeps `status` and `result` up to date, until they are final. A sequel starts from an invitation in
   `status`.
5. One rank for each destination writes the file. Every speaker puts and announces `done-N`, and rank 0 leaves last.

The second rank of each destination is its writer's deputy. It too keeps what was learnt, for the partial file.
A guest whose speaker is gone comes as a party of its own, and is known again by its nonce.
"""

import json
import time
import warnings
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from topology.cluster.gather.job import (
    Job,
    Progress,
    Sequel,
    error_fields,
    error_in,
    launcher_ranks,
    rejoin,
    require_same_sequel,
    split,
)
from topology.cluster.gather.stores import Store
from topology.cluster.merge import merge
from topology.model.document import Topology, require_complete
from topology.model.errors import IncompleteError, TopologyError
from topology.model.ranks import name_ranks
from topology.model.storage import dumps, loads

CLASH = "another job is gathering in the same place; give each job its own --job-id"
UNCONFIRMED = "(published, but never confirmed writing the file)"
_SETTLE_S = 1.0  # for a job without an id: time for a second job's ranks to show themselves
_LINGER_S = 10.0  # for ranks that write nothing to notice the end, before the store goes
_SNAPSHOT_S = 0.3  # the least time between two partial results
_SNAPSHOT_SPACING = 5  # and at least so many times as long as the last took to make
_SILENCE_S = 4.0  # after which rank 0 is itself the one that is waited for
_LONGEST_PAUSE_S = 0.25  # between two polls, unless the job is large
_POLLS_A_SECOND = 4000  # of all the ranks together, which one server has to answer
_SLOWEST_POLL_S = 4.0  # in any job; rank 0 must linger for two of these


def exchange(store: Store, job: Job, progress: Progress) -> None:
    """Play this rank's part until its file is there, and raise if the result is incomplete.

    Nothing here gives up waiting for a rank: the watchdog ends the process when the time is over.
    """
    if job.launch.rank == 0:
        _Leader(store, job, progress).run()
    else:
        _Follower(store, job, progress).run()


def _polls(pollers: int = 1) -> Iterator[None]:
    """Endless turns with pauses between: short at first, and gentle on the store later, or where many poll it."""
    fair_pause_s = min(pollers / _POLLS_A_SECOND, _SLOWEST_POLL_S)
    pause_s = max(0.005, fair_pause_s)
    while True:
        yield
        time.sleep(pause_s)
        pause_s = min(pause_s * 1.2, max(_LONGEST_PAUSE_S, fair_pause_s))


class _Rank:
    """What rank 0 and the others share: JSON messages under the keys of one call."""

    def __init__(self, store: Store, job: Job, progress: Progress) -> None:
        self.store = store
        self.job = job
        self.progress = progress
        self.nonce = job.nonces[job.launch.rank]
        self.call = self.nonce  # rank 0's for good; the others take on each call that they find

    def put(self, key: str, **message: object) -> None:
        """Put a message under a key of this call."""
        self.store.put(f"{self.call}.{key}", json.dumps(message).encode())

    def get(self, key: str) -> dict[str, Any]:
        """The message under a key of this call, which is empty where the key is absent or damaged."""
        try:
            message = json.loads(self.store.get(f"{self.call}.{key}") or b"")
        except ValueError:
            return {}
        return message if isinstance(message, dict) else {}

    def deliver(self, result: Topology, content: bytes) -> None:
        """Write this rank's file, and raise if the result is incomplete. `content` is kept if the writing hangs."""
        self.progress.learnt(content)
        self.progress.waiting("a taker for its output")
        try:
            self.job.deliver(result)
        finally:
            self.progress.keep_nothing()
        require_complete(result)

    def current_call(self) -> str:
        """The call that is in the store now, or "" if it is absent or damaged."""
        call = (self.store.get("call") or b"").decode(errors="replace")
        return call if call.isalnum() and len(call) == len(self.nonce) else ""


class _Leader(_Rank):
    """Rank 0, which collects and merges."""

    def __init__(self, store: Store, job: Job, progress: Progress) -> None:
        super().__init__(store, job, progress)
        self._documents = {0: self.job.own}  # by the rank of their speaker
        self._nonces = dict(job.nonces)  # of every rank that a document has
        self._echoed: set[int] = set()
        self._unread: set[int] = set()  # the speakers that are announced, and not yet received
        self._writers = {self.job.destination: 0}  # the rank that writes each destination
        self._deputies: dict[str, int] = {}
        self._layouts: dict[str, bytes | None] = {}
        self._damaged: set[int] = set()
        self._with_sequel = dict.fromkeys(job.nonces, job.sequel is not None)  # by rank
        self._status: dict[str, Any] = {"waiting": "", "snapshot": 0, "beat": 0}

    def run(self) -> None:
        """Call, collect, publish the result, and leave last."""
        self.store.claim(f"{self.call}.rank-0", b"{}")
        self.store.put("call", self.call.encode())
        try:
            self._collect()
            require_same_sequel([self._with_sequel[rank] for rank in sorted(self._with_sequel)])
            result = self.job.finish(list(self._documents.values()))
            if self.job.sequel:
                result = self._lead(self.job.sequel, result)
        except TopologyError as error:
            self.put("status", final=True, **error_fields(error))
            self._await_others(set())
            raise
        content = dumps(result).encode()
        self.store.put(f"{self.call}.result", content)
        self.put("status", final=True)
        try:
            self.deliver(result, content)
        except TopologyError as error:
            self._leave(error_fields(error))
            raise
        self._leave({"error": None})

    def _lead(self, sequel: Sequel, merged: Topology) -> Topology:
        invitation = sequel.invite(merged)
        self.put("status", invitation=invitation.decode())
        result = sequel.lead(merged, invitation, self.progress)
        if result.problems != merged.problems:
            self._writers.clear()  # a rank that is lost would be waited for in vain
        return result

    def _leave(self, outcome: dict[str, Any]) -> None:
        self.put("done-0", **outcome)
        self._await_others(set(self._writers.values()))
        if self.current_call() == self.call:
            self.store.clear()

    def _collect(self) -> None:
        """Wait until every rank has been received, reporting on the way who is missing."""
        world_size = self.job.launch.world_size
        reported_counts = None
        next_report = 0.0
        for _ in _polls():
            self._receive_announced()
            self._check_for_clash()
            if len(self._nonces) == world_size:
                break
            counts = (len(self._nonces), len(self._damaged))
            started = time.monotonic()
            if counts != reported_counts and started >= next_report:
                self._report([rank for rank in range(world_size) if rank not in self._nonces])
                reported_counts = counts
                # Merging a large job takes time, which must not crowd out the collecting.
                took_s = time.monotonic() - started
                next_report = started + max(_SNAPSHOT_S, _SNAPSHOT_SPACING * took_s)
            self._beat()
        if not self.job.unique:
            time.sleep(min(_SETTLE_S, self.job.deadline.remaining_s / 4))
            self._check_for_clash()

    def _beat(self) -> None:
        """Once there is a status, change it every second, to show that rank 0 itself is alive."""
        beat = int(self.job.deadline.elapsed_s)
        if self._status["snapshot"] and beat != self._status["beat"]:
            self._status["beat"] = beat
            self.put("status", **self._status)

    def _check_for_clash(self) -> None:
        """Raise if another job's rank 0 has replaced our call, or has told us that we replaced theirs; and tell it."""
        other = self.current_call()
        if other not in ("", self.call):
            self.store.put(f"{other}.clash", b'{"by": 0}')
        if other != self.call or self.get("clash"):
            raise IncompleteError(CLASH)

    def _receive_announced(self) -> None:
        announced = self.store.announced(f"{self.call}.rank") - self._echoed
        self._unread |= {rank for rank in announced if 0 < rank < self.job.launch.world_size}
        self._unread = {rank for rank in sorted(self._unread) if not self._receive(rank)}

    def _receive(self, rank: int) -> bool:
        """Take in a rank's description and echo its nonce. False if it is not yet there, or is damaged."""
        content = self.store.get(f"{self.call}.rank-{rank}")
        if content is None:
            return False
        try:
            message = json.loads(content)
            key, document = message["layout"], message["document"]
            layout = self._layouts.get(key) or self.store.get(f"{self.call}.layout-{key}")
            self._layouts[key] = layout
            if layout is None:
                return False
            t = rejoin(key, layout, document, rank)
            nonces = {member: message["nonces"][str(member)] for member in launcher_ranks(t) if member is not None}
            writer = self._writers.setdefault(message["destination"], rank)
        except (KeyError, TypeError, ValueError, TopologyError):
            self._damaged.add(rank)
            return False
        if any(self._nonces.get(member, nonce) != nonce for member, nonce in nonces.items()):
            raise IncompleteError(CLASH)
        if not nonces.keys() <= self._nonces.keys():
            self._documents[rank] = t
        self._nonces |= nonces
        self._with_sequel |= dict.fromkeys(nonces, bool(message.get("sequel")))
        self._echoed.add(rank)
        if writer != rank:
            self._deputies.setdefault(message["destination"], rank)
        self.put(f"echo-{rank}", nonce=nonces[rank], writer=writer, deputy=self._deputies.get(message["destination"]))
        return True

    def _report(self, missing: list[int]) -> None:
        """Publish who is missing, and the merge of those that are there."""
        whom = name_ranks(missing)
        if damaged := self._damaged.intersection(missing):
            whom += f" (what {name_ranks(sorted(damaged))} wrote is damaged)"
        self.progress.waiting(whom)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # the final merge will give them once
            so_far = dumps(merge(self._documents.values())).encode()
        self.progress.learnt(so_far)
        self.store.put(f"{self.call}.snapshot", so_far)
        self._status |= {"waiting": whom, "snapshot": self._status["snapshot"] + 1}
        self.put("status", **self._status)

    def _await_others(self, writers: set[int]) -> None:
        """Keep the store for its readers. Only a rank that has a file to write is waited for to the end."""
        done: set[int] = set()
        give_up = time.monotonic() + min(_LINGER_S, self.job.deadline.remaining_s / 2)
        for _ in _polls():
            with suppress(IncompleteError):  # a clash is no longer this job's concern
                self._receive_announced()  # guests whose speaker has gone
            done |= self.store.announced(f"{self.call}.done")
            pending = self._echoed - done
            if late := sorted(pending & writers):
                self.progress.waiting(f"{name_ranks(late)} {UNCONFIRMED}")
            elif not pending or time.monotonic() > give_up:
                return


class _Follower(_Rank):
    """Any speaker but rank 0."""

    def _polls(self) -> Iterator[None]:
        """Other parties are taken to be as large as this one."""
        return _polls(self.job.launch.world_size // len(self.job.nonces))

    def run(self) -> None:
        """Answer the call, wait for the result, and see that this rank's file is written."""
        rank = self.job.launch.rank
        echo = self._publish()
        writer = int(echo["writer"])
        is_deputy = self.job.has_deputy and echo.get("deputy") == rank
        if writer != rank:
            self.progress.left_to(writer)
            self.progress.keep_nothing()
        outcome: dict[str, Any] = {"error": None}
        try:
            _raise_reported(self._await_result(keeps_snapshots=writer == rank or is_deputy))
            if writer == rank:
                content = self._result()
                self.deliver(loads(content, "the gathered result"), content)
            else:
                _raise_reported(self._await_writer(writer, is_deputy))
        except TopologyError as error:
            outcome = error_fields(error)
            raise
        finally:
            with suppress(Exception):  # the store's owner may have given up on us
                self.put(f"done-{rank}", **outcome)
                self.store.announce(f"{self.call}.done", rank)

    def _publish(self) -> dict[str, Any]:
        """Answer each call until one is echoed. The echo names the writer of this rank's file, and its deputy."""
        rank = self.job.launch.rank
        key, layout, document = split(self.job.own)
        message = {
            "nonces": dict(self.job.nonces),
            "destination": self.job.destination,
            "layout": key,
            "document": document,
            "sequel": self.job.sequel is not None,
        }
        answered = {""}  # "" stands for no call
        polls = self._polls()
        while True:
            next(polls)
            echo = self.get(f"echo-{rank}")
            if echo.get("nonce") == self.nonce:
                return echo
            call = self.current_call()
            if call not in answered:
                answered.add(call)
                self.call = call
                self.store.claim(f"{call}.layout-{key}", layout)
                if self.store.claim(f"{call}.rank-{rank}", json.dumps(message).encode()):
                    self.store.announce(f"{call}.rank", rank)
                else:
                    self.put("clash", by=rank)  # harmless, if the call is a stale one

    def _await_result(self, keeps_snapshots: bool) -> dict[str, Any]:
        """Wait for the final status, passing on meanwhile what rank 0 reports."""
        last: dict[str, Any] = {}
        last_heard = time.monotonic()
        polls = self._polls()
        while not (status := self.get("status")).get("final"):
            if "invitation" in status and self.job.sequel:
                if status != last:
                    self.job.sequel.follow(status["invitation"].encode(), self.progress, keeps_snapshots)
                    last = status
            elif status and status != last:
                self.progress.waiting(status["waiting"])
                is_new = keeps_snapshots and status["snapshot"] != last.get("snapshot")
                if is_new and (snapshot := self.store.get(f"{self.call}.snapshot")):
                    self.progress.learnt(snapshot)
                last = status
                last_heard = time.monotonic()
            elif last and time.monotonic() - last_heard > _SILENCE_S:
                self.progress.waiting(f"{name_ranks([0])} (silent since it was waiting for {last['waiting']})")
            next(polls)
        return status

    def _result(self) -> bytes:
        return self.store.get(f"{self.call}.result") or b""

    def _await_writer(self, writer: int, is_deputy: bool) -> dict[str, Any]:
        """Wait for the outcome of the rank that writes this rank's file."""
        self.progress.waiting(f"{name_ranks([writer])} {UNCONFIRMED}")
        if is_deputy and (content := self._result()):
            self.progress.learnt(content)
        polls = self._polls()
        while not (done := self.get(f"done-{writer}")):
            next(polls)
        return done


def _raise_reported(message: dict[str, Any]) -> None:
    if message.get("error"):
        raise error_in(message)
