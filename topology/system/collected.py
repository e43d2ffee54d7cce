"""The collector's output, as a `System` that answers as its host would have.

Between a first and a last line that start with `MARK`, each line of the collector's own starts with "@":

    @var NAME=VALUE                     a variable of the environment
    @list FOLDER;NAME;NAME              some of a folder's entries
    @link PATH;TARGET                   where a path leads
    @files FOLDER;NAME=TEXT;NAME=TEXT   short files, with "%", ";" and line ends escaped as in a URL
    @bytes PATH;HEX                     a file that is not text
    @stuck FOLDER;NAME NAME             files of a device that did not answer
    @text PATH                          a long file, whose lines follow
    @run COMMAND                        a command, whose lines follow, and then "@exit STATUS" or "@exit hung"
    @|LINE                              one such line

Other lines, such as a login's banner, are passed over. So are kinds of line that a later release may add.
"""

import posixpath
import re
from collections.abc import Callable, Iterator
from typing import TypeVar
from urllib.parse import unquote

from topology.model.errors import TopologyError
from topology.system.counter_files import is_counter
from topology.system.interface import OK, UNANSWERED, Answer, CommandResult, Library
from topology.system.live import routed_interfaces
from topology.system.wanted import Command, Files, Wanted

NAME = "gputopo-collector"
_VERSION = 1
MARK = f"{NAME} {_VERSION}"
_BORDER = re.compile(rf"{NAME} ([0-9]{{1,4}}) (?:begins|ends after ([0-9]{{1,9}}) lines)[ \t\r]*$", re.MULTILINE)
_OWN_LINE = re.compile(r"^[ \t]*@(\||[a-z]+ )([^\r\n]*)", re.MULTILINE)
_HOST_NAME = re.compile(r"@files /proc/sys/kernel;hostname=([\w.-]+)")
_ADDRESSES = "ip -4 -o address show"
IDENTITY: tuple[Wanted, ...] = (
    Files("/proc/sys/kernel", "hostname"),
    Files("/etc", "hostname"),
    Files("/proc/net", "route"),
    Command("uname -m"),
    Command(_ADDRESSES),
)
"""The rows of the collector's table from which `Collected.identity` is worked out."""
_T = TypeVar("_T")


def split_outputs(text: str) -> tuple[list[str], str]:
    """Each output of the collector in a text, whole or cut off; and the text around them."""
    outputs = []
    around = []
    position = 0
    is_inside = False
    for border in _BORDER.finditer(text):
        is_last_line = border[2] is not None
        end = border.end() if is_last_line else border.start()
        if is_inside or is_last_line:
            outputs.append(text[position:end])
            around.append("\n" * outputs[-1].count("\n"))  # so that the other lines keep their numbers
        else:
            around.append(text[position:end])
        position, is_inside = end, not is_last_line
    if is_inside:
        outputs.append(text[position:])
    else:
        around.append(text[position:])
    return outputs, "".join(around)


def host_name_in(output: str) -> str | None:
    """The name that an output gives its host. It comes first, so even one that is cut off may have it."""
    found = _HOST_NAME.search(output)
    return found[1] if found else None


