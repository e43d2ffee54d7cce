"""Calling a driver's library, which can block for ever, within a time limit."""

import queue
import threading

from topology.system.deadline import Deadline
from topology.system.interface import HUNG, Answer, Library

_Question = tuple[str, tuple[int | str, ...]]


class Gateway:
    """Makes one library's calls on a thread of its own, which is abandoned if one of them never returns."""

    def __init__(self, library: Library, deadline: Deadline) -> None:
        self._label = library.label
        self._calls = library.load()
        self._deadline = deadline
        self._questions: queue.SimpleQueue[_Question | None] = queue.SimpleQueue()
        self._answers: queue.SimpleQueue[Answer | Exception] = queue.SimpleQueue()
        self._hung: Answer | None = None
        threading.Thread(target=self._serve, name=library.name, daemon=True).start()

    def _serve(self) -> None:
        while question := self._questions.get():
            try:
                self._answers.put(self._calls(*question))
            except Exception as error:
                self._answers.put(error)

    def ask(self, call: str, *arguments: int | str, within: Deadline | None = None) -> Answer:
        """The call's answer. Once a call has hung, every later one gets the same answer at once.

        `within` is a limit for this call alone, in place of the gateway's.
        """
        if self._hung:
            return self._hung
        self._questions.put((call, arguments))
        for wait_s in (within or self._deadline).slices():
            try:
                answer = self._answers.get(timeout=wait_s)
            except queue.Empty:
                continue
            if isinstance(answer, Exception):
                raise answer
            return answer
        about = f" about GPU {arguments[0]}" if arguments else ""
        self._hung = Answer(HUNG, f"{self._label} did not answer the {call} call{about} in time")
        return self._hung

    def close(self) -> None:
        """Let the thread end."""
        self._questions.put(None)
