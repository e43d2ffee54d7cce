"""Formats without quoting cannot carry every name."""

import re

from topology.model.document import Topology
from topology.model.errors import TopologyError

_PLAIN = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]*")


def require_plain(name: str, consumer: str) -> str:
    """The name, or an error if it has a character that `consumer` might misread."""
    if not _PLAIN.fullmatch(name):
        raise TopologyError(f"{consumer} cannot take the name {name!r}: it allows letters, digits and _.- only")
    return name


def require_plain_hosts(t: Topology, consumer: str) -> None:
    """Refuse a document with a host whose name is not plain."""
    for host in t.hosts:
        require_plain(host.name, consumer)
