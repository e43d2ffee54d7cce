"""The document as JSON: one record a line, so that files stay small and compare well."""

import gc
import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from pydantic import ValidationError
from pydantic_core import from_json, to_json

from topology.model.document import Topology, format_version
from topology.model.encoding import decode
from topology.model.errors import TopologyError
from topology.model.files import FilePath, read_file, write_file
from topology.model.record import Record, first_fault
from topology.model.vocabulary import readable_versions

MAX_DOCUMENT_BYTES = 1 << 30
_FORMAT_KEY = re.compile(rb'"format"\s*:\s*"gputopo"')


def load(path: FilePath) -> Topology:
    """Read a document that `save`, `detect` or `merge` wrote.

    Args:
        path: The JSON file.

    Returns:
        The document.

    Raises:
        TopologyError: The file cannot be read, is not a valid document, or needs a newer gputopo.

    Example:
        >>> import topology
        >>> import pathlib, tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     file = pathlib.Path(folder, "cluster.json")
        ...     topology.save(topology.synthesize("H100-SXM", hosts=2), file)
        ...     cluster = topology.load(file)
        >>> [host.name for host in cluster.hosts]
        ['node0', 'node1']
    """
    return loads(read_file(path, MAX_DOCUMENT_BYTES), str(path))


def save(t: Topology, path: FilePath) -> None:
    """Write a document as JSON. The file is replaced atomically, and equal documents give equal bytes.

    Args:
        t: The document.
        path: The file to write.

    Raises:
        TopologyError: The file cannot be written.

    Example:
        >>> import topology
        >>> import json, pathlib, tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     file = pathlib.Path(folder, "host.json")
        ...     topology.save(topology.read("examples/matrix.txt"), file)
        ...     json.loads(file.read_text())["format"]
        'gputopo'
    """
    write_file(path, chunks(t))


def is_document(content: bytes) -> bool:
    """Whether the content has a document's format key. Anything may be asked about, binary files included."""
    if b"\0\0\0\0" in content[:512]:  # an archive's header; the archive may hold a document, but is none
        return False
    return _FORMAT_KEY.search(content.replace(b"\0", b"")) is not None  # UTF-16 and UTF-32 pad the key with zeros


def loads(content: bytes, origin: str) -> Topology:
    """Parse and validate a document's bytes. `origin` is what an error calls them, such as the file's name."""
    with collector_paused():
        try:
            data = from_json(_as_utf8(content, origin))
        except ValueError as error:
            raise TopologyError(f"{origin}: not a whole JSON document ({error})") from None
        _check_header(data, origin)
        try:
            return Topology.model_validate(data)
        except ValidationError as error:
            raise TopologyError(f"{origin}: not a valid document: {first_fault(error)}") from None


def dumps(t: Topology) -> str:
    """A document as JSON text, just as `save` writes it."""
    return "".join(chunks(t))


def json_schema() -> dict[str, Any]:
    """The JSON Schema of the document, generated from the records."""
    schema = Topology.model_json_schema()
    # A record's docstring becomes its description, but an example in Python is no use to a reader of the JSON.
    for record in (schema, *schema["$defs"].values()):
        if "description" in record:
            record["description"] = record["description"].partition("\n\nExample:")[0]
    required = ["format", "version", *schema["required"]]
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema, "required": required}


@contextmanager
def collector_paused() -> Iterator[None]:
    """Switch the garbage collector off for the length of a `with` block.

    Records hold no cycles, and the collector's passes over millions of them would dominate the time.
    """
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _as_utf8(content: bytes, origin: str) -> bytes:
    if content[:1] == b"{" and content[1:2] != b"\0":  # as we write it
        return content
    return decode(content, origin).encode()


def _check_header(data: object, origin: str) -> None:
    if not isinstance(data, dict) or data.get("format") != "gputopo":
        raise TopologyError(f'{origin}: not a gputopo document (it lacks "format": "gputopo")')
    version = data.get("version")
    if type(version) is not int:
        raise TopologyError(f"{origin}: the format version is missing or not a whole number")
    newest = readable_versions()[-1]
    if version > newest:
        raise TopologyError(f"{origin}: format version {version} is newer than {newest}; upgrade gputopo")


def chunks(t: Topology) -> Iterator[str]:
    """A document's JSON text in pieces, so that a large one is never held whole."""
    version = format_version(t)
    yield f'{{\n"format": "gputopo",\n"version": {version}'

    # These two follow from the rest. They are written for other readers, and ignored by ours.
    yield f',\n"network": "{_network(t)}"'
    yield ',\n"problems": '
    yield from _record_a_line(t.problems, indent="")

    for name, value in _fields_to_write(t).items():
        if name != "version":
            yield f',\n"{name}": '
            yield from _over_lines(value, indent="")
    yield "\n}\n"


def _network(t: Topology) -> str:
    if t.fabric and t.fabric.switches:
        return "fabric"
    if any(measurement.has_timed_nics for measurement in t.measurements):
        return "no shared uplink seen"
    return "assumed non-blocking"


def _fields_to_write(record: Record) -> dict[str, Any]:
    """The fields of a record that differ from their defaults."""
    fields = {}
    for name, info in type(record).model_fields.items():
        value = getattr(record, name)
        if value != info.default:
            fields[name] = value
    return fields


def _over_lines(value: Any, indent: str) -> Iterator[str]:
    """A value as JSON: a layout or a fabric takes a line a field, and a list of records takes a line a record."""
    if isinstance(value, Record):
        value = _fields_to_write(value)
    if isinstance(value, dict) and value:
        yield from _key_a_line(value, indent)
    elif isinstance(value, tuple) and value and isinstance(value[0], Record):
        yield from _record_a_line(value, indent)
    else:
        yield to_json(value).decode()


def _key_a_line(members: dict[str, Any], indent: str) -> Iterator[str]:
    """A JSON object that is not empty, with each key on a new line."""
    is_nested = indent != ""
    opening = "{"
    for key, member in members.items():
        yield f"{opening}\n{indent} {json.dumps(key)}: "
        if is_nested and isinstance(member, Record):  # such as a layout's CPU
            yield _one_line(member)
        else:
            yield from _over_lines(member, indent + " ")
        opening = ","
    yield f"\n{indent}}}"


def _record_a_line(records: Sequence[Record], indent: str) -> Iterator[str]:
    """A JSON list with each record on a line of its own."""
    if not records:
        yield "[]"
        return
    opening = "["
    for record in records:
        yield f"{opening}\n{indent} {_one_line(record)}"
        opening = ","
    yield f"\n{indent}]"


def _one_line(record: Record) -> str:
    return record.model_dump_json(exclude_defaults=True)
