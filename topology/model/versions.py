"""Which version of the document a record needs.

A document is written as the oldest version that has every field and every word in it. So an older installation
either reads a file whole, or asks to be upgraded.
"""

from collections.abc import Iterable
from functools import cache
from typing import Any, NamedTuple, get_args

from topology.model.later import Later
from topology.model.record import Record

FIRST_VERSION = 1
NEWEST_VERSION = 2


class Since:
    """Marks a field that a later version added: `Annotated[bool, Since(2)] = False`.

    The field needs that version unless it has its default. Where the field is older and only some of its values are
    new, those follow the version: `Annotated[Literal["old", "new"], Since(2, "new")]`.
    """

    def __init__(self, version: int, *new_values: str) -> None:
        self.version = version
        self.new_values = new_values


class _Marked(NamedTuple):
    """A field that can raise the version: by its own value if it has `since`, and by the records that it holds."""

    name: str
    default: Any
    since: Since | None
    holds_marked_records: bool


def version_of_fields(record: Record, skip: Iterable[str] = ()) -> int:
    """The first version that has the fields and values of a record, and of the records within it."""
    version = FIRST_VERSION
    for field in _marked_fields(type(record)):
        value = getattr(record, field.name)
        if field.name in skip or value == field.default:
            continue
        if field.since and (not field.since.new_values or value in field.since.new_values):
            version = max(version, field.since.version)
        if field.holds_marked_records:
            for member in _records_in(value):
                version = max(version, version_of_fields(member, skip))
    return version


def _records_in(value: Any) -> Iterable[Record]:
    if isinstance(value, Record):
        return (value,)
    return value.values() if isinstance(value, dict) else value or ()


@cache
def _marked_fields(record: type[Record]) -> list[_Marked]:
    """Most fields are as old as the format, and a large cluster has millions of them, so they are not visited."""
    marked = []
    for name, info in record.model_fields.items():
        since = next((mark for mark in info.metadata if isinstance(mark, Since)), None)
        holds_marked_records = _may_hold_marks(info.annotation)
        if since or holds_marked_records:
            marked.append(_Marked(name, info.default, since, holds_marked_records))
    return marked


def _may_hold_marks(annotation: Any) -> bool:
    """Whether a type holds a record that has marked fields, or one that has not been looked at."""
    if arguments := get_args(annotation):
        return any(map(_may_hold_marks, arguments))
    if isinstance(annotation, type) and issubclass(annotation, Record):
        return bool(_marked_fields(annotation))
    return isinstance(annotation, Later)
