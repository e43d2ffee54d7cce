"""The stored words that vendors can add to, and the version of the document that each word needs."""

from collections.abc import Callable, Collection
from typing import Annotated, Any

from pydantic import GetCoreSchemaHandler, GetJsonSchemaHandler
from pydantic_core import CoreSchema, core_schema

from topology.model.link_types import link_types, switch_types
from topology.model.vendor_table import known_vendors
from topology.model.versions import FIRST_VERSION, NEWEST_VERSION

_PCIE_NODE_KINDS = ("cpu", "host_bridge", "pcie_switch", "card", "pcie_unknown")


class OneOf:
    """Like `Literal`, but the choices are looked up when a value is checked, since they depend on the vendors."""

    def __init__(self, choices: Callable[[], Collection[Any]]) -> None:
        self._choices = choices

    def _check(self, value: object) -> object:
        if value not in self._choices():
            raise ValueError(f"{value!r} is not one of {', '.join(map(str, self._choices()))}")
        return value

    def __get_pydantic_core_schema__(self, source: type, handler: GetCoreSchemaHandler) -> CoreSchema:
        return core_schema.no_info_after_validator_function(self._check, handler(source))

    def __get_pydantic_json_schema__(self, schema: CoreSchema, handler: GetJsonSchemaHandler) -> dict[str, Any]:
        return {**handler(schema), "enum": list(self._choices())}


def readable_versions() -> range:
    """The versions of the document that this installation can read."""
    newest = max(NEWEST_VERSION, *(vendor.format_version for vendor in known_vendors()))
    return range(FIRST_VERSION, newest + 1)


def version_needed(vendors: Collection[str | None], link_kinds: Collection[str]) -> int:
    """The first version of the document that has these vendors and these kinds of link."""
    version = FIRST_VERSION
    for vendor in known_vendors():
        if vendor.name in vendors or any(link_type.kind in link_kinds for link_type in vendor.link_types):
            version = max(version, vendor.format_version)
    return version


def _vendor_names() -> list[str]:
    return [vendor.name for vendor in known_vendors()]


def _node_kinds() -> list[str]:
    return [*_PCIE_NODE_KINDS, *switch_types()]


VendorName = Annotated[str, OneOf(_vendor_names)]
LinkKind = Annotated[str, OneOf(link_types)]
NodeKind = Annotated[str, OneOf(_node_kinds)]
Version = Annotated[int, OneOf(readable_versions)]
