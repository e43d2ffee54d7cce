"""Reading alike hosts once. Their outputs differ only in names, UUIDs and the like, which are then exchanged."""

from collections.abc import Callable, Sequence

from topology.evidence.sorting import Said
from topology.model.host import Host


class AlikeHosts:
    """Reads hosts' outputs with `read`."""

    def __init__(self, read: Callable[[Sequence[Said]], Host]) -> None:
        self._read = read

    def host(self, outputs: Sequence[Said]) -> Host:
        """The host that printed this."""
        return self._read(outputs)
