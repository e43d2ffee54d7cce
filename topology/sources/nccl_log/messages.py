"""NCCL's messages, picked out of whatever else a job and its launcher print.

A message is `HOST:PID:TID [DEVICE] NCCL INFO text`, and a warning has `file:line` before `NCCL WARN` (debug.cc). It may
stand anywhere in a line: after a launcher's prefix, or in the middle of another process's message.
"""

import io
import re
import string
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple, TypeVar

from topology.sources.text.cleaning import without_decoration

MAX_HOSTS = 20_000
_BLOCK_CHARS = 1 << 16
_MESSAGE_CHARS = 2048  # NCCL's own buffer is no longer
_HEAD_CHARS = 512
_NAME_CHARS = 100
_TIMES_BY_CHANCE = 2  # a spelling that is seen more often is taken for a host's name

_LINE_END = re.compile(r"[\r\n]+")
_MARK = re.compile(r"NCCL[ \t](INFO|WARN)[ \t]")
_HEAD = re.compile(
    r":([0-9]{1,10}):([0-9]{1,10})\s+\[-?[0-9]{1,4}\]\s+(?:([^\[\]]{1,300}):[0-9]{1,6}(?: \([\w:]{1,80}\))?\s+)?$"
)
_IN_NAMES = string.ascii_letters + string.digits + "._-"
_Key = TypeVar("_Key")
_Value = TypeVar("_Value")


class Message(NamedTuple):
    """One message of one thread.

    Attributes:
        host: The name of its host. It is empty, like the next two, where the start of the line is missing.
        process: The id of its process.
        thread: The id of its thread.
        source_file: For a warning, the file of NCCL's source that gave it.
        is_warning: Whether it is a WARN and not an INFO.
        text: What follows that word, with its indentation.
        is_cut: Whether another message broke into it, so that its end may be missing.
    """

    host: str
    process: str
    thread: str
    source_file: str
    is_warning: bool
    text: str
    is_cut: bool


class _Head(NamedTuple):
    """What stands before a mark. It starts at the offset `start`."""

    start: int
    host: str = ""
    process: str = ""
    thread: str = ""
    source_file: str = ""


def remember(recent: dict[_Key, _Value], key: _Key, value: _Value, most: int) -> None:
    """Store a value. Where `most` are stored already, the older half is forgotten."""
    if recent.pop(key, None) is None and len(recent) >= most:
        for old in list(recent)[: most // 2]:
            del recent[old]
    recent[key] = value


class Scanner:
    """Finds the messages of one job, in one file or several, and mends the names of hosts that tearing has spoilt."""

    def __init__(self) -> None:
        self._times_seen: dict[str, int] = {}
        self._host_of_process: dict[str, str] = {}

    def messages(self, file: BinaryIO) -> Iterator[Message]:
        """The messages in a file, which is read a block at a time."""
        for line in _lines(file):
            if "NCCL" in line:
                yield from self._in_line(without_decoration(line))

    def _in_line(self, line: str) -> Iterator[Message]:
        marks = list(_MARK.finditer(line))
        heads = []
        end_of_last = 0
        for mark in marks:
            heads.append(self._head(line, end_of_last, mark.start()))
            end_of_last = mark.end()
        ends = [*(head.start for head in heads[1:]), len(line)]
        for mark, head, end in zip(marks, heads, ends):
            text = line[mark.end() : min(end, mark.end() + _MESSAGE_CHARS)]
            # A space before the next message is a line end that a web page has lost.
            is_cut = end < len(line) and not text.endswith(" ")
            yield Message(
                head.host, head.process, head.thread, head.source_file, mark[1] == "WARN", text.rstrip(), is_cut
            )

    def _head(self, line: str, end_of_last: int, mark: int) -> _Head:
        found = _HEAD.search(line, max(end_of_last, mark - _HEAD_CHARS), mark)
        if not found:
            return _Head(mark)
        before = line[max(end_of_last, found.start() - _NAME_CHARS) : found.start()]
        spelling = before[len(before.rstrip(_IN_NAMES)) :]
        host = self._host(spelling, found[1], breaks_in=end_of_last > 0)
        return _Head(found.start() - min(len(host), len(spelling)), host, found[1], found[2], found[3] or "")

    def _host(self, spelling: str, process: str, breaks_in: bool) -> str:
        """The host that is meant: "0.013node2" has another line's end before it, and "de2" has lost its start."""
        if breaks_in and (host := self._known_ending(spelling, 0)):
            return host
        times = self._times_seen.get(spelling, 0) + 1
        remember(self._times_seen, spelling, times, 2 * MAX_HOSTS)
        if times > _TIMES_BY_CHANCE:
            remember(self._host_of_process, process, spelling, MAX_HOSTS)
            return spelling
        usual = self._host_of_process.get(process, "")
        if spelling and usual.endswith(spelling):
            return usual
        return self._known_ending(spelling, _TIMES_BY_CHANCE) or spelling

    def _known_ending(self, spelling: str, by_chance: int) -> str | None:
        """The end of a spelling that was seen most often by itself, if that was more often than `by_chance`."""
        endings = (spelling[skipped:] for skipped in range(len(spelling)))
        likeliest = max(endings, key=lambda ending: self._times_seen.get(ending, 0), default="")
        return likeliest if self._times_seen.get(likeliest, 0) > by_chance else None


def _lines(file: BinaryIO) -> Iterator[str]:
    """The lines of a file. A very long one comes in parts.

    NCCL writes ASCII, and a job's own output may be any bytes. So all that is not UTF-8 is dropped, and so are zeros,
    which also leaves the ASCII of a file in UTF-16.
    """
    text = io.TextIOWrapper(file, encoding="utf-8", errors="ignore", newline="")
    rest = ""
    try:
        while block := text.read(_BLOCK_CHARS):
            *lines, rest = _LINE_END.split(rest + block.replace("\0", ""))
            yield from lines
            if len(rest) > _BLOCK_CHARS:
                cut = _between_messages(rest)
                yield rest[:cut]
                rest = rest[cut:]
        yield rest
    finally:
        text.detach()  # or it would close standard input


def _between_messages(line: str) -> int:
    """An offset near the end of an unfinished line that splits no message."""
    mark = line.rfind("NCCL ", len(line) - 2 * _MESSAGE_CHARS)
    while mark >= 0:
        if head := _HEAD.search(line, mark - _HEAD_CHARS, mark):
            return max(len(line[: head.start()].rstrip(_IN_NAMES)), head.start() - _NAME_CHARS)
        mark = line.rfind("NCCL ", len(line) - 2 * _MESSAGE_CHARS, mark)
    return len(line) - _HEAD_CHARS
