"""A time limit that a signal can also end."""

import time
from collections.abc import Iterator

DEFAULT_TIMEOUT_S = 120.0


class Deadline:
    def __init__(self, seconds: float, within: "Deadline | None" = None) -> None:
        self.seconds = seconds
        self._start = time.monotonic()
        self._within = within
        self._end = self._start + seconds
        self.stopped = False

    @property
    def elapsed_s(self) -> float:
        return time.monotonic() - self._start

    @property
    def remaining_s(self) -> float:
        own = max(0.0, self._end - time.monotonic())
        return min(own, self._within.remaining_s) if self._within else own

    def stop(self, grace_s: float) -> None:
        """Bring the end forward. Safe in a signal handler."""
        self._end, self.stopped = min(self._end, time.monotonic() + grace_s), True

    def share(self, fraction: float) -> "Deadline":
        """An earlier limit, so that a step that hangs leaves time to report it."""
        return Deadline(self.remaining_s * fraction, self)

    def slices(self) -> Iterator[float]:
        """Short waits that add up to the time left, so that a waiter notices `stop`."""
        while remaining := self.remaining_s:
            yield min(remaining, 0.05)
