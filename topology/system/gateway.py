"""Calling a driver's library, which can block for ever, within a time limit."""

import queue
import threading
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from topology.system.deadline import Deadline
from topology.system.interface import HUNG, Answer, Library

_Question = tuple[str, tuple[int | str, ...]]
_T = TypeVar("_T")


class Gateway:
    """Makes one library's calls on a thread of its own, which is abandoned if one of them never returns."""

    def __init__(self, library: Library, deadline: Deadline) -> None:
        self._label = library.label
        self._calls = library.load()
        self._deadline = deadline
        self._tasks: queue.SimpleQueue[Callable[[], object] | None] = queue.SimpleQueue()
        self._results: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._latest: _Question = ("first", ())
        self._answered: dict[_Question, Answer] = {}
        self._hung: Answer | None = None
        self._thread = threading.Thread(target=self._serve, name=library.name, daemon=True)
        self._thread.start()

    def _serve(self) -> None:
        while task := self._tasks.get():
            try:
                self._results.put(task())
            except Exception as error:
                self._results.put(error)

    def ask(self, call: str, *arguments: int | str, within: Deadline | None = None) -> Answer:
        """The call's answer. Once a call has hung, every new one gets the same answer at once.

        `within` is a limit for this call alone, in place of the gateway's.
        """
        question = call, arguments
        if self._hung:
            return self._answered.get(question, self._hung)
        self._latest = question
        if threading.current_thread() is not self._thread:
            return self.run(partial(self.ask, call, *arguments), within)
        answer = self._calls(call, arguments)
        if not self._hung:  # or this thread has been given up meanwhile
            self._answered[question] = answer
        return self._hung or answer

    def run(self, work: Callable[[], _T], within: Deadline | None = None) -> _T:
        """Do work that asks many questions on the library's own thread, which spares each a change of threads.

        If a call hangs, the work is done again on this thread, with the answers that came until then.
        """
        if not self._hung:
            self._tasks.put(work)
            for wait_s in (within or self._deadline).slices():
                try:
                    result: _T | Exception = self._results.get(timeout=wait_s)
                except queue.Empty:
                    continue
                if isinstance(result, Exception):
                    raise result
                return result
            call, arguments = self._latest
            about = f" about GPU {arguments[0]}" if arguments else ""
            self._hung = Answer(HUNG, f"{self._label} did not answer the {call} call{about} in time")
            self._answered.pop(self._latest, None)
        return work()

    def close(self) -> None:
        """Let the thread end."""
        self._tasks.put(None)
