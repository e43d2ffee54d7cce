"""The document as JSON: one record a line, so that files stay small and compare well."""

import gc
import json
import re
from collections.abc import Iterable, Iterator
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
    """Read a document that `save`, `detect` or `merge` wrote."""
    return loads(read_file(path, MAX_DOCUMENT_BYTES), str(path))


def save(t: Topology, path: FilePath) -> None:
    """Write a document atomically. Equal documents give equal bytes."""
    write_file(path, chunks(t))


def is_document(content: bytes) -> bool:
    """Whether the content has a document's format key. Anything may be asked about, binary files included."""
    if b"\0\0\0\0" in content[:512]:  # an archive's header; the archive may hold a document, but is none
        return False
    return _FORMAT_KEY.search(content.replace(b"\0", b"")) is not None  # UTF-16 and UTF-32 pad the key with zeros


def loads(content: bytes, origin: str) -> Topology:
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
    return "".join(chunks(t))


def json_schema() -> dict[str, Any]:
    schema = Topology.model_json_schema()
    required = ["format", "version", *schema["required"]]
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema, "required": required}


@contextmanager
def collector_paused() -> Iterator[None]:
    """Records hold no cycles, and the collector's passes over millions of them would dominate the time."""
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
    yield f'{{\n"format": "gputopo",\n"version": {format_version(t.layouts.values())}'
    # These two follow from the rest. They are written for other readers, and ignored by ours.
    yield f',\n"network": "{"fabric" if t.fabric and t.fabric.switches else "assumed non-blocking"}"'
    yield ',\n"problems": '
    yield from _lines(t.problems, "")
    for field, info in Topology.model_fields.items():
        value = getattr(t, field)
        if field != "version" and value != info.default:
            yield f',\n"{field}": '
            yield from _spread(value, "")
    yield "\n}\n"


def _spread(value: Any, indent: str) -> Iterator[str]:
    """A layout or a fabric takes a line a field; a list of records takes a line a record."""
    if isinstance(value, Record):
        fields = type(value).model_fields
        value = {name: getattr(value, name) for name in fields if getattr(value, name) != fields[name].default}
    if isinstance(value, dict) and value:
        for position, (key, member) in enumerate(value.items()):
            yield f"{',' if position else '{'}\n{indent} {json.dumps(key)}: "
            is_leaf = isinstance(member, Record) and indent
            yield from [_compact(member)] if is_leaf else _spread(member, indent + " ")
        yield f"\n{indent}}}"
    elif isinstance(value, tuple) and value and isinstance(value[0], Record):
        yield from _lines(value, indent)
    else:
        yield to_json(value).decode()


def _lines(records: Iterable[Record], indent: str) -> Iterator[str]:
    opening = "["
    for record in records:
        yield f"{opening}\n{indent} {_compact(record)}"
        opening = ","
    yield "[]" if opening == "[" else f"\n{indent}]"


def _compact(record: Record) -> str:
    return record.model_dump_json(exclude_defaults=True)
