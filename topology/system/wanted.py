"""The kinds of row in the collector's table. Each names questions that a probe may put to a `System`.

A path is absolute and spelt as the probe spells it. It may hold the shell's wildcards, and `${VARIABLE}`.
Patterns for lines are POSIX extended regular expressions.
"""

from typing import NamedTuple


class Files(NamedTuple):
    """Short files for `System.read`.

    Attributes:
        folders: The folders that hold them.
        names: Their names, with spaces between them.
        asks_device: Whether the kernel calls a device to answer, which can hang. They are then read with a time limit.
        without: The lines to leave out.
    """

    folders: str
    names: str
    asks_device: bool = False
    without: str = ""


class LongFile(NamedTuple):
    """One file of many lines for `System.read`. After its first empty line, only lines that match `then_only` count."""

    path: str
    then_only: str = ""


class BinaryFiles(NamedTuple):
    """A file that is not text, of each PCI device whose class matches the shell's pattern `pci_classes`."""

    folders: str
    name: str
    pci_classes: str


class Listings(NamedTuple):
    """Folders for `System.entries`."""

    folders: str


class Links(NamedTuple):
    """Links to folders, for `System.resolve`."""

    paths: str


class Command(NamedTuple):
    """A command for `System.run`, which must change nothing. Lines that match `without` are left out."""

    line: str
    without: str = ""


class Function(NamedTuple):
    """A function of the shell, which must change nothing, and the plain words to call it with. It runs as a command."""

    name: str
    body: str
    arguments: str = ""


Wanted = Files | LongFile | BinaryFiles | Listings | Links | Command | Function
