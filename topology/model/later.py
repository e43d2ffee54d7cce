"""Records that most documents lack, imported only when they are needed, since every rank pays for start-up."""

from importlib import import_module
from typing import Annotated, Any

from pydantic import GetCoreSchemaHandler
from pydantic_core import CoreSchema


class Later:
    """Stands for a record in a field's type, until the field is first validated or serialised."""

    def __init__(self, module: str, name: str) -> None:
        self._module = module
        self._name = name

    def __get_pydantic_core_schema__(self, _: object, handler: GetCoreSchemaHandler) -> CoreSchema:
        return handler.generate_schema(getattr(import_module(self._module), self._name))


def later(module: str, name: str) -> Any:
    """A type for fields, which behaves as the record of this name in this module."""
    return Annotated[Any, Later(module, name)]
