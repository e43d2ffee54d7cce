"""Gathering over a group that has an all-gather."""

import json
from collections.abc import Callable
from typing import Protocol

from topology.cluster.gather.job import error_fields, error_in, rejoin, split
from topology.model.document import Topology
from topology.model.errors import TopologyError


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


def share_invitation(group: Group, invite: Callable[[], bytes]) -> bytes:
    """What `invite` gives on rank 0, on every rank. If it raises there, so does every rank."""
    message = {}
    if group.rank == 0:
        try:
            message = {"invitation": invite().decode()}
        except TopologyError as error:
            message = error_fields(error)
    message = json.loads(group.all_gather(json.dumps(message).encode())[0])
    if "error" in message:
        raise error_in(message)
    return str(message["invitation"]).encode()
