"""Standard error: messages, and progress that shows on a terminal and keeps out of logs."""

import sys
import time
from collections.abc import Iterator, Sequence
from typing import TypeVar

from topology.model.names import printable

_T = TypeVar("_T")
_ERASE_LINE = "\r\x1b[K"
_FIRST_NOTICE_S, _NEXT_NOTICE_S = 5.0, 30.0


def say(message: str) -> None:
    """One write, so that the lines of several ranks do not mix."""
    sys.stderr.write(f"{_ERASE_LINE * sys.stderr.isatty()}gputopo: {printable(message)}\n")
    sys.stderr.flush()


class Status:
    """A line that is rewritten in place on a terminal. With `in_logs`, it is also logged now and then."""

    def __init__(self, in_logs: bool = False) -> None:
        self._terminal, self._in_logs, self._shown = sys.stderr.isatty(), in_logs, False
        self._next = time.monotonic() + (0.5 if self._terminal else _FIRST_NOTICE_S)

    def __enter__(self) -> "Status":
        return self

    def __exit__(self, *_: object) -> None:
        if self._shown:
            sys.stderr.write(_ERASE_LINE)
            sys.stderr.flush()

    def update(self, text: str) -> None:
        if (now := time.monotonic()) < self._next:
            return
        self._next = now + (0.1 if self._terminal else _NEXT_NOTICE_S)
        if self._terminal:
            self._shown = True
            sys.stderr.write(f"{_ERASE_LINE}{printable(text)[:79]}")
            sys.stderr.flush()
        elif self._in_logs:
            say(text)


def with_progress(items: Sequence[_T], doing: str) -> Iterator[_T]:
    with Status() as status:
        for done, item in enumerate(items):
            status.update(f"{doing}: {done:,} of {len(items):,}")
            yield item
