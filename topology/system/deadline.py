"""A time limit that a signal can also end."""

import time
from collections.abc import Iterator

DEFAULT_TIMEOUT_S = 120.0
_SLICE_S = 0.05


class Deadline:
    """A time limit that starts when it is made, and never outlasts the one that it is `within`.

    Attributes:
        seconds: The time that was allowed at first.
        stopped: Whether `stop` was called.
    """

    def __init__(self, seconds: float, within: "Deadline | None" = None) -> None:
        self.seconds = seconds
        self._start = time.monotonic()
        self._within = within
        self._end = self._start + seconds
        self.stopped = False

    @property
    def elapsed_s(self) -> float:
        """The seconds since it started."""
        return time.monotonic() - self._start

    @property
    def remaining_s(self) -> float:
        """The seconds that are left, or 0."""
        own = max(0.0, self._end - time.monotonic())
        return min(own, self._within.remaining_s) if self._within else own

    def stop(self, grace_s: float) -> None:
        """End within `grace_s` seconds. Safe in a signal handler."""
        self._end = min(self._end, time.monotonic() + grace_s)
        self.stopped = True

    def renew(self) -> None:
        """Allow the whole time again from now, unless `stop` was called."""
        if not self.stopped:
            self._end = time.monotonic() + self.seconds

    def share(self, fraction: float) -> "Deadline":
        """An earlier limit, so that a step that hangs leaves time to report it."""
        return Deadline(self.remaining_s * fraction, self)

    def slices(self) -> Iterator[float]:
        """Short waits that add up to the time left, so that a waiter notices `stop`."""
        while remaining := self.remaining_s:
            yield min(remaining, _SLICE_S)
