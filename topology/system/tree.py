"""A copy of a machine's /sys and /proc, in a folder or an archive. Its links never lead outside it."""

import os
import posixpath
import stat
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import TypeVar

from topology.system.interface import Answer, CommandResult, Library

_MAX_LINKS = 40  # as Linux allows in one path
_MAX_FILE_BYTES = 16 << 20
_NOWHERE = "/\n"  # a path that no copy holds
_T = TypeVar("_T")


class _Tree(ABC):
    """A `System` that has files alone: no commands, libraries or environment. A subclass says where they are."""

    has_drivers = False

    @abstractmethod
    def _link(self, real: str) -> str | None:
        """The target of the symbolic link at this path, if it is one."""

    @abstractmethod
    def _content(self, real: str) -> bytes | None:
        """The content of the regular file at this path, if it is one."""

    @abstractmethod
    def _names(self, real: str) -> list[str] | None:
        """The names in the folder at this path, if it is one."""

    def _follow(self, path: str) -> str:
        """The real path, with links resolved as if the copy were the root, where ".." stays. A loop leads nowhere."""
        real = "/"
        names_ahead = path.split("/")[::-1]  # a stack, with the next name last
        links_followed = 0
        while names_ahead:
            step = posixpath.normpath(posixpath.join(real, names_ahead.pop()))
            target = self._link(step)
            if target is None:
                real = step
                continue
            links_followed += 1
            if links_followed > _MAX_LINKS:
                return _NOWHERE
            if target.startswith("/"):
                real = "/"
            names_ahead += reversed(target.split("/"))
        return real

    def read(self, path: str) -> str | None:
        content = self._content(self._follow(path))
        return None if content is None else content.decode(errors="replace").strip()

    def entries(self, path: str) -> list[str]:
        return sorted(self._names(self._follow(path)) or ())

    def resolve(self, path: str) -> str | None:
        real = self._follow(path)
        exists = self._names(real) is not None or self._content(real) is not None
        return real if exists else None

    def run(self, *command: str) -> CommandResult | None:
        return None

    def ask(self, library: Library, call: str, *arguments: int | str) -> Answer | None:
        return None

    def asking(self, library: Library, work: Callable[[], _T]) -> _T:
        return work()

    def environment(self) -> dict[str, str]:
        return {}

    def identity(self) -> dict[str, str]:
        name = self.read("/proc/sys/kernel/hostname") or self.read("/etc/hostname")
        return {"name": name} if name else {}


class MemoryTree(_Tree):
    """A copy held in memory, as it comes out of an archive: files and links by their absolute paths."""

    def __init__(self, files: Mapping[str, bytes], links: Mapping[str, str]) -> None:
        self._files = files
        self._links = links
        self._folders: dict[str, set[str]] = defaultdict(set)
        for path in (*files, *links):
            self._list_in_folders(path)

    def _list_in_folders(self, path: str) -> None:
        """Enter a path in its folder, that folder in its own, and so on up to one that is there already."""
        while path != "/":
            folder, name = posixpath.split(path)
            if name in self._folders[folder]:
                return
            self._folders[folder].add(name)
            path = folder

    def _link(self, real: str) -> str | None:
        return self._links.get(real)

    def _content(self, real: str) -> bytes | None:
        return self._files.get(real)

    def _names(self, real: str) -> list[str] | None:
        return list(self._folders[real]) if real in self._folders else None


class FolderTree(_Tree):
    """A copy on disk, in the folder `root`."""

    def __init__(self, root: str) -> None:
        self._root = os.path.realpath(root).rstrip("/")

    def _link(self, real: str) -> str | None:
        try:
            return os.readlink(self._root + real)
        except (OSError, ValueError):
            return None

    def _content(self, real: str) -> bytes | None:
        try:
            if not stat.S_ISREG(os.lstat(self._root + real).st_mode):  # a pipe would block for ever
                return None
            with open(self._root + real, "rb") as file:
                return file.read(_MAX_FILE_BYTES)
        except (OSError, ValueError):
            return None

    def _names(self, real: str) -> list[str] | None:
        try:
            return os.listdir(self._root + real)
        except (OSError, ValueError):
            return None
