"""Gathering over a group that has an all-gather."""

import json
from typing import Protocol

from topology.cluster.gather.job import rejoin, split
from topology.model.document import Topology


class Group(Protocol):
    """The processes of a job, of which this one is number `rank` of `size`."""

    rank: int
    size: int

    def all_gather(self, content: bytes) -> list[bytes]:
        """Every rank's content, in the order of the ranks. The lengths may differ."""


def gather_documents(group: Group, own: Topology) -> list[Topology]:
    """Every rank's document, on every rank. Each layout is sent by the first rank that has it."""
    key, layout, rest = split(own)
    messages = [json.loads(message) for message in group.all_gather(json.dumps([key, rest]).encode())]
    sender_of: dict[str, int] = {}
    for rank, (its_key, _) in enumerate(messages):
        sender_of.setdefault(its_key, rank)
    layouts = group.all_gather(layout if sender_of[key] == group.rank else b"")
    documents = []
    for rank, (its_key, its_rest) in enumerate(messages):
        documents.append(rejoin(its_key, layouts[sender_of[its_key]], its_rest, rank))
    return documents