class Collected:
    """A `System` that answers from one output of the collector. An output that is not whole is refused."""

    has_drivers = True

    def __init__(self, output: str, origin: str) -> None:
        self._variables: dict[str, str] = {}
        self._files: dict[str, str] = {}
        self._folders: dict[str, list[str]] = {}
        self._links: dict[str, str] = {}
        self._commands: dict[str, CommandResult] = {}
        self._stuck: set[str] = set()
        self._unanswered: set[str] = set()
        lines = _OWN_LINE.findall(output)
        _check_whole(output, len(lines), origin)
        try:
            for kind, rest, block in _with_blocks(lines):
                self._take(kind, rest, block)
        except ValueError:
            raise TopologyError(f"{origin}: the collector's line @{kind}{rest[:40]} is damaged") from None

    def _take(self, kind: str, rest: str, block: list[str]) -> None:
        path, *fields = rest.rstrip().split(";")
        path = _plain_path(unquote(path))
        if kind == "files ":
            for field in fields:
                name, text = field.split("=", 1)
                self._files[f"{path}/{name}"] = unquote(text).strip()
        elif kind == "link ":
            [target] = fields
            self._links[path] = unquote(target)
        elif kind == "list ":
            self._folders.setdefault(path, []).extend(map(unquote, fields))
        elif kind == "text ":
            self._files[path] = "\n".join(block).strip()
        elif kind == "bytes ":
            [digits] = fields
            self._files[path] = bytes.fromhex(digits).decode(errors="replace").strip()
        elif kind == "stuck ":
            [names] = fields
            self._stuck.update(f"{path}/{name}" for name in names.split())
        elif kind == "var ":
            name, value = rest.rstrip().split("=", 1)
            self._variables[name] = value
        elif kind == "run ":
            *said, status = block or [""]
            hung = status == "hung"
            result = CommandResult(None, "") if hung else CommandResult(int(status), "\n".join(said))
            self._commands[rest.rstrip()] = result

    def read(self, path: str) -> str | None:
        # A device that no probe cares about is no problem, as on a live host; nor is a counter.
        if path in self._stuck and not is_counter(path):
            self._unanswered.add(posixpath.dirname(path))
        return self._files.get(_plain_path(path))

    def entries(self, path: str) -> list[str]:
        return sorted(self._unanswered if path == UNANSWERED else self._folders.get(path, ()))

    def resolve(self, path: str) -> str | None:
        return self._links.get(path)

    def run(self, *command: str) -> CommandResult | None:
        return self._commands.get(" ".join(command))

    def ask(self, library: Library, call: str, *arguments: int | str) -> Answer | None:
        """The collector loads no library, but has a function for each question about its own process."""
        result = self.run(f"{library.name}_{call}", *map(str, arguments))
        return Answer(OK, result.output) if result and result.status == 0 else None

    def asking(self, library: Library, work: Callable[[], _T]) -> _T:
        return work()

    def environment(self) -> dict[str, str]:
        return self._variables

    def identity(self) -> dict[str, str]:
        known = {
            "name": self.read("/proc/sys/kernel/hostname") or self.read("/etc/hostname"),
            "address": self._address(),
            "arch": self._output_of("uname -m").strip(),
        }
        return {key: value for key, value in known.items() if value}

    def _output_of(self, command: str) -> str:
        result = self._commands.get(command)
        return result.output if result and result.status == 0 else ""

    def _address(self) -> str | None:
        """The first IPv4 address of the default route's interface, from lines such as "2: eth0  inet 10.0.0.7/24"."""
        addresses = re.findall(r"(?m)^[0-9]+: (\S+)\s+inet ([0-9.]+)", self._output_of(_ADDRESSES))
        first_address = dict(reversed(addresses))
        for interface in routed_interfaces(self.read("/proc/net/route") or ""):
            if interface in first_address:
                return str(first_address[interface])
        return None


def _plain_path(path: str) -> str:
    return posixpath.normpath(path) if "//" in path else path  # as where a variable ends in a slash


def _check_whole(output: str, line_count: int, origin: str) -> None:
    first = _BORDER.match(output)
    last = _BORDER.search(output, output.rfind(NAME))
    if not first or first[2]:
        raise TopologyError(f"{origin}: the start of the collector's output is missing")
    if int(first[1]) > _VERSION:
        raise TopologyError(f"{origin}: the output of collector version {first[1]} is too new; upgrade gputopo")
    if not last or not last[2]:
        raise TopologyError(f"{origin}: the collector's output is cut off after {line_count} lines")
    if int(last[2]) != line_count:
        raise TopologyError(f"{origin}: the collector printed {last[2]} lines, but {line_count} are here")


def _with_blocks(lines: list[tuple[str, str]]) -> Iterator[tuple[str, str, list[str]]]:
    """Each line that stands alone, with the lines that belong to it. A command's last one is its status."""
    head = None
    block: list[str] = []
    for kind, rest in lines:
        if kind == "|":
            block.append(rest)
        elif kind == "exit ":
            block.append(rest.strip())
        else:
            if head:
                yield *head, block
            head, block = (kind, rest), []
    if head:
        yield *head, block
