"""One record made of several accounts of the same thing, whatever order they come in."""

from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

from topology.model.record import Record

_R = TypeVar("_R", bound=Record)


def any_known(values: Iterable[Any]) -> Any:
    """An arbitrary one of the known values, but the same one in whatever order they come. None if there is none."""
    known = [value for value in values if value not in (None, ())]
    return min(known, key=repr, default=None)


def blend(records: Sequence[_R]) -> _R:
    """A record with each field from whichever of these has it."""
    first = records[0]
    if all(record == first for record in records):
        return first
    blended: dict[str, Any] = {}
    for field in type(first).model_fields:
        values = [getattr(record, field) for record in records]
        value = any_known(values)
        if field == "lacks" and not all(values):  # one process could open the NIC
            blended[field] = None
            continue
        if value is None:
            continue
        if field == "cpus":  # each process may have seen only its own cpuset
            value = tuple(sorted(set().union(*values)))
        if field == "readings":
            value = max(filter(None, values), key=lambda readings: (readings.taken or "", repr(readings)))
        blended[field] = value
    return first.replace(**blended)
