"""Recording all that detection asks of a machine, and answering the same questions from the record."""

import gzip
import io
import json
import tarfile
from typing import Any, Literal

from pydantic import ValidationError
from pydantic_core import to_json

from topology.model.errors import TopologyError
from topology.model.files import FilePath, write_file
from topology.model.record import Record, first_fault
from topology.system.interface import Answer, CommandResult, Library, System

MEMBER = "gputopo-capture.json"
_VERSION = 1


class Capture(Record):
    """A question that is not here was answered "not there", so newer releases can ask more of old captures."""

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
    return " ".join(map(str, words))


class Recorder:
    """Passes each question on to a system, and keeps the answer."""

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
        self._keep(self.capture.commands, _question(*command), self._system.run(*command))
        return self.capture.commands.get(_question(*command))

    def ask(self, library: Library, call: str, *arguments: int | str) -> Answer | None:
        answers = self.capture.libraries.setdefault(library.name, {})
        self._keep(answers, _question(call, *arguments), self._system.ask(library, call, *arguments))
        return answers.get(_question(call, *arguments))

    def environment(self) -> dict[str, str]:
        return self.capture.environment

    def identity(self) -> dict[str, str]:
        return self.capture.identity


class Replay:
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

    def environment(self) -> dict[str, str]:
        return self._capture.environment

    def identity(self) -> dict[str, str]:
        return self._capture.identity


def save_capture(capture: Capture, path: FilePath) -> None:
    """The archive holds no time stamp or owner, so equal captures give equal bytes."""
    data = capture.model_dump()
    data |= data.pop("libraries")  # in the file, each library's answers stand under its own name
    content = to_json(data, indent=1)
    member = tarfile.TarInfo(MEMBER)
    member.size = len(content)
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as tar:
        tar.addfile(member, io.BytesIO(content))
    write_file(path, [gzip.compress(packed.getvalue(), mtime=0)])


def _with_libraries(data: object) -> object:
    """Any table of the file that is no field of a capture holds a library's answers."""
    if not isinstance(data, dict):
        return data
    others = data.keys() - Capture.model_fields.keys()
    return data | {"libraries": {name: data[name] for name in sorted(others) if isinstance(data[name], dict)}}


def parse_capture(content: bytes, origin: str) -> Capture:
    try:
        data = json.loads(content)
        if isinstance(data, dict) and isinstance(data.get("version"), int) and data["version"] > _VERSION:
            raise TopologyError(f"{origin}: capture version {data['version']} is too new; upgrade gputopo")
        return Capture.model_validate(_with_libraries(data))
    except ValidationError as error:
        raise TopologyError(f"{origin}: not a valid capture: {first_fault(error)}") from None
    except (ValueError, RecursionError) as error:
        raise TopologyError(f"{origin}: not a whole capture ({error})") from None
