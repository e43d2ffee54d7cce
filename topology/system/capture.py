"""Recording all that detection asks of a machine, and answering the same questions from the record."""

import gzip
import io
import json
import tarfile
from collections.abc import Callable
from typing import Any, Literal, TypeVar

from pydantic import ValidationError
from pydantic_core import to_json

from topology.model.errors import TopologyError
from topology.model.record import Record, first_fault
from topology.system.interface import Answer, CommandResult, Library, System

MEMBER = "gputopo-capture.json"
_VERSION = 1
_T = TypeVar("_T")


class Capture(Record):
    """All that detection asked of one machine, with the answers.

    A question that is not here was answered "not there", so newer releases can ask more of old captures.
    """

    format: Literal["gputopo-capture"] = "gputopo-capture"
    version: Literal[1] = 1
    identity: dict[str, str] = {}
    environment: dict[str, str] = {}
    files: dict[str, str] = {}
    folders: dict[str, list[str]] = {}
    links: dict[str, str] = {}
    commands: dict[str, CommandResult] = {}
    libraries: dict[str, dict[str, Answer]] = {}


def _question(*words: int | str) -> str:
    """The key under which the answer to a command or a library call is kept."""
    return " ".join(map(str, words))


class Recorder:
    """A `System` that passes each question on to another, and keeps the answer in `capture`.

    A question that is asked again gets its first answer, as it will when the capture is replayed.
    """

    def __init__(self, system: System) -> None:
        self.has_drivers = system.has_drivers
        self.capture = Capture(identity=system.identity(), environment=system.environment())
        self._system = system

    @staticmethod
    def _keep(answers: dict[str, Any], question: str, answer: Any) -> None:
        if answer is not None and answer != []:
            answers.setdefault(question, answer)

    def read(self, path: str) -> str | None:
        self._keep(self.capture.files, path, self._system.read(path))
        return self.capture.files.get(path)

    def entries(self, path: str) -> list[str]:
        self._keep(self.capture.folders, path, self._system.entries(path))
        return self.capture.folders.get(path, [])

    def resolve(self, path: str) -> str | None:
        self._keep(self.capture.links, path, self._system.resolve(path))
        return self.capture.links.get(path)

    def run(self, *command: str) -> CommandResult | None:
        question = _question(*command)
        self._keep(self.capture.commands, question, self._system.run(*command))
        return self.capture.commands.get(question)

    def ask(self, library: Library, call: str, *arguments: int | str) -> Answer | None:
        question = _question(call, *arguments)
        answers = self.capture.libraries.setdefault(library.name, {})
        self._keep(answers, question, self._system.ask(library, call, *arguments))
        return answers.get(question)

    def asking(self, library: Library, work: Callable[[], _T]) -> _T:
        return self._system.asking(library, work)

    def environment(self) -> dict[str, str]:
        return self.capture.environment

    def identity(self) -> dict[str, str]:
        return self.capture.identity


class Replay:
    """A `System` that answers from a capture, as the machine did when it was recorded."""

    has_drivers = True

    def __init__(self, capture: Capture) -> None:
        self._capture = capture

    def read(self, path: str) -> str | None:
        return self._capture.files.get(path)

    def entries(self, path: str) -> list[str]:
        return self._capture.folders.get(path, [])

    def resolve(self, path: str) -> str | None:
        return self._capture.links.get(path)

    def run(self, *command: str) -> CommandResult | None:
        return self._capture.commands.get(_question(*command))

    def ask(self, library: Library, call: str, *arguments: int | str) -> Answer | None:
        return self._capture.libraries.get(library.name, {}).get(_question(call, *arguments))

    def asking(self, library: Library, work: Callable[[], _T]) -> _T:
        return work()

    def environment(self) -> dict[str, str]:
        return self._capture.environment

    def identity(self) -> dict[str, str]:
        return self._capture.identity


def pack_capture(capture: Capture) -> bytes:
    """A capture as a .tar.gz. It holds no time stamp or owner, so equal captures give equal bytes."""
    data = capture.model_dump()
    libraries = data.pop("libraries")
    data.update(libraries)  # in the file, each library's answers stand under its own name
    content = to_json(data, indent=1)
    member = tarfile.TarInfo(MEMBER)
    member.size = len(content)
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as tar:
        tar.addfile(member, io.BytesIO(content))
    return gzip.compress(packed.getvalue(), mtime=0)


def _with_libraries(data: object) -> object:
    """A file's data with the libraries' answers gathered. They are any table that is no field of a capture."""
    if not isinstance(data, dict):
        return data
    libraries = {}
    for name in sorted(data):
        if name not in Capture.model_fields and isinstance(data[name], dict):
            libraries[name] = data[name]
    return data | {"libraries": libraries}


def parse_capture(content: bytes, origin: str) -> Capture:
    """The capture in a JSON text. One that is cut off, invalid or too new raises a TopologyError."""
    try:
        data = json.loads(content)
        version = data.get("version") if isinstance(data, dict) else None
        if isinstance(version, int) and version > _VERSION:
            raise TopologyError(f"{origin}: capture version {version} is too new; upgrade gputopo")
        return Capture.model_validate(_with_libraries(data))
    except ValidationError as error:
        raise TopologyError(f"{origin}: not a valid capture: {first_fault(error)}") from None
    except (ValueError, RecursionError) as error:
        raise TopologyError(f"{origin}: not a whole capture ({error})") from None
