"""Standard error: messages, and progress that shows on a terminal and keeps out of logs."""

import sys
import time
from collections.abc import Iterator, Sequence
from typing import TypeVar

from topology.model.names import printable

_T = TypeVar("_T")
_ERASE_LINE = "\r\x1b[K"
_MAX_STATUS_CHARS = 79  # a line that wraps could not be erased
# How long to wait before showing progress, and then between updates.
_TERMINAL_DELAY_S = 0.5
_TERMINAL_INTERVAL_S = 0.1
_LOG_DELAY_S = 5.0
_LOG_INTERVAL_S = 30.0


def say(message: str) -> None:
    """Print a message, in place of any status line. It is one write, so that several ranks' lines do not mix."""
    erase = _ERASE_LINE if sys.stderr.isatty() else ""
    sys.stderr.write(f"{erase}gputopo: {printable(message)}\n")
    sys.stderr.flush()


class Status:
    """A line that is rewritten in place on a terminal. With `in_logs`, it is also logged now and then."""

    def __init__(self, in_logs: bool = False) -> None:
        self._terminal = sys.stderr.isatty()
        self._in_logs = in_logs
        self._shown = False
        self._next = time.monotonic() + (_TERMINAL_DELAY_S if self._terminal else _LOG_DELAY_S)

    def __enter__(self) -> "Status":
        return self

    def __exit__(self, *_: object) -> None:
        if self._shown:
            sys.stderr.write(_ERASE_LINE)
            sys.stderr.flush()

    def update(self, text: str) -> None:
        """Show this text, unless it is too soon after the last."""
        now = time.monotonic()
        if now < self._next:
            return
        self._next = now + (_TERMINAL_INTERVAL_S if self._terminal else _LOG_INTERVAL_S)
        if self._terminal:
            self._shown = True
            sys.stderr.write(f"{_ERASE_LINE}{printable(text)[:_MAX_STATUS_CHARS]}")
            sys.stderr.flush()
        elif self._in_logs:
            say(text)


def with_progress(items: Sequence[_T], doing: str) -> Iterator[_T]:
    """The items, with a count on a terminal of how many have been taken."""
    with Status() as status:
        for done, item in enumerate(items):
            status.update(f"{doing}: {done:,} of {len(items):,}")
            yield item
