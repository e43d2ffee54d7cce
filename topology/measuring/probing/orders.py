"""Rank 0's side of a step: it gives the workers their orders, and waits for the replies or for a name to blame."""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from topology.measuring.probing.board import Board
from topology.measuring.probing.roster import Worker

_POLL_S = 0.004
_OVERDUE_BEATS = 4
_LONGEST_SILENCE_S = 15.0
_AFTER_ERROR_S = 1.5  # an error is often a dead partner's doing, which takes a moment to show


class RankLostError(Exception):
    """Some of the job's processes failed. `causes` says how, by each one's number."""

    def __init__(self, causes: Mapping[int, str]) -> None:
        super().__init__(causes)
        self.causes = causes


class Orders:
    """The orders of one run.

    `tick` is called all the while, with the processes that are overdue. No step may take longer than `patience_s`.
    """

    def __init__(
        self,
        board: Board,
        workers: Sequence[Worker],
        beat_s: float,
        patience_s: float,
        tick: Callable[[list[int]], None],
    ) -> None:
        self._board = board
        self._workers = workers
        self._beat_s = beat_s
        self.patience_s = patience_s
        self._tick = tick
        self._given: Counter[int] = Counter()
        self._beats = dict.fromkeys((worker.process for worker in workers), 0)
        self._heard_s: dict[int, float] = {}
        self._next_roll_call_s = 0.0
        self._overdue: list[int] = []

    def give(self, name: str, arguments: Mapping[int, Mapping[str, object]]) -> dict[int, Any]:
        """Have these workers carry out an order, each with its own arguments. Any error ends the run."""
        replies = self._replies(name, arguments, errors_end_it=True)
        return {number: reply["result"] for number, reply in replies.items()}

    def try_on(self, name: str, arguments: Mapping[int, Mapping[str, object]]) -> dict[int, dict[str, Any]]:
        """The same for an order that each carries out alone. A reply has either a "result" or an "error"."""
        return self._replies(name, arguments, errors_end_it=False)

    def _replies(self, name: str, arguments: Mapping[int, Mapping[str, object]], errors_end_it: bool) -> dict[int, Any]:
        keys = {}
        for number, own in arguments.items():
            keys[number] = f"{number}/{self._given[number]}"
            self._given[number] += 1
            self._board.put(f"order/{keys[number]}", [name, own])

        replies: dict[int, dict[str, Any]] = {}
        give_up_s = time.monotonic() + self.patience_s
        errors: dict[int, str] = {}
        while len(replies) < len(keys) or errors:
            time.sleep(_POLL_S)
            for number in keys.keys() - replies.keys():
                if reply := self._board.get(f"reply/{keys[number]}"):
                    replies[number] = reply
                    if errors_end_it and "error" in reply:
                        errors[self._workers[number].process] = f"its probe failed ({reply['error']})"
                        give_up_s = min(
                            give_up_s, time.monotonic() + max(_AFTER_ERROR_S, 2 * _OVERDUE_BEATS * self._beat_s)
                        )
            self._call_the_roll()
            self._tick(self._overdue)
            if time.monotonic() > give_up_s:
                silent = [process for process in self._beats if process in self._overdue or not self._beats[process]]
                late = {number: key for number, key in keys.items() if number not in replies}
                raise RankLostError(_no_answer(silent) or errors or self._stuck(late))
        return {number: replies[number] for number in keys}

    def _call_the_roll(self) -> None:
        """Note who is overdue, and raise if a worker has died or a rank has been silent for long."""
        now_s = time.monotonic()
        if now_s < self._next_roll_call_s:
            return
        self._next_roll_call_s = now_s + self._beat_s
        deaths = {}
        for process, before in self._beats.items():
            self._beats[process] = self._board.store.count(f"beat/{process}", 0)
            if self._beats[process] != before:
                self._heard_s[process] = now_s
            if cause := self._board.get(f"death/{process}"):
                deaths[process] = cause
        silence_s = {process: now_s - heard_s for process, heard_s in self._heard_s.items()}
        self._overdue = sorted(process for process in silence_s if silence_s[process] > _OVERDUE_BEATS * self._beat_s)
        longest_s = max(_LONGEST_SILENCE_S, 3 * _OVERDUE_BEATS * self._beat_s)
        if causes := _no_answer(process for process in silence_s if silence_s[process] > longest_s) or deaths:
            raise RankLostError(causes)

    def _stuck(self, late: Mapping[int, str]) -> dict[int, str]:
        """Of the workers that have not replied, those that got least far. The others may be waiting for them."""
        marks = {number: self._board.get(f"mark/{key}") for number, key in late.items()}
        progress = {number: -1 if mark is None else mark for number, mark in marks.items()}
        least = min(progress.values(), default=0)
        cause = f"its probe did not finish a step within {self.patience_s:.3g} s, its share of the time-out"
        return {self._workers[number].process: cause for number in late if progress[number] == least}


def _no_answer(processes: Iterable[int]) -> dict[int, str]:
    return dict.fromkeys(processes, "it stopped answering")
