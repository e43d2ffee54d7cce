"""What detection may ask of a machine. Every answer is plain data, so that it can be recorded."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, TypeVar

TOPOLOGY_FILE_VARIABLE = "NCCL_TOPO_FILE"

UNANSWERED = "files that did not answer"
"""Not a path, but `System.entries` takes it: it lists the files whose reading was given up so far."""

OK = 0
"""The code of a library call that succeeded."""
HUNG = -1
"""The code of a library call that never returned. All other codes are the library's own."""
_T = TypeVar("_T")


class Answer(NamedTuple):
    """The outcome of a library call. `value` is the result where `code` is OK, and otherwise says what went wrong."""

    code: int
    value: Any


Calls = Callable[[str, tuple[int | str, ...]], Answer]
"""Makes the library call of this name with these arguments. The first argument, if any, names a GPU."""


class Library(NamedTuple):
    """A vendor's management library, such as NVML.

    Attributes:
        name: The key under which a capture stores its answers.
        label: Its name in messages.
        load: Loads its bindings. Only a live system does that.
        may_be_given_up: Whether detection can do without its answers, so that a call gets only a share of the time.
    """

    name: str
    label: str
    load: Callable[[], Calls]
    may_be_given_up: bool = False


class CommandResult(NamedTuple):
    """How a command ended, and its standard output. `status` is None if it did not finish in time."""

    status: int | None
    output: str


class System(Protocol):
    """A machine, or a record of one. None always means "not there, or not readable"."""

    @property
    def has_drivers(self) -> bool:
        """False for a mere copy of a machine's files, of which no driver or tool can be asked."""

    def read(self, path: str) -> str | None:
        """A text file, without the white space around it."""

    def entries(self, path: str) -> list[str]:
        """The sorted names in a folder."""

    def resolve(self, path: str) -> str | None:
        """Where a path leads, through any links."""

    def run(self, *command: str) -> CommandResult | None:
        """Run a program, without a shell."""

    def ask(self, library: Library, call: str, *arguments: int | str) -> Answer | None:
        """Make one call of a vendor's library."""

    def asking(self, library: Library, work: Callable[[], _T]) -> _T:
        """Do some work that only asks a library, many times. It may be done twice, so it must change nothing."""

    def environment(self) -> dict[str, str]:
        """The variables that bear on detection, as far as they are set."""

    def identity(self) -> dict[str, str]:
        """The host's `name`, `address` and processor `arch`, where known."""
