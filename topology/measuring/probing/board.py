"""The store through which a run is coordinated, as JSON messages."""

import json
from typing import Any, NamedTuple

from topology.cluster.gather.job import foreign_errors
from topology.cluster.gather.stores import TcpStore
from topology.measuring.probing.library import Store, load_library

_SHORTEST_BEAT_S = 0.1
_BEATS_A_SECOND = 2000  # of all the ranks together, which one server has to answer


class Invitation(NamedTuple):
    """What rank 0 tells the others before a run: the library, and where its store will be."""

    library: str
    address: str
    port: int
    processes: int

    @property
    def beat_s(self) -> float:
        """How often each rank shows that it is alive."""
        return max(_SHORTEST_BEAT_S, self.processes / _BEATS_A_SECOND)


class Board:
    """One process's connection to the store.

    Attributes:
        library: The library whose store it is.
        for_groups: The store as that library takes it.
        store: The same, for bytes.
    """

    def __init__(self, invitation: Invitation, timeout_s: float, serve: bool = False) -> None:
        self.library = load_library(invitation.library)
        with foreign_errors():
            raw = self.library.connect(invitation.address, invitation.port, serve, timeout_s)
        self.for_groups = Store(raw, invitation.address, invitation.port)
        self.store = TcpStore(raw, "measure")

    def put(self, key: str, message: object) -> None:
        """Put a message under a key, or replace it."""
        self.store.put(key, json.dumps(message).encode())

    def get(self, key: str) -> Any:
        """The message under a key, or None if there is none yet."""
        return json.loads(self.store.get(key) or b"null")

    def wait_for(self, key: str) -> Any:
        """The message under a key, as soon as there is one."""
        return json.loads(self.store.wait_for(key))

    def meet(self, key: str, count: int) -> None:
        """Return once so many processes have come to this key."""
        if self.store.count(key, 1) == count:
            self.put(f"{key}/open", True)
        self.wait_for(f"{key}/open")
