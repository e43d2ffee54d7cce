"""Gathering over a group that has an all-gather."""

import json
from typing import Protocol

from topology.cluster.gather.job import rejoin, split
from topology.model.document import Topology


class Group(Protocol):
    rank: int
    size: int

    def all_gather(self, content: bytes) -> list[bytes]: ...


def gather_documents(group: Group, own: Topology) -> list[Topology]:
    """Every rank's document, on every rank. Each layout is sent by the first rank that has it."""
    key, layout, rest = split(own)
    messages = [json.loads(message) for message in group.all_gather(json.dumps([key, rest]).encode())]
    senders = {key: rank for rank, (key, _) in reversed(list(enumerate(messages)))}
    layouts = group.all_gather(layout if senders[key] == group.rank else b"")
    return [rejoin(key, layouts[senders[key]], rest, rank) for rank, (key, rest) in enumerate(messages)]
