"""Files, folders and archives as one kind of thing, so that hosts can be told apart in any of them."""

import os
from collections import defaultdict
from dataclasses import dataclass

from topology.evidence.saved import Evidence, is_system_copy, system_root
from topology.model.errors import TopologyError
from topology.model.files import FilePath, read_file
from topology.model.storage import MAX_DOCUMENT_BYTES
from topology.system.archive import Archive, is_archive, unpack

MAX_ENTRIES = 1_000_000


@dataclass(eq=False)
class Piece:
    """A file, a folder, or what an archive or one of its folders holds.

    Attributes:
        path: Its name, for messages and for naming a host. It is "-" for standard input.
        nested: Whether the user named only a folder or an archive around it.
        packed: Whether it came out of an archive.
    """

    path: str
    nested: bool = False
    packed: bool = False
    _content: bytes | None = None
    _archive: Archive | None = None

    @classmethod
    def named(cls, path: FilePath, content: bytes | None = None) -> "Piece":
        """What a user has named, with its content if that has been read already."""
        if not isinstance(path, str | os.PathLike):
            raise TopologyError(f"{path!r} is not a path; give each file or folder as an argument of its own")
        return cls(os.fspath(path), _content=content)

    @classmethod
    def of_text(cls, origin: str, content: bytes) -> "Piece":
        """Some of a file's content."""
        return cls(origin, packed=True, _content=content)

    @property
    def origin(self) -> str:
        """What messages call it."""
        return "standard input" if self.path == "-" else self.path

    @property
    def is_folder(self) -> bool:
        """Whether it is a folder, on disk or in an archive."""
        return self._content is None if self.packed else self.path != "-" and os.path.isdir(self.path)

    @property
    def content(self) -> bytes:
        """A file's bytes, or none for a folder. They are read once, since the file may be a pipe."""
        if self._content is None and not self.is_folder:
            self._content = read_file(self.path, MAX_DOCUMENT_BYTES)
        return self._content or b""

    def forget(self) -> None:
        """Let go of the content, which will not be asked for again."""
        self._content, self._archive = b"", None

    def add_to(self, evidence: Evidence) -> None:
        """Read it as evidence of one host."""
        if self._archive is not None:
            evidence.add_unpacked(self._archive, self.origin)
        elif self.is_folder:
            evidence.add_path(self.path)
        elif self.packed and is_archive(self.content):
            evidence.skipped.append(f"{self.origin}: an archive inside an archive")
        else:
            evidence.add(self.content, self.origin, self.nested)

    def entries(self) -> list["Piece"]:
        """What it holds, without hidden files and links. A file, and a copy of /sys and /proc, hold nothing."""
        if self._archive is None and not self.packed and is_archive(self.content):
            self._archive = unpack(self.content, self.origin)
        if self._archive is not None:
            return [] if system_root(self._archive.files) == "" else self._members(self._archive)
        if not self.is_folder or is_system_copy(self.path):
            return []
        try:
            with os.scandir(self.path) as found:
                paths = [entry.path for entry in found if _is_plain(entry)]
        except OSError as error:
            raise TopologyError(f"cannot read {self.path}: {error.strerror}") from None
        if len(paths) > MAX_ENTRIES:
            raise TopologyError(f"{self.path}: more files than the limit of {MAX_ENTRIES:,}")
        return [Piece(path, nested=True) for path in sorted(paths)]

    def _members(self, archive: Archive) -> list["Piece"]:
        folders: dict[str, Archive] = defaultdict(lambda: Archive({}, {}))
        members = {}
        for path, content in archive.files.items():
            top, slash, rest = path[1:].partition("/")
            if slash:
                folders[top].files[f"/{rest}"] = content
            else:
                members[top] = Piece(f"{self.origin}/{top}", nested=True, packed=True, _content=content)
        for path, target in archive.links.items():
            top, slash, rest = path[1:].partition("/")
            if slash:
                folders[top].links[f"/{rest}"] = target
        for top, folder in folders.items():
            members[top] = Piece(f"{self.origin}/{top}", nested=True, packed=True, _archive=folder)
        return [members[name] for name in sorted(members) if not name.startswith(".")]


def _is_plain(entry: os.DirEntry[str]) -> bool:
    """A link could lead anywhere, and a pipe would block."""
    is_regular = entry.is_file(follow_symlinks=False) or entry.is_dir(follow_symlinks=False)
    return is_regular and not entry.name.startswith(".")
