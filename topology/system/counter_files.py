"""The files of error counters for which the kernel asks a device. A job can start without them.

So they get little time, and one that does not answer is merely unknown: it makes no result incomplete.
"""

import re

from topology.system.deadline import Deadline
from topology.system.gateway import Gateway
from topology.system.interface import OK, Library

# The first group is the device's folder.
_COUNTER_FILE = re.compile(r"(/sys/.*?)/(?:ports/[0-9]+/(?:hw_)?counters|ras)/\w+")
_ONE_READ_S = 0.5
_ALL_READS_S = 2.0
_SHARE_OF_ONE_READ = 0.05  # of the time that detection has left


def is_counter(path: str) -> bool:
    """Whether a path is that of such a file."""
    return _COUNTER_FILE.fullmatch(path) is not None


class CounterFiles:
    """Reads them through `kernel`, whose calls are paths, until their time is used up. A stuck device is asked once."""

    def __init__(self, kernel: Library, deadline: Deadline) -> None:
        self._kernel = kernel
        self._deadline = deadline
        self._gateway: Gateway | None = None
        self._left_s = _ALL_READS_S
        self._stuck_devices: set[str] = set()

    def read(self, path: str) -> str | None:
        """The file's content, or None if it is not there or there is no time for it."""
        device = _COUNTER_FILE.sub(r"\1", path)
        if self._left_s <= 0 or device in self._stuck_devices:
            return None
        self._gateway = self._gateway or Gateway(self._kernel, self._deadline)
        limit = Deadline(min(_ONE_READ_S, self._deadline.remaining_s * _SHARE_OF_ONE_READ), self._deadline)
        answer = self._gateway.ask(path, within=limit)
        self._left_s -= limit.elapsed_s
        if answer.code == OK:
            content: str | None = answer.value
            return content
        self._stuck_devices.add(device)
        self.close()  # its thread is lost, and the next read gets a new one
        return None

    def close(self) -> None:
        """Let the thread end."""
        if self._gateway:
            self._gateway.close()
            self._gateway = None
