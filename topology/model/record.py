"""The base of every stored record, and the field types that records share."""

from collections.abc import Callable, Mapping
from copy import copy
from functools import cached_property, lru_cache
from typing import Annotated, Any, Literal, TypeVar, cast

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    GetCoreSchemaHandler,
    GetPydanticSchema,
    ValidationError,
    WithJsonSchema,
)
from pydantic_core import CoreSchema, core_schema

from topology.model.ranges import format_ranges, parse_ranges

_R = TypeVar("_R", bound="Record")
_T = TypeVar("_T")

Basis = Literal["measured", "reported", "derived", "catalogue", "assumed"]
"""How a figure is known, from the firmest way to the weakest."""


def _no_boolean(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError(f"expected a number, not {str(value).lower()}")
    return value


def _number(schema: CoreSchema) -> GetPydanticSchema:
    """A bounded number that is no boolean. Given whole, its schema is built in half the time that `Field` takes."""
    return GetPydanticSchema(lambda *_: core_schema.no_info_before_validator_function(_no_boolean, copy(schema)))


# The bounds are far beyond any hardware, and keep the products and quotients of a few figures finite.
Positive = Annotated[float, _number(core_schema.float_schema(ge=1e-20, le=1e20))]
Count = Annotated[int, _number(core_schema.int_schema(gt=0, lt=1 << 63))]
Index = Annotated[int, _number(core_schema.int_schema(ge=0, lt=1 << 63))]
GivenRate = Annotated[float, _number(core_schema.float_schema(ge=1e-6, le=1e9))]
"""A rate or a ratio that a user gives. What is worked out from it stays within `Positive`."""
Name = Annotated[str, Field(min_length=1)]


def _parse_cpu_set(value: object) -> tuple[int, ...]:
    if isinstance(value, str):
        return parse_ranges(value)  # cached, so that alike hosts share one tuple
    if isinstance(value, tuple | list) and all(isinstance(member, int) for member in value):
        return parse_ranges(format_ranges(value))
    raise ValueError("expected a list such as 0-3,8")


@lru_cache(maxsize=1024)
def _format_cpu_set(members: tuple[int, ...]) -> str:
    return format_ranges(members)


def written_as_text(write: Callable[[Any], str], read: Callable[[object], Any] | None = None) -> GetPydanticSchema:
    """Marks a field that a file holds as one text. Without `read`, it is validated as its own type.

    This does what pydantic's PlainSerializer and PlainValidator do, and spares every rank the import of the first.
    """

    def schema(source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        writing = core_schema.plain_serializer_function_ser_schema(write, return_schema=core_schema.str_schema())
        if read:
            return core_schema.no_info_plain_validator_function(read, serialization=writing)
        return {**handler(source), "serialization": writing}

    return GetPydanticSchema(schema)


CpuSet = Annotated[
    tuple[int, ...],
    written_as_text(_format_cpu_set, read=_parse_cpu_set),
    WithJsonSchema({"type": "string", "examples": ["0-47,96-143"]}),
]


class Record(BaseModel):
    """An immutable record of a document. Validators are built on first use, because every rank pays for start-up."""

    model_config = ConfigDict(frozen=True, defer_build=True, protected_namespaces=())

    @cached_property
    def _derived(self) -> dict[object, Any]:
        return {}

    def derive(self: _R, build: Callable[[_R], _T]) -> _T:
        """`build(self)`, worked out once for the life of this record."""
        try:
            return cast(_T, self._derived[build])
        except KeyError:
            return cast(_T, self._derived.setdefault(build, build(self)))

    def model_copy(self: _R, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> _R:
        """A copy as pydantic makes it, but without the cached values, which would describe the original."""
        copied = super().model_copy(update=update, deep=deep)
        for cached in copied.__dict__.keys() - type(self).model_fields.keys():
            del copied.__dict__[cached]
        return copied

    def replace(self: _R, **changes: Any) -> _R:
        """A copy in which these fields have new values. They are not validated."""
        return self.model_copy(update=changes)

    def __getstate__(self) -> dict[Any, Any]:
        return BaseModel.__getstate__(self.replace())  # a copy, so that cached values are not pickled


def first_fault(error: ValidationError) -> str:
    """One line that says where a record is wrong, and how."""
    fault = error.errors()[0]
    where = ".".join(map(str, fault["loc"]))
    cause = fault["msg"].removeprefix("Value error, ")
    return f"{where}: {cause}" if where else cause
