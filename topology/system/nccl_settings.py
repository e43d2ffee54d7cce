"""The values of NCCL's settings, read as NCCL reads them."""

import re
from typing import NamedTuple

_INTEGER = re.compile(r"\s*([+-]?)(?:0[xX]([0-9a-fA-F]{1,15})|([0-9]{1,18}))")


def integer(value: str | None) -> int | None:
    """The number that a value starts with, or None if there is none."""
    found = _INTEGER.match(value or "")
    if not found:
        return None
    sign, in_hex, in_decimal = found.groups()
    return int(sign + in_hex, 16) if in_hex else int(sign + in_decimal)


class NameList(NamedTuple):
    """The value of NCCL_IB_HCA or NCCL_SOCKET_IFNAME, such as "mlx5_0:1,mlx5_1" or "^=lo".

    Attributes:
        excludes: Whether it starts with "^", and so selects what it does not name.
        is_exact: Whether "=" comes next. If not, its entries are prefixes.
        entries: The names, without their ports.
    """

    excludes: bool
    is_exact: bool
    entries: tuple[str, ...]

    @classmethod
    def parse(cls, value: str) -> "NameList":
        """Read a value. Spaces and quotes are part of a name, as they are to NCCL."""
        after_mark = value.removeprefix("^")
        entries = [entry.partition(":")[0] for entry in after_mark.removeprefix("=").split(",")]
        return cls(value.startswith("^"), after_mark.startswith("="), tuple(filter(None, entries)))

    def names(self, entry: str, name: str) -> bool:
        """Whether one entry stands for this device."""
        return name == entry if self.is_exact else name.startswith(entry)

    def selects(self, name: str) -> bool:
        """Whether NCCL may use the device. An empty list names all."""
        is_named = not self.entries or any(self.names(entry, name) for entry in self.entries)
        return is_named != self.excludes
